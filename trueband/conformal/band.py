"""From offsets to bands, on arrays. `trueband.serving` has the same rule for a single row."""

import numpy as np

from trueband.artifact.grid import Rounding, Value
from trueband.conformal.arrays import Floats


def place(
    ops: Rounding, low: Value, high: Value, unit: Value, lower_offset: Value, upper_offset: Value
) -> tuple[Value, Value, Value]:
    """Move the anchors outward by `unit` times each offset: lower, upper and collapsed.

    Negative offsets can cross the bounds. Such a band collapses to its middle. `ops` is NumPy for
    arrays, or `compiled_ops` for one row in a loop.
    """
    lower, upper = low - unit * lower_offset, high + unit * upper_offset
    collapsed, middle = lower > upper, (lower + upper) / 2
    return ops.where(collapsed, middle, lower), ops.where(collapsed, middle, upper), collapsed


def confidence(prediction: Floats, lower: Floats, upper: Floats) -> Floats:
    """The size of each prediction in half-widths of its band; 0 for a band of no width."""
    half = (upper - lower) / 2
    ratio: Floats = np.divide(np.abs(prediction), half, out=half * 0, where=half > 0)
    return ratio
