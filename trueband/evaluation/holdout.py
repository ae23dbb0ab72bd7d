"""The held-out check: each fold's bands come from other symbols and earlier dates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.history import ModelHistory
from trueband.conformal.quantile import TooFewError
from trueband.conformal.raw import raw_band, raw_quantiles
from trueband.conformal.stream import Stream
from trueband.conformal.window import Window
from trueband.evaluation.metrics import Scored
from trueband.evaluation.pinball import judged_levels
from trueband.evaluation.splits import Fold, Plan
from trueband.settings.recipe import Recipe


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The bands of every fold's holdout rows at one horizon. Bounds are levels by rows."""

    stream: Stream
    rows: Ints
    regime: Ints
    lower: Floats
    upper: Floats
    quantiles: Floats  # at each of `levels`, by rows

    @property
    def levels(self) -> tuple[float, ...]:
        return _levels(self.stream)

    def calibrated(self, level: int) -> Scored:
        return self._scored(level, self.lower[level], self.upper[level])

    def raw(self, level: int) -> Scored:
        """Return the raw band at that level's own coverage. It is NaN where there is none."""
        stream, none = self.stream, np.full(len(self.stream.outcome), np.nan)
        raw = raw_quantiles(stream.history, stream.coverage)
        lower, upper = raw_band(raw, stream.coverage[level]) or (none, none)
        return self._scored(level, lower[self.rows], upper[self.rows])

    def _scored(self, level: int, lower: Floats, upper: Floats) -> Scored:
        stream, history, rows = self.stream, self.stream.history, self.rows
        return Scored(
            outcome=stream.outcome[rows],
            lower=lower,
            upper=upper,
            symbol=history.symbol[rows],
            date=history.issued[rows],
            coverage=stream.coverage[level],
            delay=history.delay(rows),
        )


class _Part(NamedTuple):
    rows: Ints
    regime: Ints
    lower: Floats
    upper: Floats
    quantiles: Floats


def hold_out(plans: Mapping[str, Plan], recipe: Recipe) -> dict[str, HeldOut]:
    """Fit each fold at its boundary, then go on through its holdout without a refit.

    The horizons of a fold go through the dates together, as they do in a replay.

    Raises:
        TooFewError: A fold has too few usable rows.
    """
    folds: dict[int | None, dict[str, Fold]] = {}
    for horizon, plan in plans.items():
        for fold in plan.folds:
            folds.setdefault(fold.number if plan.by_symbol else None, {})[horizon] = fold
    parts: dict[str, list[_Part]] = {horizon: [] for horizon in plans}
    streams = {}
    for number in sorted(folds, key=lambda number: number or 0):
        for horizon, stream, part in _run_fold(plans, folds[number], recipe):
            streams[horizon] = stream
            parts[horizon].append(part)
    return {
        horizon: HeldOut(
            streams[horizon], *(np.concatenate(it, axis=-1) for it in zip(*own, strict=True))
        )
        for horizon, own in parts.items()
    }


def _run_fold(
    plans: Mapping[str, Plan], folds: Mapping[str, Fold], recipe: Recipe
) -> Iterator[tuple[str, Stream, _Part]]:
    history = ModelHistory({horizon: plans[horizon].history for horizon in folds})
    calibrator = recipe.calibrator(history, next(iter(folds.values())).shared)
    windows = {}
    for horizon, fold in folds.items():
        stream, rows, boundary = (
            calibrator.streams[horizon],
            fold.calibration,
            plans[horizon].boundary,
        )
        if recipe.window is not None:  # a rival recipe may look back less far than the plan does
            rows = rows[np.isin(rows, stream.history.matured(boundary, recipe.window))]
        windows[horizon] = Window(stream, boundary, recipe.window_length, rows, held_out=True)
    spans = {name: range(plans[name].boundary, plans[name].end + 1) for name in folds}
    for dates in history.walk(spans):
        calibrator.learn(dates)
        if due := {name: windows[name] for name in dates if dates[name] == windows[name].date}:
            for fit in calibrator.refit(due).values():
                if isinstance(fit, TooFewError):
                    raise fit
        calibrator.issue(dates)
    for horizon, fold in folds.items():
        stream = calibrator.streams[horizon]
        issued, regimes = stream.issued, stream.regimes
        rows = fold.holdout[~np.isnan(issued.lower[0, fold.holdout])]
        regime = regimes.of_rows(rows, regimes.edges(windows[horizon].matured))
        quantiles = np.zeros((0, len(rows)))
        if levels := _levels(stream):
            quantiles = calibrator.quantiles(horizon, rows, levels)
        part = _Part(rows, regime, issued.lower[:, rows], issued.upper[:, rows], quantiles)
        yield horizon, stream, part


def _levels(stream: Stream) -> tuple[float, ...]:
    raw = raw_quantiles(stream.history, stream.coverage)
    return judged_levels(raw) if stream.gives_quantiles else ()
