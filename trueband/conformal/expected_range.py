"""How large a forecast can be before it is more likely a mistake, such as a price for a return.

    limit = headroom * max(the symbol's size, the median symbol's size)

A symbol's size is the power of two above 99% of its past forecasts and outcomes, so that a few
wild rows do not excuse the next one.
"""

import numpy as np

from trueband.artifact.record import ExpectedRange
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.history import History

CHANGE_HEADROOM = 4  # returns and other changes keep their size
AMOUNT_HEADROOM = 64  # sales, cases and prices grow, and have promotions and waves
RARER_SIGN = 0.15  # outcomes are changes if at least this share has each sign
LEAST_COUNT = 16  # a count of 1 or 2 says little about the next
FEWEST_ROWS = 10
MIXED_SIZES = 4  # from this ratio of largest to smallest, a new symbol may be of any size
_EXPONENTS = 100  # sizes are told apart from 2**-100 to 2**100


def expected_range(history: History, rows: Ints) -> ExpectedRange | None:
    """Find each symbol's limit from a window's matured `rows`. None where nothing has a size."""
    if history.classes:
        return None
    outcome, symbol = history.outcome[rows], history.symbol[rows]
    largest = np.abs(outcome)
    for values in (history.prediction, history.lower, history.upper):
        largest = np.fmax(largest, np.abs(values[rows]))
    sizes = _sizes(largest, symbol, len(history.symbols))
    if not sizes.any():
        return None

    changes = min((outcome < 0).mean(), (outcome > 0).mean()) >= RARER_SIGN
    counts = not changes and (outcome == np.floor(outcome)).all()
    ranked = np.sort(sizes[sizes > 0])
    median = ranked[len(ranked) // 2]
    typical = np.maximum(sizes, max(median, LEAST_COUNT) if counts else median)
    limits = (CHANGE_HEADROOM if changes else AMOUNT_HEADROOM) * typical
    if changes:  # a return of over 100% is a percent figure, unless the symbol has come near that
        limits = np.where(typical < 1, np.minimum(limits, 1), limits)
    # Returns have no unit, so however they differ, those of a new symbol are no larger.
    alike = (changes and median <= 1) or ranked[-1] < MIXED_SIZES * ranked[0]
    judged = (sizes > 0) & (np.bincount(symbol, minlength=len(sizes)) >= FEWEST_ROWS)
    named = ((history.symbols[code], float(limits[code])) for code in np.flatnonzero(judged))
    return ExpectedRange(symbols=dict(sorted(named)), others=float(limits.max()) if alike else None)


def _sizes(values: Floats, symbol: Ints, symbols: int) -> Floats:
    """For each symbol, the power of two above 99% of its values. 0 if that many are 0."""
    # Counting exponents needs no sort, and gives the same answer on every processor.
    exponent = np.frexp(values)[1].clip(1 - _EXPONENTS, _EXPONENTS)
    least = int(exponent.min()) - 1
    place, bins = np.where(values > 0, exponent - least, 0), int(exponent.max()) - least + 1
    below = np.bincount(symbol * bins + place, minlength=symbols * bins).reshape(-1, bins).cumsum(1)
    rows = below[:, -1:]
    wild = np.where(rows >= FEWEST_ROWS, -(-rows // 100), 0)
    found = (below >= rows - wild).argmax(axis=1)
    return np.where(found > 0, np.ldexp(1.0, found + least), 0.0)
