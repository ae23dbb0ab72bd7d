"""Watches the coverage of the bands that were live, and tells drift from a breach.

Drift is any rolling coverage beyond the tolerance: cheap to act on, and common by chance. A breach
is a shortfall that chance does not explain, given how little one date says.
"""

import math
from dataclasses import dataclass, field
from operator import add
from typing import NamedTuple

from trueband.conformal.noise import broad_miss
from trueband.evaluation.rolling import RecentMisses
from trueband.settings.policy import Monitor

SHORT = 3  # the short window, which sees a crash early, is this many times shorter
RECOVERED = 1.5  # standard errors under which an episode is over
TAIL_MARGIN = 0.5  # a single tail must be this much more significant, for it is a second look
BREADTH_CREDIT = 0.5  # capped miss rates average less than the target that they are tested against


class Health(NamedTuple):
    """The monitor's verdict on the first level. The shares are None before any outcome."""

    state: str  # no evidence, ok, watch or breach
    coverage: float | None = None
    dates: int = 0
    below: float | None = None
    above: float | None = None


@dataclass
class CoverageMonitor:
    """A stream's recent misses, and whether an episode of too many is open."""

    effects: list[float]  # see `Noise.effects`
    misses: RecentMisses = field(default_factory=RecentMisses)
    breached: bool = False
    in_episode: bool = False

    def drifted(self, target: float, monitor: Monitor) -> bool:
        """Whether rolling coverage is beyond the tolerance, on enough dates to say so.

        Outcomes on a bound count whichever way is nearer the target: a band of counts that covers
        93% may cover 60% without its ends, and no refit can do better.
        """
        coverage = self.misses.coverage()
        if coverage is None or len(self.misses.below) < monitor.window // SHORT:
            return False
        inside = coverage - sum(self.misses.tied) / len(self.misses.below)
        return max(target - coverage, inside - target) > monitor.tolerance + 1e-12

    def health(self, target: float, monitor: Monitor) -> Health:
        if not self.misses.below:
            return Health("no evidence")
        state = "watch" if self.in_episode or self.drifted(target, monitor) else "ok"
        rates = self.misses.rates(len(self.misses.below))
        return Health("breach" if self.breached else state, self.misses.coverage(), *rates)

    def observe(
        self, below: float, above: float, target: float, monitor: Monitor, tied: float = 0.0
    ) -> str | None:
        """Add a date. Returns what to tell a person, once at the start of an episode."""
        self.misses.add(below, above, monitor.window, tied)
        worst = self._worst(1 - target, monitor)
        self.breached = worst > monitor.significance
        if self.breached and not self.in_episode:
            self.in_episode = True
            return self._describe(1 - target, monitor)
        self.in_episode = self.in_episode and worst > RECOVERED
        return None

    def _worst(self, alpha: float, monitor: Monitor) -> float:
        """The most significant shortfall beyond the tolerance, in standard errors."""
        worst, least = 0.0, monitor.tolerance
        for span in (monitor.window // SHORT, monitor.window):
            dates, below, above = self.misses.rates(span)
            if below + above > alpha + least:
                cap = broad_miss(alpha)
                broad = _z(self._breadth(dates, cap), alpha / cap, dates / self.effects[3])
                overall = _z(below + above, alpha, dates / self.effects[0])
                worst = max(worst, overall, broad + BREADTH_CREDIT * (broad > 0))
            for tail, rate in ((1, below), (2, above)):
                if rate > alpha / 2 + least:
                    z = _z(rate, alpha / 2, dates / self.effects[tail])
                    worst = max(worst, z - TAIL_MARGIN)
        return worst

    def _breadth(self, dates: int, cap: float) -> float:
        """A few days on which the whole market jumps are chance, and most of the noise. With each
        date's miss rate capped, what stands out is too many misses on date after date."""
        rates = map(add, self.misses.below[-dates:], self.misses.above[-dates:])
        return sum([rate / cap if rate < cap else 1 for rate in rates]) / dates

    def _describe(self, alpha: float, monitor: Monitor) -> str:
        spans = (self.misses.rates(monitor.window // SHORT), self.misses.rates(monitor.window))
        dates, below, above = max(spans, key=lambda rates: rates[1] + rates[2])
        excess = below - alpha / 2, above - alpha / 2
        tail = "both tails"
        if min(excess) < max(excess) / 3:
            tail = "the lower tail" if below > above else "the upper tail"
        return (
            f"Too many misses in {tail}. Over the last {dates} dates the "
            f"{100 * (1 - alpha):.4g}% band covered {1 - below - above:.0%}: {below:.0%} of "
            f"outcomes fell below it and {above:.0%} above."
        )


def _z(rate: float, allowed: float, rows: float) -> float:
    """The root of the binomial likelihood ratio, which allows for the skew of rare misses."""
    if rate <= allowed:
        return 0.0
    divergence = rate * math.log(rate / allowed)
    if rate < 1:
        divergence += (1 - rate) * math.log((1 - rate) / (1 - allowed))
    return math.sqrt(2 * rows * max(divergence, 0))
