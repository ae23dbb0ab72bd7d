"""The block bootstrap agrees with the `arch` package."""

import math

import numpy as np
import pytest
from arch.bootstrap import CircularBlockBootstrap, optimal_block_length

from trueband.conformal.bootstrap import block_length, date_counts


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
