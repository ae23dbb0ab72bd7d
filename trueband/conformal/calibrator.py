"""Runs a method on all the horizons of one model. Replays and held-out checks both drive it.

On each date: `learn` from the outcomes that arrive, perhaps `refit`, then `issue` its bands.
Each call takes all the horizons that have the date, and keys its arguments by horizon.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trueband.artifact.grid import interpolate
from trueband.artifact.record import Fit
from trueband.compiled import compiled
from trueband.conformal.arrays import Floats, Ints, State, iso
from trueband.conformal.offsets import Offsets
from trueband.conformal.published import fit_record
from trueband.conformal.quantile import TooFewError
from trueband.conformal.ranked_quantiles import RankedQuantiles
from trueband.conformal.stream import Stream
from trueband.conformal.window import InSample, Outcomes, Window
from trueband.errors import RefusedError


class Calibrator:
    """Fits each horizon apart, through its method's `fit`, `update` and `serve`.

    A method whose horizons inform each other overrides `fit`, `update`, `serve`, `save` and `load`
    here instead. `streams` has every horizon, so one's outcomes can move another's state.
    One that serves no offsets also overrides `issue`, `record` and `grids`.
    """

    def __init__(self, streams: Mapping[str, Stream]) -> None:
        self.streams = streams
        self.states: dict[str, Any] = {}

    def fit(self, windows: Mapping[str, Window]) -> dict[str, InSample | TooFewError]:
        """Refit these horizons. One with too few rows keeps the state that it had."""
        fits: dict[str, InSample | TooFewError] = {}
        for horizon, window in windows.items():
            stream = self.streams[horizon]
            try:
                state = stream.method.fit(stream, window, self.states.get(horizon))
                fits[horizon] = stream.method.in_sample(stream, window, state)
                self.states[horizon] = state
            except TooFewError as error:
                fits[horizon] = error.as_result()
        return fits

    def update(self, outcomes: Mapping[str, Outcomes]) -> None:
        """Move the state by one date's outcomes."""
        for horizon, arrived in outcomes.items():
            stream = self.streams[horizon]
            stream.method.update(stream, arrived, self.states[horizon])

    def serve(self, dates: Mapping[str, int]) -> dict[str, Offsets]:
        """Return these horizons' offsets from these dates on."""
        return {
            horizon: (stream := self.streams[horizon]).method.serve(
                stream, date, self.states[horizon]
            )
            for horizon, date in dates.items()
        }

    def save(self) -> State:
        """Write the state out as named arrays and plain values."""
        return {
            horizon: stream.method.save(stream, self.states[horizon])
            for horizon, stream in self.streams.items()
            if horizon in self.states
        }

    def load(self, saved: State) -> None:
        """Read what `save` wrote."""
        for horizon, state in saved.items():
            stream = self.streams[horizon]
            self.states[horizon] = stream.method.load(stream, state)

    def refit(self, windows: Mapping[str, Window]) -> dict[str, InSample | TooFewError]:
        """Call `fit`, and note what each horizon's quantiles are to be ranked on."""
        fits = self.fit(windows)
        for horizon, fit in fits.items():
            stream = self.streams[horizon]
            if isinstance(fit, InSample) and not fit.kept:
                stream.issued.fitted_on[windows[horizon].date] = len(fit.rows)
            if isinstance(fit, InSample) and fit.unit is not None and stream.gives_quantiles:
                stream.issued.ranked[windows[horizon].date] = RankedQuantiles.fit(stream, fit)
        return fits

    def has_outgrown(self, horizon: str) -> bool:
        """Whether the growth of a horizon's short history is news to the fit that serves it."""
        return True

    def forget(self, horizon: str) -> None:
        """Drop what a horizon has learned, after a warm-up that led to no first version."""
        self.states.pop(horizon, None)
        self.streams[horizon].issued.clear(slice(None))
        self.streams[horizon].issued.ranked.clear()
        self.streams[horizon].issued.fitted_on.clear()

    def learn(self, dates: Mapping[str, int]) -> dict[str, Ints]:
        """Take in the outcomes that arrive on these dates. Returns those rows that had a band."""
        matured, outcomes = {}, {}
        for horizon, date in dates.items():
            stream = self.streams[horizon]
            rows = shared = matured[horizon] = stream.issued.matured(date, date)
            if stream.shared is not None:
                shared = rows[stream.shared[stream.history.symbol[rows]]]
            if len(shared):
                outcomes[horizon] = Outcomes(date, shared, rows)
        self.update(outcomes)
        return matured

    def issue(self, dates: Mapping[str, int]) -> None:
        """Band the forecasts of these dates, and keep the bands in each `stream.issued`.

        A date may be issued twice, as after a refit or a `load`.
        """
        for horizon, offsets in self.serve(dates).items():
            stream = self.streams[horizon]
            _make_coherent(stream, offsets, dates[horizon])
            stream.issued.record(stream, offsets, dates[horizon])

    def record(self, horizon: str, date: int) -> Fit:
        """Return what serving needs of a horizon on `date`, the last that it was issued.

        The replay adds the bounds and the expected range, and may mark it provisional.
        """
        stream = self.streams[horizon]
        served, ranked = stream.issued.served, stream.issued.ranked
        quantiles = ranked[max(ranked)].record(stream, served) if ranked else None
        return fit_record(stream, served, quantiles)

    @property
    def fitted_on(self) -> np.datetime64 | None:
        """The date of the newest fit, where all horizons share one."""
        return None

    def fitted_quantiles(self, horizon: str, rows: Ints) -> Floats | None:
        """Return what that fit makes of past rows, `grid.LEVELS` by rows. None for offsets."""
        return None

    def grids(self, horizon: str, rows: Ints) -> Iterator[tuple[Ints, tuple[float, ...], Floats]]:
        """Yield the distributions that rows were issued, before bounds and rounding, in batches.

        A batch is some places in `rows`, rising levels, and the quantiles, levels by places. The
        rows were issued by this calibrator, and its stream `gives_quantiles`.
        """
        stream = self.streams[horizon]
        ranked = stream.issued.ranked
        refit = np.searchsorted(list(ranked), stream.history.issued[rows], side="right") - 1
        for place, fit in enumerate(ranked.values()):
            if len(own := np.flatnonzero(refit == place)):
                yield own, fit.levels, fit.of_rows(stream, rows[own])

    def quantiles(self, horizon: str, rows: Ints, levels: Sequence[float]) -> Floats:
        """Return, levels by rows, the quantiles that rows were issued: bounded and rounded."""
        found = np.full((len(levels), len(rows)), np.nan)
        for own, kept, grid in self.grids(horizon, rows):
            by_level = list(np.ascontiguousarray(grid))
            for place, level in enumerate(levels):
                found[place][own] = interpolate(by_level, level, kept)
        return self.streams[horizon].bounds.finish(found, rows)

    def shortfalls(self, horizon: str, rows: Ints, levels: Sequence[float]) -> Floats:
        """Return, levels by rows, the means beyond those quantiles."""
        found, stream = np.full((len(levels), len(rows)), np.nan), self.streams[horizon]
        for own, kept, grid in self.grids(horizon, rows) if levels else ():
            for place, level in enumerate(levels):
                found[place, own] = stream.bounds.shortfall(grid, level, kept, rows[own])
        return found


