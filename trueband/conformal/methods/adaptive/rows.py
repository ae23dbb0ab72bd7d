"""All of a model's horizons as one set of arrays, on one calendar."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np

from trueband.artifact.features import PREFIX
from trueband.artifact.terms import Row, raw_spread
from trueband.conformal import digests
from trueband.conformal.array_ops import ARRAYS, raw_rows
from trueband.conformal.arrays import Floats, Ints, joined
from trueband.conformal.history import Arrivals, Categories, History
from trueband.conformal.quantile import group_order
from trueband.conformal.tables import Entries
from trueband.horizon import duration

# Each part of a clock: the hour, the weekday from Monday and the month, and their names in a table.
SLOTS = {"hour": range(24), "weekday": range(7), "month": range(1, 13)}
PART = 1_000_000  # rows at a time, which bounds the room that working them out takes
GOLDEN = 0.6180339887


class ModelRows:
    """The rows of each horizon in turn. A date here is any horizon's date.

    Attributes:
        first: Where each horizon's rows start, and where the last one's end.
        lengths: How far ahead each horizon looks, in steps or in days.
        date, arrivals: When each row was issued, and when its outcome became known.
        issues: The dates on which anything was issued. The trackers step once for each.
        tick: For each date, how many of `issues` came before it.
        target: With several horizons, the time that a row's outcome measures, known once it has.
        raw: Levels by rows: the raw quantiles on the grid, or NaN. None if no row has any.
        returns, ranges: As in `History`, on this calendar.
    """

    def __init__(self, histories: Mapping[str, History], band_coverage: float) -> None:
        own = list(histories.values())
        self.horizons, self.symbols = tuple(histories), own[0].symbols
        self.lengths = _lengths(self.horizons)
        self.dates = np.unique(np.concatenate([it.dates for it in own]))
        self.places = {name: self.dates.searchsorted(it.dates) for name, it in histories.items()}
        places = list(self.places.values())
        self.first = np.cumsum([0, *(len(it.time) for it in own)])
        self.horizon = joined(
            np.broadcast_to(np.int16(n), len(it.time)) for n, it in enumerate(own)
        )
        self.symbol, self.time = joined(it.symbol for it in own), joined(it.time for it in own)
        self.outcome = joined(it.outcome for it in own)
        self.scale = joined(it.scale for it in own)
        self.clock = joined(it.target_clock for it in own)
        self.target = joined(_targets(it) for it in own) if len(own) > 1 else np.zeros(0, int)
        if len(own) == 1:
            self.date, self.arrivals = own[0].issued, own[0].arrivals
        else:
            self.date = self.dates.searchsorted(self.time, side="right") - 1
            due = (
                np.append(place, len(self.dates))[it.arrivals.date]
                for it, place in zip(own, places, strict=True)
            )
            self.arrivals = Arrivals.on(joined(due), len(self.dates))
        self.by_date, self.starts = group_order(self.date, len(self.dates))
        self.by_date = self.by_date.astype(np.int32)
        self.issues = np.flatnonzero(np.diff(self.starts))
        self.tick = self.issues.searchsorted(np.arange(len(self.dates) + 1))
        self._said = _said(own, band_coverage)
        self.centre, self.raw = self._said.centre, self._said.raw
        self.numbers = {name: joined(it.numbers[name] for it in own) for name in own[0].numbers}
        self._labels = {
            PREFIX + name: Categories(joined(it.categories[name].codes for it in own), names)
            for name, (_, names) in own[0].categories.items()
        }
        if len(regimes := own[0].regimes[1:]):
            self._labels["regime"] = Categories(joined(it.regime for it in own) - 1, regimes)
        self.given = tuple(self._labels)
        self.returns, self.ranges = _moves(own, places, len(self.dates))
        self._keys = joined(digests.row_keys(it).astype(np.uint32) for it in own)

    def issued(self, first: int, end: int) -> Ints:
        """Return the rows issued from one date until before another, in the order of dates."""
        return self.by_date[self.starts[first] : self.starts[end]]

    def said(self, rows: Ints, places: Sequence[int] = ()) -> Row:
        """Return what these forecasts say, as the formula reads it.

        With `places`, the raw quantiles are only those at these places of the grid.
        """
        raw, scale = self._said.raw, self.scale[rows]
        scale = np.where(scale == scale, scale, 0)
        numbers = {name: values[rows] for name, values in self.numbers.items()}
        if raw is None:
            return Row(self.centre[rows], scale=scale, numbers=numbers)
        own = {it: raw[it].take(rows) for it in places} or raw.take(rows, 1)
        return Row(self.centre[rows], own, self._said.has_raw[rows], scale, numbers)

    @property
    def longest_wait(self) -> int:
        """The most dates of issue that an outcome took."""
        due = self.arrivals.date
        last = np.maximum.reduceat(
            (due * (due < len(self.dates)))[self.by_date], self.starts[self.issues]
        )
        return int(max((self.tick[last] - self.tick[self.issues]).max(), 1))

    @cached_property
    def spread(self) -> Floats:
        """Half of each row's raw 80% width, or 0."""
        return np.broadcast_to(raw_spread(ARRAYS, self._said), len(self.time))

    @cached_property
    def has_raw(self) -> Floats:
        """1 for each row with raw quantiles, else 0."""
        return np.broadcast_to(1.0 * self._said.has_raw, len(self.time))

    def label(self, name: str) -> Categories:
        """Return one of `given`, or of SLOTS at each row's target."""
        if name not in self._labels:
            unit, start = {"hour": ("h", 0), "weekday": ("D", 3), "month": ("M", 0)}[name]
            codes = np.empty(len(self.clock), np.int8)
            for first in range(0, len(codes), PART):
                clock = self.clock[first : first + PART]
                count = clock.astype(f"datetime64[{unit}]").astype(np.int64) + start
                codes[first : first + PART] = np.where(
                    np.isnat(clock), -1, count % len(SLOTS[name])
                )
            self._labels[name] = Categories(codes, tuple(map(str, SLOTS[name])))
        return self._labels[name]

    def lots(self, rows: Ints) -> Floats:
        """Return each row's lot, from 0 to 1. It is a hash of its symbol, time and horizon."""
        # The same symbol and time fall differently at each horizon, so that more dates are drawn.
        turns = (GOLDEN * self.lengths % 1 * 2**32).astype(np.uint32)
        turn = turns[self.horizon[rows]] if len(turns) > 1 else turns
        lots: Floats = (self._keys[rows] + turn) / 2**32
        return lots

    def draw(self, rows: Ints, count: int) -> Ints:
        """Draw about `count` rows by lot. Leaving one out does not change the others' draw."""
        return rows if len(rows) <= count else rows.compress(self.lots(rows) < count / len(rows))

    def thinned(self, drawn: Ints, count: int) -> Ints:
        """Return the places of about `count` of these rows: those with the lowest lots."""
        if len(drawn) <= count:
            return np.arange(len(drawn))
        lots = self.lots(drawn)
        return np.flatnonzero(lots <= lots.max() * (count / len(drawn)))

    def since(self, days: int) -> Ints:
        """For each date, find the first within its last so many days with forecasts."""
        day = self.dates[self.issues].astype("datetime64[D]").astype(np.int64)
        count = np.append(0, np.cumsum(np.diff(day, prepend=day[0] - 1) > 0))[self.tick[:-1]]
        first: Ints = count.searchsorted(count - days, side="right")
        return first


