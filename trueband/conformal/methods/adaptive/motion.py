"""How a symbol has been moving: what foretells the size and the skew of its next return.

With r its moves and E[.] their moving average at a half-life, v = E[r^2] and V is v at SLOW:

    fast, medium        log(0.9 v / V + 0.1) / 2
    trend, slow trend   E[r] / sqrt(0.9 v + 0.1 V)

Squares, unlike a level's roots, answer one large move at once, as a tail must. Where prices have
highs and lows, a day's range takes the place of r in `fast` and `medium`: it measures that day's
volatility with a fraction of the noise (Parkinson 1980).
"""

from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Floats
from trueband.conformal.methods.adaptive.averages import Reading
from trueband.conformal.methods.adaptive.memory import ENOUGH, FAST_MOVES, MEDIUM_MOVES, SLOW, TREND

LASTING = 0.1  # the share of the slow variance that no calm takes away
FADING = 0.2  # a symbol's motion tells of a horizon as its length to the minus this
NORMAL_JUMPINESS = 0.39
# What deepens the lower tail, in logs. Crashes follow long rises (Chen, Hong and Stein 2001), and
# a shock to the whole market more often goes on down than up.
AFTER_RISE, AFTER_SHOCK = 0.3, 0.2


class Motion(NamedTuple):
    """Some symbols' motion, or the market's. Each is 0 for a symbol with too few moves."""

    fast: Floats
    medium: Floats
    trend: Floats
    slow_trend: Floats

    @classmethod
    def of(cls, moves: Reading, ranged: Floats | None = None) -> "Motion":
        """Read it off the columns "move" and "square", and "range" as far as they are `ranged`."""
        seen, speeds = moves.remembered >= ENOUGH, (FAST_MOVES, MEDIUM_MOVES)
        slow = np.where(seen, moves.mean("square", SLOW), 1)
        fast, medium = (_over(moves.mean("square", it), slow) for it in speeds)
        sizes = [np.log(fast) / 2, np.log(medium) / 2]
        if ranged is not None:
            *recent, usual = (_range(moves, it) for it in (*speeds, SLOW))
            for size, own in zip(sizes, recent, strict=True):
                size += ranged * (np.log(_over(own, np.where(usual > 0, usual, 1))) / 2 - size)
        trend = moves.mean("move", FAST_MOVES) / np.sqrt(fast * slow)
        slow_trend = moves.mean("move", TREND) / np.sqrt((medium + 1) * slow / 2)
        young = moves.weight(TREND) / (
            moves.weight(TREND) + MEDIUM_MOVES
        )  # a few moves are no trend
        return cls(*(seen * it for it in (*sizes, trend, young * slow_trend)))


class Motions(NamedTuple):
    """Some symbols' moves, their motion and the market's: the terms of a return's scale."""

    moves: Reading
    ranged: Floats | None
    own: Motion
    market: Motion

    def own_terms(self, length: Floats) -> dict[str, Floats]:
        """Return the symbols' terms, at horizons of these lengths."""
        own = Motion(*(np.maximum(length, 1) ** -FADING * np.array(self.own)))
        # Ranges are less noisy, so their news counts for more. These terms are there even with no
        # ranges, or a fit would depend on whether any come later.
        ranged = 0.0 if self.ranged is None else self.ranged
        return {
            **{f"price {name}": it for name, it in own._asdict().items()},
            "range fast": ranged * own.fast,
            "range medium": ranged * own.medium,
            "price jumps": _jumpiness(self.moves),
        }

    def market_terms(self) -> dict[str, Floats]:
        return {f"market {name}": it for name, it in self.market._asdict().items()}

    def tilt(self) -> Floats:
        """Return the log of the factor on the lower tail."""
        rise = self.own.slow_trend + self.market.slow_trend
        return AFTER_RISE * rise + AFTER_SHOCK * (self.market.fast - self.market.medium)


def ranged_share(moves: Reading) -> Floats:
    """Return how far ranges can stand for moves: 1 if all have one, less if few or no new do."""
    return moves.mean("has range", FAST_MOVES) * moves.mean("has range", SLOW)


def _jumpiness(moves: Reading) -> Floats:
    """The log of the moves' root mean square over their level, less that of normal moves."""
    seen = moves.remembered >= ENOUGH
    square, level = (
        np.where(seen, it, 1) for it in (moves.mean("square", SLOW), moves.level(SLOW))
    )
    found: Floats = seen * (np.log(np.sqrt(square) / level) - NORMAL_JUMPINESS)
    return found


def _over(variance: Floats, slow: Floats) -> Floats:
    return (1 - LASTING) * np.maximum(variance, 0) / slow + LASTING


def _range(moves: Reading, half_life: float) -> Floats:
    """The mean squared range, over the moves that had one."""
    return moves.mean("range", half_life) / np.maximum(moves.mean("has range", half_life), 1e-6)
