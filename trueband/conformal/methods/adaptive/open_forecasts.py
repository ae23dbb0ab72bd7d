"""Outcomes that are partly known.

When the outcome is a forward return, prices show how each open forecast stands long before it
matures. The adaptive tracker counts the misses that are on their way, so it does not act late.
"""

import math

import numpy as np

from trueband.conformal.arrays import Floats, Ints, subsample
from trueband.conformal.history import History
from trueband.conformal.stream import Stream

AGREEMENT = 0.1  # the largest typical gap between outcome and return, as a share of the outcome


def outcome_per_return(history: History, rows: Ints) -> float:
    """1 if outcomes are returns, 100 if they are in percent, and 0 if they are something else."""
    if history.returns is None:
        return 0.0
    rows = subsample(rows, 2_000)
    growth, symbol = history.growth, history.symbol[rows]
    returns = np.expm1(
        growth[history.arrivals.date[rows], symbol] - growth[history.issued[rows], symbol]
    )
    outcome = history.outcome[rows]
    moved = np.abs(returns) > 1e-9
    if not moved.any():
        return 0.0
    ratio = float(np.median(outcome[moved] / returns[moved]))
    gap = np.quantile(np.abs(outcome - ratio * returns), 0.75)
    return ratio if gap < AGREEMENT * np.median(np.abs(outcome)) else 0.0


def expected_excess(
    stream: Stream, date: int, level: int, half_widths: Floats, per_return: float, delay: int
) -> float:
    """Sum, over the dates with open forecasts, how far their miss rate should exceed the target.

    What remains of a return is taken as logistic, with each symbol's present half-width shrunk by
    the root of the share of the horizon that is left.
    """
    history = stream.history
    first = max(date - delay + 1, 0)
    rows = slice(history.starts[first], history.starts[date])
    issued, symbol = history.issued[rows], history.symbol[rows]
    lower, upper = stream.issued.lower[level, rows], stream.issued.upper[level, rows]
    counted = (history.arrivals.date[rows] > date) & (lower == lower)
    if stream.shared is not None:
        counted &= stream.shared[symbol]
    if not counted.any():
        return 0.0
    alpha, growth = 1 - stream.coverage[level], history.growth
    left = (issued + (delay - date)) / delay
    so_far = np.expm1(growth[date][symbol] - growth.take(issued * growth.shape[1] + symbol))
    expected = per_return * so_far + left * (lower + upper) / 2
    steepness = math.log(2 / alpha - 1) / 2 / (half_widths[symbol] * np.sqrt(left))
    inside = np.tanh((upper - expected) * steepness) + np.tanh((expected - lower) * steepness)
    rate = 1 - inside.sum(where=counted) / (2 * np.count_nonzero(counted))
    return float(rate - alpha) * np.count_nonzero(np.bincount(issued[counted] - first))
