"""The default method's online steps, which give it its coverage.

For each level a, g = a - 1[outcome < quantile served], and G = g / sqrt(4 a (1 - a) delay). On each
date of issue, with means over the outcomes that have come in since the last:

    fast           <- (1 - FADE) * fast + mean(gain * (g[high] - g[low]))
    slow[a]        <- slow[a] + SLOW * breadth * mean(G)
    own[symbol, a] <- own[symbol, a] + rate * the symbol's mean(G)
    series[., a]   <- series[., a] + SERIES * rate * G, where there are several horizons

In the last two, G is no larger beyond 10% and 90% than there, and it is less COMMON times the
mean: what all symbols miss together, as in a rally or the rise of an epidemic, seldom lasts.

`fast` follows the band of a `Watch`, and stretches every quantile. It fades, so that a crash does
not leave bands wide once the scale has caught up. The others nudge one level each and never fade.
Regrets choose the share of raw, in `blends.py`.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from trueband.artifact.grid import LEVELS
from trueband.artifact.terms import HIGH, LOW
from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats, Ints, State, padded
from trueband.conformal.methods.adaptive.blends import BLENDS

FADE, LIMIT = 0.03, math.log(10)
NEAR = 0.2  # of the way from a quantile to its nearer neighbour on the grid
PANEL_NOISE = 0.3  # the noise of a date in a typical panel of markets; a lone series has 1
PRICED_GAIN = 0.83  # prices move the scale at once, which leaves less for `fast` to do
SLOW, SERIES = 0.001, 0.7
# Where a date is less noisy than SLOW_NOISE, as in a wide panel of shops, `slow` can be quicker.
SLOW_NOISE, BROADEST = 0.2, 100
OWN, OWN_LEAST, OWN_DATES = 0.03, 0.007, 50  # a symbol's rate: at first, at last, and its settling
COMMON = 0.75  # the share of the panel's step that a symbol leaves out of its own

GRID = len(LEVELS)
_LEVELS, _TINY = np.array(LEVELS), 1e-300
_REACH = 1 / np.sqrt(4 * _LEVELS * (1 - _LEVELS))
_INNER = np.minimum(_REACH[LOW] / _REACH, 1)  # a symbol has few misses in a far tail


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
        return watch if rate is None else watch._replace(gain=float(rate), fixed=True)


class Feedback(NamedTuple):
    """One step's outcomes. `gradient` is g, rows by levels."""

    symbol: Ints
    horizon: Ints
    shared: Bools
    delay: Floats
    gradient: Floats
    missed: Bools  # outside the 80% band, ties and bounds aside


class Trackers(NamedTuple):
    """The trackers' terms. Arrays have the symbol on their first axis and the level on their last.

    Attributes:
        fast, missed: One number each. `missed` is the share of about the last ten steps' outcomes
            that missed their 80% band.
        noise: The running sums of a date's squared excess of misses, and of dates.
        steps: How many steps each symbol has had.
        regret, own_regret: Each blend's decayed loss: by level over the panel, and by symbol.
    """

    fast: Floats
    missed: Floats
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
            fast=np.zeros(1),
            missed=np.array([0.2]),
            noise=np.ones(2),
            slow=np.zeros(GRID),
            own=np.zeros((symbols, GRID)),
            series=np.zeros((symbols, horizons * (horizons > 1), GRID)),
            steps=np.zeros(symbols),
            regret=np.zeros((len(BLENDS), GRID)),
            own_regret=np.zeros((symbols, len(BLENDS))),
        )

    @classmethod
    def load(cls, saved: State, symbols: int) -> Self:
        by_symbol = ("own", "series", "steps", "own_regret")
        grown: State = {name: padded(saved[name], symbols) for name in by_symbol}
        return cls(**saved | grown)

    def copy(self) -> Self:
        return type(self)(*map(np.copy, self))


@compiled
def gain(noise: Floats, watch: Watch, delay: float, priced: bool) -> float:
    """Return the fast gain. Late or noisy feedback is followed gently, or widths oscillate."""
    if watch.fixed:
        return watch.gain
    quiet = min(1.0, math.sqrt(PANEL_NOISE * noise[1] / noise[0]))
    return min(watch.gain, 1 / delay) * quiet * (PRICED_GAIN if priced else 1.0)


@compiled
def step(trackers: Trackers, feedback: Feedback, watch: Watch, priced: bool) -> None:
    """Learn from one step's outcomes. Held-out symbols move only their own terms."""
    gradient, noise, own, series = feedback.gradient, trackers.noise, trackers.own, trackers.series
    mean, counts = np.zeros(GRID), np.zeros(len(trackers.steps))
    symbols = shared = excess = pull = missed = 0.0
    by_series = False
    for row, symbol in enumerate(feedback.symbol):
        first = counts[symbol] == 0  # a symbol counts once, however many rows it has
        trackers.steps[symbol] += first
        symbols += first and feedback.shared[row]
        counts[symbol] += 1
        by_series |= feedback.horizon[row] != feedback.horizon[0]
        if feedback.shared[row]:
            beyond = gradient[row, watch.high] - gradient[row, watch.low]
            shared, excess, missed = shared + 1, excess + beyond, missed + feedback.missed[row]
            pull += gain(noise, watch, feedback.delay[row], priced) * beyond
            weight = 1 / math.sqrt(feedback.delay[row])
            for level in range(GRID):
                mean[level] += gradient[row, level] * weight
    if shared:
        trackers.fast[0] = min(max((1 - FADE) * trackers.fast[0] + pull / shared, -LIMIT), LIMIT)
        trackers.missed[0] += (missed / shared - trackers.missed[0]) / 10
        variance = watch.coverage * (1 - watch.coverage)
        noise[0] = 0.995 * noise[0] + (excess / shared) ** 2 / variance
        noise[1] = 0.995 * noise[1] + 1
        breadth = min(max(SLOW_NOISE * noise[1] / noise[0], 1.0) ** 3, BROADEST)
        for level in range(GRID):
            mean[level] *= _REACH[level] / shared
            trackers.slow[level] += SLOW * breadth * mean[level]
    common = COMMON * (1 - 1 / max(symbols, 1.0))
    for row, symbol in enumerate(feedback.symbol):
        rate = max(OWN_LEAST, OWN / math.sqrt(1 + trackers.steps[symbol] / OWN_DATES))
        weight, share = 1 / math.sqrt(feedback.delay[row]), 1 / counts[symbol]
        for level in range(GRID):
            move = gradient[row, level] * _REACH[level] * weight - common * mean[level]
            move *= _INNER[level] * rate
            own[symbol, level] += move * share
            if by_series:
                series[symbol, feedback.horizon[row], level] += SERIES * move


@compiled
def nudges(slow: Floats, own: Floats, series: Floats, symbol: Ints, horizon: Ints) -> Floats:
    """Return, rows by levels, how many half-widths these three trackers move each quantile."""
    found = np.empty((len(symbol), GRID))
    for row in range(len(symbol)):
        for level in range(GRID):
            found[row, level] = slow[level] + own[symbol[row], level]
            if series.size:
                found[row, level] += series[symbol[row], horizon[row], level]
    return found


@compiled
def gradient_at(level: int, gap: float, below: float, above: float, slack: float) -> float:
    """Return g, for a quantile that lay `gap` above its outcome and this far from its neighbours.

    A tie counts half, and a near miss in proportion, so that no band hangs on a single close call.
    Near is at least within `slack`, which is a half for whole numbers.
    """
    near = max(NEAR * min(below, above), slack + _TINY)
    found: float = _LEVELS[level] - 0.5 - 0.5 * gap / max(near, abs(gap))
    return found
