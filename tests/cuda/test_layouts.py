"""A shape rule chooses layouts that suit the CPU. The GPU must follow them, or choose its own."""

from test_long_lines import (  # noqa: F401
    pick,
    test_gathers_of_near_and_far_elements,
    test_pooling_without_positions,
    test_reductions,
    test_softmax,
)
