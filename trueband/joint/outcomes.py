"""Puts forecasts' own quantiles on joint scenarios, for a sum's quantiles or a path's bands."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from trueband.artifact.grid import LEVELS, finish
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Floats, Ints
from trueband.joint.errors import Series
from trueband.joint.scenarios import COUNT, Copula, Scenarios

# A sum is kept at each percent too, so that the steps of a sum of counts are not smoothed over.
SUM_LEVELS = tuple(sorted({*LEVELS, *(percent / 100 for percent in range(1, 100))}))
_SUM_RANKS = np.rint(np.array(SUM_LEVELS) * (COUNT + 1)).astype(np.int64) - 1
SEEN = 20  # scenarios that must leave a path's bands for their width to be read off them
YOUNG = 20  # dates times symbols, at which the log of a path's correction is doubled

Limits = tuple[float, float, bool]  # a floor, a cap, and whether values are whole


class Marginal(NamedTuple):
    """One forecast's own distribution, as `trueband.artifact.grid` reads it."""

    series: Series
    levels: tuple[float, ...]
    values: Sequence[float]
    limits: Limits

    def by_rank(self) -> Floats:
        """Return its quantile at each rank of the scenarios."""
        counts, share = _brackets(self.levels)
        values = np.asarray(self.values)
        found: Floats = (values[1:] - values[:-1]).repeat(counts)
        found *= share
        found += values[:-1].repeat(counts)
        floor, cap, whole = self.limits
        if whole or found[0] < floor or found[-1] > cap:
            found = finish(ARRAYS, found, floor, cap, whole)
        return found


class Sum(NamedTuple):
    """A weighted sum's quantiles at `SUM_LEVELS`, its limits, and the scenarios behind them."""

    values: list[float]
    limits: Limits
    scenarios: Scenarios


def weighted_sum(copula: Copula, parts: Sequence[Marginal], weights: Sequence[float]) -> Sum:
    """Add forecasts up in each scenario. Two of one series share its outcome.

    Where nothing is known of their dependence, their bounds are added, which is the worst case.
    """
    series = tuple(sorted({part.series for part in parts}))
    scenarios, rows = copula.scenarios(series), {it: row for row, it in enumerate(series)}
    sums, floor, cap, whole = np.zeros(COUNT), 0.0, 0.0, True
    for part, weight in sorted(zip(parts, weights, strict=True), key=lambda it: it[0].series):
        values = weight * part.by_rank()
        ranks = scenarios.ranks
        sums += np.sort(values) if ranks is None else values.take(ranks[rows[part.series]])
        low, high = sorted(weight * it for it in part.limits[:2])
        floor, cap, whole = floor + low, cap + high, whole and part.limits[2] and weight % 1 == 0
    sums.sort()
    return Sum(sums[_SUM_RANKS].tolist(), (floor, cap, whole), scenarios)


def band_coverage(
    copula: Copula, series: Sequence[Series], coverage: float
) -> tuple[float, Scenarios]:
    """Find the coverage of each series' band at which all of them hold with `coverage`.

    It lies between `coverage` and Bonferroni's, which serves where their dependence is unknown.
    """
    scenarios, miss = copula.scenarios(tuple(sorted(series))), 1 - coverage
    own = 0.0
    if (ranks := scenarios.ranks) is not None:
        depth = np.minimum(ranks.min(axis=0), COUNT - 1 - ranks.max(axis=0))
        # Leaving out k ranks at each end misses 2k scenarios of a series, and `left` of the path.
        left = np.bincount(depth).cumsum() / COUNT
        each = 2 * np.arange(1, len(left) + 1) / COUNT
        read = max(miss, SEEN / COUNT, left[0])
        own = float(np.interp(read, left, each)) * miss / read
        # A path leans on tails that a short history of few symbols makes too thin, so the
        # correction grows a little, as far as that for independent horizons.
        young = YOUNG / (max(scenarios.dates, 1) * len(copula.errors.symbols))
        own = max(own * (own / miss) ** young, min(own, 1 - coverage ** (1 / len(series))))
    return 1 - min(max(own, miss / len(series)), miss), scenarios


@lru_cache(maxsize=64)
def _brackets(levels: tuple[float, ...]) -> tuple[Ints, Floats]:
    """`grid.bracket` for every rank: how many each pair of levels serves, and their weights."""
    wanted, kept = (
        np.log(it / (1 - it)) for it in (np.arange(1, COUNT + 1) / (COUNT + 1), np.array(levels))
    )
    left = (kept.searchsorted(wanted, "right") - 1).clip(0, len(levels) - 2)
    return np.bincount(left, minlength=len(levels) - 1), (wanted - kept[left]) / np.diff(kept)[left]
