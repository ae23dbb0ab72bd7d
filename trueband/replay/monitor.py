"""Watches the coverage of the policy's own bands for drift.

Drift is any rolling coverage beyond the tolerance: cheap to act on, and common by chance. Whether
a person must be told is for `trueband.watch`, which judges the bands that were served.
"""

from dataclasses import dataclass, field

from trueband.evaluation.rolling import RecentMisses
from trueband.settings.policy import Monitor

SHORT = 3  # drift needs at least a window's dates over this


@dataclass
class CoverageMonitor:
    """A stream's recent misses."""

    effects: list[float]  # see `Noise.effects`
    misses: RecentMisses = field(default_factory=RecentMisses)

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
