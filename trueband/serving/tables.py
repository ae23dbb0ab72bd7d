"""Bands and sets for whole tables: one rule for each kind of row, then array arithmetic."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trueband.artifact.rule import unit
from trueband.conformal.arrays import Bools, Floats
from trueband.conformal.band import confidence, place
from trueband.conformal.classes import class_scores
from trueband.errors import InputError
from trueband.serving.rules import SUM_TOLERANCE, Rule, Rules, text


class _Rows:
    """A table's rows, each with the index of its rule."""

    def __init__(self, frame: pd.DataFrame, rules: Sequence[Rule], kinds: NDArray[np.intp]) -> None:
        self.frame, self.rules, self.kinds = frame, rules, kinds

    def ruled(self, field: str, dtype: type = float) -> NDArray[Any]:
        return np.array([getattr(rule, field) for rule in self.rules], dtype)[self.kinds]

    def where(self, field: str, *values: str) -> Bools:
        return np.array([getattr(rule, field) in values for rule in self.rules], bool)[self.kinds]

    def numbers(self, name: str, needed: Bools) -> Floats:
        values = np.full(len(self.frame), np.nan)
        if name in self.frame:
            values = self.frame[name].to_numpy(float, na_value=np.nan)
        self.refuse(needed & ~np.isfinite(values), f"`{name}` is missing or not finite")
        return values

    def refuse(self, bad: Bools, fault: str) -> None:
        if bad.any():
            raise InputError(f"{fault} in {_describe(self.frame, bad)}. No bands were made.")


def band_columns(
    rules: Rules, frame: pd.DataFrame, now: float, coverage: float | None, model: Any, horizon: Any
) -> pd.DataFrame:
    """Compute the `band_*` columns of each row, on the frame's index."""
    rows = _match(rules, frame, coverage, model, horizon)
    # An empty table still gets the columns that its rows would have had.
    shapes = rows.rules or [rules.build(it, None, None, None) for it in rules.artifact.streams]
    added: dict[str, Any] = {}
    if any(rule.anchor != "classes" for rule in shapes):
        with np.errstate(all="ignore"):  # overflow is refused by name
            added |= _bands(rows, now, any(rule.threshold is not None for rule in shapes))
    if any(rule.anchor == "classes" for rule in shapes):
        added["set"] = _sets(rows)
    added |= {
        "fallback": rows.ruled("fallback", bool),
        "stale": now > rows.ruled("stale_after"),
        "saturated": rows.ruled("saturated", bool),
        "version": pd.arrays.IntegerArray(
            np.full(len(frame), rules.version or 0), np.full(len(frame), rules.version is None)
        ),
    }
    return pd.DataFrame({f"band_{name}": it for name, it in added.items()}, index=frame.index)


def _match(
    rules: Rules, frame: pd.DataFrame, coverage: float | None, model: Any, horizon: Any
) -> _Rows:
    fields = [name for name in ("symbol", "regime", "model", "horizon") if name in frame]
    kinds = np.zeros(len(frame), np.intp)
    keys: list[dict[str, Any]] = [{}] if len(frame) else []
    for name in fields:
        codes, values = pd.factorize(frame[name])
        names = [None, *values]  # a missing value has the code -1
        kinds, pairs = pd.factorize(kinds * len(names) + codes + 1)
        keys = [keys[it // len(names)] | {name: names[it % len(names)]} for it in pairs.tolist()]
    found = []
    for kind, key in enumerate(keys):
        try:
            # As text, a horizon of 0 is given and an empty cell is not.
            stream = (
                text(key.get("model"), "model") or model,
                text(key.get("horizon"), "horizon") or horizon,
            )
            found.append(rules.find(key.get("symbol"), key.get("regime"), *stream, coverage))
        except InputError as error:
            raise InputError(f"{error} See {_describe(frame, kinds == kind)}.") from None
    return _Rows(frame, found, kinds)


def _bands(rows: _Rows, now: float, with_confidence: bool) -> dict[str, Any]:
    on_point, on_band = rows.where("anchor", "prediction"), rows.where("anchor", "band")
    on_raw = rows.where("anchor", "band", "midpoint")
    prediction = rows.numbers("prediction", on_point)
    lower, upper = rows.numbers("lower", on_raw), rows.numbers("upper", on_raw)
    point = np.where(on_point, prediction, np.where(on_raw, (lower + upper) / 2, np.nan))
    low = np.where(on_band, np.minimum(lower, upper), point)
    high = np.where(on_band, np.maximum(lower, upper), point)

    by_scale = rows.where("spread_from", "scale")
    scale = rows.numbers("scale", np.zeros_like(by_scale))
    rows.refuse(by_scale & (scale < 0), "`scale` is negative")
    spread = np.where(rows.where("spread_from", "band"), np.abs(upper - lower) / 2, np.nan)
    spread = np.where(by_scale, scale, spread)
    own = unit(rows.ruled("scale"), spread, rows.ruled("spread_weight"), rows.ruled("floor"))
    units = np.where(np.isnan(spread), rows.ruled("unit"), own)

    low, high, collapsed = place(low, high, units, rows.ruled("lower"), rows.ruled("upper"))
    widened = now < rows.ruled("widen_until")
    if widened.any():
        extra = np.where(widened, (rows.ruled("widen_by") - 1) * (high - low) / 2, 0)
        low, high = low - extra, high + extra
    half = (high - low) / 2
    rows.refuse((on_point | on_raw) & ~np.isfinite(half), "The band overflows")

    added: dict[str, Any] = {"lower": low, "upper": high}
    if with_confidence:
        size = confidence(np.where(np.isnan(prediction), low + half, prediction), low, high)
        threshold = rows.ruled("threshold")
        added["confidence"] = size
        added["selected"] = pd.arrays.BooleanArray(size >= threshold, np.isnan(threshold))
    largest = np.fmax(np.abs(prediction), np.fmax(np.abs(lower), np.abs(upper)))
    out_of_range = largest > rows.ruled("limit")
    return added | {"collapsed": collapsed, "widened": widened, "out_of_range": out_of_range}


def _sets(rows: _Rows) -> NDArray[np.object_]:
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


def _describe(frame: pd.DataFrame, bad: Bools) -> str:
    count, first = int(bad.sum()), int(bad.argmax())
    if {"file", "line"} <= set(frame.columns):
        where = f"{frame['file'].iloc[first]}, line {frame['line'].iloc[first]}"
    else:
        where = f"row {frame.index[first]}"
    return f"1 row ({where})" if count == 1 else f"{count:,} rows (first: {where})"
