"""What tests/operators asks of passes and kernels on any device."""

import math
import os
import random

import on_device
import pytest
import torch
from random_graphs import RandomGraph
from test_extreme_values import (  # noqa: F401
    test_a_batch_norm_scales_the_sum_and_not_its_terms,
    test_a_bias_is_added_to_the_whole_sum,
    test_a_score_can_outweigh_its_mask,
    test_a_tiny_weight_still_counts,
    test_attention_averages_values_of_any_size,
    test_attention_scales_before_a_product_that_would_overflow,
    test_causal_attention_reads_no_later_token,
    test_the_logarithm_of_a_tiny_probability_is_finite,
)
from test_flat_rows import (  # noqa: F401
    test_a_flat_row_gives_the_bias,
    test_a_flat_row_has_no_variance,
    test_a_small_deviation_from_a_large_mean_is_kept,
    test_the_mean_of_equal_channels_is_exact,
)
from test_passes import assert_near

import pterun

SEEDS = range(500 if os.environ.get("PTERUN_FULL_SWEEP") else 30)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_matches_eager_and_no_pass_spreads_a_nan(seed, monkeypatch):
    graph, generator = RandomGraph(seed), random.Random(seed)
    optimized = on_device.load(graph.file)
    assert_near(optimized(*graph.inputs), graph, 1e-4, f"{seed=}")

    (x,) = (x.clone() for x in graph.inputs)
    x[tuple(generator.randrange(size) for size in x.shape)] = math.nan
    monkeypatch.setenv("PTERUN_DISABLE_PASSES", "all")
    for actual, plain in zip(optimized(x), pterun.load(graph.file)(x), strict=True):
        assert torch.equal(actual.isnan(), plain.isnan())
