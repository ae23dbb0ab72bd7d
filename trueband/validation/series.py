"""Orders rows so that everything before a value was known when that value arrived.

The screens look only backward in this order, and only so far. That makes their verdicts causal,
and the same wherever the loaded history starts.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Self, cast

import numpy as np
import pandas as pd

from trueband.conformal import codes
from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.codes import narrow
from trueband.conformal.known import KnownModel

PAST = 100  # the dates that a value, or the start of a run, is compared with
LONGEST_RUN = 100  # after this many dates, even a dead feed is taken as it is
LONGEST_GAP = 25  # dates between two values of a symbol that still follow each other
MEMORY = PAST + LONGEST_RUN + 2 * LONGEST_GAP


@dataclass(frozen=True, eq=False)
class Series:
    """A table's rows, symbol after symbol, each symbol's in the order in which they arrived.

    Streams follow each other. No two share a `symbol` or an `arrival`, so each is judged alone.
    """

    row: Ints  # position in the table
    stream: Ints
    symbol: Ints
    date: Ints  # counts its stream's dates
    arrival: Ints  # counts the moments at which values became known
    times: Times  # the table's distinct times, in order

    @classmethod
    def of_prices(cls, prices: pd.DataFrame, step: timedelta = timedelta(days=1)) -> Self:
        """The prices that are positive numbers. `arrival` counts its `times`."""
        price = prices["price"].to_numpy(float, na_value=np.nan)
        stream = np.zeros(len(price), np.int8)
        return cls._by_time(prices, cast(Ints, stream), (price > 0) & np.isfinite(price), step)

    @classmethod
    def of_forecasts(cls, known: KnownModel, step: timedelta) -> Self:
        """The forecasts in the order of their outcomes, then those that still wait for one."""
        rows = known.rows
        answered, (arrival, moments) = given(rows["outcome"]), time_codes(rows["outcome_time"])
        issued = cls._by_time(rows, known.stream, answered | (arrival < 0), step)
        arrival = narrow(arrival[issued.row])
        undated = np.flatnonzero(arrival < 0)
        waiting = ~answered[issued.row[undated]]
        times = len(issued.times)
        arrival[undated] = len(moments) + waiting * times + issued.arrival[undated]
        series = replace(issued, arrival=apart(issued.stream, arrival))
        if ((arrival[1:] < arrival[:-1]) & (issued.symbol[1:] == issued.symbol[:-1])).any():
            return series[by_symbol_and_time(issued.symbol, arrival)]
        return series

    @classmethod
    def _by_time(cls, rows: pd.DataFrame, stream: Ints, usable: Bools, step: timedelta) -> Self:
        symbol, (time, times) = apart(stream, symbol_codes(rows)), time_codes(rows["time"])
        row = by_symbol_and_time(symbol, time)
        row = row if usable.all() else row[usable[row]]
        since_1970 = times - np.datetime64(0, "us")
        dates = np.unique(since_1970 // np.timedelta64(step), return_inverse=True)[1]
        date = apart(stream, narrow(np.append(dates, -1))[time])
        if stream.any():  # count each stream's dates from its own first
            first = np.full(stream[-1] + 1, date.max(initial=0))
            np.minimum.at(first, stream[date >= 0], date[date >= 0])
            date = date - first[stream]
        symbol, date, time = (narrow(it[row]) for it in (symbol, date, time))
        return cls(narrow(row), stream[row], symbol, date, time, times)

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, at: Ints | slice) -> Self:
        parts = self.row, self.stream, self.symbol, self.date, self.arrival
        row, stream, symbol, date, arrival = (part[at] for part in parts)
        return type(self)(row, stream, symbol, date, arrival, self.times)

    @cached_property
    def clock(self) -> Ints:
        """The dates as one rising sequence, in which each symbol is out of the last one's reach."""
        clock: Ints = self.symbol * (np.int64(self.date.max(initial=0)) + MEMORY + 1)
        clock += self.date
        return np.maximum.accumulate(clock, out=clock)

    @cached_property
    def follows(self) -> Bools:
        """Whether the position before each holds a recent value of the same symbol."""
        return follows(self.clock)

    def values(self, column: pd.Series) -> Floats:
        """A column of the table, in this order."""
        return column.to_numpy(float, na_value=np.nan)[self.row]

    def previous(self, values: Floats) -> Floats:
        """The value before each. A symbol's first has none: another's last lies in its future."""
        previous = np.roll(values, 1)
        previous[:1] = np.nan
        previous[1:][self.symbol[1:] != self.symbol[:-1]] = np.nan
        return previous

    def repeats(self, values: Floats) -> Bools:
        """Whether each value equals the one that it follows."""
        same = self.follows.copy()
        same[1:] &= values[1:] == values[:-1]
        return same


def given(column: pd.Series) -> Bools:
    """Whether each row has a value."""
    return ~np.asarray(column.array.isna())


def apart(stream: Ints, own: Ints) -> Ints:
    """Number the codes of each stream after those of the one before, in their order. -1 stays."""
    if not stream.any():
        return own
    pairs = np.where(own < 0, -1, stream * (np.int64(own.max()) + 1) + own)
    code, distinct = pd.factorize(pairs, sort=True, size_hint=min(len(pairs), 30_000))
    numbers: Ints = (code - (distinct[0] < 0)).astype(np.min_scalar_type(-1 - len(distinct)))
    return numbers


def symbol_codes(rows: pd.DataFrame) -> Ints:
    """A number for each row's symbol, or -1 for none."""
    symbols = rows["symbol"].array
    return (symbols if isinstance(symbols, pd.Categorical) else pd.Categorical(symbols)).codes


def time_codes(column: pd.Series) -> tuple[Ints, Times]:
    """A number for each time, or -1 for none, and the times in the order of their numbers."""
    return codes.time_codes(column.to_numpy("datetime64[us]"))


def by_symbol_and_time(symbol: Ints, time: Ints) -> Ints:
    """The order of the rows that have both numbers. Ties keep theirs."""
    order = np.lexsort((time, symbol))
    keyed = (symbol >= 0) & (time >= 0)
    return order if keyed.all() else order[keyed[order]]


def follows(clock: Ints) -> Bools:
    close = np.zeros(len(clock), bool)
    close[1:] = clock[1:] - clock[:-1] <= LONGEST_GAP
    return close


def window(clock: Ints, stop: Ints, now: Ints, size: int) -> tuple[Ints, Bools]:
    """The `size` positions before each `stop`, and which of them are within PAST dates of `now`."""
    before = stop[:, None] - np.arange(1, size + 1)
    return np.maximum(before, 0), before >= np.searchsorted(clock, now - PAST)[:, None]


def quantile(table: Floats, level: float) -> Floats:
    """Each row's quantile, rounded down to one of its values. NaN is no value."""
    rank = (level * ((~np.isnan(table)).sum(axis=1) - 1)).astype(int)
    chosen: Floats = np.sort(table, axis=1)[np.arange(len(table)), rank]
    return chosen
