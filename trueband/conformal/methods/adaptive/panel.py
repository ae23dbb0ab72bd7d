"""What all symbols together say on each date: their newest errors, and the market's moves.

In a held-out check only the shared symbols count. Each date is worked out when it is first read.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.methods.adaptive.averages import Reading, batch_dates
from trueband.conformal.methods.adaptive.memory import (
    ENOUGH,
    FAST,
    MEDIUM,
    NEWEST,
    SLOW,
    Memory,
)
from trueband.conformal.methods.adaptive.motion import Motion, ranged_share

ERRORS = ("fast", "medium", "newest error", "fast error", "growth", "newest miss", "fast miss")
RECENT = 10  # days with forecasts, for which the panel's last news stands


class Market(NamedTuple):
    """The market on some dates.

    Attributes:
        gap: Horizons by dates: the mean log of a series' level of error over its level of move.
        belief: How far symbols' own departures from `gap` are real, from 0 to 1.
    """

    gap: Floats
    belief: Floats


class Panel:
    """Means over the `shared` symbols."""

    def __init__(self, memory: Memory, shared: Bools) -> None:
        self.memory, self.shared, rows = memory, shared, memory.rows
        self._recent = rows.since(RECENT)
        dates, due = np.arange(len(rows.dates)), rows.arrivals.date[memory.lead_rows]
        self._news = self._shared_events(due, rows.symbol[memory.lead_rows])
        self._last_news = self._latest(self._news)
        most = int(np.diff(self._news.starts).max()) + 1  # outcomes on one date
        self._errors = _ByDate(len(ERRORS), len(dates), most)
        self._motions = _ByDate(len(Motion._fields), len(dates), most)
        self._error_motions = _ByDate(len(Motion._fields), len(dates), most)
        series = len(shared) * len(rows.horizons)
        self._gaps = _ByDate(len(rows.horizons) + 1, len(dates), series)
        if rows.returns is not None:
            self._moved = self._shared_events(rows.returns.date, rows.returns.symbol)
            self._last_move = self._latest(self._moved)

    def errors(self, date: Ints) -> Floats:
        """Return ERRORS by dates, over the symbols whose outcomes came in last."""
        return self._errors.read(self._last_news[date], self._mean_errors)

    def market(self, date: Ints) -> Market:
        """Return the market on these dates. There must be prices."""
        gaps = self._gaps.read(date, self._mean_gaps)
        return Market(gaps[:-1], gaps[-1])

    def motion(self, date: Ints) -> Motion:
        """Return the mean over the symbols whose prices moved last. There must be prices."""
        return Motion(*self._motions.read(self._last_move[date], self._mean_motions))

    def error_motion(self, date: Ints) -> Motion:
        """Return that of the errors, over the symbols whose outcomes came in last."""
        return Motion(*self._error_motions.read(self._last_news[date], self._mean_error_motions))

    def is_priced(self, date: int) -> bool:
        """Whether any price has moved of late."""
        return self.memory.rows.returns is not None and bool(self._last_move[date] >= 0)

    def _shared_events(self, date: Ints, symbol: Ints) -> "_Events":
        if not (counted := self.shared[symbol]).all():
            date, symbol = date[counted], symbol[counted]
        return _Events(symbol, date.searchsorted(np.arange(len(self._recent) + 1)))

    def _latest(self, events: "_Events") -> Ints:
        """For each date, the last on which something happened, or -1 if that is not recent."""
        happened = np.diff(events.starts) > 0
        last = np.maximum.accumulate(np.where(happened, np.arange(len(happened)), -1))
        return np.where(last >= self._recent, last, -1)

    def _mean_errors(self, dates: Ints) -> Floats:
        place, symbol = self._news.on(dates)
        lead = self.memory.lead.at(symbol, dates[place], ("root", "error", "size", "outcome"))
        level, errors = lead.level(FAST), [lead.mean("error", it) for it in (NEWEST, FAST)]
        size = lead.mean("size", FAST) + level
        growth = lead.mean("outcome", NEWEST) - lead.mean("outcome", FAST)
        values = [
            *(log_ratio(lead.level(it), lead.level(SLOW)) for it in (FAST, MEDIUM)),
            *(np.clip(it / level, -3, 3) for it in errors),
            *(np.clip(it / size, -1, 1) for it in (growth, *errors)),
        ]
        means: Floats = np.array([np.bincount(place, it) for it in values]) / np.bincount(place)
        return means

    def _mean_motions(self, dates: Ints) -> Floats:
        assert self.memory.moves
        place, symbol = self._moved.on(dates)
        moves = self.memory.moves.at(symbol, dates[place])
        ranged = None if self.memory.rows.ranges is None else ranged_share(moves)
        return _mean_motion(place, moves, ranged)

    def _mean_error_motions(self, dates: Ints) -> Floats:
        place, symbol = self._news.on(dates)
        return _mean_motion(
            place, self.memory.lead.at(symbol, dates[place], ("move", "square")), None
        )

    def _mean_gaps(self, dates: Ints) -> Floats:
        """Each series counts by its observations. The last row is `Market.belief`."""
        memory = self.memory
        assert memory.moves and memory.rows.returns
        first, last = memory.rows.returns.lives
        remembered = (first <= dates[-1]) & (last >= memory.since[dates[0]])
        symbols = np.flatnonzero(self.shared & remembered)
        horizon = np.arange(len(memory.rows.horizons))[:, None, None]
        moves = memory.moves.at(symbols[:, None], dates, ["root"])
        own = memory.own.at(memory.series(symbols[:, None], horizon), dates, ["root"])
        weight = own.weight(SLOW) * (moves.remembered >= ENOUGH)  # horizons by symbols by dates
        total = weight.sum(axis=1)
        gap = np.where(total > 0, (weight * error_gap(own, moves)).sum(axis=1), np.nan)
        gap /= np.maximum(total, 1)
        apart = departure(own, moves, gap[:, None], np.sqrt(memory.rows.lengths[horizon]))
        variance = (weight * apart**2).sum(axis=(0, 1)) / np.maximum(total.sum(axis=0), 1)
        return np.vstack([gap, -np.expm1(-4 * variance)])


class _Events(NamedTuple):
    """The symbol of each outcome or move, in the order of dates, and where each date's start."""

    symbol: Ints
    starts: Ints

    def on(self, dates: Ints) -> tuple[Ints, Ints]:
        """Return, for each event of these dates, its date's place and its symbol."""
        starts, counts = self.starts[dates], self.starts[dates + 1] - self.starts[dates]
        place = np.repeat(np.arange(len(dates)), counts)
        event = np.arange(len(place)) + (starts + counts - np.cumsum(counts))[place]
        return place, self.symbol[event]


