"""What the default method remembers of each series and symbol. It depends on no fit.

A series is a symbol at one horizon. A symbol's lead is its shortest horizon at each target time,
which is how the newest short errors inform the long ones. An outcome of exactly 0, or one that
equals its forecast, is a closed shop or a stale feed more often than news, so only `zeros` has it.
"""

from bisect import bisect
from collections.abc import Iterator, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary, ref

import numpy as np
from numpy.typing import NDArray

from trueband.conformal.arrays import Bools, Floats, Ints, Rows, Scalar
from trueband.conformal.history import History
from trueband.conformal.methods.adaptive import averages
from trueband.conformal.methods.adaptive.averages import BATCH, Averages, Columns, Observations
from trueband.conformal.methods.adaptive.rows import SLOTS, ModelRows
from trueband.conformal.tables import Table
from trueband.conformal.volatility import MEMORY
from trueband.conformal.wild import LOOKBACK

# Half-lives, in a cell's own observations.
NEWEST, FAST, MEDIUM, SLOW = 0, 2, 12, 250
FAST_MOVES, MEDIUM_MOVES, TREND = 3, 20, 60
ZERO_LIVES, SEASON_LIFE, USUAL_LIFE = (2, 8, 40), 3, 6
ENOUGH = 3  # observations that give a usual size
LARGE, WILD, LARGE_MOVE = 10, 100, 15  # in usual sizes: the most that counts, and what is skipped
SEASON_ROWS = 200_000  # the fewest that seasons are worked out for at once
EXACT = 1e-9  # of a forecast's size: a smaller residual is rounding

_MOTION: Columns = {
    "move": (averages.VALUE, (FAST_MOVES, TREND)),
    "square": (averages.SQUARE, (FAST_MOVES, MEDIUM_MOVES, SLOW)),
}
_ERRORS: Columns = {
    "root": (averages.ROOT, (FAST, MEDIUM, SLOW)),
    "error": (averages.VALUE, (NEWEST, FAST, MEDIUM, SLOW)),
    "size": (averages.SIZE, (NEWEST, FAST, MEDIUM, SLOW)),
    "outcome": (averages.TOTAL, (NEWEST, FAST, MEDIUM, SLOW)),
    "spread": (averages.EXTRA, (MEDIUM,)),
    "has raw": (averages.HAS_EXTRA, (MEDIUM,)),
    **_MOTION,
}
_MOVES: Columns = {"root": (averages.ROOT, (SLOW,)), **_MOTION}
_RANGES: Columns = {
    "range": (averages.EXTRA, (FAST_MOVES, MEDIUM_MOVES, SLOW)),
    "has range": (averages.HAS_EXTRA, (FAST_MOVES, MEDIUM_MOVES, SLOW)),
}
_SEASON: Columns = {
    "error": (averages.VALUE, (SEASON_LIFE,)),
    "outcome": (averages.TOTAL, (SEASON_LIFE,)),
}
_ZEROS: Columns = {"zero": (averages.VALUE, ZERO_LIVES), "run": (averages.EXTRA, (NEWEST,))}
_LOGS: Columns = {"log": (averages.VALUE, (NEWEST, USUAL_LIFE, SLOW))}

_built: "WeakKeyDictionary[History, tuple[object, Memory]]" = WeakKeyDictionary()


