"""The default method's walk through the dates: it bands each date's rows and steps the trackers."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trueband.artifact import formula
from trueband.artifact.grid import LOGITS
from trueband.artifact.terms import HIGH, LOW
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Bools, Floats, Ints, State
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.open_forecasts import expected_excess, return_by
from trueband.conformal.methods.adaptive.panel import Panel
from trueband.conformal.methods.adaptive.recall import Recall
from trueband.conformal.methods.adaptive.rows import ModelRows
from trueband.conformal.methods.adaptive.tails import Tails
from trueband.conformal.methods.adaptive.trackers import (
    Feedback,
    Trackers,
    Watch,
    blend_losses,
    gradients,
)

AHEAD, AHEAD_ROWS = 70, 8_000  # the fit is applied to this many dates at once, or rows if fewer
_KEPT = ("served", "free", "width", "unblended")


class _Bounded(NamedTuple):
    """Some rows' quantiles, uncrossed and within their bounds; their W; and which lie off those."""

    quantiles: Floats
    width: Floats
    free: Bools


class _Ahead(NamedTuple):
    """What a fit gives a batch of rows, from the `first` on in the order of dates."""

    fit: Fitted
    first: int
    quantiles: Floats
    tilt: Floats
    tails: Tails
    bounded: _Bounded | None  # None where raw quantiles are to be mixed in first


