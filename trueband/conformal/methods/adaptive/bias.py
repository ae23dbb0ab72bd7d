"""The adaptive method's bias correction: where residuals persist, the band's middle follows them.

bias[t, s] = coefficients @ (the symbol's fast and medium mean residual, over their volatility)
"""

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.history import History
from trueband.conformal.wild import tamed

CHANCE = 8  # the Wald statistic that chance alone passes about one time in fifty
LARGEST = 3  # a residual counts as at most this many typical ones
EXACT = 0.1  # with more exact forecasts than this, a shift would move the band off all of them


def bias(history: History, date: Ints | int, symbol: Ints | slice, coefficients: Floats) -> Floats:
    """Return the expected residual, in units."""
    shift: Floats = coefficients @ _trends(history, date, symbol)
    return shift


def fit_bias(history: History, rows: Ints, residuals: Floats, delay: int) -> Floats:
    """Regress scaled residuals on their trends. Empty unless the dates clearly agree on a slope."""
    if np.count_nonzero(residuals == 0) > EXACT * len(residuals):
        return np.zeros(0)
    date = history.issued[rows]
    trends = _trends(history, date, history.symbol[rows])
    trends = trends - trends.mean(axis=1, keepdims=True)
    limit = LARGEST * tamed(np.abs(residuals)).mean()
    residuals = np.clip(residuals, -limit, limit)
    residuals = residuals - residuals.mean()
    # Rows within a few horizons of each other are not independent, so they are summed first.
    block = (date.max() - date) // (2 * delay)
    totals = np.array([np.bincount(block, values * residuals) for values in trends])
    slope = totals.sum(axis=1)
    wald = slope @ np.linalg.pinv(totals @ totals.T) @ slope
    if wald <= CHANCE:
        return np.zeros(0)
    coefficients: Floats = (1 - CHANCE / wald) * np.linalg.pinv(trends @ trends.T) @ slope
    return coefficients


def _trends(history: History, date: Ints | int, symbol: Ints | slice) -> Floats:
    residuals = history.residual_volatility
    return np.array([residuals.fast_trend[date, symbol], residuals.medium_trend[date, symbol]])
