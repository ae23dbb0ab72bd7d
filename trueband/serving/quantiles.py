"""Steps from a row's parameters to its quantiles that floats, arrays and SQL all share."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

from trueband.artifact.conditional import Conditional
from trueband.artifact.grid import Value, interpolate, tails
from trueband.artifact.ops import Grid, Ops
from trueband.artifact.record import Fit, QuantileOffsets
from trueband.serving.fields import wanted_levels


def from_offsets(
    ops: Ops,
    record: QuantileOffsets,
    numbers: Mapping[str | float, Value],
    unit: Value,
    offsets: Sequence[Value],
) -> Grid:
    """Return `start + unit * offset` at each of the record's levels, in order.

    `numbers` has the row's "prediction", "lower", "upper" and "midpoint", and its raw quantiles by
    level. A row that lacks a start takes its prediction, or failing that its midpoint.
    """
    centre = either(ops, numbers["prediction"], numbers["midpoint"])
    values = [
        either(ops, start, centre) + unit * offset
        for start, offset in zip(starts(record, numbers), offsets, strict=True)
    ]
    return ops.sort(ops.grid(values))


def starts(record: QuantileOffsets, numbers: Mapping[str | float, Value]) -> list[Value]:
    """Pick the row's number that each level starts from."""
    pairs = zip(record.levels, record.starts, strict=True)
    return [numbers.get(level if start == "quantile" else start, nan) for level, start in pairs]


def band_levels(fit: Fit) -> tuple[float, float] | None:
    """Find the levels that `lower` and `upper` stood for in the stream's log, if it had them."""
    if fit.conditional:
        return tails(fit.conditional.band_coverage)
    if (record := fit.quantiles) is None or not {"lower", "upper"} <= set(record.starts):
        return None
    low = max(
        it for it, start in zip(record.levels, record.starts, strict=True) if start == "lower"
    )
    return low, record.levels[record.starts.index("upper")]


def either(ops: Ops, value: Value, otherwise: Value) -> Value:
    """Return `value` where it is given."""
    return ops.where(ops.missing(value), otherwise, value)


def widened(quantiles: Grid, level: float, levels: tuple[float, ...], factor: Value) -> Value:
    """Read the quantile at a level, with each central band `factor` times as wide.

    A band grows about its own middle: q(p) + (factor - 1) * (q(p) - q(1 - p)) / 2.
    """
    own, mirror = (interpolate(quantiles, it, levels) for it in (level, round(1 - level, 15)))
    return own + (factor - 1) * (own - mirror) / 2


def widened_grid(
    quantiles: Grid, levels: tuple[float, ...], factor: Value
) -> tuple[list[Value], tuple[float, ...]]:
    """Return a whole distribution `widened`, and its levels, which now include their mirrors."""
    mirrored = tuple(sorted({*levels, *(round(1 - level, 15) for level in levels)}))
    return [widened(quantiles, level, levels, factor) for level in mirrored], mirrored


def wanted_shortfalls(given: Any, field: str = "shortfall") -> dict[str, float]:
    """Name the column for each level that a caller wants a shortfall at, in rising order."""
    return {f"shortfall_{level:g}": level for level in wanted_levels(given, field).values()}


def reads_raw(model: Conditional) -> bool:
    """Whether a row's raw quantiles can move those of the default method."""
    return model.blends or model.widen_only or model.by_spread is not None
