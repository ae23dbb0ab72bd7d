"""Turns the prices that some streams share into returns on each stream's dates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trueband.conformal import digests
from trueband.conformal.arrays import Floats, Hashes, Times
from trueband.conformal.codes import calendar, narrow, numbered, time_codes
from trueband.conformal.quantile import group_order
from trueband.conformal.tables import Entries


@dataclass(frozen=True, eq=False)
class Market:
    """The prices that some streams share, with their moves on the dates that have any price."""

    times: Times  # the distinct ones
    hashes: Hashes  # of the prices at each
    dates: Times
    returns: Entries | None  # the log return to each date's last price, where it is not 0
    ranges: Floats | None  # that price's log range

    @classmethod
    def of(cls, table: pd.DataFrame, symbols: Sequence[str], size: np.timedelta64) -> "Market":
        quote, times = time_codes(table["time"].to_numpy("datetime64[us]"))
        if not len(quote):
            return cls(times, np.zeros(0, np.uint64), times, None, None)
        symbol, dates = numbered(table["symbol"], symbols), calendar(size, times)
        names = [it for it in ("price", "high_low") if it in table]
        columns = {name: table[name].to_numpy(np.float64) for name in names}
        hashes = digests.of_prices(symbols, symbol, quote, times, columns)
        order = narrow(np.lexsort((quote, symbol.astype(np.min_scalar_type(len(symbols))))))
        symbol, date = symbol[order], narrow(np.searchsorted(dates, times))[quote[order]]
        last = np.append((symbol[1:] != symbol[:-1]) | (date[1:] != date[:-1]), True)
        last &= ~np.isnan(columns["price"])[order]
        if not last.all():
            order, symbol, date = order[last], symbol[last], date[last]
        move = _log_returns(columns["price"][order])
        moved = narrow(np.flatnonzero((symbol[1:] == symbol[:-1]) & (move != 0))) + 1
        moved = moved[group_order(date[moved], len(dates))[0]]
        returns = Entries((len(dates), len(symbols)), date[moved], symbol[moved], move[moved - 1])
        if np.isnan(columns.get("high_low", np.nan)).all():
            return cls(times, hashes, dates, returns, None)
        ranges = np.nan_to_num(np.log(columns["high_low"][order[moved]]))
        return cls(times, hashes, dates, returns, ranges)

    def moves_on(self, dates: Times) -> tuple[Entries | None, Entries | None]:
        """Return the returns and the ranges on a stream's dates, which include the prices'."""
        if (returns := self.returns) is None:
            return None, None
        returns = replace(returns, shape=(len(dates), returns.shape[1]))
        if not np.array_equal(dates[: len(self.dates)], self.dates):
            returns = replace(returns, date=narrow(dates.searchsorted(self.dates))[returns.date])
        return returns, None if self.ranges is None else replace(returns, value=self.ranges)


def _log_returns(price: Floats) -> Floats:
    ratio = price[1:] / price[:-1]
    return np.nan_to_num(np.log(ratio, out=ratio), copy=False)
