"""The scale of each symbol on each date, and from it the unit of each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trueband.artifact.rule import unit
from trueband.conformal.arrays import Bools, Floats, Ints, Rows, subsample
from trueband.conformal.stream import Stream
from trueband.conformal.tables import Table
from trueband.conformal.wild import tamed

SAMPLE = 12_000  # rows beyond these hardly move a median
SPREAD_SHARES = (0.0, 0.25, 0.5, 0.75, 0.9)
DATES_AT_ONCE = 256
FLOOR = 0.05  # of the typical unit


@dataclass(frozen=True, eq=False)
class ScaleFit:
    """A row's unit is max(share * symbol's scale + spread_weight * row's spread, floor)."""

    share: float = 1.0
    spread_weight: float = 0.0
    floor: float = 0.0
    median_spread: float = 0.0  # stands in while no symbol has a recent spread


class Scales:
    """A stream's scales: each symbol's medium volatility if the design asks for it, else 1.

    Held-out symbols never inform what all symbols have in common.
    """

    def __init__(self, stream: Stream) -> None:
        self._history, self._design, self._shared = stream.history, stream.design, stream.shared
        self._spread = stream.spread
        self._ones = np.ones(len(stream.history.symbols))

    def seen(self, date: int) -> Bools | None:
        """Return the symbols that have a scale of their own; None if scales are not per symbol."""
        if not self._design.by_volatility:
            return None
        return ~np.isnan(self._history.volatility.level.at(date))

    def on(self, date: int, fit: ScaleFit) -> Floats:
        """Return every symbol's scale on a date."""
        if not self._design.by_volatility:
            return self._ones if fit.share == 1 else self._ones * fit.share
        scales = fit.share * self._volatility(date, slice(None))
        return scales if scales[0] > 0 else self._ones * fit.floor / FLOOR

    def latest_spread(self, date: int, fit: ScaleFit) -> Floats | None:
        """Return every symbol's last spread by a date; the panel's median for one with none."""
        if self._design.spread is None:
            return None
        latest = self._latest_spread(date, slice(None))
        return self._ones * fit.median_spread if np.isnan(latest[0]) else latest

    def fit(self, rows: Ints, sizes: Floats) -> tuple[ScaleFit, Floats]:
        """Fit to these rows' absolute residuals. Also return their units, NaN where unknown."""
        if not self._design.scaled:
            return ScaleFit(), np.ones(len(rows))
        spread, median = self._spreads(rows)
        # A scale column that has not begun yet, or holds only zeros, leaves the scores unscaled.
        share, weight = (0.0, 1.0) if median else (1.0, 0.0)
        scale = np.ones(len(rows))
        if self._design.by_volatility:
            scale = self._volatility(self._history.issued[rows], self._history.symbol[rows])
            share, weight = _blend(scale, spread, sizes) if median else (share, weight)
        units = unit(share * scale, spread, weight, 0.0)
        positive = units[subsample(np.flatnonzero(units > 0), SAMPLE)]
        if not len(positive):  # nothing has ever moved
            return ScaleFit(share, weight, FLOOR), np.ones(len(rows))
        # Symbols may differ in size by orders of magnitude, so the floor follows the smallest.
        floor = FLOOR * float(np.quantile(positive, 0.02) if share == 0 else positive.min())
        return ScaleFit(share, weight, floor, median), np.maximum(units, floor)

    def _volatility(self, date: Ints | int, symbol: Rows) -> Floats:
        """Each symbol's own, or else the panel's. NaN while nothing is known."""
        level = self._history.volatility.level.at(date, symbol)
        return np.exp(np.where(np.isnan(level), self._typical_level[date], level))

    @cached_property
    def _typical_level(self) -> Floats:
        return self._history.volatility.typical(self._shared)

    def _spreads(self, rows: Ints) -> tuple[Floats, float]:
        """Each row's own spread, else its symbol's last one, else the median; and that median."""
        if self._design.spread is None:
            return np.zeros(len(rows)), 0.0
        given = self._spread[rows]
        latest = self._latest_spread(self._history.issued[rows], self._history.symbol[rows])
        spread = np.where(np.isnan(given), latest, given)
        positive = spread[subsample(np.flatnonzero(spread > 0), SAMPLE)]
        median = float(np.median(positive)) if len(positive) else 0.0
        return np.where(np.isnan(spread), median, spread), median

    def _latest_spread(self, date: Ints | int, symbol: Rows) -> Floats:
        latest = self._latest.at(date, symbol)
        return np.where(np.isnan(latest), self._typical_spread[date], latest)

    @cached_property
    def _latest(self) -> Table:
        return self._history.latest(self._spread)

    @cached_property
    def _typical_spread(self) -> Floats:
        """Each date's median of the symbols' last spreads."""
        latest, medians = self._latest, []
        dates = np.arange(len(self._history.dates))
        for part in np.array_split(dates, len(dates) // DATES_AT_ONCE + 1):
            alive = (latest.first <= part[-1]) & (latest.end > part[0])
            symbols = np.flatnonzero(alive if self._shared is None else alive & self._shared)
            medians.append(pd.DataFrame(latest.at(part[:, None], symbols)).median(axis=1))
        return np.concatenate(medians, dtype=np.float64)


def _blend(scale: Floats, spread: Floats, sizes: Floats) -> tuple[float, float]:
    """The mix of symbol's scale and row's spread under which the residuals are likeliest."""
    rows = (scale > 0) & (spread > 0)
    scale, spread, sizes = scale[rows], spread[rows], sizes[rows]
    if not sizes.any():
        return 1.0, 0.0
    ratio = float(np.median(scale / spread))

    def loss(share: float) -> float:
        units = unit((1 - share) * scale, spread, share * ratio, 0.0)
        return round(
            float(np.log(np.mean(tamed(sizes / units))) + np.mean(np.log(units / scale))), 9
        )

    best = min(SPREAD_SHARES, key=loss)
    return 1 - best, best * ratio
