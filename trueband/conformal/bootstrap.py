"""The block bootstrap over dates. Symbols move together, so whole dates are resampled."""

import functools
import math

import numpy as np

from trueband.conformal.arrays import Floats

REPLICATES = 500
MOST_DATES = 10_000  # that an interval draws from. Beyond that, runs of dates stand for dates
_RANKS = np.linspace(0, 1, REPLICATES)


def block_length(by_date: Floats, delay: int) -> int:
    """Politis and White's block length, but never shorter than the outcomes' overlap."""
    chosen = _politis_white(by_date) if len(by_date) >= 20 and np.ptp(by_date) > 0 else 1
    return max(delay, math.ceil(chosen), 1)


def _politis_white(series: Floats) -> float:
    """The best circular block length (Politis and White 2004; Patton, Politis and White 2009).

    With R the autocovariances under a flat-top kernel, it is (1.5 n (sum |k| R / sum R)^2)^(1/3).
    `arch` gives the same, but loops over the lags, and a check asks for a dozen at each horizon.
    """
    count, centred = len(series), series - series.mean()
    run = max(5, int(math.log10(count)))
    most = math.ceil(math.sqrt(count)) + run
    products = np.correlate(np.append(centred, np.zeros(most)), centred)
    later, earlier = ((it**2).cumsum()[-2 : -most - 3 : -1] for it in (centred[::-1], centred))
    with np.errstate(all="ignore"):
        slight = np.abs(products) / np.sqrt(later * earlier) < 2 * math.sqrt(
            math.log10(count) / count
        )
        # The kernel reaches twice as far as the first run of slight correlations starts.
        starts = np.flatnonzero(np.convolve(slight[:-1], np.ones(run), "valid") == run)
        reach = min(2 * max(int(starts[0]), 1), most) if len(starts) else most
        lag = np.arange(1, reach + 1)
        weighted = 2 * np.minimum(2 * (1 - lag / reach), 1) * products[lag]
        best = float(1.5 * count * (lag @ weighted / (products[0] + weighted.sum())) ** 2) ** (
            1 / 3
        )
    return 0 if math.isnan(best) else min(best, math.ceil(min(3 * math.sqrt(count), count / 3)))


@functools.lru_cache(maxsize=8)
def date_counts(dates: int, block: int) -> Floats:
    """How often each date is drawn in each replicate: replicates by dates. Seeded."""
    block = min(block, dates)
    starts = np.random.default_rng(0).integers(dates, size=(REPLICATES, math.ceil(dates / block)))
    drawn = (starts[..., None] + np.arange(block)).reshape(REPLICATES, -1)[:, :dates] % dates
    cells = drawn + dates * np.arange(REPLICATES)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(np.float64)


def mean_interval(totals: Floats, sizes: Floats, delay: int) -> tuple[float, float] | None:
    """A 95% interval for a mean over rows, from each date's total and its number of rows.

    None when the dates make fewer than three blocks.
    """
    run = math.ceil(len(sizes) / MOST_DATES)
    if run > 1:
        starts = np.arange(0, len(sizes), run)
        totals, sizes = np.add.reduceat(totals, starts), np.add.reduceat(sizes, starts)
    block = block_length(totals / sizes, math.ceil(delay / run))
    if len(sizes) < 3 * block:
        return None
    counts = date_counts(len(sizes), block)
    means = np.sort(counts @ totals / (counts @ sizes))
    low, high = np.interp([0.025, 0.975], _RANKS, means)
    return float(low), float(high)
