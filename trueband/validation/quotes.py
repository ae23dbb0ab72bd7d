"""Screens a stream's prices, and tells which forecasts' outcomes span a suspect one."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.validation.feeds import Fault, price_faults
from trueband.validation.jumps import Jumps
from trueband.validation.series import LONGEST_RUN, Series, symbol_codes

JUMP = "a price that jumps as at an unadjusted split, or a spike"


@dataclass(frozen=True, eq=False)
class Quotes:
    """A table of prices with the verdict on each, in a Series' order."""

    table: pd.DataFrame
    series: Series
    price: Floats
    faults: list[Fault]
    jumped: Ints  # the positions whose move from the price before is false
    paused: Ints  # the same for stale prices, and the first fresh one, which catches up

    @classmethod
    def of(cls, table: pd.DataFrame, step: timedelta) -> "Quotes":
        series = Series.of_prices(table, step)
        price = series.values(table["price"])
        jumps = Jumps.of(series, price)
        at = jumps.at[jumps.suspect]
        pauses = list(price_faults(series, price))
        stale = np.unique(np.concatenate([fault.out for fault in pauses]))
        after = stale[stale + 1 < len(series)] + 1
        paused = np.union1d(stale, after[series.follows[after]])
        jumped = np.concatenate([at[:0], *(_held(series, price, first) for first in at)])
        faults = [Fault(JUMP, at, at, at[:0]), *pauses]
        return cls(table, series, price, faults, jumped, paused)

    def neutralised(self) -> pd.DataFrame:
        """The table with no false move: from each, the symbol goes on at the level that it had."""
        breaks = np.union1d(self.jumped, self.paused)
        breaks = breaks[self.price[breaks] != self.price[breaks - 1]]
        if not len(breaks):
            return self.table
        symbol, price = self.series.symbol, self.price.copy()
        ends = np.searchsorted(symbol, symbol[breaks], "right")
        for first, stop in zip(breaks, np.minimum(ends, [*breaks[1:], len(price)]), strict=True):
            # In this order, prices that were equal stay exactly so.
            price[first:stop] = price[first - 1] * (self.price[first:stop] / self.price[first])
        column = self.table["price"].to_numpy(float, copy=True)
        column[self.series.row] = price
        return self.table.assign(price=column)

    def spans(self, rows: pd.DataFrame, position: Ints) -> "Spans":
        """The last prices known when each of these rows was issued, and when its outcome was."""
        series = self.series
        firsts = np.flatnonzero(np.diff(series.symbol, prepend=-1))
        names = pd.Index(self.table["symbol"].iloc[series.row[firsts]].astype(str))
        own_names = rows["symbol"].astype("category").cat.categories
        numbers = np.append(series.symbol[firsts], -1)[names.get_indexer(own_names.astype(str))]
        symbol = numbers[symbol_codes(rows)[position]]
        times = np.sort(pd.unique(self.table["time"].dropna().to_numpy("datetime64[us]")))
        key = series.symbol * len(times) + series.arrival

        def last_price(column: str) -> Ints:
            moments = rows[column].to_numpy("datetime64[us]")[position]
            return np.searchsorted(key, symbol * len(times) + times.searchsorted(moments, "right"))

        start, end = last_price("time") - 1, last_price("outcome_time") - 1
        priced = (start >= 0) & (series.symbol[start] == symbol)
        change = np.where(priced, self.price[end] / self.price[start] - 1, np.nan)
        return Spans(start, end, change)


@dataclass(frozen=True, eq=False)
class Spans:
    """For each forecast, the positions of the prices at its two ends, and the return between."""

    start: Ints
    end: Ints
    change: Floats

    def over(self, breaks: Ints) -> Bools:
        """Whether the move into any of these positions is part of the outcome."""
        passed = np.cumsum(np.bincount(breaks + 1, minlength=self.end.max(initial=0) + 2))
        return passed[self.end + 1] > passed[self.start + 1]


def _held(series: Series, price: Floats, first: int) -> Ints:
    """A suspect price and its repeats, as when a code stands for several dates."""
    later = slice(first + 1, np.searchsorted(series.clock, series.clock[first] + LONGEST_RUN))
    same = (price[later] == price[first]) & series.follows[later]
    return first + np.arange(1 + np.cumprod(same).sum())
