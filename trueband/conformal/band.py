"""From offsets to bands, on arrays. `trueband.serving` has the same rule for a single row."""

import numpy as np

from trueband.conformal.arrays import Bools, Floats


def place(
    low: Floats, high: Floats, unit: Floats, lower_offset: Floats, upper_offset: Floats
) -> tuple[Floats, Floats, Bools]:
    """Move the anchors outward by `unit` times each offset: lower, upper and collapsed.

    Negative offsets can cross the bounds. Such a band collapses to its middle.
    """
    lower, upper = low - unit * lower_offset, high + unit * upper_offset
    collapsed = lower > upper
    if np.count_nonzero(collapsed):
        middle = (lower + upper) / 2
        lower, upper = np.where(collapsed, middle, lower), np.where(collapsed, middle, upper)
    return lower, upper, collapsed


def confidence(prediction: Floats, lower: Floats, upper: Floats) -> Floats:
    """The size of each prediction in half-widths of its band; 0 for a band of no width."""
    half = (upper - lower) / 2
    ratio: Floats = np.divide(np.abs(prediction), half, out=half * 0, where=half > 0)
    return ratio
