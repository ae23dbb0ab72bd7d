"""When a stream is due for a refit: on drift, on the calendar, or as a short history grows."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from trueband.artifact.record import Trigger
from trueband.conformal.arrays import Ints, Times, iso
from trueband.conformal.history import History
from trueband.replay.monitor import CoverageMonitor
from trueband.settings.policy import Monitor

DRIFT_CAUSES = ("coverage", "volatility")
QUARTER = Trigger(cause="quarter", detail="The scheduled refit was due.")
GROWN = Trigger(cause="history", detail="A short history has grown since the last refit.")


@dataclass(frozen=True)
class Event:
    """Something that happened to a stream on a date."""

    as_of: np.datetime64
    kind: str  # refit, refusal or alert
    cause: str
    detail: str

    @property
    def time(self) -> datetime:
        return datetime.fromisoformat(iso(self.as_of))


def periods(times: Times, settings: Monitor) -> Ints:
    """Number the calendar's periods between scheduled refits, which are quarters by default."""
    return times.astype("datetime64[M]").astype(np.int64) // settings.every_months


def drift(
    history: History, date: int, monitor: CoverageMonitor, target: float, settings: Monitor
) -> Trigger | None:
    """Return a trigger if volatility has spiked or coverage has drifted, cooldown aside."""
    if not history.classes and (spike := history.volatility.spike[date]) > settings.spike:
        detail = f"Recent moves are {spike:.1f} times their usual size."
        return Trigger(cause="volatility", detail=detail)
    if monitor.drifted(target, settings):
        misses = monitor.misses
        return Trigger(
            cause="coverage",
            detail=f"Coverage over the last {len(misses.below)} dates is {misses.coverage():.1%}, "
            f"against a target of {100 * target:.4g}%.",
        )
    return None