def _make_coherent(stream: Stream, offsets: Offsets, date: int) -> None:
    """Whatever the method, a band is finite and uncrossed, and holds those of lower levels."""
    design = stream.design
    # Offsets from one point that sum to less than 0 would cross.
    one_point = design.anchor != "band" and design.separate
    # A tracker may wind below 0, which would empty a set.
    least = 0.0 if stream.history.classes and stream.class_score == "aps_inclusive" else -np.inf
    if not _mend(offsets.values, offsets.scale, one_point, least, stream.rising):
        raise RefusedError(
            f"On {iso(stream.history.dates[date])}, {type(stream.method).__name__}.serve gave an "
            "offset or a scale that is not finite, or a negative scale. No bands were made."
        )


@compiled
def _mend(values: Floats, scale: Floats, one_point: bool, least: float, rising: Ints) -> bool:
    """Uncross and nest the offsets in place. Returns whether they and the scales are usable."""
    for own in scale:
        if not 0 <= own < np.inf:
            return False
    for group in range(values.shape[1]):
        lower = upper = least
        for level in rising:
            below, above = values[level, group, 0], values[level, group, 1]
            if not (np.isfinite(below) and np.isfinite(above)):
                return False
            crossing = min(below + above, 0) / 2 if one_point else 0.0
            lower, upper = max(lower, below - crossing), max(upper, above - crossing)
            values[level, group, 0], values[level, group, 1] = lower, upper
    return True
