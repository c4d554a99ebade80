"""What tests/operators asks of the layers from int8 to int8."""

import on_device
import pytest
from test_quantized_operators import (  # noqa: F401
    pick,
    test_a_requantizing_addition,
    test_a_requantizing_convolution,
    test_a_requantizing_linear_layer,
)
from tracer import trace


@pytest.fixture
def run():
    def run(name, _, inputs, arguments, like):
        def function(call, *inputs):
            call.write(f"pterun::{name}", (*inputs, *arguments), like)

        return on_device.run(trace(function, *inputs)[0], inputs)[0].double()

    return run