class _ByDate:
    """A table whose columns are made when they are first read. That of date -1 is zeros."""

    def __init__(self, height: int, dates: int, cost: int) -> None:
        self._batch = batch_dates(cost)
        self._table, self._made = np.zeros((height, dates + 1)), np.arange(dates + 1) == dates

    def read(self, date: Ints, make: Callable[[Ints], Floats]) -> Floats:
        """`make` is not kept, for that cycle would hold a finished replay's rows in memory."""
        new = np.flatnonzero(np.bincount(date[~self._made[date]]))
        for start in range(0, len(new), self._batch):
            batch = new[start : start + self._batch]
            self._table[:, batch], self._made[batch] = make(batch), True
        return self._table.take(date, axis=1)


def _mean_motion(place: Ints, moves: Reading, ranged: Floats | None) -> Floats:
    """Average, for each `place`, the motion of the symbols that have enough moves."""
    counts = np.maximum(np.bincount(place, moves.remembered >= ENOUGH), 1)
    means: Floats = np.array([np.bincount(place, it) for it in Motion.of(moves, ranged)]) / counts
    return means


def log_ratio(above: Floats, below: Floats) -> Floats:
    """Return log(above / below), within 4, or 0 where either has no observations."""
    ratio = np.divide(above, below, out=np.ones(np.shape(above)), where=(above > 0) & (below > 0))
    clipped: Floats = np.minimum(np.maximum(np.log(ratio), -4), 4)
    return clipped


def error_gap(own: Reading, moves: Reading) -> Floats:
    """Return the log of each series' slow level of error over its symbol's of moves."""
    both = (own.remembered > 0) & (moves.remembered > 0)
    gap: Floats = np.log(np.where(both, own.level(SLOW), 1) / np.where(both, moves.level(SLOW), 1))
    return gap


def departure(own: Reading, moves: Reading, gap: Floats, doubt: Floats) -> Floats:
    """Return how far each series lies from the market's `gap`, shrunk while it has few errors.

    `doubt` is the root of the horizon's length, or less where departures are known to be real.
    """
    count = own.weight(SLOW)
    return np.nan_to_num(error_gap(own, moves) - gap) * count / np.maximum(count + 10 * doubt, 1)
