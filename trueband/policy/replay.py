"""The policy: each date, score what matured, refit if a trigger says so, and issue new offsets.

A backtest replays all of a history, a daily run one date of it, and a catch-up the dates between.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np

from trueband.conformal.arrays import Floats, Ints, iso
from trueband.conformal.fitting import Fit, Fitter, TooFewError
from trueband.conformal.online import begin_walk
from trueband.conformal.table import Table
from trueband.conformal.walk import WARM_UP, Walk
from trueband.policy.watch import Watch
from trueband.settings.policy import Policy

DRIFT_CAUSES = ("coverage", "volatility")
LONG_AGO = 10**6
RECENT_MISSES = 10  # a recent window grows until this many of its rows should miss


@dataclass(frozen=True)
class Trigger:
    cause: str
    detail: str = ""


@dataclass(frozen=True)
class Event:
    as_of: np.datetime64
    kind: str  # refit, refusal or alert
    cause: str
    detail: str

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(iso(self.as_of))


@dataclass
class Progress:
    """What the policy remembers from one date to the next."""

    started: str  # the date of the first version; earlier bands were a warm-up
    watch: Watch
    refit: dict[str, Any] = field(default_factory=dict)  # as the artifact shows it
    dates_at_refit: int = 0
    since_drift: int = LONG_AGO


class Replay:
    """One stream under one policy, up to `step`."""

    def __init__(self, walk: Walk, policy: Policy, progress: Progress, step: int) -> None:
        self.walk, self.policy, self.progress, self.step = walk, policy, progress, step
        self.fitter, self.history = walk.fitter, walk.history
        self.events: list[Event] = []
        self.tables: dict[int, Table] | None = None
        # Bounds by levels by rows: the bands of another version, where a person kept one live.
        self.manual: Floats | None = None
        self.first_live = int(np.searchsorted(self.history.time, np.datetime64(progress.started)))
        months = self.history.steps.astype("datetime64[M]").astype(np.int64)
        self._periods: list[int] = (months // policy.monitor.every_months).tolist()
        self._refit_period = -LONG_AGO
        if progress.refit:
            month = np.datetime64(progress.refit["as_of"]).astype("datetime64[M]").astype(np.int64)
            self._refit_period = int(month) // policy.monitor.every_months

    @classmethod
    def start(
        cls, fitter: Fitter, policy: Policy, step: int, trigger: Trigger, keep_tables: bool = False
    ) -> "Replay":
        """The first version. Trackers first run over the latest dates, so as to start warm."""
        history, first = fitter.history, step
        fit = final = fitter.fit(history.matured(step, policy.window))
        dates = history.dates_by(step)
        if fitter.design.online and len(dates) > 1:
            with suppress(TooFewError):
                earlier = int(dates[-min(WARM_UP, len(dates) // 2)])
                fit, first = fitter.fit(history.matured(earlier, policy.window)), earlier
        progress = Progress(iso(history.steps[step]), Watch(final.noise.effects))
        replay = cls(begin_walk(fitter, fit), policy, progress, step)
        replay.tables = {} if keep_tables else None
        for date in range(first, step):
            replay._issue(date)
            replay.walk.learn(date + 1)
        replay._adopt(final, step, trigger)
        replay._issue(step)
        return replay

    def advance(self, last: int, forced: Trigger | None = None) -> None:
        """Go on through `last`. `forced` refits there even if no trigger asks for it."""
        for step in range(self.step + 1, last + 1):
            self._observe(step, self.walk.learn(step))
            self.progress.since_drift += 1
            trigger = self._due(step)
            if forced and step == last:
                self._refit(step, trigger or forced)
            elif trigger:
                self._refit_if_possible(step, trigger)
            self._issue(step)
        if forced and last == self.step:
            self._refit(last, forced)
            self._issue(last)
        self.step = last

    def drifted(self) -> bool:
        """Whether either sign of drift shows at the last step, cooldown aside."""
        return self._drift(self.step) is not None

    def _issue(self, step: int) -> None:
        table = self.walk.issue(step)
        if self.tables is not None:
            self.tables[step] = table

    def _observe(self, step: int, rows: Ints) -> None:
        rows = rows[rows >= self.first_live]
        if not len(rows):
            return
        outcome = self.fitter.outcome[rows]
        lower, upper = self.live_bands(0, rows)
        below, above = np.count_nonzero(outcome < lower), np.count_nonzero(outcome > upper)
        shares = below / len(rows), above / len(rows)
        if self.history.classes:  # a set has no tails
            shares = shares[1] / 2, shares[1] / 2
        target, monitor = self.policy.recipe.coverage[0], self.policy.monitor
        alert = self.progress.watch.observe(*shares, target, monitor)
        if alert:
            self.events.append(Event(self.history.steps[step], "alert", "breach", alert))

    def live_bands(self, level: int, rows: Ints) -> tuple[Floats, Floats]:
        """The bands that these rows were served."""
        lower, upper = self.walk.lower[level][rows], self.walk.upper[level][rows]
        if self.manual is not None:
            manual = self.manual[:, level, rows]
            lower, upper = np.where(np.isnan(manual), [lower, upper], manual)
        return lower, upper

    def _due(self, step: int) -> Trigger | None:
        monitor, progress = self.policy.monitor, self.progress
        cooled = progress.since_drift >= monitor.cooldown
        if monitor.refit == "drift" and cooled and (drift := self._drift(step)):
            return drift
        if self._periods[step] > self._refit_period:
            return Trigger("quarter", "The scheduled refit was due.")
        grown = 2 * progress.dates_at_refit
        young = monitor.refit == "drift" and grown <= self.policy.window
        if young and len(self.history.dates_by(step)) >= grown:
            return Trigger("history", "A short history has doubled since the last refit.")
        return None

    def _drift(self, step: int) -> Trigger | None:
        monitor, watch = self.policy.monitor, self.progress.watch
        if (
            not self.history.classes
            and (spike := self.history.volatility.spike[step]) > monitor.spike
        ):
            return Trigger("volatility", f"Volatility is {spike:.1f} times its usual level.")
        target = self.policy.recipe.coverage[0]
        if watch.drifted(target, monitor):
            return Trigger(
                "coverage",
                f"Coverage over the last {len(watch.below)} dates is {watch.coverage():.1%}, "
                f"against a target of {100 * target:.4g}%.",
            )
        return None

    def _refit(self, step: int, trigger: Trigger) -> None:
        if trigger.cause in DRIFT_CAUSES:
            self.progress.since_drift = 0
        # An online method leans on recent data through its tracker. For the others, any refit soon
        # after a drift must do so too, or the next quarter's would undo the cure.
        if not self.fitter.design.online and self.progress.since_drift < self.policy.monitor.recent:
            with suppress(TooFewError):
                return self._adopt(self._recent_fit(step), step, trigger)
        fit = self.fitter.fit(self.history.matured(step, self.policy.window))
        self.progress.watch.effects = fit.noise.effects
        return self._adopt(fit, step, trigger)

    def _refit_if_possible(self, step: int, trigger: Trigger) -> None:
        """A window that has thinned out leaves the last fit serving."""
        try:
            self._refit(step, trigger)
        except TooFewError as error:
            self.events.append(
                Event(self.history.steps[step], "refusal", trigger.cause, str(error))
            )

    def _recent_fit(self, step: int) -> Fit:
        history, design, dates = self.history, self.fitter.design, self.policy.monitor.recent
        wanted = RECENT_MISSES * self.fitter.rows_needed
        while dates < self.policy.window and len(history.matured(step, dates)) < wanted:
            dates += dates // 2
        dates = min(dates, self.policy.window)
        stretch = None
        unscaled = design.scale is None and design.group_by != "regime"
        if unscaled and design.anchor in ("prediction", "midpoint"):
            # Outcomes lag, so bring each past date's scores to today's volatility.
            level = history.volatility.level
            stretch = np.exp(level[step] - level)
        effects = self.progress.watch.effects
        effect = max(effects[1:3]) if design.separate else effects[0]
        recent = self.fitter.fit(history.matured(step, dates), stretch, dates / effect)
        if recent.active.all() or len(recent.edges):  # terciles are cut anew, so none is rare
            return recent
        # A group that has been rare of late, such as a wild regime, must not get the calm pool's.
        whole = self.fitter.fit(history.matured(step, self.policy.window), stretch)
        kept = whole.active & ~recent.active & (whole.scale.share == recent.scale.share)
        return replace(
            recent,
            offsets=np.where(kept[:, None], whole.offsets, recent.offsets),
            active=recent.active | kept,
            symbols=whole.symbols,
        )

    def _adopt(self, fit: Fit, step: int, trigger: Trigger) -> None:
        self.walk.refit(fit, step)
        time = self.history.steps[step]
        self._refit_period = self._periods[step]
        self.progress.dates_at_refit = min(len(self.history.dates_by(step)), self.policy.window)
        self.progress.refit = {
            "as_of": iso(time),
            "cause": trigger.cause,
            "detail": trigger.detail,
            **fit.window,
            "regime_edges": fit.edges.tolist() or None,
        }
        self.events.append(Event(time, "refit", trigger.cause, trigger.detail))
