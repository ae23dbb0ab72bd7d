"""Prices or series as flat arrays, and the target that every forecaster aims at."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trueband.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Panel:
    """One entry a row, sorted by symbol and then time, so that lag j of row i is row i - j."""

    symbols: pd.Index
    dates: pd.DatetimeIndex
    symbol: Ints  # position in `symbols`
    date: Ints  # position in `dates`
    age: Ints  # how many earlier rows the symbol has
    value: Floats
    is_price: bool
    data: pd.DataFrame  # the rows as given, with any further columns
    order: Ints  # position in `data`

    @classmethod
    def of(cls, data: pd.DataFrame) -> Self:
        """Read price rows or series rows. A row without a number is a gap in the calendar."""
        column = "price" if "price" in data else "value"
        if column not in data or "time" not in data:
            raise InputError(
                "A forecaster needs the columns `time` and either `price` or `value`, "
                f"and was given {', '.join(map(str, data.columns))}."
            )
        data = data[data[column].notna()]
        if "symbol" not in data:
            data = data.assign(symbol="series")
        symbol, symbols = pd.factorize(data["symbol"].astype(str), sort=True)
        date, dates = pd.factorize(data["time"], sort=True)
        order = np.lexsort((date, symbol))
        symbol, date, value = symbol[order], date[order], data[column].to_numpy(float)[order]
        age = np.arange(len(order)) - np.searchsorted(symbol, symbol)
        faults = {
            "have no symbol or no time": (symbol < 0) | (date < 0),
            "repeat a symbol and time": (age > 0) & (date == np.roll(date, 1)),
            f"have an infinite {column}": np.isinf(value),
            "have a price that is not above zero": (value <= 0) & (column == "price"),
        }
        for fault, found in faults.items():
            if found.any():
                first = data.iloc[order[found.argmax()]]
                raise InputError(
                    f"{found.sum()} rows {fault} (first: {first['symbol']} {first['time']}). "
                    "Nothing was forecast. Correct or remove them."
                )
        calendar = pd.DatetimeIndex(dates).as_unit("us")
        is_price = column == "price"
        return cls(pd.Index(symbols), calendar, symbol, date, age, value, is_price, data, order)

    def column(self, name: str) -> Floats:
        """A further column of the rows, such as `volume`. All NaN if there is none."""
        if name not in self.data:
            return np.full(len(self.order), np.nan)
        return self.data[name].to_numpy(float, na_value=np.nan)[self.order]

    def moves(self) -> Floats:
        """Each row's log return, or its change of value. Zero on a symbol's first row."""
        before = np.roll(self.value, 1)
        moves = np.log(self.value / before) if self.is_price else self.value - before
        return np.where(self.age > 0, moves, 0.0)

    def known_on(self, horizon: int) -> Ints:
        """The date on which each row's outcome is known. One past the last while pending."""
        ahead = np.arange(len(self.age)) + horizon
        within = np.minimum(ahead, len(self.age) - 1)
        known = (ahead == within) & (self.symbol[within] == self.symbol)
        return np.where(known, self.date[within], len(self.dates))

    def outcome(self, horizon: int) -> Floats:
        """The forward simple return of a price, or a series' value `horizon` steps on."""
        later = np.roll(self.value, -horizon)
        outcome = later / self.value - 1 if self.is_price else later
        return np.where(self.known_on(horizon) < len(self.dates), outcome, np.nan)

    def unchanged(self) -> Floats:
        """The outcome if nothing moves: no return, or the present value."""
        return np.zeros_like(self.value) if self.is_price else self.value
