"""The unit that offsets are measured in, for each symbol and date.

The learned scale is log-linear in a symbol's own volatility and the panel's. It is fitted to the
absolute errors as a gamma regression, shrunk toward coefficients that suit most series.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.design import Design
from trueband.conformal.history import History, thinned
from trueband.conformal.volatility import Volatility

SAMPLE = 12_000  # rows beyond these hardly move a dozen coefficients
RIDGE = 10  # the prior's weight, in non-overlapping dates
OUTLIER = 4  # an error counts as at most this many times the typical one
CHANCE_RATIO = 0.5  # in logs: how far chance may set symbols' ratios of error to move apart
SPREAD_SHARES = (0.0, 0.25, 0.5, 0.75, 0.9)
FLOOR = 0.05  # of the typical unit


@dataclass(frozen=True, eq=False)
class ScaleFit:
    """A row's unit is max(share * symbol's scale + spread_weight * row's spread, floor)."""

    coefficients: Floats
    share: float = 1.0
    spread_weight: float = 0.0
    floor: float = 0.0
    usual_spread: float = 0.0  # stands in while no symbol has a recent spread


@dataclass(frozen=True, eq=False)
class _Inputs:
    seen: Bools  # steps by symbols
    base: Floats  # steps by symbols: the log scale before any input; NaN while nothing is known
    own: list[Floats]  # each steps by symbols
    panel: Floats  # steps by inputs
    prior: Floats


class Scales:
    """The scales of one stream. Only `shared` symbols inform what all symbols have in common."""

    def __init__(self, history: History, design: Design, shared: Bools | None) -> None:
        self._history, self._design, self._shared = history, design, shared
        self._from_volatility = design.scale in ("learned", "volatility")
        self._ones = np.ones(len(history.symbols))

    def seen(self, step: int) -> Bools | None:
        """The symbols that have a scale of their own; None if scales are not per symbol."""
        return self._inputs.seen[step] if self._from_volatility else None

    def at(self, step: int, fit: ScaleFit) -> Floats:
        """Every symbol's scale at a step."""
        if not self._from_volatility:
            return self._ones * fit.share
        inputs, count = self._inputs, len(self._inputs.own)
        log = inputs.base[step] + inputs.panel[step] @ fit.coefficients[count:]
        for values, coefficient in zip(inputs.own, fit.coefficients, strict=False):
            log += coefficient * values[step]
        scales: Floats = fit.share * np.exp(log)
        return scales if scales[0] > 0 else self._ones * fit.floor / FLOOR

    def latest_spread(self, step: int, fit: ScaleFit) -> Floats | None:
        """Every symbol's last spread by a step; the panel's median for one that has none."""
        if self._design.spread is None:
            return None
        latest: Floats = self._latest_spreads[step]
        return self._ones * fit.usual_spread if np.isnan(latest[0]) else latest

    def fit(self, rows: Ints, errors: Floats, delay: int) -> tuple[ScaleFit, Floats]:
        """Fit to these rows' absolute errors. Also their units, NaN where none was known."""
        if self._design.scale is None:
            return ScaleFit(np.zeros(0)), np.ones(len(rows))
        spread, usual = self._spreads(rows)
        # A scale column that has not begun yet, or holds only zeros, leaves the scores unscaled.
        share, weight = (0.0, 1.0) if usual else (1.0, 0.0)
        coefficients, scale = np.zeros(0), np.ones(len(rows))
        if self._from_volatility:
            coefficients, scale = self._regress(rows, errors, delay)
            share, weight = _blend(scale, spread, errors) if usual else (share, weight)
        unit = share * scale + weight * spread
        positive = unit[thinned(np.flatnonzero(unit > 0), SAMPLE)]
        if not len(positive):  # nothing has ever moved
            return ScaleFit(coefficients, share, weight, FLOOR), np.ones(len(rows))
        # Symbols may differ in size by orders of magnitude, so the floor follows the smallest.
        floor = FLOOR * float(np.quantile(positive, 0.02) if share == 0 else positive.min())
        return ScaleFit(coefficients, share, weight, floor, usual), np.maximum(unit, floor)

    def _spreads(self, rows: Ints) -> tuple[Floats, float]:
        """Each row's own spread, else its symbol's last one, else the usual one; and that."""
        if self._design.spread is None:
            return np.zeros(len(rows)), 0.0
        given = self.given_spread[rows]
        latest = self._latest_spreads[self._history.issued[rows], self._history.symbol[rows]]
        spread = np.where(np.isnan(given), latest, given)
        positive = spread[thinned(np.flatnonzero(spread > 0), SAMPLE)]
        usual = float(np.median(positive)) if len(positive) else 0.0
        return np.where(np.isnan(spread), usual, spread), usual

    def _regress(self, rows: Ints, errors: Floats, delay: int) -> tuple[Floats, Floats]:
        inputs, step = self._inputs, self._history.issued[rows]
        cells = step * len(self._ones) + self._history.symbol[rows]
        base = inputs.base.take(cells)
        table = np.vstack([*(values.take(cells) for values in inputs.own), inputs.panel[step].T])
        coefficients = inputs.prior
        usable = thinned(np.flatnonzero(inputs.seen.take(cells) & ~np.isnan(base)), SAMPLE)
        if len(coefficients) and errors[usable].any():
            dates = int(np.count_nonzero(np.bincount(step[usable])))
            relative = errors[usable] * np.exp(-base[usable])
            ridge = RIDGE * min(delay, dates) / dates
            coefficients = _gamma_regression(table[:, usable], relative, coefficients, ridge)
        return coefficients, np.exp(base + coefficients @ table)

    @cached_property
    def given_spread(self) -> Floats:
        history = self._history
        return (
            (history.upper - history.lower) / 2 if self._design.spread == "band" else history.scale
        )

    @cached_property
    def _latest_spreads(self) -> Floats:
        latest = self._history.latest(self.given_spread)
        pool = latest if self._shared is None else latest[:, self._shared]
        typical = pd.DataFrame(pool).median(axis=1).to_numpy()
        return np.where(np.isnan(latest), typical[:, None], latest)

    @cached_property
    def _inputs(self) -> _Inputs:
        moves, errors = self._history.volatility, self._history.error_volatility
        if self._design.scale == "volatility":
            base = self._with_fallback(moves, moves.slow + moves.medium)
            return _Inputs(moves.seen, base, [], np.zeros((len(base), 0)), np.zeros(0))
        own = _movement(moves)
        panel = np.column_stack([moves.across(values, self._shared) for values in own])
        prior, seen, base = [0.15, 0.45, 0.0, 0.0], moves.seen, moves.slow
        if moves is errors:
            base = self._with_fallback(moves, base)
        else:
            # How large errors are for the moves. Outcomes need not be returns at all, and this
            # keeps the scale in their unit for a symbol or a stretch of time that has no prices.
            both = moves.seen & errors.seen
            ratio = (errors.slow - moves.slow) * both
            shared = both if self._shared is None else both & self._shared
            usual = moves.across(ratio, shared)[:, None]
            priced = moves.seen & shared.any(axis=1, keepdims=True)
            unpriced = errors.seen & ~priced
            apart = (ratio - usual) * (both & priced)
            # Symbols that lie far apart do so for a reason. Only the rest is left to the fit.
            doubtful = apart * np.exp(-moves.across(apart**2, shared) / CHANCE_RATIO**2)[:, None]
            base = np.where(
                priced,
                base + usual + (apart - doubtful),
                np.where(unpriced, errors.slow, self._typical(errors, errors.slow)),
            )
            own = [values * priced for values in own]
            if unpriced.any():
                own = [
                    mine + theirs * unpriced
                    for mine, theirs in zip(own, _movement(errors), strict=True)
                ]
            own = [*own, doubtful, errors.medium]
            prior, seen = [*prior, 0.5, 0.0], priced | unpriced
        return _Inputs(seen, base, own, panel, np.array(prior + [0.0] * panel.shape[1]))

    def _with_fallback(self, moves: Volatility, level: Floats) -> Floats:
        """Symbols without a level of their own get the panel's."""
        return np.where(moves.seen, level, self._typical(moves, level))

    def _typical(self, moves: Volatility, level: Floats) -> Floats:
        seen = moves.seen if self._shared is None else moves.seen & self._shared
        return np.where(seen.any(axis=1), moves.across(level, self._shared), np.nan)[:, None]


