"""Screens a stream's prices, and tells which forecasts' outcomes span a suspect one."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.codes import narrow
from trueband.validation.feeds import Fault, price_faults
from trueband.validation.jumps import Jumps
from trueband.validation.series import LONGEST_RUN, Series, symbol_codes, time_codes

JUMP = "a price that jumps as at an unadjusted split, or a spike"


@dataclass(frozen=True, eq=False)
class Quotes:
    """A table of prices with the verdict on each, in a Series' order."""

    table: pd.DataFrame
    series: Series
    price: Floats
    faults: list[Fault]
    jumped: Ints  # the positions whose move from the price before is false
    stale: Ints  # the positions whose price only repeats an older one

    @classmethod
    def of(cls, table: pd.DataFrame, step: timedelta) -> "Quotes":
        series = Series.of_prices(table, step)
        price = series.values(table["price"])
        jumps = Jumps.of(series, price)
        at = jumps.at[jumps.suspect]
        pauses = list(price_faults(series, price))
        stale = np.unique(np.concatenate([fault.out for fault in pauses]))
        jumped = np.unique(np.concatenate([at, *(_held(series, price, first) for first in at)]))
        faults = [Fault(JUMP, at, at, at[:0]), *pauses]
        return cls(table, series, price, faults, jumped, stale)

    def neutralised(self) -> pd.DataFrame:
        """The table with no false move: from each, the symbol goes on at the level that it had."""
        # The first fresh price catches up on all the moves that the stale ones missed.
        fresh = self.stale[self.stale + 1 < len(self.series)] + 1
        breaks = np.union1d(self.jumped, fresh[self.series.follows[fresh]])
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

    def spans(self, rows: pd.DataFrame, forecasts: Series, among: Bools, every: Bools) -> "Spans":
        """The last prices known when each forecast was issued, and when its outcome was.

        `among` marks the streams that have these prices. Unless `every` forecast of one is asked
        for, these are the forecasts of its symbols with a false move.
        """
        series = self.series
        names = self.table["symbol"].astype("category").cat.categories
        own_names = rows["symbol"].astype("category").cat.categories
        numbers = names.astype(str).get_indexer(own_names.astype(str))
        wanted = series.symbol[np.concatenate([self.jumped, self.stale])]
        own, stream = symbol_codes(rows)[forecasts.row], forecasts.stream
        asked = every[stream] | np.isin(numbers, wanted)[own]
        at = narrow(np.flatnonzero(among[stream] & (numbers >= 0)[own] & asked))
        symbol, position = narrow(numbers)[own[at]], forecasts.row[at]
        key = series.symbol * np.int64(len(series.times))
        key += series.arrival

        def last_price(column: str) -> Ints:
            code, moments = time_codes(rows[column])
            known = np.append(series.times.searchsorted(moments, "right"), len(series.times))
            sought = known[code[position]]
            sought += symbol * np.int64(len(series.times))
            return narrow(np.searchsorted(key, sought)) - 1

        start, end = last_price("time"), last_price("outcome_time")
        change = self.price[end]
        change /= self.price[start]
        change -= 1
        change[(start < 0) | (series.symbol[start] != symbol)] = np.nan
        return Spans(at, start, end, change)


@dataclass(frozen=True, eq=False)
class Spans:
    """For some forecasts, where the prices at their two ends are, and the return between."""

    at: Ints
    start: Ints
    end: Ints
    change: Floats

    def __getitem__(self, chosen: Bools) -> "Spans":
        return Spans(self.at[chosen], self.start[chosen], self.end[chosen], self.change[chosen])

    def over(self, breaks: Ints) -> Bools:
        """Whether the move into any of these sorted positions is part of the outcome."""
        following = narrow(np.append(breaks, np.iinfo(np.int32).max))
        return following[breaks.searchsorted(self.start, "right")] <= self.end

    def on(self, positions: Ints) -> Bools:
        """Whether the outcome starts or ends at any of these positions."""
        return np.isin(self.start, positions) | np.isin(self.end, positions)


def _held(series: Series, price: Floats, first: int) -> Ints:
    """A suspect price and its repeats, as when a code stands for several dates."""
    later = slice(first + 1, np.searchsorted(series.clock, series.clock[first] + LONGEST_RUN))
    same = (price[later] == price[first]) & series.follows[later]
    return first + np.arange(1 + np.cumprod(same).sum())
