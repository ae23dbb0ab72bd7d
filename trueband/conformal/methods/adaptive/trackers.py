"""The default method's online steps, which give it its coverage.

For each level a, g = a - 1[outcome < quantile served], and G = g / sqrt(4 a (1 - a) delay). On each
date of issue, with means over the outcomes that have come in since the last:

    fast           <- (1 - FADE) * fast + mean(gain * (g[high] - g[low]))
    slow[a]        <- slow[a] + SLOW * breadth * mean(G)
    own[symbol, a] <- own[symbol, a] + rate * the symbol's mean(G)
    series[., a]   <- series[., a] + SERIES * rate * G, where there are several horizons

In the last two, G is no larger beyond 10% and 90% than there, and with prices it is less COMMON
times the mean.

`fast` follows the band of a `Watch`, and stretches every quantile. It fades, so that a crash does
not leave bands wide once the scale has caught up. The others nudge one level each and never fade.
Regrets choose the share of raw.
"""

import math
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from trueband.artifact.grid import LEVELS, LOGITS
from trueband.artifact.terms import HIGH, LOW
from trueband.conformal.arrays import Bools, Floats, Ints, State, padded

FADE, LIMIT = 0.03, math.log(10)
NEAR = 0.2  # of the way from a quantile to its nearer neighbour on the grid
PANEL_NOISE = 0.3  # the noise of a date in a typical panel of markets; a lone series has 1
PRICED_GAIN = 0.83  # prices move the scale at once, which leaves less for `fast` to do
SLOW, SERIES = 0.001, 0.7
# Where a date is less noisy than SLOW_NOISE, as in a wide panel of shops, `slow` can be quicker.
SLOW_NOISE, BROADEST = 0.2, 100
OWN, OWN_LEAST, OWN_DATES = 0.03, 0.007, 50  # a symbol's rate: at first, at last, and its settling
COMMON = 0.75  # with prices, the share of the panel's step that a symbol leaves out of its own
BLENDS, BLEND_LIFE = np.linspace(0, 1, 5), 100  # the shares of raw that compete, and their memory
BLEND_PANEL, BLEND_OWN, BLEND_PRIOR = 3, 5, 1

_LEVELS = np.array(LEVELS)[:, None]
_CENTRED, _TINY = _LEVELS - 0.5, 1e-300
_REACH = 1 / np.sqrt(4 * _LEVELS * (1 - _LEVELS))
_INNER = np.minimum(_REACH[LOW] / _REACH[:, 0], 1)  # a symbol has few misses in a far tail
# The spaces on either side of each level. An outermost level has only one.
_BELOW, _ABOVE = np.clip(np.arange(len(LEVELS)) - [[1], [0]], 0, len(LEVELS) - 2)
_NEARBY = np.exp(-0.5 * (np.subtract.outer(LOGITS, LOGITS) / 1.5) ** 2)


class Watch(NamedTuple):
    """The band that `fast` follows, and its gain: the most, or with `fixed` the only one."""

    coverage: float
    low: int  # the places of its bounds on the grid
    high: int
    gain: float
    fixed: bool = False

    @classmethod
    def of(cls, coverage: float, rate: float | None) -> "Watch":
        """Take the nearest of 80%, 90% and 95%. Rarer misses need a higher gain."""
        bands = (cls(0.8, LOW, HIGH, 0.18), cls(0.9, 4, 10, 0.22), cls(0.95, 3, 11, 0.25))
        watch = min(bands, key=lambda it: abs(it.coverage - coverage))
        return watch if rate is None else watch._replace(gain=rate, fixed=True)


class Feedback(NamedTuple):
    """One step's outcomes. `gradient` is g, levels by rows, and `losses` are `blend_losses`."""

    symbol: Ints
    horizon: Ints
    shared: Bools
    delay: Ints
    gradient: Floats
    losses: Floats | None
    priced: bool
    missed: Bools  # outside the 80% band, ties and bounds aside


