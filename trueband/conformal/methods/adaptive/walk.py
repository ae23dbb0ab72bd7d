"""The default method's walk through the dates: it bands each date's rows and steps the trackers."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Floats, Ints, State, read_only
from trueband.conformal.methods.adaptive import blends, served, trackers
from trueband.conformal.methods.adaptive.averages import batch_dates
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.panel import Panel
from trueband.conformal.methods.adaptive.recall import Recalls
from trueband.conformal.methods.adaptive.row_bounds import RowBounds
from trueband.conformal.methods.adaptive.rows import ModelRows
from trueband.conformal.methods.adaptive.served import Keys, Modelled, Served
from trueband.conformal.methods.adaptive.tails import Tails, add_tails
from trueband.conformal.methods.adaptive.trackers import GRID, Trackers, Watch

# A fit is applied to as many rows at once as it or the last has served, within these limits.
AHEAD_DATES, FEWEST_AHEAD, MOST_AHEAD = 70, 700, 8_000


class _Ahead(NamedTuple):
    """What a fit gives a batch of rows, from the `first` on in the order of dates.

    Attributes:
        since: Where the fit's first batch began.
        unblended: Levels by rows: the quantiles with no raw ones mixed in.
    """

    fit: Fitted
    since: int
    first: int
    modelled: Modelled
    unblended: Floats
    symbol: Ints
    horizon: Ints
    tilt: Floats
    tails: Tails


class Walk:
    """The trackers, and what each row was served, at all of a model's horizons.

    The trackers step once for each date of issue, on all that has matured since the last one.
    Stepping them on every hour's outcomes would multiply their gains.

    Without `keeps_all`, a later row takes the slot of one that can no longer be needed.

    Attributes:
        stepped: The last date whose outcomes the trackers have learned.
        unblended: Slots by levels: the fit's own quantiles, where there are raw ones to mix in.
    """

    def __init__(
        self,
        panel: Panel,
        bounds: RowBounds,
        watch: Watch,
        symmetric: bool,
        keeps_all: bool,
    ) -> None:
        self.panel, self._watch, self._symmetric = panel, watch, symmetric
        self.rows = rows = panel.memory.rows
        self.recalls = Recalls(panel)
        self._bounds = bounds
        self._outcome, self._keeps_all = read_only(rows.outcome, float), keeps_all
        self.trackers = Trackers.new(len(rows.symbols), len(rows.horizons))
        slot = np.arange(len(rows.time)) if keeps_all else _slots(rows)
        by_row = rows.symbol, rows.date, rows.arrivals.date, slot
        symbol, date, due, slot = (read_only(it, np.int32) for it in by_row)
        horizon = read_only(rows.horizon, np.int16)
        self._keys = Keys(symbol, horizon, date, due, slot, rows.tick, panel.shared)
        self.stepped, shape = -1, (int(slot.max()) + 1, GRID)
        self.served = Served(
            np.full(shape[0], -1), np.zeros(shape), np.zeros(shape, bool), np.zeros(shape[0])
        )
        self.unblended = np.zeros((shape[0], GRID * (rows.raw is not None)))
        self._ahead: _Ahead | None = None

    def issue(self, fit: Fitted, date: int) -> tuple[Ints, Floats, bool]:
        """Serve the rows of a date of issue.

        Returns them, their quantiles by level, and whether all of those are finite.
        """
        rows, terms = self.rows, self.trackers
        self._step(terms, date)
        self.stepped, ahead = date, self._modelled(fit, date)
        first, modelled = int(rows.starts[date]) - ahead.first, ahead.modelled
        own = slice(first, int(rows.starts[date + 1]) - ahead.first)
        taken, symbol, stretch = (
            modelled.row[own],
            ahead.symbol[own],
            self.stretch(terms, fit, date),
        )
        if rows.raw is not None:
            self.unblended[modelled.slot[own]] = ahead.unblended[:, own].T
            if fit.model.blends:
                shares = blends.raw_shares(terms.regret, terms.own_regret, symbol)
                modelled.quantiles[:, own] = ahead.unblended[:, own]
                served.mix_in(modelled.quantiles, first, taken, rows.raw, shares[symbol])
        nudges = trackers.nudges(terms.slow, terms.own, terms.series, symbol, ahead.horizon[own])
        if fit.of_returns:
            add_tails(nudges, ahead.tails, ahead.tilt[own], stretch)
        return taken, *served.serve(self.served, modelled, first, nudges, stretch)

    def trackers_on(self, date: int) -> Trackers:
        """Return the trackers as a forecast issued on this date would find them."""
        terms = self.trackers.copy()
        self._step(terms, date)
        return terms

    def stretch(self, terms: Trackers, fit: Fitted, date: int) -> float:
        """Return `fast`, plus the step that the misses of open forecasts will give it."""
        fast: float = terms.fast.item()
        if not fit.per_return or max(fit.delays.values()) < 1.5:
            return fast
        rows, tick = self.rows, self.rows.tick[date]
        delays = np.array([fit.delays.get(name, 1.0) for name in rows.horizons])
        first = max(tick - round(delays.max()) + 1, 0)
        if first >= tick:
            return fast
        recent, growth = rows.issued(rows.issues[first], date), self.panel.memory.growth
        known = self.served, self._keys, recent, date, delays, growth, fit.per_return
        return fast + served.open_excess(*known, fast, terms.noise, self._watch)

    def save(self) -> State:
        """Write out the trackers, and the rows that were served but have not yet taught them."""
        assert self._keeps_all
        rows = self.rows
        taken = rows.arrivals.between(self.stepped + 1, len(rows.dates))
        taken = np.sort(taken[self.served.row[taken] >= 0])
        return {
            "trackers": self.trackers._asdict(),
            "stepped": rows.dates[self.stepped : self.stepped + 1],
            "keys": [rows.horizon[taken], rows.symbol[taken], rows.time[taken]],
            "served": [it[taken] for it in (*self.served[1:], self.unblended)],
        }

    def load(self, saved: State) -> None:
        """Read what `save` wrote, for the rows that the history still has."""
        rows, times = self.rows, saved["keys"][2]
        self.trackers = Trackers.load(saved["trackers"], len(rows.symbols))
        self.stepped = int(rows.dates.searchsorted(saved["stepped"], side="right").sum()) - 1
        late = np.flatnonzero(rows.time >= times.min(initial=rows.time.max()))
        keys = pd.MultiIndex.from_arrays([rows.horizon[late], rows.symbol[late], rows.time[late]])
        found = keys.get_indexer(pd.MultiIndex.from_arrays(saved["keys"]))
        taken = late[found[found >= 0]]
        self.served.row[taken] = taken
        for table, own in zip((*self.served[1:], self.unblended), saved["served"], strict=True):
            if own.shape[1:] == table.shape[1:]:
                table[taken] = own[found >= 0]

    def _modelled(self, fit: Fitted, date: int) -> _Ahead:
        """The batch that has a date's rows. What reads no tracker is made for many dates."""
        rows, last = self.rows, self._ahead
        if last and last.fit is fit and rows.starts[date + 1] <= last.first + len(last.tilt):
            return last
        later, first = rows.issues[rows.tick[date] :][:AHEAD_DATES], int(rows.starts[date])
        width = int(rows.starts[date + 1]) - first
        most = width * batch_dates(width, MOST_AHEAD)
        count = min(max(first - last.since if last else 0, FEWEST_AHEAD), most)
        taken = rows.issued(date, later[rows.starts[later] < first + count][-1] + 1).astype(
            np.int64
        )
        recall = self.recalls.of(taken)
        quantiles = np.ascontiguousarray(fit.quantiles(rows, taken, recall))
        slot = self._keys.slot[taken]
        self._ahead = _Ahead(
            fit=fit,
            since=last.since if last and last.fit is fit else first,
            first=first,
            modelled=Modelled(taken, slot, *self._bounds.of(taken), quantiles),
            unblended=quantiles if rows.raw is None else quantiles.copy(),
            symbol=recall.symbol,
            horizon=recall.horizon,
            tilt=fit.tilt(recall),
            tails=Tails.of(fit, self._watch),
        )
        return self._ahead

    def _step(self, terms: Trackers, date: int) -> None:
        """A step reads no fit, which may change between a date's first issue and its second."""
        rows = self.rows
        arrived = rows.arrivals.between(self.stepped + 1, date)
        taken, feedback = served.judge(
            self.served, self._keys, arrived, self._outcome, self._bounds.whole
        )
        if self._symmetric:
            feedback.gradient[:] = (feedback.gradient - feedback.gradient[:, ::-1]) / 2
        trackers.step(terms, feedback, self._watch, self.panel.is_priced(date))
        if rows.raw is not None and rows.has_raw[taken].any():
            slot = self._keys.slot[taken]
            blends.step_regrets(
                terms.regret,
                terms.own_regret,
                feedback.symbol,
                feedback.shared,
                outcome=rows.outcome[taken],
                fitted=np.ascontiguousarray(self.unblended[slot].T),
                raw=rows.raw.take(taken, axis=1),
                width=self.served.width[slot],
                floor=self._bounds.of(taken)[0],
            )


def _slots(rows: ModelRows) -> Ints:
    """Give rows slots in turn, of as many as are ever issued during the longest wait."""
    starts, ticks = rows.starts[rows.issues], rows.longest_wait + 2
    ends = np.append(starts, np.full(ticks, len(rows.date)))[ticks:]
    slots = np.empty(len(rows.date), np.int32)
    slots[rows.by_date] = np.arange(len(slots), dtype=np.int32) % int((ends - starts).max())
    return slots
