"""Outcomes that are partly known.

When the outcome is a forward return, prices show how each open forecast stands long before it
matures. The fast tracker counts the misses that are on their way, so it does not act late.
"""

import math

import numpy as np

from trueband.conformal.arrays import Floats, Ints, subsample
from trueband.conformal.methods.adaptive.memory import Memory

AGREEMENT = 0.1  # the largest typical gap between outcome and return, as a share of the outcome


def outcome_per_return(memory: Memory, taken: Ints) -> float:
    """1 if outcomes are returns, 100 if they are in percent, and 0 if they are something else."""
    rows = memory.rows
    if rows.returns is None:
        return 0.0
    taken = subsample(taken, 2_000)
    returns, outcome = return_by(memory, taken, rows.arrivals.date[taken]), rows.outcome[taken]
    moved = np.abs(returns) > 1e-9
    if not moved.any():
        return 0.0
    ratio = float(np.median(outcome[moved] / returns[moved]))
    gap = np.quantile(np.abs(outcome - ratio * returns), 0.75)
    return ratio if gap < AGREEMENT * np.median(np.abs(outcome)) else 0.0


def return_by(memory: Memory, taken: Ints, date: Ints | int) -> Floats:
    """Return each row's simple return from its issue to a date."""
    growth, symbol = memory.growth, memory.rows.symbol[taken]
    returns: Floats = np.expm1(growth(date, symbol) - growth(memory.rows.date[taken], symbol))
    return returns


def expected_excess(
    so_far: Floats, lower: Floats, upper: Floats, left: Floats, half_width: Floats, coverage: float
) -> Floats:
    """Return by how much each open band's chance of a miss exceeds its target.

    What remains of a return is taken as logistic, with the series' present `half_width` shrunk by
    the root of the share of the horizon that is `left`.
    """
    expected = so_far + left * (lower + upper) / 2
    steepness = math.atanh(coverage) / (half_width * np.sqrt(left))
    inside = np.tanh((upper - expected) * steepness) + np.tanh((expected - lower) * steepness)
    excess: Floats = coverage - inside / 2
    return excess
