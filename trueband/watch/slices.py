"""Slices scored rows by horizon, hour, weekday, forecast size, regime and each `by` column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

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
    shares, sizes = (np.arange(SKETCH) + 0.5) / SKETCH, np.diff(starts)
    by_date = values[known][order]
    for start, size in zip(starts[:-1][sizes > 1], sizes[sizes > 1], strict=True):
        by_date[start : start + size].sort()
    days = np.flatnonzero(sizes)
    if not len(days):
        return np.full(len(values), -1), np.ones(dates, np.bool_)
    sketch = by_date[starts[days, None] + (shares * sizes[days, None]).astype(np.int64)].ravel()
    day, ends = days.repeat(SKETCH), np.arange(dates)[:, None]
    first, stop = (day.searchsorted(it, side="right") for it in (ends - window, ends))
    distinct, codes = np.unique(sketch, return_inverse=True)
    places = _ranked(codes, first, stop, ((stop - first) * EDGES).astype(np.int64))
    edges = distinct.take(places, mode="clip")  # a window with no values has no rows to bin
    fractions = np.append(0, np.cumsum(sketch > np.floor(sketch)))
    few = (fractions[stop] == fractions[first]).ravel()
    if few.any():
        few &= _distinct_lately(codes, day, dates, window) <= MOST_CODES
    # A value that equals several edges goes to the middle one of their bins.
    twice = np.zeros(len(values), np.int64)
    for edge in edges.T:
        own = edge[date]
        twice += (values > own).view(np.int8) + (values >= own)
    return np.where(known, twice // 2, -1), few


def _ranked(codes: Ints, first: Ints, stop: Ints, ranks: Ints) -> Ints:
    """Return `sorted(codes[first:stop])[rank]` for many spans at once, without sorting any.

    This is a wavelet matrix: each pass finds one bit of the answers, from the highest down, and
    parts the codes by that bit, so that each span goes on among those that agree with it so far.
    """
    found = np.zeros_like(ranks)
    for bit in reversed(range(int(codes.max()).bit_length())):
        is_zero = codes & (1 << bit) == 0
        zeros = np.append(0, np.cumsum(is_zero))
        below = zeros[stop] - zeros[first]
        is_one = ranks >= below
        found, ranks = 2 * found + is_one, ranks - below * is_one
        first, stop = (
            np.where(is_one, zeros[-1] + it - zeros[it], zeros[it]) for it in (first, stop)
        )
        codes = np.concatenate([codes[is_zero], codes[~is_zero]])
    return found


def _distinct_lately(codes: Ints, day: Ints, dates: int, window: int) -> Ints:
    """Count the distinct codes in the window up to each date."""
    size = dates + window
    # A code counts from each of its days until the next, or for a window if that is sooner.
    seen = np.sort(pd.unique(codes * size + day))
    until = np.minimum(np.append(seen[1:], seen[-1] + window), seen + window)
    begun, ended = (np.bincount(it % size, minlength=size) for it in (seen, until))
    return np.cumsum(begun - ended)[:dates]
