"""The adaptive method's scale, learned from each symbol's volatility and the panel's.

    log scale[t, s] = base[t, s] + b @ own[t, s] + c @ panel[t]

`base` is the log of the symbol's slow volatility, in the outcome's unit. `own` holds its fast and
medium volatility over the slow one, and its fast and medium trend; `panel` holds their means over
the symbols. b and c come from a gamma regression of abs(residual), shrunk toward a prior that suits
most series.
"""

from functools import cached_property

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.scale import Features, Scales
from trueband.conformal.volatility import Volatility
from trueband.conformal.wild import tamed

RIDGE = 10  # the prior's weight, in non-overlapping dates
OUTLIER = 4  # a residual counts as at most this many times the typical one
CHANCE_GAP = 0.5  # in logs: how far chance may set symbols' ratios of residual to return apart
OWN_PRIOR = [0.15, 0.45, 0.0, 0.0]  # in the order of `_movement`
RESIDUAL_PRIOR = [0.5, 0.0]  # of the two further features that there are with prices


class LearnedScales(Scales):
    """Scales that are log-linear in volatility, with coefficients fitted at each refit."""

    def _regress(self, rows: Ints, sizes: Floats, delay: int) -> tuple[Floats, Floats]:
        features, date = self._features, self._history.issued[rows]
        entry = date * len(self._ones) + self._history.symbol[rows]
        base = features.base.take(entry)
        table = np.vstack([*(own.take(entry) for own in features.own), features.panel[date].T])
        coefficients = features.prior
        fitted = np.flatnonzero(features.seen.take(entry) & ~np.isnan(base))
        if sizes[fitted].any():
            dates = int(np.count_nonzero(np.bincount(date[fitted])))
            relative = tamed(sizes[fitted] * np.exp(-base[fitted]))
            ridge = RIDGE * min(delay, dates) / dates
            coefficients = _gamma_regression(table[:, fitted], relative, coefficients, ridge)
        return coefficients, np.exp(base + coefficients @ table)

    @cached_property
    def _features(self) -> Features:
        moves = self._history.volatility
        own = _movement(moves)
        panel = np.column_stack([moves.across(values, self._shared) for values in own])
        if self._history.returns is not None:
            return self._with_prices(moves, self._history.residual_volatility, panel)
        base = np.where(moves.seen, moves.slow, self._typical(moves, moves.slow))
        return Features(moves.seen, base, own, panel, np.array(OWN_PRIOR + [0.0] * panel.shape[1]))

    def _with_prices(self, returns: Volatility, residuals: Volatility, panel: Floats) -> Features:
        """Bring the returns' volatility to the outcome's unit, for outcomes need not be returns.

            ratio[t, s] = log(slow volatility of the residuals / that of the returns)
            base = log(slow volatility of the returns) + the panel's ratio + the symbol's gap to it

        A symbol or a stretch of time without prices takes the residuals' volatility itself.
        """
        has_both = returns.seen & residuals.seen
        ratio = (residuals.slow - returns.slow) * has_both
        shared = has_both if self._shared is None else has_both & self._shared
        panel_ratio = returns.across(ratio, shared)[:, None]
        priced = returns.seen & shared.any(axis=1, keepdims=True)
        unpriced = residuals.seen & ~priced
        gap = (ratio - panel_ratio) * (has_both & priced)
        # Symbols that lie far apart do so for a reason. The share of the gap that chance could
        # explain is a feature instead, so that the fit decides how much of it to believe.
        chance_gap = gap * np.exp(-returns.across(gap**2, shared) / CHANCE_GAP**2)[:, None]
        base = np.where(
            priced,
            returns.slow + panel_ratio + (gap - chance_gap),
            np.where(unpriced, residuals.slow, self._typical(residuals, residuals.slow)),
        )
        own = [values * priced for values in _movement(returns)]
        if unpriced.any():
            pairs = zip(own, _movement(residuals), strict=True)
            own = [of_returns + of_residuals * unpriced for of_returns, of_residuals in pairs]
        prior = np.array(OWN_PRIOR + RESIDUAL_PRIOR + [0.0] * panel.shape[1])
        return Features(priced | unpriced, base, [*own, chance_gap, residuals.medium], panel, prior)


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
