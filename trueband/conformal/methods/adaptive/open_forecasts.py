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
    return math.expm1(_summed(growth, symbol, end) - _summed(growth, symbol, start))


@compiled
def _summed(growth: Table, symbol: int, date: int) -> float:
    last = min(date, growth.end[symbol] - 1)
    place = growth.start[symbol] + last * growth.stride[symbol]
    return growth.values[place] if last >= growth.first[symbol] else 0.0


@compiled
def _returns(growth: Table, symbol: Ints, start: Ints, end: Ints) -> Floats:
    returns = np.empty(len(symbol))
    for row in range(len(symbol)):
        returns[row] = simple_return(growth, symbol[row], start[row], end[row])
    return returns


@compiled
def expected_excess(
    so_far: float, lower: float, upper: float, left: float, half_width: float, coverage: float
) -> float:
    """Return by how much an open band's chance of a miss exceeds its target.

    What remains of a return is taken as logistic, with the series' present `half_width` shrunk by
    the root of the share of the horizon that is `left`.
    """
    expected = so_far + left * (lower + upper) / 2
    steepness = math.atanh(coverage) / (half_width * math.sqrt(left))
    inside = math.tanh((upper - expected) * steepness) + math.tanh((expected - lower) * steepness)
    return coverage - inside / 2
