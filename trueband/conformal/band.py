"""From offsets to bands, on arrays. `trueband.serving` has the same rule for a single row."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def place(
    low: Floats, high: Floats, unit: Floats, lower_offset: Floats, upper_offset: Floats
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Move the anchors outward by `unit` times each offset: lower, upper and collapsed.

    Negative offsets can cross the bounds. Such a band collapses to its middle.
    """
    lower, upper = low - unit * lower_offset, high + unit * upper_offset
    collapsed = lower > upper
    if collapsed.any():
        middle = (lower + upper) / 2
        lower, upper = np.where(collapsed, middle, lower), np.where(collapsed, middle, upper)
    return lower, upper, collapsed
