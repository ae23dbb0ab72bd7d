"""Lays out one stream of an artifact as the small tables that the candidate suite reads."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from trueband.artifact.conditional import Conditional
from trueband.artifact.evidence import Measures
from trueband.artifact.grid import LEVELS, interpolate, tails
from trueband.artifact.record import Fit, GroupOffsets, Level, StreamRecord
from trueband.artifact.rule import unit
from trueband.validation.suites import Columns

_UNMEASURED = Measures(rows=0, dates=0, coverage=None)


def tables(stream: StreamRecord) -> dict[str, Columns]:
    """Return the tables `summary`, `numbers`, `units`, `offsets` and `shapes`, by name."""
    fit = stream.fit
    offsets = _offsets(stream)
    classes = fit.anchor == "classes"
    values = {
        f"{side} offset for {row['coverage']:.1%}, group {row['group']},": row[side]
        for row in offsets
        for side in (("upper",) if classes else ("lower", "upper"))
    }
    states = {} if classes or fit.conditional else {**fit.symbols, "an unseen symbol": fit.unseen}
    for symbol, state in states.items():
        values |= {f"scale of {symbol}": state.scale, f"spread of {symbol}": state.spread}
    if states:
        values |= {"spread_weight": fit.spread_weight, "floor": fit.floor}
    for name, record in (("conditional", fit.conditional), ("quantiles", fit.quantiles)):
        values.update(_largest(name, record.to_json()) if record else ())
    numbers = np.array(list(values.values()), float)
    units = {
        symbol: unit(it.scale, it.spread, fit.spread_weight, fit.floor)
        for symbol, it in states.items()
    }
    return {
        "summary": {"dates": [stream.refit.dates]},
        "numbers": {
            "field": list(values),
            "value": numbers,
            # NaN passes every bound, so it is tested as the largest float.
            "magnitude": np.fmin(np.abs(numbers), np.finfo(float).max),
        },
        "units": {"symbol": list(units), "unit": np.array(list(units.values()), float)},
        "offsets": {name: [row[name] for row in offsets] for name in offsets[0]},
        "shapes": _shapes(fit.conditional),
    }


def _largest(path: str, value: object) -> Iterator[tuple[str, float]]:
    """List the numbers of a JSON value by their paths. Of a list, its largest, or a NaN."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _largest(f"{path}.{name}", member)
    elif isinstance(value, float):
        yield path, value
    elif isinstance(value, list) and value and not isinstance(value[0], str):
        yield path, max(value, key=abs if math.isfinite(sum(value)) else _size)


def _size(value: float) -> float:
    return math.inf if math.isnan(value) else abs(value)


def _shapes(model: Conditional | None) -> Columns:
    """Make one row for each step between two levels of a conditional fit's distributions."""
    shapes = {"residuals": model.shape} if model else {}
    for newcomer, by in ((model.by_size, "size"), (model.by_spread, "spread")) if model else ():
        shapes |= {f"new symbols by {by}": newcomer.shape} if newcomer else {}
    return {
        "shape": np.repeat(np.array(list(shapes), object), len(LEVELS) - 1),
        "level": np.tile(LEVELS[1:], len(shapes)),
        "rise": np.diff(np.reshape(list(shapes.values()), (-1, len(LEVELS)))).ravel(),
    }


def _pooled(fit: Fit, level: Level) -> GroupOffsets:
    """A level's offsets in units. Those of a conditional fit are of a row with no shift."""
    if fit.conditional is None:
        return level.pooled
    low, high = (interpolate(fit.conditional.shape, it) for it in tails(level.coverage))
    stretch = float(np.exp(fit.conditional.stretch))
    return replace(level.pooled, lower=-low * stretch, upper=high * stretch)


def _offsets(stream: StreamRecord) -> list[dict[str, Any]]:
    """Make one row for each level and group, beside the level's held-out evidence."""
    # A raw band may rightly shrink, and a set has no width.
    rows, point = [], stream.fit.anchor in ("prediction", "midpoint")
    for level in stream.fit.levels:
        held_out = stream.evidence.at(level.coverage) if stream.evidence else None
        measured = (held_out.calibrated if held_out else None) or _UNMEASURED
        low, high = measured.coverage_interval or (None, None)
        shared = {
            "model": stream.model,
            "horizon": stream.horizon,
            "method": stream.method,
            "dates": stream.refit.dates,
            "coverage": level.coverage,
            "heldout_low": _number(low),
            "heldout_high": _number(high),
            "heldout_coverage": _number(measured.coverage),
            "heldout_width": _number(measured.width),
            "heldout_interval_score": _number(measured.interval_score),
        }
        for group, it in [("pooled", _pooled(stream.fit, level)), *level.groups.items()]:
            lower, upper = _number(it.lower), _number(it.upper)
            own = {
                "group": group,
                "lower": lower,
                "upper": upper,
                "saturated": it.saturated,
                "width": lower + upper if point else math.nan,
                "shortfall": level.coverage - _number(high),
            }
            rows.append(shared | own)
    return rows


def _number(value: float | None) -> float:
    return math.nan if value is None else float(value)
