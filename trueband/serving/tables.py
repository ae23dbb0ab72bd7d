"""Bands, quantiles and sets for whole tables: a rule for each kind of row, then arrays."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trueband.artifact.grid import LEVELS, finish, interpolate, is_extrapolated
from trueband.artifact.rule import unit
from trueband.artifact.shortfall import shortfall as mean_beyond
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Bools, Floats
from trueband.conformal.band import confidence, place
from trueband.conformal.classes import class_scores
from trueband.serving.conditional_table import conditional_quantiles
from trueband.serving.fields import wanted_levels
from trueband.serving.matching import Matched, match
from trueband.serving.quantiles import (
    band_levels,
    either,
    from_offsets,
    starts,
    wanted_shortfalls,
    widened,
    widened_grid,
)
from trueband.serving.rules import SUM_TOLERANCE, Rules, quantile_record


class _Placed(NamedTuple):
    """One stream's bands and quantiles (levels by rows), before any widening or bound."""

    lower: Floats
    upper: Floats
    centre: Floats  # NaN for the band's middle
    collapsed: Bools
    fallback: Bools
    levels: tuple[float, ...] = ()
    quantiles: Floats | None = None


def band_columns(
    rules: Rules,
    frame: pd.DataFrame,
    now: float,
    coverage: float | None,
    model: Any,
    horizon: Any,
    quantiles: Any = (),
    shortfall: Any = (),
) -> dict[str, Any]:
    """Compute the `band_*`, `quantile_*` and `shortfall_*` columns, by name."""
    wanted = wanted_levels(quantiles) | wanted_shortfalls(shortfall)
    rows = match(rules, frame, coverage, model, horizon)
    # An empty table still gets the columns that its rows would have had.
    shapes = rows.rules or [rules.build(it, None, None, None) for it in rules.artifact.streams]
    added: dict[str, Any] = {}
    if any(rule.anchor != "classes" for rule in shapes):
        with np.errstate(all="ignore"):  # overflow is refused by name
            added |= _bands(rows, now, wanted, any(it.threshold is not None for it in shapes))
    elif wanted:
        quantile_record(shapes[0].stream)
    if any(rule.anchor == "classes" for rule in shapes):
        added["set"] = _sets(rows)
    added |= {
        "fallback": rows.ruled("fallback", bool) | added.pop("fallback", False),
        "stale": now > rows.ruled("stale_after"),
        "saturated": rows.ruled("saturated", bool),
        "provisional": rows.ruled("provisional", bool),
        "version": pd.arrays.IntegerArray(
            np.full(len(frame), rules.version or 0), np.full(len(frame), rules.version is None)
        ),
    }
    columns = {f"band_{name}": it for name, it in added.items() if name not in wanted}
    return columns | {name: added[name] for name in wanted}


def _bands(
    rows: Matched, now: float, wanted: dict[str, float], with_confidence: bool
) -> dict[str, Any]:
    count = len(rows.frame)
    added: dict[str, Any] = {
        **{it: np.full(count, np.nan) for it in ("lower", "upper", "centre", *wanted)},
        **{
            it: np.zeros(count, bool) for it in ("collapsed", "widened", "out_of_range", "fallback")
        },
    }
    if wanted:
        added["extrapolated"] = np.zeros(count, bool)
    for places, own in rows.streams():
        if own.rules[0].anchor != "classes":
            for name, values in _stream_columns(own, now, wanted).items():
                added[name][places] = values
    centre, low, high = added.pop("centre"), added["lower"], added["upper"]
    if with_confidence:
        size = confidence(either(ARRAYS, centre, low + (high - low) / 2), low, high)
        threshold = rows.ruled("threshold")
        added["confidence"] = size
        added["selected"] = pd.arrays.BooleanArray(size >= threshold, np.isnan(threshold))
    return added


