"""The block bootstrap agrees with the `arch` package."""

import math
import tracemalloc

import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap, optimal_block_length

from trueband.conformal.bootstrap import block_length, date_counts, mean_interval


@pytest.mark.parametrize("dates", [20, 57, 300, 4000])
def test_block_lengths(dates):
    random = np.random.default_rng(dates)
    for overlap in (1, 2, 5, 21, 63):
        series = np.convolve(random.normal(size=dates + overlap - 1), np.ones(overlap), "valid")
        for values in (series, 1.0 * (series > series.mean())):
            expected = optimal_block_length(values)["circular"].iloc[0]
            assert block_length(values, 1) == max(math.ceil(expected), 1)


def test_draws():
    sampler = CircularBlockBootstrap(7, np.arange(31), seed=0)
    for counts in date_counts(31, 7)[:5]:
        assert counts.tolist() == np.bincount(sampler.update_indices(), minlength=31).tolist()


@pytest.mark.parametrize("overlap", [1, 12, 288])
def test_a_long_series_gets_its_true_interval_in_bounded_memory(overlap):
    dates = 300_000
    steps = np.random.default_rng(overlap).normal(size=dates + overlap - 1)
    series = np.convolve(steps, np.ones(overlap) / overlap, "valid")
    tracemalloc.start()
    low, high = mean_interval(series, np.ones(dates), overlap)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (high - low) / 2 == pytest.approx(1.96 / math.sqrt(dates), rel=0.15)
    assert (high + low) / 2 == pytest.approx(series.mean(), abs=0.3 / math.sqrt(dates))
    assert peak < 300e6
