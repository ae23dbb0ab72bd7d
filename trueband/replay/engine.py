"""The replay: on each date, score what matured, refit if that is due, and issue new offsets.

A backtest replays all of a history, a daily run one date of it, and a catch-up the dates between.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trueband.artifact.record import Trigger
from trueband.conformal.arrays import Moment, as_time, iso
from trueband.conformal.history import ModelHistory
from trueband.conformal.quantile import TooFewError
from trueband.conformal.volatility import MEMORY
from trueband.conformal.wild import LOOKBACK
from trueband.conformal.window import InSample
from trueband.evaluation.readiness import Readiness
from trueband.horizon import by_length, duration
from trueband.joint.measure import measure
from trueband.replay import state
from trueband.replay.live import LiveStream, rolling_window
from trueband.replay.progress import Progress
from trueband.replay.triggers import DRIFT_CAUSES, GROWN
from trueband.settings.policy import Policy

WARM_UP = 126  # dates over which an online method runs before its first version
SLACK = 20  # dates, for holidays and for outcomes that are reported late


def dates_needed(policy: Policy, horizon: str) -> int:
    """Return how many dates of history before a date can affect its bands.

    Count the dates on which the stream issued forecasts: those with only prices fill no window.
    """
    if horizon.removeprefix("-").isdigit():
        delay = int(horizon)
    else:
        delay = math.ceil((duration(horizon) or policy.step_length) / policy.step_length)
    return policy.window + WARM_UP + MEMORY + LOOKBACK + 2 * max(delay, 1) + SLACK


class Replay:
    """One model under one policy, stepped through its dates.

    The result depends on the arguments alone. Going on from `saved` gives what a replay from the
    start would, if all that was known by the saved date is unchanged and `dates_needed` is loaded.

    Args:
        history: The model.
        policy: The recipe, the triggers and the gate.
        starts: For each horizon to replay, when to make its first version and why. It is made on
            the last date by then, or on the first later one that the gate allows.
        forced: Refits asked for by hand, each on every horizon's last date by that time. A horizon
            is refitted at most once a date, so one that has been, or is past that date, is not.
        saved: From `save`.
        gated: False makes a first version as soon as the method can fit one.
        quantiles: False where only bands are wanted, and nothing will be published.

    Attributes:
        waiting: Why each horizon that could not yet make its first version was last refused.

    Raises:
        StaleStateError: `saved` has another version, recipe, design, classes or set of horizons.
        InputError: The recipe needs columns that a horizon lacks.
    """

    def __init__(
        self,
        history: ModelHistory,
        policy: Policy,
        *,
        starts: Mapping[str, tuple[Moment, Trigger]],
        forced: Sequence[tuple[Moment, Trigger]] = (),
        saved: bytes | None = None,
        gated: bool = True,
        quantiles: bool = True,
    ) -> None:
        before = None if saved is None else state.decode(saved)
        self.history, self.policy = history.only(starts), policy
        if before:
            self.history = self.history.numbered_after(before["symbols"], before["regimes"])
        self.calibrator = policy.recipe.calibrator(self.history, quantiles=quantiles)
        self.live: dict[str, LiveStream] = {}
        self.waiting: dict[str, TooFewError] = {}
        self._starts, self._forced = starts, forced
        self._readiness = Readiness(self.calibrator.streams, policy) if gated else None
        self._refused_on: dict[str, np.datetime64] = {}
        self._errors: tuple[str, bytes | None] = "", None  # as of when, and the file
        if before:
            self._load(before)

    def advance(self, until: Moment, stop_at_drift: bool = False) -> Trigger | None:
        """Process every date up to `until`. A later call goes on from there.

        With `stop_at_drift`, drift that is due on the last of those dates is returned before any
        fit of that date is made. Its outcomes are scored, and the next call makes the refit.
        """
        until = as_time(until)
        ends = {name: history.date_at(until) for name, history in self.history.streams.items()}
        times = [self.history.streams[name].dates[end] for name, end in ends.items() if end >= 0]
        stop_on = max(times) if stop_at_drift and times else None
        forced = {
            (horizon, history.date_at(time)): trigger
            for time, trigger in reversed(self._forced)
            if as_time(time) <= until
            for horizon, history in self.history.streams.items()
        }
        spans = {name: range(self._first(name, until), end + 1) for name, end in ends.items()}
        for dates in self.history.walk(spans):
            if trigger := self._process(dates, forced, stop_on):
                return trigger
        return None

    def streams(self) -> dict[str, Progress]:
        """Return where each horizon that has made its first version stands."""
        errors, record = self.past_errors(), self.calibrator.record
        return {
            horizon: Progress.of(live, self.policy, record(horizon, live.date), errors)
            for horizon in self.history.horizons
            if (live := self.live.get(horizon))
        }

    def past_errors(self) -> bytes | None:
        """Return the file that totals and paths read. It is made anew only after a refit.

        Where each horizon has a fit of its own, that is a refit of the shortest.
        """
        if not self.live:
            return None
        as_of = self.calibrator.fitted_on
        if as_of is None:
            as_of = np.datetime64(self.live[min(self.live, key=by_length)].refit.as_of)
        if self._errors[0] != iso(as_of):
            errors = measure(self.calibrator, as_of, self.policy.window)
            self._errors = iso(as_of), errors.to_bytes() if errors else None
        return self._errors[1]

    def save(self) -> bytes:
        """Write out what a later replay needs to go on from here."""
        self.past_errors()
        return state.encode(
            {
                "signature": state.signature(self.calibrator, self.policy),
                "symbols": self.history.symbols,
                "regimes": self.history.regimes,
                "method": self.calibrator.save(),
                "errors": self._errors,
                "live": {horizon: live.save() for horizon, live in self.live.items()},
                "refused_on": {horizon: iso(time) for horizon, time in self._refused_on.items()},
            }
        )

    def _load(self, saved: dict[str, Any]) -> None:
        state.check(saved["signature"], state.signature(self.calibrator, self.policy))
        self.calibrator.load(saved["method"])
        self._errors = tuple(saved["errors"])
        self._refused_on = {name: np.datetime64(it) for name, it in saved["refused_on"].items()}
        for horizon, own in saved["live"].items():
            stream = self.calibrator.streams[horizon]
            if np.datetime64(own["as_of"]) not in stream.history.dates:
                raise state.StaleStateError(f"The history no longer has the date {own['as_of']}.")
            self.live[horizon] = LiveStream.load(stream, self.policy, own)
        # Forecasts that came in after the state was saved may still be of its last date.
        self.calibrator.issue({horizon: live.date for horizon, live in self.live.items()})

    def _first(self, horizon: str, until: np.datetime64) -> int:
        """The date that a horizon stands on, which may still be refitted, or is to start on."""
        if horizon in self.live:
            return self.live[horizon].date
        history, time = self.history.streams[horizon], self._starts[horizon][0]
        if as_time(time) > until:
            return len(history.dates)
        return max(history.date_at(time), history.date_at(self._refused_on.get(horizon, time)), 0)

    def _process(
        self,
        dates: Mapping[str, int],
        forced: Mapping[tuple[str, int], Trigger],
        stop_on: np.datetime64 | None,
    ) -> Trigger | None:
        """One of the model's dates. Returns the drift that it stopped at, if it did."""
        live, new, due = {}, {}, {}
        for horizon, date in dates.items():
            if it := self.live.get(horizon):
                live[horizon] = it
                if date > it.date:
                    new[horizon] = date
        for horizon, rows in self.calibrator.learn(new).items():
            live[horizon].observe(new[horizon], rows)
        for horizon, it in live.items():
            if it.refit_tried:
                continue
            if (trigger := it.due()) is GROWN and not self.calibrator.has_outgrown(horizon):
                trigger = None
            if trigger := trigger or forced.get((horizon, it.date)):
                due[horizon] = trigger
        for horizon, trigger in due.items():
            drifted = trigger.cause in DRIFT_CAUSES and (horizon, dates[horizon]) not in forced
            if drifted and live[horizon].history.dates[dates[horizon]] == stop_on:
                self.calibrator.issue(new)
                return trigger
        if len(live) < len(dates):
            starting = self._warm_up({it: dates[it] for it in dates if it not in live})
            due |= {horizon: self._starts[horizon][1] for horizon in starting}
            live |= starting
        if due:
            self._refit(live, due)
            new |= {horizon: dates[horizon] for horizon in due if horizon in self.live}
        self.calibrator.issue(new)
        return None

    def _refit(self, live: Mapping[str, LiveStream], due: Mapping[str, Trigger]) -> None:
        windows = {horizon: live[horizon].begin_refit(trigger) for horizon, trigger in due.items()}
        for horizon, fit in self.calibrator.refit(windows).items():
            if isinstance(fit, TooFewError) and horizon not in self.live:
                self.calibrator.forget(horizon)
                self._refuse(horizon, live[horizon].date, fit)
            else:
                live[horizon].end_refit(due[horizon], fit)
                self.live[horizon] = live[horizon]
                self.waiting.pop(horizon, None)

    def _warm_up(self, dates: Mapping[str, int]) -> dict[str, LiveStream]:
        """Ready the horizons that the gate lets start. Online methods run over the last dates."""
        starting, windows = {}, {}
        for horizon, date in dates.items():
            stream = self.calibrator.streams[horizon]
            history = stream.history
            if self._readiness and (refusal := self._readiness.refusal(horizon, date)):
                self._refuse(horizon, date, refusal)
                continue
            starting[horizon] = LiveStream(stream, self.policy, history.dates[date])
            past = history.outcome_dates_by(date)
            if stream.method.online and len(past) > 1:
                earlier = int(past[-min(WARM_UP, len(past) // 2)])
                windows[horizon] = rolling_window(stream, earlier, self.policy.window)
        running = set()
        for past_dates in self.history.walk(
            {name: range(window.date, dates[name] + 1) for name, window in windows.items()}
        ):
            self.calibrator.learn({it: past_dates[it] for it in past_dates if it in running})
            if first := {
                it: windows[it] for it in past_dates if past_dates[it] == windows[it].date
            }:
                fits = self.calibrator.refit(first)
                running |= {horizon for horizon, fit in fits.items() if isinstance(fit, InSample)}
            self.calibrator.issue(
                {it: date for it, date in past_dates.items() if it in running and date < dates[it]}
            )
        return starting

    def _refuse(self, horizon: str, date: int, error: TooFewError) -> None:
        self.waiting[horizon] = error
        self._refused_on[horizon] = self.history.streams[horizon].dates[date]