class Memory:
    """A model's moving averages, over the last MEMORY days with forecasts.

    Attributes:
        own: By series. Its columns are the "error" e, its "root" sqrt(abs(e)), the forecast's
            "size" and "spread", whether it "has raw" quantiles, and the "outcome". As a
            return, the error is also a "move" with a "square".
        lead: The same columns, by symbol.
        lead_rows: The rows that `lead` took, in the order in which they matured.
        moves: By symbol: each log return as a "move", its "root" and its "square". "range" is the
            square of log(high / low), or of the move if that is larger, and 0 unless the move
            "has range". None without prices.
    """

    def __init__(self, rows: ModelRows) -> None:
        self.rows, self.since = rows, rows.since(MEMORY)
        self._seasons: dict[str, tuple[int, Averages]] = {}
        self.moves = self._moves()
        if self.moves:
            _ = self.growth  # now, while there is the most room for making it
        matured = rows.arrivals.between(0, len(rows.dates) - 1)
        matured = _kept(matured, ~np.isnan(rows.centre)[matured])
        self._leading, leads = matured, None
        if len(rows.horizons) > 1:
            matured, leads = _by_target(rows, matured)
            self._leading = matured[leads[matured]]
        used = _kept(matured, has_news(rows, slice(None))[matured])
        series = (rows.symbol if leads is None else self.series(rows.symbol, rows.horizon))[used]
        error, sane = (rows.outcome - rows.centre)[used], np.empty(len(used), bool)
        for part, usual, last in self._usual(series, rows.arrivals.date[used], error):
            least = np.maximum(rows.spread[used[part]], 0.2 * np.abs(rows.centre[used[part]]))
            usual = np.maximum(usual, least)
            sane[part] = np.abs(error[part]) <= WILD * usual
            sane[part] |= last > LARGE * usual  # twice in a row is real
            error[part] = np.clip(error[part], -LARGE * usual, LARGE * usual)
        used, series, error = _kept(used, sane), _kept(series, sane), _kept(error, sane)
        self.own = self.lead = self._averages(series, used, error, _ERRORS)
        self.lead_rows = used
        if leads is not None:
            self.lead_rows, error = used[leads[used]], error[leads[used]]
            self.lead = self._averages(rows.symbol[self.lead_rows], self.lead_rows, error, _ERRORS)

    @staticmethod
    def of(histories: Mapping[str, History], band_coverage: float, reused: bool) -> "Memory":
        """Build a model's memory. If `reused`, it is kept, for each held-out fold has the same."""
        first = next(iter(histories.values()))
        key = band_coverage, [(name, ref(it)) for name, it in histories.items()]
        if first in _built and _built[first][0] == key:
            return _built[first][1]
        memory = Memory(ModelRows(histories, band_coverage))
        if reused:
            _built[first] = key, memory
        return memory

    def series(self, symbol: Ints, horizon: Ints) -> Ints:
        """Number each symbol at each horizon."""
        return horizon.astype(np.int64) * len(self.rows.symbols) + symbol

    @cached_property
    def zeros(self) -> Averages:
        """By symbol: whether each outcome is "zero", and the "run" of zeros that it ends."""
        taken = self._leading
        symbol, zero = self.rows.symbol[taken], self.rows.outcome[taken] == 0
        order, place = np.argsort(symbol, kind="stable"), np.arange(len(taken))
        run = np.empty(len(taken))
        # A run may reach into the symbol before. A reader cuts it to the observations remembered.
        run[order] = place - np.maximum.accumulate(np.where(zero[order], -1, place))
        given = Observations(1.0 * zero, extra=run)
        return Averages(symbol, self.rows.arrivals.date[taken], given, self.since, _ZEROS)

    def _moves(self) -> Averages | None:
        if (returns := self.rows.returns) is None:
            return None
        ranges, move = self.rows.ranges, returns.value.copy()
        span = ranges.value.copy() if ranges else np.zeros(0)
        for part, usual, _ in self._usual(returns.symbol, returns.date, returns.value):
            limit = LARGE_MOVE * usual
            move[part] = np.clip(move[part], -limit, limit)
            if ranges:
                size = np.maximum(np.minimum(span[part], limit), np.abs(move[part]))
                span[part] = np.where(span[part] > 0, size**2, np.nan)
        given, columns = Observations(move, extra=span), {**_MOVES, **_RANGES} if ranges else _MOVES
        return Averages(returns.symbol, returns.date, given, self.since, columns)

    @cached_property
    def growth(self) -> Table:
        """Each symbol's log returns, summed up to each date. There must be prices."""
        assert self.rows.returns
        return self.rows.returns.table(lambda tile: tile.cumsum(axis=0), 0)

    def season(self, name: str, until: int) -> Averages:
        """Return the lead's columns by symbol and by slot of this part of the clock.

        They reach at least up to a date. Many models ask only at their first fits.
        """
        rows = self.rows
        if name not in self._seasons or self._seasons[name][0] < until:
            reach = rows.arrivals.starts[until + 1] * 4 + SEASON_ROWS
            last = int(rows.arrivals.starts.searchsorted(reach))
            taken = self.lead_rows[: bisect(self.lead_rows, last, key=rows.arrivals.date.item)]
            slot, error = rows.label(name).codes[taken], self.lead.values(rows.symbol[taken])
            cell, timed = rows.symbol[taken] * len(SLOTS[name]) + slot, slot >= 0
            self._seasons[name] = (
                last,
                self._averages(cell[timed], taken[timed], error[timed], _SEASON),
            )
        return self._seasons[name][1]

    def _averages(self, cell: Ints, taken: Ints, error: Floats, columns: Columns) -> Averages:
        rows, given = self.rows, Observations(error)
        if rows.centre.any():
            given = given._replace(centre=rows.centre[taken])
        if rows.raw is not None:
            given = given._replace(extra=np.where(rows.has_raw[taken], rows.spread[taken], np.nan))
        return Averages(cell, rows.arrivals.date[taken], given, self.since, columns)

    def _usual(
        self, cell: Ints, date: Ints, values: Floats
    ) -> Iterator[tuple[slice, Floats, Floats]]:
        """Yield, in parts, each cell's usual size before these dates, and its last size.

        It is a geometric mean, which a wild value hardly moves, so it needs no taming itself. With
        too little it is infinite.
        """
        since = self.rows.since(LOOKBACK)
        logs = Averages(cell, date, Observations(np.log(np.abs(values))), since, _LOGS)
        for start in range(0, len(cell), 4 * BATCH):
            part = slice(start, start + 4 * BATCH)
            before = logs.at(cell[part], np.maximum(date[part] - 1, 0))
            larger = np.maximum(before.mean("log", USUAL_LIFE), before.mean("log", SLOW))
            usual = np.where(before.remembered >= ENOUGH, 1.3 * np.exp(larger), np.inf)
            yield part, usual, np.exp(before.mean("log", NEWEST))


def _kept(values: NDArray[Scalar], kept: Bools) -> NDArray[Scalar]:
    """Select values. If all are kept, nothing is copied."""
    return values if kept.all() else values[kept]


def has_news(rows: ModelRows, matured: Rows) -> Bools:
    """Mark the outcomes that are neither 0 nor equal to their forecast."""
    outcome, centre = rows.outcome[matured], rows.centre[matured]
    news: Bools = (outcome != 0) & (np.abs(outcome - centre) > EXACT * np.abs(centre))
    return news


def _by_target(rows: ModelRows, matured: Ints) -> tuple[Ints, Bools]:
    """Put each date's outcomes in the order of their targets, and mark the rows that lead."""
    keys = rows.symbol[matured], rows.target[matured], rows.arrivals.date[matured]
    order = np.lexsort(keys)
    matured, starts = matured[order], np.zeros(len(matured), bool)
    for key in keys:
        starts[1:] |= np.diff(key[order]) != 0
    group, length = np.cumsum(starts), rows.lengths[rows.horizon[matured]]
    shortest = np.full(len(matured), np.inf)
    np.minimum.at(shortest, group, length)
    leads = np.zeros(len(rows.time), bool)
    leads[matured] = length == shortest[group]
    return matured, leads
