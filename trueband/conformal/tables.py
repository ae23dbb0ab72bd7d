"""Tables of dates by symbols that hold only the dates of each symbol's life.

Where symbols come and go, nearly all of a full table would be empty. So symbols whose lives are
alike share a tile, which is a full table over their dates alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.codes import narrow
from trueband.conformal.quantile import group_order
from trueband.errors import InputError

TILE = 128  # symbols
PIECE = 32  # a tile starts on a multiple of this many dates
BLOCK = 1 << 20  # entries that are sorted into tiles at a time, since a sort takes 16 bytes each
MAX_CELLS = 200_000_000  # in all the tiles of one table


class Tile(NamedTuple):
    dates: slice
    symbols: Ints
    values: Floats  # those dates by those symbols


@dataclass(frozen=True, eq=False)
class Entries:
    """The filled cells of a table. `last` and `mean` sort them by date and then by symbol."""

    shape: tuple[int, int]
    date: Ints
    symbol: Ints
    value: Floats

    def take(self, places: Ints) -> Self:
        """Keep the entries at these places."""
        date, symbol, value = self.date[places], self.symbol[places], self.value[places]
        return replace(self, date=date, symbol=symbol, value=value)

    def last(self) -> Self:
        """Keep the last of each cell's entries."""
        order, starts = self._cells()
        return self.take(order[np.append(starts, len(order))[1:] - 1])

    def mean(self) -> Self:
        """Average each cell's entries."""
        order, starts = self._cells()
        means = np.add.reduceat(self.value[order], starts) / np.diff(starts, append=len(order))
        return replace(self.take(order[starts]), value=means)

    @cached_property
    def lives(self) -> tuple[Ints, Ints]:
        """Each symbol's first date and its last. With no entry, the last is -1."""
        first, last = (np.full(self.shape[1], it, self.date.dtype) for it in (self.shape[0], -1))
        np.minimum.at(first, self.symbol, self.date)
        np.maximum.at(last, self.symbol, self.date)
        return first.astype(np.int64), last.astype(np.int64)

    def tiles(self, tail: int, empty: float = 0.0) -> Iterator[Tile]:
        """Yield tiles that hold each symbol from its first entry until `tail` after its last."""
        return self._filled(self._spans(tail), empty)

    def _filled(self, spans: list[tuple[slice, Ints]], empty: float) -> Iterator[Tile]:
        column = np.zeros(self.shape[1], np.int64)
        tile = np.zeros(self.shape[1], np.min_scalar_type(len(spans)))
        for number, (_, symbols) in enumerate(spans):
            tile[symbols], column[symbols] = number, np.arange(len(symbols))
        blocks = []
        for first in range(0, len(self.symbol), BLOCK):
            order, starts = group_order(tile[self.symbol[first : first + BLOCK]], len(spans))
            blocks.append(np.split(narrow(order + first), starts[1:-1]))
        for number, (dates, symbols) in enumerate(spans):
            own = self.take(np.concatenate([block[number] for block in blocks]))
            values = np.full((dates.stop - dates.start, len(symbols)), empty)
            values[own.date - dates.start, column[own.symbol]] = own.value
            yield Tile(dates, symbols, values)

    def table(self, make: Callable[[Floats], Floats], tail: int, empty: float = 0.0) -> "Table":
        """Tabulate `make`, which maps a tile's values, and reads each symbol apart."""
        first, end, start, stride = np.zeros((4, self.shape[1]), np.int64)
        spans = self._spans(tail)
        values, used = np.full(_size(spans) + 1, np.nan), 0
        for dates, symbols, given in self._filled(spans, empty):
            values[used : used + given.size] = make(given).ravel()
            first[symbols], end[symbols], stride[symbols] = dates.start, dates.stop, len(symbols)
            start[symbols] = used + np.arange(len(symbols)) - dates.start * len(symbols)
            used += given.size
        return Table(values, first, end, start, stride)

    def _cells(self) -> tuple[Ints, Ints]:
        """The order that sorts the entries, and where each cell's start in it."""
        keys = self.date * np.int64(self.shape[1]) + self.symbol
        order = np.argsort(keys, kind="stable")
        return order, np.flatnonzero(np.diff(keys[order], prepend=-1))

    def _spans(self, tail: int) -> list[tuple[slice, Ints]]:
        """Each tile's dates and symbols. Sorted by length first, one long life widens one tile."""
        first, last = self.lives
        symbols, end = np.flatnonzero(last >= 0), np.minimum(last + tail + 1, self.shape[0])
        length = np.frexp(last - first + tail + PIECE)[1]
        symbols = symbols[np.lexsort((first[symbols], length[symbols]))]
        parts = [np.sort(symbols[it : it + TILE]) for it in range(0, len(symbols), TILE)]
        spans = [(slice(first[it].min() // PIECE * PIECE, end[it].max()), it) for it in parts]
        if _size(spans) > MAX_CELLS:
            raise InputError(
                f"The lives of {len(symbols):,} symbols span {_size(spans):,} dates in all, which "
                f"is over the limit of {MAX_CELLS:,} for one stream. Use a shorter history or a "
                "longer `step`."
            )
        return spans


class Table(NamedTuple):
    """Tiles, one after another. A symbol's tile has the dates from `first` until before `end`."""

    values: Floats  # the last is NaN
    first: Ints
    end: Ints
    start: Ints  # of each symbol: the place that date 0 would have
    stride: Ints

    def at(self, date: Ints | int, symbol: Ints | slice = slice(None)) -> Floats:
        """Read these cells, or every symbol's. One that lies outside its tile is NaN."""
        inside = (self.first[symbol] <= date) & (date < self.end[symbol])
        place = self.start[symbol] + date * self.stride[symbol]
        return self.values.take(np.where(inside, place, -1))


def _size(spans: list[tuple[slice, Ints]]) -> int:
    return sum(int(dates.stop - dates.start) * len(symbols) for dates, symbols in spans)
