"""The walk of the adaptive method: trackers on the log of the band's width.

A fast term answers the last weeks' misses and fades, so a crash does not leave the bands wide after
the scale has caught up. A slow term never fades, and so removes any lasting bias. Each symbol has a
slow term of its own, for missing more or less often than the panel.
"""

import math

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.fitting import Fit
from trueband.conformal.lean import lean
from trueband.conformal.tracker import State
from trueband.conformal.walk import Offsets, Walk

FAST_GAIN = 0.25  # at most; less when outcomes are slow or a date says little
DELAY_GAIN = 1.0  # over the delay in dates
PANEL_NOISE = 0.3  # the noise of a date in a typical panel of markets; a lone series has 1
FADE = 0.03
SLOW_GAIN = 0.003
OWN_GAIN = 0.002
LIMIT = math.log(10)  # on each term


class AdaptiveWalk(Walk):
    """In a level's state, `panel` is the fast and the slow term, and `own` each symbol's."""

    def _start(self) -> list[State]:
        self._prepare()
        symbols = len(self.history.symbols)
        return [
            {"panel": np.zeros(2), "own": np.zeros(symbols)} for _ in self.fitter.recipe.coverage
        ]

    def _prepare(self) -> None:
        """What holds until the next refit: the gain, and how far each tail reaches.

        A band is stretched about the median error, so a bound that rests on a common value, such
        as a count of zero, stays there. It can still widen toward the errors that lie beyond it.
        """
        fit, rate = self.fit, self.fitter.recipe.rate
        # Feedback that is late or noisy must be followed gently, or the width oscillates.
        quiet = min(1, math.sqrt(PANEL_NOISE / fit.noise.of_a_date))
        self._gain = min(FAST_GAIN, DELAY_GAIN / fit.delay) * quiet if rate is None else rate
        scores = fit.pool.scores
        middle = scores[len(scores) // 2] if self.fitter.design.separate else np.zeros(1)
        self._inward = np.maximum(fit.offsets[:, 0] - middle, 0)
        self._outward = self._inward
        if not self._inward.all():
            beyond = np.maximum(scores - middle, 0)
            typical = beyond.sum(axis=0) / np.maximum(np.count_nonzero(beyond, axis=0), 1)
            self._outward = np.where(self._inward > 0, self._inward, typical)
        # A band of no width cannot shrink, and its terms must not wind down while it covers.
        self._least = np.where(self._inward.any(axis=1), -LIMIT, 0).tolist()

    def refit(self, fit: Fit, step: int) -> None:
        """The fast term absorbs the change in width, or recent misses would count twice."""
        before = self._log_widths(step)
        super().refit(fit, step)
        self._prepare()
        for state, change in zip(self.states, self._log_widths(step) - before, strict=True):
            if np.isfinite(change):
                state["panel"][0] = np.clip(state["panel"][0] - change, -LIMIT, LIMIT)

    def _log_widths(self, step: int) -> Floats:
        scales, fit = self.fitter.scales, self.fit
        units = self._units(step, scales.at(step, fit.scale))
        seen = scales.seen(step)
        with np.errstate(divide="ignore"):
            typical = np.log(units if seen is None or not seen.any() else units[seen]).mean()
            widths: Floats = np.log(fit.offsets[:, 0].mean(axis=1)) + typical
        return np.where(np.isfinite(widths), widths, np.nan)

    def _units(self, step: int, scale: Floats) -> Floats:
        fit = self.fit.scale
        spread = self.fitter.scales.latest_spread(step, fit)
        return np.maximum(
            scale if spread is None else scale + fit.spread_weight * spread, fit.floor
        )

    def _offsets(self, step: int, scale: Floats) -> Offsets:
        fit, served = self.fit, super()._offsets(step, scale)
        for level, state in enumerate(self.states):
            (fast, slow), inward = state["panel"].tolist(), self._inward[level]
            log_width, half = fast + slow, sum(inward.tolist()) / len(inward)
            if fit.per_return and half > 0:
                halves = half * self._units(step, scale) * np.exp(state["own"])
                log_width += self._gain * self._expected_misses(step, level, halves)
            stretch = np.expm1(log_width + state["own"])[:, None]
            served.values[level] += stretch * np.where(stretch > 0, self._outward[level], inward)
            served.saturated[level] = max(fast, slow) >= LIMIT
        if len(fit.leaning):
            shift = lean(self.history, step, slice(None), fit.leaning)
            served.values[..., 0] -= shift
            served.values[..., 1] += shift
        seen = self.fitter.scales.seen(step)
        return served if seen is None else served._replace(active=seen)

    def _update(self, step: int, rows: Ints, of_pool: Bools | None) -> None:
        outcome, cell = self.fitter.outcome[rows], self.cell[rows]
        counts = np.maximum(np.bincount(cell, minlength=len(self.history.symbols)), 1)
        for level, state in enumerate(self.states):
            missed = (outcome < self.lower[level][rows]) | (outcome > self.upper[level][rows])
            pooled = missed if of_pool is None else missed[of_pool]
            rate = np.count_nonzero(pooled) / len(pooled)
            excess = rate - (1 - self.fitter.recipe.coverage[level])
            fast, slow = state["panel"].tolist()
            moved = (1 - FADE) * fast + self._gain * excess, slow + SLOW_GAIN * excess
            state["panel"][:] = [min(max(term, self._least[level]), LIMIT) for term in moved]
            own = state["own"] + OWN_GAIN * np.bincount(cell, missed - rate, len(counts)) / counts
            state["own"][1:] = np.minimum(np.maximum(own[1:], -LIMIT), LIMIT)

    def _expected_misses(self, step: int, level: int, halves: Floats) -> float:
        """How far the open dates' miss rates are expected to exceed the target, summed over them.

        What remains of a return is taken as logistic, with each symbol's present half-width
        (`halves`) shrunk by the root of the share of the horizon that is left.
        """
        history, fit = self.history, self.fit
        first = max(step - fit.delay + 1, 0)
        rows = slice(history.starts[first], history.starts[step])
        issued, symbol = history.issued[rows], history.symbol[rows]
        lower, upper = self.lower[level, rows], self.upper[level, rows]
        counted = (self.arrivals.step[rows] > step) & (lower == lower)
        if self.fitter.shared is not None:
            counted &= self.fitter.shared[symbol]
        if not counted.any():
            return 0.0
        alpha, growth = 1 - self.fitter.recipe.coverage[level], history.growth
        left = (issued + (fit.delay - step)) / fit.delay
        so_far = np.expm1(growth[step][symbol] - growth.take(issued * growth.shape[1] + symbol))
        expected = fit.per_return * so_far + left * (lower + upper) / 2
        steepness = math.log(2 / alpha - 1) / 2 / (halves[symbol] * np.sqrt(left))
        inside = np.tanh((upper - expected) * steepness) + np.tanh((expected - lower) * steepness)
        rate = 1 - inside.sum(where=counted) / (2 * np.count_nonzero(counted))
        return float(rate - alpha) * np.count_nonzero(np.bincount(issued[counted] - first))
