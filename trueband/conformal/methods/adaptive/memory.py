"""What the default method remembers of each series and symbol. It depends on no fit.

A series is a symbol at one horizon. A symbol's lead is its shortest horizon at each target time,
which is how the newest short errors inform the long ones. An outcome of exactly 0, or one that
equals its forecast, is a closed shop or a stale feed more often than news, so only `zeros` has it.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary, ref

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.history import History
from trueband.conformal.methods.adaptive.averages import BATCH, Averages
from trueband.conformal.methods.adaptive.rows import SLOTS, ModelRows
from trueband.conformal.tables import Table
from trueband.conformal.volatility import MEMORY
from trueband.conformal.wild import LOOKBACK

# Half-lives, in a cell's own observations.
NEWEST, FAST, MEDIUM, SLOW = 0, 2, 12, 250
ZERO_LIVES, SEASON_LIFE, USUAL_LIFE = (2, 8, 40), 3, 6
ENOUGH = 3  # observations that give a usual size
LARGE, WILD, LARGE_MOVE = 10, 100, 15  # in usual sizes: the most that counts, and what is skipped
EXACT = 1e-9  # of a forecast's size: a smaller residual is rounding

_built: "WeakKeyDictionary[History, tuple[object, Memory]]" = WeakKeyDictionary()


class Memory:
    """A model's moving averages, over the last MEMORY days with forecasts.

    Attributes:
        own: By series. Its columns are the "error" e, its "root" sqrt(abs(e)), the forecast's
            "size" and "spread", whether it "has raw" quantiles, and the "outcome". As a
            return, the error is also a "move" with a "square".
        lead: The same columns, by symbol.
        lead_rows: The rows that `lead` took, in the order in which they matured.
    """

    def __init__(self, rows: ModelRows) -> None:
        self.rows, self.since = rows, rows.since(MEMORY)
        self._seasons: dict[str, Averages] = {}
        due, symbol = rows.arrivals.date, rows.symbol
        matured = rows.arrivals.between(0, len(rows.dates) - 1)
        matured = matured[~np.isnan(rows.centre[matured])]
        series = self.series(symbol, rows.horizon)
        leads = np.ones(len(due), bool)
        if len(rows.horizons) > 1:
            matured, leads = _by_target(rows, matured)
        self._leading = matured[leads[matured]]
        self._error = rows.outcome - rows.centre
        used = matured[has_news(rows, matured)]
        sizes, least = np.abs(self._error[used]), 0.2 * np.abs(rows.centre[used])
        usual, last = self._usual(series[used], due[used], sizes)
        usual = np.maximum(usual, np.maximum(rows.spread[used], least))
        self._error[used] = np.clip(self._error[used], -LARGE * usual, LARGE * usual)
        used = used[(sizes <= WILD * usual) | (last > LARGE * usual)]  # twice in a row is real
        self.own = self.lead = self._averages(series, used)
        self.lead_rows = used
        if len(rows.horizons) > 1:
            self.lead_rows = used[leads[used]]
            self.lead = self._averages(symbol, self.lead_rows)

    @staticmethod
    def of(histories: Mapping[str, History], band_coverage: float) -> "Memory":
        """Build a model's memory, or reuse it: each fold of a held-out check has the same."""
        first = next(iter(histories.values()))
        key = band_coverage, [(name, ref(it)) for name, it in histories.items()]
        if first not in _built or _built[first][0] != key:
            _built[first] = key, Memory(ModelRows(histories, band_coverage))
        return _built[first][1]

    def series(self, symbol: Ints, horizon: Ints) -> Ints:
        """Number each symbol at each horizon."""
        return horizon * len(self.rows.symbols) + symbol

    @cached_property
    def zeros(self) -> Averages:
        """By symbol: whether each outcome is "zero", and the "run" of zeros that it ends."""
        taken = self._leading
        symbol, zero = self.rows.symbol[taken], self.rows.outcome[taken] == 0
        order, place = np.argsort(symbol, kind="stable"), np.arange(len(taken))
        run = np.empty(len(taken))
        # A run may reach into the symbol before. A reader cuts it to the observations remembered.
        run[order] = place - np.maximum.accumulate(np.where(zero[order], -1, place))
        columns = {"zero": 1.0 * zero, "run": run}
        return Averages(symbol, self.rows.arrivals.date[taken], self.since, columns.__getitem__)

    @cached_property
    def moves(self) -> Averages | None:
        """By symbol: each log return as a "move", its "root" and its "square". None without prices.

        "range" is the square of log(high / low), or of the move if that is larger, and 0 unless the
        move "has range".
        """
        if (returns := self.rows.returns) is None:
            return None
        date, symbol, move = returns.date, returns.symbol, returns.value
        limit = LARGE_MOVE * self._usual(symbol, date, np.abs(move))[0]
        move = np.clip(move, -limit, limit)
        columns: dict[str, Callable[[], Floats]] = {
            "move": lambda: move,
            "root": lambda: np.sqrt(np.abs(move)),
            "square": lambda: move**2,
        }
        if ranges := self.rows.ranges:
            span = np.maximum(np.minimum(ranges.value, limit), np.abs(move))
            columns["has range"] = lambda: (ranges.value > 0).astype(float)
            columns["range"] = lambda: (ranges.value > 0) * span**2
        return Averages(symbol, date, self.since, lambda name: columns[name]())

    @cached_property
    def growth(self) -> Table:
        """Each symbol's log returns, summed up to each date. There must be prices."""
        assert self.rows.returns
        return self.rows.returns.table(lambda tile: tile.cumsum(axis=0), 0)

    def season(self, name: str) -> Averages:
        """Return the lead's columns by symbol and by slot of this part of the clock."""
        if name not in self._seasons:
            slot = self.rows.label(name).codes
            cell = self.rows.symbol * len(SLOTS[name]) + slot
            self._seasons[name] = self._averages(cell, self.lead_rows[slot[self.lead_rows] >= 0])
        return self._seasons[name]

    def _averages(self, cell: Ints, taken: Ints) -> Averages:
        rows, error = self.rows, self._error
        columns: dict[str, Callable[[], Floats]] = {
            "root": lambda: np.sqrt(np.abs(error[taken])),
            "error": lambda: error[taken],
            "move": lambda: error[taken],
            "square": lambda: error[taken] ** 2,
            "size": lambda: np.abs(rows.centre[taken]),
            "spread": lambda: rows.spread[taken],
            "has raw": lambda: rows.has_raw[taken],
            "outcome": lambda: rows.centre[taken] + error[taken],
        }
        due = rows.arrivals.date[taken]
        return Averages(cell[taken], due, self.since, lambda name: columns[name]())

    def _usual(self, cell: Ints, date: Ints, sizes: Floats) -> tuple[Floats, Floats]:
        """Each cell's usual size before these dates, or inf with too little, and its last size.

        It is a geometric mean, which a wild value hardly moves, so it needs no taming itself.
        """
        logs = np.log(sizes)
        averages = Averages(cell, date, self.rows.since(LOOKBACK), lambda _: logs)
        usual, last = np.empty((2, len(cell)))
        for start in range(0, len(cell), BATCH):
            part = slice(start, start + BATCH)
            before = averages.at(cell[part], np.maximum(date[part] - 1, 0))
            larger = np.maximum(before.mean("log", USUAL_LIFE), before.mean("log", SLOW))
            usual[part] = np.where(before.count >= ENOUGH, 1.3 * np.exp(larger), np.inf)
            last[part] = np.exp(before.mean("log", NEWEST))
        return usual, last


def has_news(rows: ModelRows, matured: Ints) -> Bools:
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
