"""Outcomes that are partly known.

When the outcome is a forward return, prices show how each open forecast stands long before it
matures. The fast tracker counts the misses that are on their way, so it does not act late.
"""

import math

import numpy as np

from trueband.compiled import compiled
from trueband.conformal.arrays import Floats, Ints, subsample
from trueband.conformal.methods.adaptive.memory import Memory
from trueband.conformal.tables import Table

AGREEMENT = 0.1  # the largest typical gap between outcome and return, as a share of the outcome


def outcome_per_return(memory: Memory, taken: Ints) -> float:
    """1 if outcomes are returns, 100 if they are in percent, and 0 if they are something else."""
    rows = memory.rows
    if rows.returns is None:
        return 0.0
    taken = subsample(taken, 2_000)
    dates = rows.date[taken], rows.arrivals.date[taken]
    returns, outcome = _returns(memory.growth, rows.symbol[taken], *dates), rows.outcome[taken]
    moved = np.abs(returns) > 1e-9
    if not moved.any():
        return 0.0
    ratio = float(np.median(outcome[moved] / returns[moved]))
    gap = np.quantile(np.abs(outcome - ratio * returns), 0.75)
    return ratio if gap < AGREEMENT * np.median(np.abs(outcome)) else 0.0


@compiled
def simple_return(growth: Table, symbol: int, start: int, end: int) -> float:
    """Return a symbol's return from one date to another, given its summed log returns."""
    # Passing `growth` on to a helper for each date would make this several times slower.
    first, last, total = growth.first[symbol], growth.end[symbol] - 1, 0.0
    for sign, date in ((1, min(end, last)), (-1, min(start, last))):
        if date >= first:
            total += sign * growth.values[growth.start[symbol] + date * growth.stride[symbol]]
    return math.expm1(total)


@compiled
def _returns(growth: Table, symbol: Ints, start: Ints, end: Ints) -> Floats:
    returns = np.empty(len(symbol))
    for row in range(len(symbol)):
        returns[row] = simple_return(growth, symbol[row], start[row], end[row])
    return returns


@compiled
def chance_of_miss(so_far: float, lower: float, upper: float, left: float, scale: float) -> float:
    """Return the chance that an open band will miss.

    What remains of a return is taken as logistic, with the series' present `scale` shrunk by the
    root of the share of the horizon that is `left`.
    """
    expected, steepness = so_far + left * (lower + upper) / 2, 1 / (scale * math.sqrt(left))
    above, below = (upper - expected) * steepness, (expected - lower) * steepness
    return 1 / (1 + math.exp(above)) + 1 / (1 + math.exp(below))
