"""Runs a method on all the horizons of one model. Replays and held-out checks both drive it.

On each date: `learn` from the outcomes that arrive, perhaps `fit`, then `issue` that date's bands.
Each call takes all the horizons that have the date, and keys its arguments by horizon.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trueband.conformal.arrays import Ints, State, iso
from trueband.conformal.offsets import Offsets
from trueband.conformal.quantile import TooFewError
from trueband.conformal.stream import Stream
from trueband.conformal.window import InSample, Outcomes, Window
from trueband.errors import RefusedError


class Calibrator:
    """Fits each horizon apart, through its method's `fit`, `update` and `serve`.

    A method whose horizons inform each other overrides `fit`, `update`, `serve`, `save` and `load`
    here instead. `streams` has every horizon, so one's outcomes can move another's state.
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

    def forget(self, horizon: str) -> None:
        """Drop what a horizon has learned, after a warm-up that led to no first version."""
        self.states.pop(horizon, None)
        self.streams[horizon].issued.clear(slice(None))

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

    def issue(self, dates: Mapping[str, int]) -> dict[str, Offsets]:
        """Set the offsets in effect from these dates on, and band the forecasts under them."""
        served = self.serve(dates)
        for horizon, offsets in served.items():
            stream = self.streams[horizon]
            _make_coherent(stream, offsets, dates[horizon])
            stream.issued.record(stream, offsets, dates[horizon])
        return served


def _make_coherent(stream: Stream, offsets: Offsets, date: int) -> None:
    """Whatever the method, a band is finite and uncrossed, and holds those of lower levels."""
    values = offsets.values
    if not (np.isfinite(values.sum()) and 0 <= offsets.scale.min() <= offsets.scale.max() < np.inf):
        raise RefusedError(
            f"On {iso(stream.history.dates[date])}, {type(stream.method).__name__}.serve gave an "
            "offset or a scale that is not finite, or a negative scale. No bands were made."
        )
    if stream.design.anchor != "band" and stream.design.separate:
        values -= np.minimum(values[..., :1] + values[..., 1:], 0) / 2
    if len(values) > 1:
        rising = np.argsort(stream.coverage)
        values[rising] = np.maximum.accumulate(values[rising])