def _lengths(horizons: Iterable[str]) -> Floats:
    """A nowcast counts as a fraction of a step, so that every length is positive."""

    def length(horizon: str) -> float:
        if span := duration(horizon):
            return span / timedelta(days=1)
        return steps if (steps := int(horizon)) > 0 else 1 / (2 - steps)

    return np.array([length(it) for it in horizons], np.float64)


def _targets(history: History) -> Ints:
    stated, told = history.stated.target_time, history.outcome_time
    return (told if stated is None else np.where(np.isnat(stated), told, stated)).view(np.int64)


def _said(histories: list[History], coverage: float) -> Row:
    levels = sorted({level for it in histories for level in it.quantiles})
    quantiles = {
        level: joined(
            it.quantiles[level] if level in it.quantiles else np.nan * it.prediction
            for it in histories
        )
        for level in levels
    }
    prediction, lower, upper = (
        joined(getattr(it, name) for it in histories) for name in ("prediction", "lower", "upper")
    )
    return raw_rows(prediction, lower, upper, quantiles, coverage)


def _moves(
    histories: list[History], places: list[Ints], dates: int
) -> tuple[Entries | None, Entries | None]:
    """Put each horizon's returns and ranges on the model's calendar."""
    if len(histories) == 1:
        return histories[0].returns, histories[0].ranges
    parts: list[list[Any]] = []
    for history, place in zip(histories, places, strict=True):
        if own := history.returns:
            ranges = history.ranges.value if history.ranges else np.zeros(len(own.value))
            part = [place[own.date], own.symbol, own.value, ranges]
            if not parts or not all(map(np.array_equal, part, parts[-1])):  # most are the same
                parts.append(part)
    if not parts:
        return None, None
    date, symbol, move, span = map(joined, zip(*parts, strict=True))
    returns = Entries((dates, len(histories[0].symbols)), date, symbol, move)
    ranged = any(it.ranges for it in histories)
    return returns.last(), replace(returns, value=span).last() if ranged else None
