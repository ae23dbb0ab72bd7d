"""From offsets to bands, on arrays. `trueband.serving` has the same rule for a single row."""

import numpy as np

from trueband.compiled import compiled
from trueband.conformal.arrays import Floats, Ints


@compiled
def place(
    low: Floats, high: Floats, unit: Floats, group: Ints, offsets: Floats
) -> tuple[Floats, Floats]:
    """Move each row's anchors outward by `unit` times its group's offsets.

    `offsets` is levels by groups by sides, and the lower and upper bounds are levels by rows.
    Negative offsets can cross the bounds. Such a band collapses to its middle.
    """
    lower, upper = np.empty((len(offsets), len(low))), np.empty((len(offsets), len(low)))
    for level in range(len(offsets)):
        for row in range(len(low)):
            below = low[row] - unit[row] * offsets[level, group[row], 0]
            above = high[row] + unit[row] * offsets[level, group[row], -1]
            if below > above:
                below = above = (below + above) / 2
            lower[level, row], upper[level, row] = below, above
    return lower, upper


def confidence(prediction: Floats, lower: Floats, upper: Floats) -> Floats:
    """The size of each prediction in half-widths of its band; 0 for a band of no width."""
    half = (upper - lower) / 2
    ratio: Floats = np.divide(np.abs(prediction), half, out=half * 0, where=half > 0)
    return ratio
