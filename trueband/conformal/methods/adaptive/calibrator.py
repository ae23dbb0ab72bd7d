"""Runs the default method on a model whose horizons share one fit and one set of trackers.

The engine starts and refits each horizon on its own dates. Here there is one calendar, that of all
horizons together, and a forecast is served the model as of the last of those dates before it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from trueband.artifact.formula import widened
from trueband.artifact.grid import LEVELS, interpolate, tails
from trueband.artifact.record import Fit
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Floats, Ints, State, iso
from trueband.conformal.calibrator import Calibrator
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.memory import Memory
from trueband.conformal.methods.adaptive.newcomers import FEWEST
from trueband.conformal.methods.adaptive.panel import Panel
from trueband.conformal.methods.adaptive.published import publish
from trueband.conformal.methods.adaptive.refit import SAMPLE, refit, rows_worth_fitting
from trueband.conformal.methods.adaptive.row_bounds import RowBounds
from trueband.conformal.methods.adaptive.trackers import Trackers, Watch
from trueband.conformal.methods.adaptive.walk import Walk
from trueband.conformal.noise import UNMEASURED
from trueband.conformal.quantile import TooFewError
from trueband.conformal.stream import Stream
from trueband.conformal.window import InSample, Window
from trueband.errors import RefusedError

# Another horizon's fit stands for a refit for a week, but not past a tenth of its window.
YOUNG, YOUNG_SHARE = np.timedelta64(7, "D"), 0.1
LEAST_GROWTH = 4  # dates; refits for fewer gain nothing, even on the shortest history
# Drift is the trackers' to answer: a refit would count the same misses twice. It is worth one only
# if the fit is older than a share of its window, or some dates old and the trackers cannot cope.
OUTDATED, SOME_DATES = 0.3, 5
STRAINED, OVERRUN = np.log(2), 0.45  # in `Trackers.fast` and in `Trackers.missed`

_NONE = np.zeros((0, 0))
_KEPT = InSample(rows=np.arange(0), noise=UNMEASURED, bounds=lambda: (_NONE, _NONE), kept=True)


class SharedCalibrator(Calibrator):
    """The default method at work.

    Attributes:
        now: The newest date that the engine has reached. The warm-up of a horizon that starts
            late lies before it and is skipped, for the shared trackers have already run.
        running: The horizons that have been given a fit, and whether it is the newest.
    """

    def __init__(
        self, streams: Mapping[str, Stream], rate: float | None, symmetric: bool, widen_only: bool
    ) -> None:
        streams = dict(sorted(streams.items()))  # a saved state numbers the horizons in this order
        super().__init__(streams)
        self._symmetric, self._widen_only = symmetric, widen_only
        first = next(iter(streams.values()))
        self._coverage, self._watch = first.coverage, Watch.of(first.coverage[0], rate)
        self._levels = [level for it in first.coverage for level in tails(it)]
        self._bounds, self._keeps_all = RowBounds(streams.values()), first.gives_quantiles
        histories = {name: it.history for name, it in streams.items()}
        memory = Memory.of(histories, first.coverage[0], reused=self._keeps_all)
        # Once it has freed a block of this size, the C library keeps the room of smaller ones,
        # which each refit would otherwise ask the system for again.
        np.empty(30_000_000, np.uint8)
        self.rows = rows = memory.rows
        self._all_centred = not np.isnan(rows.centre).any()
        self._numbers = {name: number for number, name in enumerate(rows.horizons)}
        shared = np.arange(len(rows.symbols)) > 0 if first.shared is None else first.shared
        self.panel = Panel(memory, shared)
        # Each stream's record of its bands is a view of one array, so a date is written at once.
        self._bands = np.full((len(first.coverage), 2, len(rows.time)), np.nan)
        for name, stream in streams.items():
            span = slice(*rows.first[self._numbers[name] :][:2])
            stream.issued.lower, stream.issued.upper = self._bands[:, :, span].swapaxes(0, 1)
        self._reset()

    def _reset(self) -> None:
        self.walk = Walk(self.panel, self._bounds, self._watch, self._symmetric, self._keeps_all)
        self._standing: tuple[tuple[int, int], Trackers] | None = None
        self.now, self.running = -1, dict[str, bool]()
        self._fitted: Fitted | None = None
        self._fitted_on, self._span = -1, 0
        self._held_out: dict[str, Ints] = {}

    def learn(self, dates: Mapping[str, int]) -> dict[str, Ints]:
        self._reach(dates)
        return {name: self.streams[name].issued.matured(date, date) for name, date in dates.items()}

    def fit(self, windows: Mapping[str, Window]) -> dict[str, InSample | TooFewError]:
        """Make one fit for all horizons, unless another's refit has just made one."""
        if self._reach({name: it.date for name, it in windows.items()}) < self.now:
            return dict.fromkeys(windows, TooFewError("The other horizons are past this date."))
        for name, window in windows.items():
            if window.held_out:
                self._held_out[name] = self._usable(name, window.matured)
        if all(it.optional for it in windows.values()) and self._is_coping():
            return dict.fromkeys(windows, _KEPT)
        if not all(map(self._is_fresh_for, windows)) and (error := self._refit(windows)):
            return dict.fromkeys(windows, error)
        self.running |= dict.fromkeys(windows, True)
        return {name: self._in_sample(name, window) for name, window in windows.items()}

    def has_outgrown(self, horizon: str) -> bool:
        """Each horizon counts its own dates, and would else have all refitted at its own pace."""
        if self._fitted is None or horizon not in self._fitted.delays:
            return True
        growth = self.streams[horizon].method.growth
        return self._age >= max((growth - 1) * self._span, LEAST_GROWTH)

    def issue(self, dates: Mapping[str, int]) -> None:
        rows, fit = self.rows, self._fitted
        if not dates or fit is None or self._reach(dates) < self.now:
            return
        # A date that only a horizon yet to start has is never reached, so it is served from here.
        end = self.now + 1
        if len(self.running) < len(self.streams):
            places = [rows.places[name] for name in self.running]
            end = min(
                (it[it > self.now].min(initial=len(rows.dates)) for it in places), default=end
            )
        for date in rows.issues[rows.tick[self.now] : rows.tick[end]].tolist():
            taken, quantiles, finite = self.walk.issue(fit, date)
            if not finite and (
                np.isfinite(quantiles.sum(axis=0)).sum() < np.isfinite(rows.centre[taken]).sum()
            ):
                raise RefusedError(
                    f"On {iso(rows.dates[date])}, a band was not finite. No bands were made. Look "
                    "for forecasts or outcomes of an absurd size."
                )
            if len(self.running) < len(self.streams):
                live = np.isin(rows.horizon[taken], [self._numbers[it] for it in self.running])
                taken, quantiles = taken[live], quantiles[:, live]
            bands = self._finished(taken, quantiles, self._levels)
            self._bands[:, :, taken] = bands.reshape(len(self._coverage), 2, -1)

    def record(self, horizon: str, date: int) -> Fit:
        fit, stream = self._fitted, self.streams[horizon]
        assert fit
        trackers = self._trackers()
        stretch, number = self.walk.stretch(trackers, fit, self.now), self._numbers[horizon]
        record = publish(stream, number, self.now, self.panel, fit, trackers, self._watch, stretch)
        assert record.conditional
        model = replace(record.conditional, widen_only=self._widen_only)
        return replace(record, conditional=model)

    @property
    def fitted_on(self) -> np.datetime64:
        date: np.datetime64 = self.rows.dates[self._fitted_on]
        return date

    def fitted_quantiles(self, horizon: str, rows: Ints) -> Floats:
        assert self._fitted
        taken = rows + self.rows.first[self._numbers[horizon]]
        parts = np.array_split(taken, len(taken) // 20_000 + 1)
        grid = np.hstack([self._untracked(self._fitted, it) for it in parts])
        return np.sort(grid, axis=0)

    def grids(self, horizon: str, rows: Ints) -> Iterator[tuple[Ints, tuple[float, ...], Floats]]:
        for own in np.array_split(np.arange(len(rows)), len(rows) // 20_000 + 1):
            taken = rows[own] + self.rows.first[self._numbers[horizon]]
            yield own, LEVELS, self._widened(taken, self.walk.served.quantiles[taken].T)

    def forget(self, horizon: str) -> None:
        super().forget(horizon)
        self.running.pop(horizon, None)
        if not self.running and self.now >= 0:
            self._reset()

    def save(self) -> State:
        if self._fitted is None:
            return {}
        return {
            "dates": self.rows.dates[[self.now, self._fitted_on]],
            "running": self.running,
            "span": self._span,
            "fit": self._fitted.save(),
            "walk": self.walk.save(),
        }

    def load(self, saved: State) -> None:
        if saved:
            ends = self.rows.dates.searchsorted(np.asarray(saved["dates"]), "right")
            self.now, self._fitted_on = (ends - 1).tolist()
            self.running, self._span = saved["running"], saved["span"]
            self._fitted = Fitted.load(saved["fit"])
            self.walk.load(saved["walk"])

    def _reach(self, dates: Mapping[str, int]) -> int:
        """Move `now` on to the newest of these horizons' dates, and return that date."""
        places = self.rows.places
        date = int(max([-1, *[places[name][it] for name, it in dates.items()]]))
        self.now = max(self.now, date)
        return date

    @property
    def _age(self) -> int:
        """The dates of issue since the newest fit."""
        return int(self.rows.tick[self.now] - self.rows.tick[self._fitted_on])

    def _trackers(self) -> Trackers:
        """The trackers as of `now`, which every horizon's record reads."""
        key = self.now, self.walk.stepped
        if self._standing is None or self._standing[0] != key:
            self._standing = key, self.walk.trackers_on(self.now)
        return self._standing[1]

    def _is_coping(self) -> bool:
        """Whether the newest fit can stand through a drift."""
        if self._age < SOME_DATES:
            return True
        trackers = self._trackers()
        strained = abs(trackers.fast[0]) > STRAINED or trackers.missed[0] > OVERRUN
        return not strained and self._age <= OUTDATED * self._span

    def _is_fresh_for(self, horizon: str) -> bool:
        """Whether the newest fit is of this date, or young and news to this horizon."""
        if self._fitted is None:
            return False
        if self.running.get(horizon):  # its warm-up may have made the fit on this very date
            return self._fitted_on == self.now and not self._held_out
        days = self.rows.dates[self.now] - self.rows.dates[self._fitted_on]
        young = days < YOUNG and self._age <= YOUNG_SHARE * self._span
        young |= horizon not in self.running and self._age < LEAST_GROWTH  # to start a warm-up on
        return self._age == 0 or bool(young and horizon in self._fitted.delays)

    def _refit(self, windows: Mapping[str, Window]) -> TooFewError | None:
        """Fit on the windows that are due and on the other horizons' rolling ones."""
        rows, first, own = self.rows, next(iter(windows.values())), self._held_out
        if not own:
            now = rows.dates[self.now]
            histories = {name: it.history for name, it in self.streams.items()}
            matured = {
                name: windows[name].matured
                if name in windows
                else it.matured(it.date_at(now), first.length)
                for name, it in histories.items()
            }
            own = {name: self._usable(name, it) for name, it in matured.items()}
        taken = np.concatenate(list(own.values()))
        if len(taken) < FEWEST:
            return TooFewError(
                f"The adaptive method needs at least {FEWEST} usable rows with outcomes, and "
                f"there are {len(taken)}. Add history."
            )
        taken = rows.draw(taken, SAMPLE)
        taken = self._by_outcome(taken[rows.thinned(taken, rows_worth_fitting(rows, taken))])
        floored = first.stream.bounds.floor[first.date] == 0
        recall = self.walk.recalls.for_refit(taken)
        self._fitted = refit(
            self.panel.memory, taken, recall, floored, self._symmetric, self._coverage[0]
        )
        span = np.ptp(rows.tick[rows.arrivals.date[taken]])
        self._fitted_on, self._span = self.now, int(span)
        self.running = dict.fromkeys(self.running, False)
        return None

    def _usable(self, horizon: str, matured: Ints) -> Ints:
        """Number a horizon's rows as the model does, less those that have no centre."""
        taken: Ints = matured + self.rows.first[self._numbers[horizon]]
        return taken if self._all_centred else taken.compress(~np.isnan(self.rows.centre[taken]))

    def _by_outcome(self, taken: Ints) -> Ints:
        return taken[self.rows.arrivals.date[taken].argsort(kind="stable")]

    def _in_sample(self, horizon: str, window: Window) -> InSample:
        """Describe the fit by the bands that it gives this horizon's rows, before any tracker."""
        fit = self._fitted
        assert fit
        count = max(SAMPLE // len(fit.delays), SAMPLE // 3)
        taken = self._by_outcome(self.rows.draw(self._usable(horizon, window.matured), count))
        own = taken - self.rows.first[self._numbers[horizon]]

        def bounds() -> tuple[Floats, Floats]:
            quantiles = ARRAYS.sort(self._untracked(fit, taken))
            bands = self._finished(taken, quantiles, self._levels)
            return bands[::2], bands[1::2]

        return InSample(rows=own, noise=UNMEASURED, bounds=bounds)

    def _untracked(self, fit: Fitted, taken: Ints) -> Floats:
        """Return the quantiles that a fit gives these rows, before any tracker."""
        return fit.quantiles(self.rows, taken, self.walk.recalls.of(taken))

    def _widened(self, taken: Ints, quantiles: Floats) -> Floats:
        """Apply `widen_only`."""
        return widened(ARRAYS, quantiles, self.rows.said(taken)) if self._widen_only else quantiles

    def _finished(self, taken: Ints, quantiles: Floats, levels: Sequence[float]) -> Floats:
        """Read these levels off the rows' grids, then bound and round them as serving does."""
        quantiles = self._widened(taken, quantiles)
        values = np.array([interpolate(quantiles, level) for level in levels])  # type: ignore[arg-type]
        return self._bounds.finish(values, taken)
