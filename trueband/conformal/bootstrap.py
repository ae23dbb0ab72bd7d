"""The block bootstrap over dates. Symbols move together, so whole dates are resampled."""

import functools
import math

import numpy as np

from trueband.conformal.arrays import Floats

REPLICATES = 500


def block_length(by_date: Floats, delay: int) -> int:
    """Politis and White's block length, but never shorter than the outcomes' overlap."""
    from arch.bootstrap import optimal_block_length

    chosen = 1.0
    if len(by_date) >= 20 and np.ptp(by_date) > 0:
        with np.errstate(all="ignore"):
            chosen = float(np.nan_to_num(optimal_block_length(by_date)["circular"].iloc[0]))
    return max(delay, math.ceil(chosen), 1)


@functools.lru_cache(maxsize=8)
def date_counts(dates: int, block: int) -> Floats:
    """How often each date is drawn in each replicate: replicates by dates. Seeded."""
    from arch.bootstrap import CircularBlockBootstrap

    sampler = CircularBlockBootstrap(min(block, dates), np.arange(dates), seed=0)
    drawn = [np.bincount(sampler.update_indices(), minlength=dates) for _ in range(REPLICATES)]
    return np.array(drawn, dtype=np.float64)


def mean_interval(totals: Floats, sizes: Floats, delay: int) -> tuple[float, float] | None:
    """A 95% interval for a mean over rows, from each date's total and its number of rows.

    None when the dates make fewer than three blocks.
    """
    block = block_length(totals / sizes, delay)
    if len(sizes) < 3 * block:
        return None
    counts = date_counts(len(sizes), block)
    low, high = np.quantile(counts @ totals / (counts @ sizes), [0.025, 0.975])
    return float(low), float(high)