class Walk:
    """The trackers, and what each row was served, at all of a model's horizons.

    The trackers step once for each date of issue, on all that has matured since the last one.
    Stepping them on every hour's outcomes would multiply their gains.

    Without `keeps_all`, a later row takes the slot of one that can no longer be needed.

    Attributes:
        floor, cap, whole: Each row's bounds on its date of issue.
        stepped: The last date whose outcomes the trackers have learned.
        served: Slots by levels: the quantiles before `widen_only` and rounding.
        free: Which of them lay off the bounds.
        width: Each row's W, or NaN until it is served.
        unblended: The fit's own quantiles, kept where there are raw ones to mix in.
    """

    def __init__(
        self,
        panel: Panel,
        bounds: tuple[Floats, Floats, Bools],
        watch: Watch,
        symmetric: bool,
        keeps_all: bool,
    ) -> None:
        self.panel, self.rows, self._watch, self._symmetric = (
            panel,
            panel.memory.rows,
            watch,
            symmetric,
        )
        self.floor, self.cap, self.whole = bounds
        self.trackers = Trackers.new(len(self.rows.symbols), len(self.rows.horizons))
        self._slot = np.arange(len(self.floor)) if keeps_all else _slots(self.rows)
        self.stepped, shape = -1, (self._slot.max() + 1, len(self.trackers.slow))
        self.served, self.free = np.zeros(shape), np.zeros(shape, bool)
        self.unblended = np.zeros((shape[0], shape[1] * bool(self.rows.has_raw.any())))
        self.width, self._keeps_all = np.full(len(self.floor), np.nan), keeps_all
        self._ahead: _Ahead | None = None

    def issue(self, fit: Fitted, date: int) -> tuple[Ints, Floats]:
        """Serve the rows of a date of issue. Returns them, and their quantiles by level."""
        rows = self.rows
        self._step(self.trackers, date)
        self.stepped = date
        taken, ahead = rows.issued(date, date + 1), self._modelled(fit, date)
        start = int(rows.starts[date]) - ahead.first
        own, slot = slice(start, start + len(taken)), self._slot[taken]
        symbol, floor, cap = rows.symbol[taken], self.floor[taken], self.cap[taken]
        if self.unblended.size:
            self.unblended[slot] = ahead.quantiles[:, own].T
        if found := ahead.bounded:
            quantiles, width, free = found.quantiles[:, own], found.width[own], found.free[:, own]
        else:
            shares = self.trackers.raw_shares(symbol)
            mixed = formula.blended(ARRAYS, ahead.quantiles[:, own], rows.said(taken), shares)
            quantiles, width, free = self._bounded(taken, mixed)
        self.width[taken], self.free[slot] = width, free.T
        stretch = self.stretch(self.trackers, fit, date)
        nudges = self.trackers.nudges(symbol, rows.horizon[taken])
        nudges += ahead.tails.nudges(ahead.tilt[own], stretch)
        quantiles = formula.tracked(ARRAYS, quantiles, stretch, nudges, floor, cap)
        self.served[slot] = quantiles.T
        return taken, quantiles

    def trackers_on(self, date: int) -> Trackers:
        """Return the trackers as a forecast issued on this date would find them."""
        trackers = self.trackers.copy()
        self._step(trackers, date)
        return trackers

    def stretch(self, trackers: Trackers, fit: Fitted, date: int) -> float:
        """Return `fast`, plus the step that the misses of open forecasts will give it."""
        if not fit.per_return or max(fit.delays.values()) < 1.5:
            return trackers.fast
        rows, tick = self.rows, self.rows.tick[date]
        delays = np.array([fit.delays.get(name, 1.0) for name in rows.horizons])
        first = max(tick - round(delays.max()) + 1, 0)
        taken = rows.issued(rows.issues[first], date) if first < tick else rows.issues[:0]
        taken = taken[(self.width[taken] > 0) & self.panel.shared[rows.symbol[taken]]]
        delay = delays[rows.horizon[taken]]
        left = 1 - (tick - rows.tick[rows.date[taken]]) / delay
        still_open = (rows.arrivals.date[taken] > date) & (left > 0)
        taken, delay, left = taken[still_open], delay[still_open], left[still_open]
        if not len(taken):
            return trackers.fast
        series = self.panel.memory.series(rows.symbol[taken], rows.horizon[taken])
        newest = np.zeros(series.max() + 1, np.int64)
        np.maximum.at(newest, series, taken)
        reach = LOGITS[self._watch.high] / LOGITS[HIGH]
        excess = expected_excess(
            fit.per_return * return_by(self.panel.memory, taken, date),
            self.served[self._slot[taken], self._watch.low],
            self.served[self._slot[taken], self._watch.high],
            left,
            self.width[newest[series]] * np.exp(trackers.fast) * reach,
            self._watch.coverage,
        )
        # As in a step, each date of issue counts as the mean of its rows.
        issued = rows.date[taken] - rows.date[taken[0]]
        share = 1 / np.bincount(issued).max()
        return trackers.fast + float(share * trackers.gain(delay, self._watch, True) @ excess)

    def save(self) -> State:
        """Write out the trackers, and the rows that were served but have not yet taught them."""
        assert self._keeps_all
        rows = self.rows
        taken = rows.arrivals.between(self.stepped + 1, len(rows.dates))
        taken = np.sort(taken[~np.isnan(self.width[taken])])
        return {
            "trackers": vars(self.trackers),
            "stepped": rows.dates[self.stepped : self.stepped + 1],
            "keys": [rows.horizon[taken], rows.symbol[taken], rows.time[taken]],
            **{name: getattr(self, name)[taken] for name in _KEPT},
        }

    def load(self, saved: State) -> None:
        """Read what `save` wrote, for the rows that the history still has."""
        rows, times = self.rows, saved["keys"][2]
        self.trackers = Trackers.load(saved["trackers"], len(rows.symbols))
        self.stepped = int(rows.dates.searchsorted(saved["stepped"], side="right").sum()) - 1
        late = np.flatnonzero(rows.time >= times.min(initial=rows.time.max()))
        keys = pd.MultiIndex.from_arrays([rows.horizon[late], rows.symbol[late], rows.time[late]])
        found = keys.get_indexer(pd.MultiIndex.from_arrays(saved["keys"]))
        for name in _KEPT:
            if saved[name].shape[1:] == getattr(self, name).shape[1:]:
                getattr(self, name)[late[found[found >= 0]]] = saved[name][found >= 0]

    def _modelled(self, fit: Fitted, date: int) -> _Ahead:
        """The batch that has a date's rows. What reads no tracker is made for many dates."""
        starts, ahead = self.rows.starts, self._ahead
        if ahead and ahead.fit is fit and starts[date + 1] <= ahead.first + len(ahead.tilt):
            return ahead
        later, first = self.rows.issues[self.rows.tick[date] :][:AHEAD], int(starts[date])
        taken = self.rows.issued(date, later[starts[later] < first + AHEAD_ROWS][-1] + 1)
        recall, tails = Recall.at_issue(self.panel, taken), Tails(fit, self._watch)
        quantiles = fit.quantiles(self.panel, taken, recall)
        blends = fit.model.blends and self.unblended.size
        bounded = None if blends else self._bounded(taken, quantiles)
        self._ahead = _Ahead(fit, first, quantiles, fit.tilt(recall), tails, bounded)
        return self._ahead

    def _bounded(self, taken: Ints, quantiles: Floats) -> _Bounded:
        floor, cap = self.floor[taken], self.cap[taken]
        quantiles = formula.bounded(ARRAYS, quantiles, floor, cap)
        width = formula.half_width(ARRAYS, quantiles)
        return _Bounded(quantiles, width, (quantiles > floor) & (quantiles < cap) & (width > 0))

    def _step(self, trackers: Trackers, date: int) -> None:
        rows = self.rows
        taken = rows.arrivals.between(self.stepped + 1, date)
        width = self.width[taken]
        taken = taken[width == width]
        if not len(taken):
            return
        outcome, symbol, slot = rows.outcome[taken], rows.symbol[taken], self._slot[taken]
        served, slack = self.served.take(slot, axis=0).T.copy(), 0.5 * self.whole[taken]
        gradient = gradients(outcome, served, self.free.take(slot, axis=0).T.copy(), slack)
        if self._symmetric:
            gradient = (gradient - gradient[::-1]) / 2
        losses = None
        if self.unblended.size and np.any((said := rows.said(taken)).has_raw):
            assert said.raw is not None
            own = self.unblended[slot].T
            losses = blend_losses(outcome, own, said.raw, self.width[taken], self.floor[taken])
        delay, horizon = rows.delay[taken], rows.horizon[taken]
        missed = (outcome < served[LOW] - slack) | (outcome > served[HIGH] + slack)
        shared, priced = self.panel.shared[symbol], self.panel.is_priced(date)
        feedback = Feedback(symbol, horizon, shared, delay, gradient, losses, priced, missed)
        # A step reads no fit, which may change between a date's first issue and its second.
        by_series = len(rows.horizons) > 1 and bool(np.ptp(horizon))
        trackers.step(feedback, self._watch, by_series)


def _slots(rows: ModelRows) -> Ints:
    """Give rows slots in turn, of as many as are ever issued during the longest wait."""
    waits = rows.delay[rows.arrivals.date < len(rows.dates)]
    starts, ticks = rows.starts[rows.issues], int(waits.max(initial=0)) + 2
    ends = np.append(starts, np.full(ticks, len(rows.date)))[ticks:]
    slots = np.empty(len(rows.date), np.int64)
    slots[rows.by_date] = np.arange(len(slots)) % (ends - starts).max()
    return slots
