"""The confidence filter of `top_share`, which any method can be wrapped in.

A band's confidence is abs(prediction) / half-width. Each refit fixes the confidence that the top
share of its own rows reached, and a later forecast is selected if it reaches that threshold.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from trueband.artifact.record import Confidence, Fit
from trueband.conformal.arrays import Floats, Ints, State
from trueband.conformal.band import confidence
from trueband.conformal.calibrator import Calibrator
from trueband.conformal.quantile import TooFewError
from trueband.conformal.window import InSample, Window

TIES = "Too many past rows share the confidence at the threshold, so rounding would pick the share."


class ConfidenceFilter(Calibrator):
    """Serves another calibrator's bands, with a threshold for each level. Sets get none."""

    def __init__(self, calibrator: Calibrator, top_share: float) -> None:
        super().__init__(calibrator.streams)
        self._calibrator, self._top_share = calibrator, top_share
        self._published: dict[str, list[Confidence]] = {}

    def refit(self, windows: Mapping[str, Window]) -> dict[str, InSample | TooFewError]:
        fits = self._calibrator.refit(windows)
        for horizon, fit in fits.items():
            history = self.streams[horizon].history
            if isinstance(fit, InSample) and len(fit.rows) and not history.classes:
                sizes = confidence(history.centre[fit.rows], *fit.bounds())
                self._publish(horizon, [_threshold(level, self._top_share) for level in sizes])
        return fits

    def has_outgrown(self, horizon: str) -> bool:
        return self._calibrator.has_outgrown(horizon)

    def learn(self, dates: Mapping[str, int]) -> dict[str, Ints]:
        return self._calibrator.learn(dates)

    def issue(self, dates: Mapping[str, int]) -> None:
        self._calibrator.issue(dates)
        for horizon in dates.keys() & self._published.keys():
            stream = self.streams[horizon]
            rows = stream.history.issued_on(dates[horizon])
            thresholds = np.array([it.threshold for it in self._published[horizon]], float)
            stream.issued.threshold[:, rows] = thresholds[:, None]

    def record(self, horizon: str, date: int) -> Fit:
        fit = self._calibrator.record(horizon, date)
        if horizon not in self._published:
            return fit
        pairs = zip(fit.levels, self._published[horizon], strict=True)
        return replace(fit, levels=tuple(replace(level, confidence=it) for level, it in pairs))

    def grids(self, horizon: str, rows: Ints) -> Iterator[tuple[Ints, tuple[float, ...], Floats]]:
        return self._calibrator.grids(horizon, rows)

    def save(self) -> State:
        thresholds = {
            horizon: [level.threshold for level in levels]
            for horizon, levels in self._published.items()
        }
        return {"method": self._calibrator.save(), "thresholds": thresholds}

    def load(self, saved: State) -> None:
        self._calibrator.load(saved["method"])
        for horizon, thresholds in saved["thresholds"].items():
            self._publish(horizon, thresholds)

    def forget(self, horizon: str) -> None:
        self._calibrator.forget(horizon)

    def _publish(self, horizon: str, thresholds: Sequence[float | None]) -> None:
        self._published[horizon] = [
            Confidence(top_share=self._top_share, threshold=it, note=TIES if it is None else None)
            for it in thresholds
        ]


def _threshold(sizes: Floats, share: float) -> float | None:
    """The confidence that the top share reach. None if ties would decide it."""
    threshold = float(np.quantile(sizes, 1 - share))
    tied = np.isclose(sizes, threshold, rtol=1e-9, atol=0)
    return None if tied.sum() > max(1, share * len(sizes) / 2) else threshold
