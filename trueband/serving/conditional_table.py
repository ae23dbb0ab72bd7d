"""The default method on one stream's rows: what `Conditional` looks up for a row, on arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact import formula
from trueband.artifact.conditional import SEASON, Conditional, Effect
from trueband.artifact.features import PREFIX, category_name, feature_number
from trueband.artifact.grid import LEVELS
from trueband.conformal.array_ops import ARRAYS, raw_rows
from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.targets import after
from trueband.errors import InputError
from trueband.inputs.zones import OFFSETS
from trueband.serving.matching import Matched

_CHUNK = 4096  # rows at a time, so that the formula's many arrays stay in the processor's cache
_NOTHING = (0.0, 0.0, 0.0)
_SLOTS = 24  # no part of the clock has more values

Lookup = tuple[Floats, Ints]  # a table of columns by keys, and each row's key


def conditional_quantiles(
    rows: Matched, model: Conditional, numbers: Mapping[Any, Floats]
) -> tuple[Floats, Floats, Bools]:
    """Return the quantiles (levels by rows), each row's centre, and whether it lacks an input.

    `numbers` has "prediction", "lower" and "upper", and the raw quantiles by level.
    """
    rule, count = rows.rules[0], len(rows.frame)
    given = [numbers[name] for name in ("prediction", "lower", "upper")]
    rows.refuse(np.isinf(given).sum(axis=0) > 0, "`prediction`, `lower` or `upper` is not finite")
    raw = {level: values for level, values in numbers.items() if isinstance(level, float)}
    scale, features = np.nan_to_num(rows.scale()), _numeric_features(rows, model)
    states = np.array([model.symbols.get(it.symbol or "", model.unseen) for it in rows.rules]).T
    clock = pd.DatetimeIndex(_clock(rows) if model.reads_clock else np.full(count, "NaT", "M8[us]"))
    effects, lacking = _effects(rows, model, clock)
    lacking |= np.isnan(sum(features.values(), scale)) | (
        np.asarray(clock.isna()) & model.reads_clock
    )
    seasons, season = _seasons(rows, model, clock)

    quantiles, centre = np.empty((len(LEVELS), count)), np.empty(count)
    for start in range(0, count, _CHUNK):
        part = slice(start, start + _CHUNK)
        prediction, lower, upper = (values[part] for values in given)
        own = {level: values[part] for level, values in raw.items()}
        row = raw_rows(prediction, lower, upper, own, model.band_coverage)._replace(
            scale=scale[part], numbers={name: values[part] for name, values in features.items()}
        )
        state = dict(zip(model.columns, states[:, rows.kinds[part]], strict=True))
        state |= zip(SEASON, seasons[:, season[part]], strict=True)
        found = [(name, Effect(*table[:, key[part]])) for name, (table, key) in effects]
        quantiles[:, part], centre[part] = (
            formula.distribution(ARRAYS, model, row, state, found, *rule.limits[:2]).quantiles,
            row.centre,
        )
    rows.refuse(np.isnan(centre), "`prediction` is missing or not finite")
    return quantiles, centre, lacking


def _clock(rows: Matched) -> Times:
    """Find each row's target on the local clock, as `artifact.lead.target_clock` does."""
    lead, target = rows.rules[0].stream.fit.lead, _local(rows.frame, "target_time")
    if lead is None:
        return target
    return np.where(np.isnat(target), after(lead, _local(rows.frame, "time")), target)


def _local(frame: pd.DataFrame, name: str) -> Times:
    if name not in frame:
        return np.full(len(frame), "NaT", "M8[us]")
    times = frame[name]
    try:
        if not pd.api.types.is_datetime64_dtype(times):
            times = pd.to_datetime(times, format="ISO8601").dt.tz_localize(None)
    except (TypeError, ValueError):
        raise InputError(f"`{name}` does not hold times. `bands` reads them in any form.") from None
    if OFFSETS[name] in frame:
        times = times + frame[OFFSETS[name]].fillna(pd.Timedelta(0))
    return times.to_numpy("datetime64[us]")


def _slots(clock: pd.DatetimeIndex, part: str) -> Ints:
    """Return each time's hour, weekday or month. `_SLOTS` stands for no time."""
    return np.asarray(
        getattr(clock, part.replace("weekday", "day_of_week")).fillna(_SLOTS), np.int64
    )


def _effects(
    rows: Matched, model: Conditional, clock: pd.DatetimeIndex
) -> tuple[list[tuple[str, Lookup]], Bools]:
    """Look up each table of effects, and mark the rows whose category is missing or unseen."""
    effects, lacking = [], np.zeros(len(clock), bool)
    if model.regimes:
        regimes = _table(model.regimes, [rule.regime for rule in rows.rules])
        effects.append(("regime", (regimes, rows.kinds)))
    for name, table in model.categories.items():
        key, values = _distinct(rows, name)
        names = [category_name(value) for value in values]
        effects.append((f"feature {name}", (_table(table, names), key)))
        lacking |= np.array([it not in table for it in names])[key]
    for part, table in model.calendar.items():
        slots = _table(table, [str(slot) for slot in range(_SLOTS + 1)])
        effects.append(("calendar", (slots, _slots(clock, part))))
    return effects, lacking


def _seasons(rows: Matched, model: Conditional, clock: pd.DatetimeIndex) -> Lookup:
    if not model.season:
        return np.zeros((len(SEASON), 1)), np.zeros(len(clock), np.int64)
    key, pairs = pd.factorize(rows.kinds * (_SLOTS + 1) + _slots(clock, model.season))
    own = [model.seasons.get(rule.symbol or "", {}) for rule in rows.rules]
    kinds, slots = np.divmod(pairs, _SLOTS + 1)
    found = zip(kinds.tolist(), slots.tolist(), strict=True)
    return np.array([own[kind].get(str(slot), _NOTHING) for kind, slot in found]).T, key


def _table(effects: Mapping[str, Sequence[float]], names: Sequence[str | None]) -> Floats:
    return np.array([effects.get(name or "", _NOTHING) for name in names]).T


def _numeric_features(rows: Matched, model: Conditional) -> dict[str, Floats]:
    features = {}
    for name in model.numbers:
        column = rows.frame.get(PREFIX + name)
        if column is None or column.dtype.kind in "fiub":
            values = rows.numbers(PREFIX + name)
        else:
            key, distinct = _distinct(rows, name)
            read = [np.inf if it is None else it for it in map(feature_number, distinct)]
            values = np.array(read)[key]
        rows.refuse(np.isinf(values), f"The feature `{name}` is not a finite number")
        features[name] = values
    return features


def _distinct(rows: Matched, feature: str) -> tuple[Ints, list[Any]]:
    """Number the values of a feature. The last stands for a missing one."""
    if PREFIX + feature not in rows.frame:
        return np.zeros(len(rows.frame), np.int64), [None]
    key, values = pd.factorize(rows.frame[PREFIX + feature])
    return key, [*values, None]
