"""Slices scored rows by horizon, hour, weekday, forecast size, regime and each `by` column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.quantile import group_order

BY = "by:"  # starts the name of each column that the user declared
ALL, HORIZON = "all", "horizon"
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
EDGES = np.array([0.05, 1 / 3, 2 / 3, 0.95])
BINS = ("very low", "low", "middle", "high", "very high")
SKETCH = 40  # order statistics that stand for a date's values
MOST_CODES = 30  # up to this many distinct whole numbers are names, such as flags or store numbers


class Cut(NamedTuple):
    """One way to slice the rows. `codes` index `values`, and are -1 for a row in no slice."""

    by: str
    values: Sequence[str]
    codes: Ints
    declared: bool = False  # by the user


def cuts(scores: pd.DataFrame, date: Ints, window: int) -> list[Cut]:
    """Return every cut that the columns allow. The first has all rows, the second the horizons.

    Args:
        scores: The rows.
        date: The number of each row's scored date.
        window: Numbers are binned by the quantiles of this many dates, up to the row's own.
    """
    found = [Cut(ALL, [ALL], np.zeros(len(date), np.int64)), _named(HORIZON, scores[HORIZON])]
    for name in sorted(it for it in scores.columns if it.startswith(BY)):
        column, by = scores[name], name.removeprefix(BY)
        if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
            cut = _numbers(by, _floats(column), date, window)
        else:
            cut = _named(by, column)
        found.append(cut._replace(declared=True))
    own = []
    if "target_clock" in scores:
        clock = scores["target_clock"].to_numpy("datetime64[us]").astype("datetime64[h]")
        known, hours = ~np.isnat(clock), clock.astype(np.int64)
        own.append(
            Cut("hour", [f"{it:02}:00" for it in range(24)], np.where(known, hours % 24, -1))
        )
        own.append(Cut("weekday", WEEKDAYS, np.where(known, (hours // 24 + 3) % 7, -1)))
    if "regime" in scores:
        own.append(_named("regime", scores["regime"]))
    if "prediction" in scores:
        own.append(
            Cut("forecast size", BINS, _bins(_floats(scores["prediction"]), date, window)[0])
        )
    declared = {it.by for it in found}
    return found + [it for it in own if it.by not in declared and (it.codes >= 0).any()]


def _floats(column: "pd.Series[Any]") -> Floats:
    return column.to_numpy(np.float64, na_value=np.nan)


def _named(by: str, column: "pd.Series[Any]") -> Cut:
    codes, values = pd.factorize(column)
    names = [str(it) for it in values]
    # Shorter names first puts horizons and other numbers in order.
    order = sorted(
        range(len(names)), key=lambda it: (len(names[it]) * names[it][:1].isdigit(), names[it])
    )
    return Cut(
        by, [names[it] for it in order], np.append(np.argsort(order), -1)[codes].astype(np.int64)
    )


def _numbers(by: str, values: Floats, date: Ints, window: int) -> Cut:
    codes, few = _bins(values, date, window)
    coded = few[date] & (codes >= 0) & (values == np.round(values))
    distinct, place = np.unique(values[coded], return_inverse=True)
    codes[coded] = len(BINS) + place
    return Cut(by, [*BINS, *(f"{it:.0f}" for it in distinct + 0.0)], codes)


def _bins(values: Floats, date: Ints, window: int) -> tuple[Ints, Bools]:
    """Return each value's bin, and for each date whether recent values are a few whole numbers."""
    known, dates = np.isfinite(values), int(date.max()) + 1
    order, starts = group_order(date[known], dates)
    sketch, shares = (
        np.full((window - 1 + dates, SKETCH), np.nan),
        (np.arange(SKETCH) + 0.5) / SKETCH,
    )
    for day, own in enumerate(np.split(values[known][order], starts[1:-1]), window - 1):
        if len(own):
            sketch[day] = np.sort(own)[(shares * len(own)).astype(np.int64)]
    edges, few = np.empty((dates, len(EDGES))), np.empty(dates, np.bool_)
    step = max(2**20 // (window * SKETCH), 1)  # dates at a time, to bound the memory
    for first in range(0, dates, step):
        part = sliding_window_view(sketch[first : first + step + window - 1], window, axis=0)
        recent = np.sort(part.reshape(len(part), -1))
        ranks = (np.isfinite(recent).sum(axis=1, keepdims=True) * EDGES).astype(np.int64)
        edges[first : first + step] = np.take_along_axis(recent, ranks, axis=1)
        few[first : first + step] = ((np.diff(recent) > 0).sum(axis=1) < MOST_CODES) & ~(
            recent > np.floor(recent)
        ).any(axis=1)
    # A value that equals several edges goes to the middle one of their bins.
    twice = np.zeros(len(values), np.int64)
    for edge in edges.T:
        own = edge[date]
        twice += (values > own).view(np.int8) + (values >= own)
    return np.where(known, twice // 2, -1), few
