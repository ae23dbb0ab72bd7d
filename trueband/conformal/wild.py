"""Wild values: a sentinel such as 999999 that no check caught.

A rank ignores one, but a mean does not, and through a mean over the panel one symbol's wild value
would move every other's band. A value is wild if it is many times all those beside it.
"""

import numpy as np

from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats

GAP = 10  # in a sample of the whole panel
JUMP = 1000  # in one symbol's series, where less is often real: a dormant product starts to sell
LOOKBACK = 64  # dates; a power of two
MOST = 5  # wild values in a sample, and at most one in a hundred; more are a heavy tail


def ceiling(values: Floats) -> float:
    """Return the largest value of a sample that is not wild.

    >>> ceiling(np.array([1.0, 9.0, 2.0])), ceiling(np.array([1.0, 999.0, 2.0]))
    (9.0, 2.0)
    """
    top = np.sort(values if len(values) <= MOST else np.partition(values, -MOST - 1)[-MOST - 1 :])
    return ceiling_among(top[::-1].copy(), len(values))


@compiled
def ceiling_among(top: Floats, size: int) -> float:
    """Return the `ceiling` of a sample of this size, from its MOST + 1 largest values, falling."""
    found: float = top[0]
    for place in range(1, min(max(size // 100, 1), size - 1, MOST) + 1):
        if 0 < GAP * top[place] < top[place - 1]:
            found = top[place]
    return found


def tamed(values: Floats) -> Floats:
    """Bring a sample's wild values down to its `ceiling`."""
    return np.minimum(values, ceiling(values))


def wild_moves(sizes: Floats) -> Bools:
    """Mark, dates by symbols, each size that is wild beside its symbol's last LOOKBACK dates.

    A lasting shift loses only its first date, for that one is among the next date's last.
    """
    largest, span = sizes.copy(), 1
    while span < LOOKBACK:  # the maximum over twice the span, from two over the span
        largest[span:], span = np.maximum(largest[span:], largest[:-span]), 2 * span
    wild = np.zeros(sizes.shape, bool)
    wild[1:] = (largest[:-1] > 0) & (sizes[1:] > JUMP * largest[:-1])
    return wild