def _stream_columns(rows: Matched, now: float, wanted: dict[str, float]) -> dict[str, Any]:
    rule, numbers = rows.rules[0], _numbers(rows)
    if model := rule.stream.fit.conditional:
        grid, centre, fallback = conditional_quantiles(rows, model, numbers)
        low, high = (interpolate(list(grid), level) for level in rule.tails)
        placed = _Placed(low, high, centre, np.zeros_like(fallback), fallback, LEVELS, grid)
    else:
        placed = _from_offsets(rows, numbers, bool(wanted))
    low, high, factor = placed.lower, placed.upper, rule.widen_by if now < rule.widen_until else 1
    if factor > 1:
        extra = (factor - 1) * (high - low) / 2
        low, high = low - extra, high + extra
    values, means = {}, {}
    for name, level in wanted.items():
        if name.startswith("quantile"):
            values[name] = widened(placed.quantiles, level, placed.levels, factor)
        else:
            wide, levels = widened_grid(placed.quantiles, placed.levels, factor)
            means[name] = mean_beyond(ARRAYS, wide, level, levels, rule.limits)
    rows.refuse(~np.isfinite(sum((values | means).values(), high - low)), "The band overflows")
    values |= {"lower": low, "upper": high}
    if rule.limits != (-np.inf, np.inf, False):
        values = {name: finish(ARRAYS, it, *rule.limits) for name, it in values.items()}
    if wanted:
        fitted_on = rule.stream.refit.rows or 0
        means["extrapolated"] = any(is_extrapolated(it, fitted_on) for it in wanted.values())
    limit, sizes = rows.ruled("limit"), (placed.centre, numbers["lower"], numbers["upper"])
    return (
        values
        | means
        | {
            "centre": placed.centre,
            "collapsed": placed.collapsed,
            "widened": factor > 1,
            "out_of_range": np.logical_or.reduce([np.abs(size) > limit for size in sizes]),
            "fallback": placed.fallback,
        }
    )


def _numbers(rows: Matched) -> dict[Any, Floats]:
    """A stream's forecasts by name or level, with the point and the band filled from quantiles."""
    numbers: dict[Any, Floats] = {it: rows.numbers(it) for it in ("prediction", "lower", "upper")}
    raw = rows.raw_quantiles()
    levels = (0.5, *(band_levels(rows.rules[0].stream.fit) or ()))
    for name, level in zip(list(numbers), levels, strict=False):
        if level in raw:
            numbers[name] = either(ARRAYS, numbers[name], raw[level])
    return numbers | raw


def _from_offsets(rows: Matched, numbers: dict[Any, Floats], with_quantiles: bool) -> _Placed:
    rule, prediction = rows.rules[0], numbers["prediction"]
    for name in ["prediction"] if rule.anchor == "prediction" else ["lower", "upper"]:
        rows.refuse(~np.isfinite(numbers[name]), f"`{name}` is missing or not finite")
    lower, upper = (it(numbers["lower"], numbers["upper"]) for it in (np.minimum, np.maximum))
    middle = (lower + upper) / 2
    point = prediction if rule.anchor == "prediction" else middle
    units = rows.ruled("unit")
    if rule.spread_from:
        spread = rows.scale() if rule.spread_from == "scale" else (upper - lower) / 2
        own = unit(rows.ruled("scale"), spread, rule.spread_weight, rule.floor)
        units = np.where(np.isnan(spread), units, own)
    low, high = (lower, upper) if rule.anchor == "band" else (point, point)
    low, high, collapsed = place(np, low, high, units, rows.ruled("lower"), rows.ruled("upper"))
    placed = _Placed(low, high, prediction, collapsed, np.zeros_like(collapsed))
    if not with_quantiles:
        return placed
    record = quantile_record(rule.stream)
    numbers = numbers | {"lower": lower, "upper": upper, "midpoint": middle}
    offsets = np.array([record.groups.get(it.group or "", record.pooled) for it in rows.rules])
    grid = from_offsets(ARRAYS, record, numbers, units, list(offsets[rows.kinds].T))
    lacking = np.isnan(sum(starts(record, numbers), units))
    return placed._replace(fallback=lacking, levels=record.levels, quantiles=grid)


def _sets(rows: Matched) -> NDArray[np.object_]:
    sets = np.full(len(rows.frame), None, object)
    shapes = [(tuple(rule.class_limits), rule.class_score) for rule in rows.rules]
    for shape in dict.fromkeys(shapes):
        classes, score = shape
        if not classes:
            continue
        mine = np.array([other == shape for other in shapes])[rows.kinds]
        chances = np.column_stack([rows.numbers(f"p_{name}", mine) for name in classes])
        outside = ((chances < 0) | (chances > 1)).any(axis=1)
        rows.refuse(
            mine & (outside | (np.abs(chances.sum(axis=1) - 1) > SUM_TOLERANCE)),
            "The probabilities do not each lie between 0 and 1 and sum to 1",
        )
        limits = np.array([[it.class_limits.get(name, 0) for name in classes] for it in rows.rules])
        inside = class_scores(chances[mine], str(score)) <= limits[rows.kinds[mine]]
        members = (list(compress(classes, row)) for row in inside.tolist())
        sets[mine] = np.fromiter(members, object)
    return sets
