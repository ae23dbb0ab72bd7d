"""The Kupiec, Christoffersen and Basel tests, and a test of expected shortfall.

They assume independent outcomes, so each is run on one symbol's non-overlapping forecasts, never
on pooled rows.
"""

from collections import Counter
from typing import Any

import numpy as np
from scipy.special import bdtr, chdtrc, gammaincc, ndtr, xlogy

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.quantile import group_order
from trueband.evaluation.metrics import Scored

MIN_EXPECTED_MISSES = 5  # below this the chi-squared approximation fails
BASEL_OUTCOMES = 250


def kupiec(missed: Bools, alpha: float, ties: int = 0) -> float:
    """Kupiec 1995: the p-value of a miss rate of `alpha`.

    Outcomes just on a bound count as misses as far as that brings the rate nearer to `alpha`.
    """
    misses = int(np.clip(round(alpha * len(missed)), missed.sum(), missed.sum() + ties))
    hits = len(missed) - misses
    target = xlogy(misses, alpha) + xlogy(hits, 1 - alpha)
    return float(chdtrc(1, max(2 * (_likelihood(misses, hits) - target), 0)))


def christoffersen(missed: Bools) -> float:
    """Christoffersen 1998: the p-value of a miss being no likelier just after a miss."""
    hit_hit, hit_miss, miss_hit, miss_miss = np.bincount(2 * missed[:-1] + missed[1:], minlength=4)
    apart = _likelihood(hit_miss, hit_hit) + _likelihood(miss_miss, miss_hit)
    together = _likelihood(hit_miss + miss_miss, hit_hit + miss_hit)
    return float(chdtrc(1, max(2 * (apart - together), 0)))


def basel_zone(missed: Bools, alpha: float) -> str:
    """The Basel traffic light, with its cuts at 95% and 99.99% of the binomial distribution."""
    reached = bdtr(int(missed.sum()), len(missed), alpha)
    return "green" if reached < 0.95 else "yellow" if reached < 0.9999 else "red"


def shortfall_test(excess: Floats, claimed: Floats, alpha: float) -> tuple[float, float]:
    """Acerbi and Szekely 2017: the realised depth of a tail over the claimed one, and a p-value.

    `excess` is how far each outcome lay beyond its quantile, negative where it did not, and
    `claimed` how far the shortfall did. The ratio is the mean of max(excess, 0) / (alpha claimed),
    which is 1 for a true shortfall. The p-value is of a ratio this high. It is exact for a tail
    that is exponential, and a normal approximation where outcomes tie with the quantile.
    """
    deep = claimed > 0  # a quantile on the outcome's bound has nothing beyond it
    if (excess[~deep] > 0).any():
        return np.inf, 0.0
    depths = np.maximum(excess[deep], 0) / claimed[deep]
    if not depths.any():
        return 0.0 if deep.any() else np.nan, 1.0
    count, ratio = len(depths), float(depths.mean() / alpha)
    if (excess == 0).any():
        return ratio, float(ndtr(np.sqrt(count) * alpha * (1 - ratio) / max(depths.std(), alpha)))
    chances = np.diff(bdtr(np.arange(count + 1), count, alpha))  # of 1, 2, ... exceptions
    return ratio, float(chances @ gammaincc(np.arange(1, count + 1), depths.sum()))


def non_overlapping(issued: Ints, known: Ints) -> Ints:
    """From forecasts in time order, each one that is issued once the last chosen has matured."""
    following = np.maximum(np.searchsorted(issued, known), np.arange(len(issued)) + 1).tolist()
    chosen = [0]
    while following[chosen[-1]] < len(issued):
        chosen.append(following[chosen[-1]])
    return np.array(chosen)


def symbol_tests(scored: Scored, known: Ints, sets: bool = False) -> dict[str, Any]:
    """How many symbols each test rejects at 5%, of those with enough outcomes to be tested.

    The Basel zones are one-sided, each tail at half of the band's miss rate: `basel` is the lower
    tail's, as for a value at risk, and `basel_upper` the other's. `sets` have only one side.
    """
    alpha, counts = 1 - scored.coverage, Counter[str]()
    below, above = scored.outcome < scored.lower, scored.outcome > scored.upper
    sides = {"basel": above} if sets else {"basel": below, "basel_upper": above}
    zones = {name: dict.fromkeys(("green", "yellow", "red"), 0) for name in sides}
    order, starts = group_order(scored.symbol, int(scored.symbol.max()) + 1)
    for rows in filter(len, np.split(order, starts[1:-1])):
        rows = rows[non_overlapping(scored.date[rows], known[rows])]
        missed = ~scored.covered[rows]
        if len(rows) * min(alpha, 1 - alpha) >= MIN_EXPECTED_MISSES:
            counts["symbols"] += 1
            counts["kupiec_rejected"] += kupiec(missed, alpha, int(scored.tied[rows].sum())) < 0.05
            counts["christoffersen_rejected"] += christoffersen(missed) < 0.05
        if len(rows) >= BASEL_OUTCOMES:
            for name, outside in sides.items():
                zones[name][basel_zone(outside[rows[-BASEL_OUTCOMES:]], alpha / len(sides))] += 1
    names = "symbols", "kupiec_rejected", "christoffersen_rejected"
    return {**{name: counts[name] for name in names}, **zones}


def _likelihood(misses: int, hits: int) -> float:
    total = max(misses + hits, 1)
    return float(xlogy(misses, misses / total) + xlogy(hits, hits / total))
