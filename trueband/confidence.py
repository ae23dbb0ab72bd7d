"""The confidence filter of `top_share`, which any method can be wrapped in.

A band's confidence is abs(prediction) / half-width. Each refit fixes the confidence that the top
share of its own rows reached, and a later forecast is selected if it reaches that threshold.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trueband.artifact.record import Confidence
from trueband.conformal.arrays import Floats, State
from trueband.conformal.band import confidence
from trueband.conformal.calibrator import Calibrator
from trueband.conformal.history import History
from trueband.conformal.offsets import Offsets
from trueband.conformal.quantile import TooFewError
from trueband.conformal.window import InSample, Outcomes, Window

FIELD = "confidence"  # of the artifact's `Level`
TIES = "Too many past rows share the confidence at the threshold, so rounding would pick the share."


class ConfidenceFilter(Calibrator):
    """Serves another calibrator's offsets, with a threshold for each level. Sets get none."""

    def __init__(self, calibrator: Calibrator, top_share: float) -> None:
        super().__init__(calibrator.streams)
        self._calibrator, self._top_share = calibrator, top_share
        self._published: dict[str, list[Confidence]] = {}

    def fit(self, windows: Mapping[str, Window]) -> dict[str, InSample | TooFewError]:
        fits = self._calibrator.fit(windows)
        for horizon, fit in fits.items():
            history = self.streams[horizon].history
            if isinstance(fit, InSample) and not history.classes:
                sizes = confidence(history.centre[fit.rows], *fit.bounds())
                self._publish(horizon, [_threshold(level, self._top_share) for level in sizes])
        return fits

    def update(self, outcomes: Mapping[str, Outcomes]) -> None:
        self._calibrator.update(outcomes)

    def serve(self, dates: Mapping[str, int]) -> dict[str, Offsets]:
        served = self._calibrator.serve(dates)
        for horizon in served.keys() & self._published.keys():
            served[horizon].extras = {**served[horizon].extras, FIELD: self._published[horizon]}
        return served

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


def thresholds(history: History, extras: Mapping[int, Mapping[str, Any]], level: int) -> Floats:
    """Return the threshold that each row was issued under, from a backtest's `extras`, or NaN."""
    by_date = np.full(len(history.dates), np.nan)
    for date, published in extras.items():
        threshold = published[FIELD][level].threshold
        by_date[date] = math.nan if threshold is None else threshold
    return by_date[history.issued]


def _threshold(sizes: Floats, share: float) -> float | None:
    """The confidence that the top share reach. None if ties would decide it."""
    threshold = float(np.quantile(sizes, 1 - share))
    tied = np.isclose(sizes, threshold, rtol=1e-9, atol=0)
    return None if tied.sum() > max(1, share * len(sizes) / 2) else threshold
