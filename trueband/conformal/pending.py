"""Outcomes that are partly known.

When the outcome is a forward return, prices show how each open forecast stands long before it
matures. The adaptive tracker counts the misses that are on their way, so it does not act late.
"""

import numpy as np

from trueband.conformal.arrays import Ints
from trueband.conformal.history import History, thinned

AGREEMENT = 0.1  # the largest typical gap between outcome and return, as a share of the outcome


def outcome_per_return(history: History, rows: Ints) -> float:
    """1 if outcomes are returns, 100 if they are in percent, and 0 if they are something else."""
    if history.returns is None:
        return 0.0
    rows = thinned(rows, 2_000)
    growth, symbol = history.growth, history.symbol[rows]
    returns = np.expm1(
        growth[history.arrivals.step[rows], symbol] - growth[history.issued[rows], symbol]
    )
    outcome = history.outcome[rows]
    moved = np.abs(returns) > 1e-9
    if not moved.any():
        return 0.0
    ratio = float(np.median(outcome[moved] / returns[moved]))
    gap = np.quantile(np.abs(outcome - ratio * returns), 0.75)
    return ratio if gap < AGREEMENT * np.median(np.abs(outcome)) else 0.0
