"""Lays out one stream of an artifact as the small tables that the candidate suite reads."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from trueband.artifact.conditional import Conditional
from trueband.artifact.evidence import Measures
from trueband.artifact.grid import LEVELS, interpolate, tails
from trueband.artifact.record import Fit, GroupOffsets, Level, StreamRecord
from trueband.artifact.rule import unit

_UNMEASURED = Measures(rows=0, dates=0, coverage=None)


def tables(stream: StreamRecord) -> dict[str, pd.DataFrame]:
    """Return the tables `summary`, `numbers`, `units`, `offsets` and `shapes`, by name."""
    fit = stream.fit
    offsets = _offsets(stream)
    classes = fit.anchor == "classes"
    values = {
        f"{side} offset for {row['coverage']:.1%}, group {row['group']},": row[side]
        for row in offsets.to_dict("records")
        for side in (("upper",) if classes else ("lower", "upper"))
    }
    states = {} if classes or fit.conditional else {**fit.symbols, "an unseen symbol": fit.unseen}
    for symbol, state in states.items():
        values |= {f"scale of {symbol}": state.scale, f"spread of {symbol}": state.spread}
    if states:
        values |= {"spread_weight": fit.spread_weight, "floor": fit.floor}
    for name, record in (("conditional", fit.conditional), ("quantiles", fit.quantiles)):
        values.update(_largest(name, record.to_json()) if record else ())
    numbers = pd.Series(values, dtype=float).rename_axis("field").reset_index(name="value")
    units = {
        symbol: unit(it.scale, it.spread, fit.spread_weight, fit.floor)
        for symbol, it in states.items()
    }
    return {
        "summary": pd.DataFrame({"dates": [stream.refit.dates]}),
        # NaN passes every bound, so it is tested as the largest float.
        "numbers": numbers.assign(
            magnitude=np.nan_to_num(numbers["value"].abs(), nan=np.finfo(float).max)
        ),
        "units": pd.DataFrame(
            {"symbol": list(units), "unit": np.array(list(units.values()), float)}
        ),
        "offsets": offsets,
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
        yield path, max(value, key=lambda it: abs(it) if it == it else math.inf)


def _shapes(model: Conditional | None) -> pd.DataFrame:
    """Make one row for each step between two levels of a conditional fit's distributions."""
    shapes = {"residuals": model.shape} if model else {}
    for newcomer, by in ((model.by_size, "size"), (model.by_spread, "spread")) if model else ():
        shapes |= {f"new symbols by {by}": newcomer.shape} if newcomer else {}
    rows = [
        (name, level, rise)
        for name, shape in shapes.items()
        for level, rise in zip(LEVELS[1:], np.diff(shape), strict=True)
    ]
    return pd.DataFrame(rows, columns=["shape", "level", "rise"]).astype({"rise": float})


def _pooled(fit: Fit, level: Level) -> GroupOffsets:
    """A level's offsets in units. Those of a conditional fit are of a row with no shift."""
    if fit.conditional is None:
        return level.pooled
    low, high = (interpolate(fit.conditional.shape, it) for it in tails(level.coverage))
    stretch = float(np.exp(fit.conditional.stretch))
    return replace(level.pooled, lower=-low * stretch, upper=high * stretch)


def _offsets(stream: StreamRecord) -> pd.DataFrame:
    """Make one row for each level and group, beside the level's held-out evidence."""
    rows = []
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
            "heldout_low": low,
            "heldout_high": high,
            "heldout_coverage": measured.coverage,
            "heldout_width": measured.width,
            "heldout_interval_score": measured.interval_score,
        }
        for group, it in [("pooled", _pooled(stream.fit, level)), *level.groups.items()]:
            sides = {"lower": it.lower, "upper": it.upper, "saturated": it.saturated}
            rows.append(shared | {"group": group} | sides)
    table = pd.DataFrame(rows)
    table = table.astype({n: float for n in table if str(n).startswith(("heldout", "low", "upp"))})
    # A raw band may rightly shrink, and a set has no width.
    point = stream.fit.anchor in ("prediction", "midpoint")
    return table.assign(
        width=table["lower"] + table["upper"] if point else np.nan,
        shortfall=table["coverage"] - table["heldout_high"],
    )
