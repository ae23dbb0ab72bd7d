"""The adaptive method's lean: where errors persist, the band's middle follows the recent ones."""

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.history import History

CHANCE = 8  # the Wald statistic that chance alone passes about one time in fifty
LARGEST = 3  # an error counts as at most this many typical ones
EXACT = 0.1  # with more exact forecasts than this, a shift would move the band off all of them


def lean(history: History, step: Ints | int, symbol: Ints | slice, coefficients: Floats) -> Floats:
    """In units of the scale: linear in the symbol's fast and medium mean errors."""
    shift: Floats = coefficients @ _inputs(history, step, symbol)
    return shift


def fit_lean(history: History, rows: Ints, errors: Floats, delay: int) -> Floats:
    """Regress scaled errors, then shrink to zero unless the dates clearly agree on a slope."""
    if np.count_nonzero(errors == 0) > EXACT * len(errors):
        return np.zeros(0)
    date = history.issued[rows]
    inputs = _inputs(history, date, history.symbol[rows])
    inputs = inputs - inputs.mean(axis=1, keepdims=True)
    limit = LARGEST * np.abs(errors).mean()
    errors = np.clip(errors, -limit, limit)
    errors = errors - errors.mean()
    # Rows within a few horizons of each other are not independent, so they are summed first.
    block = (date.max() - date) // (2 * delay)
    totals = np.array([np.bincount(block, values * errors) for values in inputs])
    slope = totals.sum(axis=1)
    wald = slope @ np.linalg.pinv(totals @ totals.T) @ slope
    if wald <= CHANCE:
        return np.zeros(0)
    coefficients: Floats = (1 - CHANCE / wald) * np.linalg.pinv(inputs @ inputs.T) @ slope
    return coefficients


def _inputs(history: History, step: Ints | int, symbol: Ints | slice) -> Floats:
    errors = history.error_volatility
    return np.array([errors.fast_trend[step, symbol], errors.medium_trend[step, symbol]])