@dataclass(eq=False, kw_only=True)
class Trackers:
    """The trackers' terms. Arrays have the symbol on their first axis and the level on their last.

    Attributes:
        missed: The share of about the last ten steps' outcomes that missed their 80% band.
        noise: The running sums of a date's squared excess of misses, and of dates.
        steps: How many steps each symbol has had.
        regret, own_regret: Each blend's decayed loss: by level over the panel, and by symbol.
    """

    fast: float
    missed: float
    noise: Floats
    slow: Floats
    own: Floats
    series: Floats  # symbols by horizons by levels
    steps: Floats
    regret: Floats
    own_regret: Floats

    @classmethod
    def new(cls, symbols: int, horizons: int) -> Self:
        return cls(
            fast=0.0,
            missed=0.2,
            noise=np.ones(2),
            slow=np.zeros(len(LEVELS)),
            own=np.zeros((symbols, len(LEVELS))),
            series=np.zeros((symbols, horizons * (horizons > 1), len(LEVELS))),
            steps=np.zeros(symbols),
            regret=np.zeros((len(BLENDS), len(LEVELS))),
            own_regret=np.zeros((symbols, len(BLENDS))),
        )

    @classmethod
    def load(cls, saved: State, symbols: int) -> Self:
        by_symbol = ("own", "series", "steps", "own_regret")
        grown: State = {name: padded(saved[name], symbols) for name in by_symbol}
        return cls(**saved | grown)

    def copy(self) -> Self:
        return type(self)(**{name: copy(value) for name, value in vars(self).items()})

    def gain(self, delay: Floats | Ints, watch: Watch, priced: bool) -> Floats:
        """Return the fast gain. Late or noisy feedback is followed gently, or widths oscillate."""
        if watch.fixed:
            return np.full(len(delay), watch.gain)
        squares, dates = self.noise.tolist()
        quiet = min(1, math.sqrt(PANEL_NOISE * dates / squares))
        gain: Floats = np.minimum(watch.gain, 1 / delay) * (quiet * (PRICED_GAIN if priced else 1))
        return gain

    def step(self, feedback: Feedback, watch: Watch, by_series: bool) -> None:
        """Learn from one step's outcomes. Held-out symbols move only their own terms."""
        symbol, gradient = feedback.symbol, feedback.gradient
        step = np.ascontiguousarray((gradient * _REACH / np.sqrt(feedback.delay)).T)
        shared = int(np.count_nonzero(feedback.shared))
        share = feedback.shared / max(shared, 1)
        mean = share @ step
        if shared:
            excess = share * (gradient[watch.high] - gradient[watch.low])
            gain = self.gain(feedback.delay, watch, feedback.priced)
            fast = (1 - FADE) * self.fast + float(gain @ excess)
            self.fast = min(max(fast, -LIMIT), LIMIT)
            self.missed += (float(share @ feedback.missed) - self.missed) / 10
            variance = watch.coverage * (1 - watch.coverage)
            squares, dates = self.noise.tolist()
            squares, dates = (
                0.995 * squares + float(excess.sum()) ** 2 / variance,
                0.995 * dates + 1,
            )
            self.noise = np.array([squares, dates])
            breadth = min(max(SLOW_NOISE * dates / squares, 1) ** 3, BROADEST)
            self.slow += SLOW * breadth * mean
        if feedback.priced:
            step -= COMMON * (1 - 1 / max(shared, 1)) * mean
        counts = np.bincount(symbol, minlength=len(self.steps))
        steps = self.steps[symbol] = self.steps[symbol] + 1  # once, however many rows it has
        step *= _INNER * np.maximum(OWN_LEAST, OWN / np.sqrt(1 + steps / OWN_DATES))[:, None]
        if np.count_nonzero(counts) == len(symbol):
            self.own[symbol] = self.own.take(symbol, axis=0) + step
        else:
            _add(self.own, symbol, step / counts[symbol, None])
        if by_series:
            _add(self.series, symbol * self.series.shape[1] + feedback.horizon, SERIES * step)
        if feedback.losses is not None:
            keep = 0.5 ** (1 / BLEND_LIFE)
            if shared:
                self.regret = keep * self.regret + feedback.losses @ share @ _NEARBY
            self.own_regret[counts > 0] *= keep
            _add(self.own_regret, symbol, (feedback.losses.sum(axis=1) / counts[symbol]).T)

    def nudges(self, symbol: Ints, horizon: Ints) -> Floats:
        """Return, levels by rows, how many half-widths to move each quantile."""
        nudges = self.slow + self.own.take(symbol, axis=0)
        if self.series.size:
            nudges += self.series[symbol, horizon]
        return np.ascontiguousarray(nudges.T)

    def raw_shares(self, symbol: Ints) -> Floats:
        """Return, levels by rows, the mean of the blends under exponential weights."""
        panel = BLEND_PANEL * self.regret - BLEND_PRIOR * BLENDS[:, None]
        score = panel[:, :, None] + BLEND_OWN * self.own_regret[symbol].T[:, None]
        weight = np.exp(score.min(axis=0) - score)
        shares: Floats = (BLENDS[:, None, None] * weight).sum(axis=0) / weight.sum(axis=0)
        return shares


def _add(table: Floats, cell: Ints, values: Floats) -> None:
    """Add rows of values to a table's cells, which may repeat."""
    width = values.shape[1]
    np.add.at(table.ravel(), (cell[:, None] * width + np.arange(width)).ravel(), values.ravel())


def gradients(outcome: Floats, served: Floats, free: Bools, slack: Floats) -> Floats:
    """Return g, levels by rows.

    A tie counts half, and a near miss in proportion, so that no band hangs on a single close call.
    Near is at least within `slack`, which is a half for whole numbers. A level that lay on a bound
    at issue is not `free`, and learns nothing.
    """
    gap, spacing = served - outcome, served[1:] - served[:-1]
    near = np.maximum(
        NEAR * np.minimum(spacing.take(_BELOW, 0), spacing.take(_ABOVE, 0)), slack + _TINY
    )
    side = gap / np.maximum(near, np.abs(gap))  # from -1 to 1
    found: Floats = (_CENTRED - 0.5 * side) * free
    return found


def blend_losses(outcome: Floats, own: Floats, raw: Floats, width: Floats, floor: Floats) -> Floats:
    """Return blends by levels by rows: pinball loss less the blends' mean, in a bounded unit."""
    gap = outcome - np.maximum(own + BLENDS[:, None, None] * (raw - own), floor)
    loss = gap * (_LEVELS - (gap < 0))
    mean = loss.mean(axis=0)
    unit = np.fmax(width + 0.3 * mean.sum(axis=0), 1e-300)
    losses: Floats = np.clip(np.where(np.isnan(mean), 0, loss - mean) / unit, -1, 1)
    return losses
