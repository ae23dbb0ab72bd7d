"""One horizon from its first version on: its monitor, its last refit and what is due next."""

from dataclasses import replace

import numpy as np

from trueband.artifact.record import Refit, Trigger
from trueband.compiled import compiled
from trueband.conformal.arrays import Floats, Ints, State, as_time, iso
from trueband.conformal.quantile import TooFewError
from trueband.conformal.ranked_quantiles import RankedQuantiles
from trueband.conformal.stream import Stream
from trueband.conformal.window import Drift, InSample, Window
from trueband.evaluation.rolling import RecentMisses
from trueband.replay import triggers
from trueband.replay.monitor import CoverageMonitor
from trueband.replay.triggers import DRIFT_CAUSES, Event
from trueband.settings.policy import Policy

LONG_AGO = 10**6  # dates
KEPT = "The trackers are answering it, so the last fit's coefficients stand."


class LiveStream:
    """What the policy remembers of one horizon from one date to the next.

    Attributes:
        date: The last date that was processed.
        first_live: The first row of the first version. Earlier bands were a warm-up.
        scored_from: The first date whose outcomes no saved state had scored.
        events: What has happened since the saved state.
    """

    refit: Refit

    def __init__(self, stream: Stream, policy: Policy, started: np.datetime64) -> None:
        self.stream, self.history, self.settings = stream, stream.history, policy.monitor
        self.window_length, self._started = policy.window, started
        self.first_live = int(np.searchsorted(self.history.time, started))
        self.date, self.scored_from = self.history.date_at(started), 0
        self.monitor = CoverageMonitor([])
        self.events: list[Event] = []
        self.refit_tried = False  # on this date
        self._periods: list[int] = triggers.periods(self.history.dates, self.settings).tolist()
        self._refit_period, self._dates_at_refit, self._since_drift = 0, 0, LONG_AGO
        # The volatility terciles of each refit by its date. None until they are asked for.
        self._edges: dict[int, Floats | None] = {}

    def observe(self, date: int, rows: Ints) -> None:
        """Move on to `date`, and show the monitor how the rows that matured on it were covered."""
        self.date, self.refit_tried = date, False
        self._since_drift += 1
        stream, issued = self.stream, self.stream.issued
        count, below, above, tied = _count_misses(
            rows, self.first_live, stream.outcome, issued.lower, issued.upper
        )
        if self.history.classes:  # a set has no tails
            below = above = above / 2
        if count:
            shares = below / count, above / count
            self.monitor.misses.add(*shares, self.settings.window, tied / count)

    def drift(self) -> Trigger | None:
        """Return the sign of drift that shows on this date, cooldown aside."""
        target = self.stream.coverage[0]
        return triggers.drift(self.history, self.date, self.monitor, target, self.settings)

    def due(self) -> Trigger | None:
        """Return why a refit is due on this date, if one is."""
        on_drift = self.settings.refit == "drift"
        if on_drift and self._since_drift >= self.settings.cooldown and (drift := self.drift()):
            return drift
        return self._scheduled()

    def _scheduled(self) -> Trigger | None:
        if self._periods[self.date] > self._refit_period:
            return triggers.QUARTER
        grown = max(self.stream.method.growth * self._dates_at_refit, 1)
        if self.settings.refit == "drift" and grown <= self.window_length:
            return triggers.GROWN if self._outcome_dates() >= grown else None
        return None

    def begin_refit(self, trigger: Trigger) -> Window:
        """Return the window to fit on. A drift's cooldown starts even if that fit fails."""
        self.refit_tried = True
        optional, recent = False, self.settings.recent
        if trigger.cause in DRIFT_CAUSES and self.monitor.effects:
            self._since_drift, optional = 0, not self._scheduled()
        drift = Drift(recent, self.monitor.effects) if self._since_drift < recent else None
        return rolling_window(self.stream, self.date, self.window_length, drift, optional)

    def end_refit(self, trigger: Trigger, fit: InSample | TooFewError) -> None:
        """Record the refit. A window that has thinned out leaves the last fit serving."""
        if isinstance(fit, TooFewError):
            return self._note("refusal", trigger.cause, str(fit))
        history, rows = self.history, fit.rows
        if fit.kept:
            as_of, detail = iso(history.dates[self.date]), f"{trigger.detail} {KEPT}"
            self.refit = replace(self.refit, as_of=as_of, cause=trigger.cause, detail=detail)
            return self._note("refit", trigger.cause, detail)
        if not fit.recent:
            self.monitor.effects = fit.noise.effects
        self._refit_period = self._periods[self.date]
        self._dates_at_refit = min(self._outcome_dates(), self.window_length)
        self._edges[self.date] = fit.regime_edges if len(fit.regime_edges) else None
        self.refit = Refit(
            as_of=iso(history.dates[self.date]),
            cause=trigger.cause,
            detail=trigger.detail,
            first_date=iso(history.time[rows.min()]) if len(rows) else None,
            last_date=iso(history.time[rows.max()]) if len(rows) else None,
            dates=int(np.count_nonzero(np.bincount(history.issued[rows]))),
            rows=len(rows),
            crossed=int(np.count_nonzero(history.crossed[rows])),
            regime_edges=tuple(fit.regime_edges.tolist()) or None,
        )
        return self._note("refit", trigger.cause, trigger.detail)

    def regimes(self, rows: Ints) -> Ints:
        """Return the regimes of rows in order of maturity, each by the last refit before that."""
        refits = list(self._edges)
        parts = np.split(rows, self.history.arrivals.date[rows].searchsorted(refits[1:], "right"))
        regimes = [
            self.stream.regimes.of_rows(part, self._edges_of(date)) if len(part) else part
            for date, part in zip(refits, parts, strict=True)
        ]
        return np.concatenate(regimes)

    def save(self) -> State:
        monitor, ranked = self.monitor, self.stream.issued.ranked
        return {
            "started": iso(self._started),
            "as_of": iso(self.history.dates[self.date]),
            "refit": self.refit.to_json(),
            "refit_tried": self.refit_tried,
            "dates_at_refit": self._dates_at_refit,
            "since_drift": self._since_drift,
            "regime_edges": self._edges_of(max(self._edges)),
            "effects": monitor.effects,
            "below": monitor.misses.below,
            "above": monitor.misses.above,
            "tied": monitor.misses.tied,
            "pending": self.stream.issued.save(self.date),
            "quantiles": ranked[max(ranked)].save() if ranked else None,
        }

    @classmethod
    def load(cls, stream: Stream, policy: Policy, saved: State) -> "LiveStream":
        live = cls(stream, policy, as_time(saved["started"]))
        live.date = stream.history.date_at(np.datetime64(saved["as_of"]))
        live.scored_from = live.date + 1
        live.refit, live.refit_tried = Refit.from_json(saved["refit"]), saved["refit_tried"]
        refitted = np.array([live.refit.as_of], "datetime64[us]")
        live._refit_period = int(triggers.periods(refitted, policy.monitor)[0])
        live._dates_at_refit, live._since_drift = saved["dates_at_refit"], saved["since_drift"]
        live._edges = {-1: saved["regime_edges"]}
        misses = RecentMisses(saved["below"], saved["above"], saved["tied"])
        live.monitor = CoverageMonitor(saved["effects"], misses)
        stream.issued.load(saved["pending"])
        if saved["quantiles"]:
            stream.issued.ranked[live.date] = RankedQuantiles.load(stream, saved["quantiles"])
        return live

    def _outcome_dates(self) -> int:
        return len(self.history.outcome_dates_by(self.date))

    def _edges_of(self, refit: int) -> Floats:
        edges = self._edges[refit]
        if edges is None:
            rows = self.history.matured(refit, self.window_length)
            edges = self._edges[refit] = self.stream.regimes.edges(rows)
        return edges

    def _note(self, kind: str, cause: str, detail: str) -> None:
        self.events.append(Event(self.history.dates[self.date], kind, cause, detail))


def rolling_window(
    stream: Stream, date: int, length: int, drift: Drift | None = None, optional: bool = False
) -> Window:
    """Return the rows that matured on the last `length` outcome dates up to `date`."""
    # NumPy would convert narrower integers each time that they index an array.
    matured = stream.history.matured(date, length).astype(np.intp)
    return Window(stream, date, length, matured, drift, optional)


@compiled
def _count_misses(
    rows: Ints, first_live: int, outcome: Floats, lower: Floats, upper: Floats
) -> tuple[int, float, float, float]:
    """Count the live rows, and those below the first level's band, above it and on a bound."""
    count, below, above, tied = 0, 0.0, 0.0, 0.0
    for row in rows:
        if row >= first_live:
            count += 1
            below += outcome[row] < lower[0, row]
            above += outcome[row] > upper[0, row]
            tied += outcome[row] == lower[0, row] or outcome[row] == upper[0, row]
    return count, below, above, tied