def _movement(moves: Volatility) -> list[Floats]:
    return [moves.fast, moves.medium, moves.fast_trend, moves.medium_trend]


def _gamma_regression(table: Floats, target: Floats, prior: Floats, ridge: float) -> Floats:
    """Fisher scoring for E[target] proportional to exp(coefficients @ table)."""
    centred = table - table.mean(axis=1, keepdims=True)
    information = centred @ centred.T / len(target) + ridge * np.eye(len(prior))
    coefficients = prior
    for _ in range(5):
        ratio = target * np.exp(-coefficients @ centred)
        ratio = np.minimum(ratio, OUTLIER * ratio.mean())
        slope = centred @ ratio / ratio.sum() - ridge * (coefficients - prior)
        coefficients = coefficients + np.linalg.solve(information, slope)
    return coefficients


def _blend(scale: Floats, spread: Floats, errors: Floats) -> tuple[float, float]:
    """The mix of the symbol's scale and the row's spread under which the errors are likeliest."""
    usable = thinned(np.flatnonzero((scale > 0) & (spread > 0)), SAMPLE)
    scale, spread, errors = scale[usable], spread[usable], errors[usable]
    if not errors.any():
        return 1.0, 0.0
    rate = float(np.median(scale / spread))

    def loss(share: float) -> float:
        unit = (1 - share) * scale + share * rate * spread
        return round(float(np.log(np.mean(errors / unit)) + np.mean(np.log(unit / scale))), 9)

    best = min(SPREAD_SHARES, key=loss)
    return 1 - best, best * rate
