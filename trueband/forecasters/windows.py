"""Windows of lags and their targets, standardised by symbol on the training dates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from trueband.forecasters.panel import Floats, Ints, Panel


@dataclass(frozen=True)
class Windows:
    """What a sequence model sees of a panel. Every array has one entry for each of its rows.

    A step has two channels: the move into it, and the level it reached. A price has no level to
    return to, so that channel is zero. The target is the sum of the next `horizon` moves over
    the square root of their number, so that a model of zero forecasts no change.
    """

    panel: Panel
    lags: int
    horizon: int
    steps: Floats
    limits: Floats  # the least and the greatest step in training
    unit: Floats  # the size of a move, in the data's own units
    gain: Floats  # how far a move of one shifts the level

    @classmethod
    def of(cls, panel: Panel, lags: int, horizon: int, trained: int) -> Self:
        """Standardise on the first `trained` dates, or on a later listing's first window."""
        moves, level = panel.moves(), panel.unchanged()
        seen = (panel.date < trained) | (panel.age <= lags)

        def mean(values: Floats, among: np.ndarray) -> Floats:
            totals = np.bincount(panel.symbol, np.where(among, values, 0))
            return (totals / np.maximum(np.bincount(panel.symbol, among), 1))[panel.symbol]

        centre = mean(level, seen)
        unit = np.sqrt(mean(moves**2, seen & (panel.age > 0)))
        unit = np.where(unit > 0, unit, np.where(centre == 0, 1, np.abs(centre)) / 100)
        spread = np.maximum(np.sqrt(mean((level - centre) ** 2, seen)), unit)
        steps = np.column_stack([moves / unit, (level - centre) / spread])
        # Beyond the range it was trained on, a model would answer a shock with a guess.
        # A symbol still in its first window sets no limit: its unit is not known yet.
        settled = np.isin(panel.symbol, panel.symbol[(panel.age == lags) & (panel.date < trained)])
        training = steps[settled & (panel.date < trained)]
        limits = np.array([training.min(axis=0, initial=0), training.max(axis=0, initial=0)])
        gain = np.zeros_like(unit) if panel.is_price else unit / spread
        return cls(panel, lags, horizon, steps.clip(*limits), limits, unit, gain)

    def inputs(self, rows: Ints) -> Floats:
        """Rows x lags x channels, oldest step first."""
        inputs: Floats = self.steps[rows[:, None] + np.arange(1 - self.lags, 1)]
        return inputs

    def target(self, rows: Ints) -> Floats:
        ahead = self.steps[rows[:, None] + np.arange(1, self.horizon + 1), 0]
        target: Floats = ahead.sum(axis=1) / self.horizon**0.5
        return target

    def restore(self, rows: Ints, made: dict[str, np.ndarray]) -> pd.DataFrame:
        """A model's standardised columns, in the units of the outcome."""
        log = pd.DataFrame(made, index=rows)
        for column in log.columns.intersection(["prediction", "lower", "upper", "scale"]):
            # Single precision drops the last digits, which vary with the size of a batch.
            size = log[column].to_numpy(np.float32) * self.unit[rows] * self.horizon**0.5
            if column == "scale":
                log[column] = size
            else:
                log[column] = (
                    np.expm1(size) if self.panel.is_price else size + self.panel.value[rows]
                )
        return log


def flatten(inputs: Floats) -> Floats:
    """A window as one vector: its moves and its last level, which imply the other levels."""
    return np.column_stack([inputs[:, :, 0], inputs[:, -1, 1]])
