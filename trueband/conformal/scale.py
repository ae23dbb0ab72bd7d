"""The scale of each symbol on each date, and from it the unit of each row."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trueband.artifact.rule import unit
from trueband.conformal.arrays import Bools, Floats, Ints, subsample
from trueband.conformal.stream import Stream
from trueband.conformal.volatility import Volatility
from trueband.conformal.wild import tamed

SAMPLE = 12_000  # rows beyond these hardly move a median
SPREAD_SHARES = (0.0, 0.25, 0.5, 0.75, 0.9)
FLOOR = 0.05  # of the typical unit


@dataclass(frozen=True, eq=False)
class ScaleFit:
    """A row's unit is max(share * symbol's scale + spread_weight * row's spread, floor)."""

    coefficients: Floats
    share: float = 1.0
    spread_weight: float = 0.0
    floor: float = 0.0
    median_spread: float = 0.0  # stands in while no symbol has a recent spread


@dataclass(frozen=True, eq=False)
class Features:
    """log(scale) = base + coefficients @ [own features, panel features]."""

    seen: Bools  # dates by symbols: the symbol has a scale of its own
    base: Floats  # dates by symbols; NaN while nothing is known
    own: list[Floats]  # each dates by symbols
    panel: Floats  # dates by features
    prior: Floats  # the coefficients before any fit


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
        return self._features.seen[date] if self._design.by_volatility else None

    def on(self, date: int, fit: ScaleFit) -> Floats:
        """Return every symbol's scale on a date."""
        if not self._design.by_volatility:
            return self._ones * fit.share
        features, count = self._features, len(self._features.own)
        log = features.base[date] + features.panel[date] @ fit.coefficients[count:]
        for values, coefficient in zip(features.own, fit.coefficients, strict=False):
            log += coefficient * values[date]
        scales: Floats = fit.share * np.exp(log)
        return scales if scales[0] > 0 else self._ones * fit.floor / FLOOR

    def latest_spread(self, date: int, fit: ScaleFit) -> Floats | None:
        """Return every symbol's last spread by a date; the panel's median for one with none."""
        if self._design.spread is None:
            return None
        latest: Floats = self._latest_spreads[date]
        return self._ones * fit.median_spread if np.isnan(latest[0]) else latest

    def fit(self, rows: Ints, sizes: Floats, delay: int) -> tuple[ScaleFit, Floats]:
        """Fit to these rows' absolute residuals. Also return their units, NaN where unknown."""
        if not self._design.scaled:
            return ScaleFit(np.zeros(0)), np.ones(len(rows))
        spread, median = self._spreads(rows)
        # A scale column that has not begun yet, or holds only zeros, leaves the scores unscaled.
        share, weight = (0.0, 1.0) if median else (1.0, 0.0)
        coefficients, scale = np.zeros(0), np.ones(len(rows))
        if self._design.by_volatility:
            coefficients, scale = self._regress(rows, sizes, delay)
            share, weight = _blend(scale, spread, sizes) if median else (share, weight)
        units = unit(share * scale, spread, weight, 0.0)
        positive = units[subsample(np.flatnonzero(units > 0), SAMPLE)]
        if not len(positive):  # nothing has ever moved
            return ScaleFit(coefficients, share, weight, FLOOR), np.ones(len(rows))
        # Symbols may differ in size by orders of magnitude, so the floor follows the smallest.
        floor = FLOOR * float(np.quantile(positive, 0.02) if share == 0 else positive.min())
        return ScaleFit(coefficients, share, weight, floor, median), np.maximum(units, floor)

    def _regress(self, rows: Ints, sizes: Floats, delay: int) -> tuple[Floats, Floats]:
        """The coefficients, and each row's scale under them. Plain volatility has none to fit."""
        history = self._history
        return np.zeros(0), np.exp(self._features.base[history.issued[rows], history.symbol[rows]])

    @cached_property
    def _features(self) -> Features:
        moves = self._history.volatility
        base = np.where(
            moves.seen, moves.slow + moves.medium, self._typical(moves, moves.slow + moves.medium)
        )
        return Features(moves.seen, base, [], np.zeros((len(base), 0)), np.zeros(0))

    def _typical(self, moves: Volatility, values: Floats) -> Floats:
        """The panel's mean on each date, for symbols that have no value of their own."""
        seen = moves.seen if self._shared is None else moves.seen & self._shared
        return np.where(seen.any(axis=1), moves.across(values, self._shared), np.nan)[:, None]

    def _spreads(self, rows: Ints) -> tuple[Floats, float]:
        """Each row's own spread, else its symbol's last one, else the median; and that median."""
        if self._design.spread is None:
            return np.zeros(len(rows)), 0.0
        given = self._spread[rows]
        latest = self._latest_spreads[self._history.issued[rows], self._history.symbol[rows]]
        spread = np.where(np.isnan(given), latest, given)
        positive = spread[subsample(np.flatnonzero(spread > 0), SAMPLE)]
        median = float(np.median(positive)) if len(positive) else 0.0
        return np.where(np.isnan(spread), median, spread), median

    @cached_property
    def _latest_spreads(self) -> Floats:
        latest = self._history.latest(self._spread)
        shared = latest if self._shared is None else latest[:, self._shared]
        typical = pd.DataFrame(shared).median(axis=1).to_numpy()
        return np.where(np.isnan(latest), typical[:, None], latest)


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
