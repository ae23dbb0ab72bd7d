"""How many dates the judge looks back, which follows the data's frequency."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from trueband.conformal.arrays import Times
from trueband.settings.policy import Monitor

SHORT = 3  # the short window, which sees a crash early, is this many times shorter
REFERENCE = 4  # dependence is measured over this many windows
FEWEST_DATES = 4
# From each gap in days, the window's share of the daily one: by default 12 months or 26 weeks.
SLOWER = ((25, 1 / 5), (5, 13 / 30))
FASTER, MOST_FASTER = 0.25, 12  # dates within a day: a quarter of the daily span, up to a limit
DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Windows:
    """Lengths in dates, and the usual gap between two dates in days."""

    long: int
    short: int
    reference: int
    gap: float

    @classmethod
    def of(cls, dates: Times, settings: Monitor) -> Self:
        """Choose the windows for these distinct dates, in rising order."""
        gap = float(np.median(np.diff(dates) / DAY)) if len(dates) > 1 else 1.0
        faster = min(max(FASTER / gap, 1), MOST_FASTER)
        share = next((share for least, share in SLOWER if gap >= least), faster)
        long = max(round(settings.window * share), FEWEST_DATES + 1)
        return cls(long, max(long // SHORT, FEWEST_DATES), REFERENCE * long, gap)

    @property
    def memory(self) -> int:
        """How many earlier dates can affect a date's verdict and alerts.

        The limit on the growth of dependence looks back over a second reference. One window each
        goes to its blocks, the edges of bins, the start of an episode and the quiet after one.
        """
        return 2 * self.reference + 4 * self.long


def needed_since(dates: Any, first_new: Any, settings: Monitor) -> np.datetime64:
    """Return the earliest `scored_at` to load, for the judge to be exact from `first_new` on.

    Args:
        dates: The distinct dates on which the model has scores, live or not, in rising order.
        first_new: The first date whose alerts are wanted. For the verdict alone, the last date.
        settings: The project's `[monitor]`.
    """
    distinct, first = np.asarray(dates, "datetime64[us]"), np.datetime64(first_new, "us")
    if not len(distinct):
        return first
    place = min(int(np.searchsorted(distinct, first)), len(distinct) - 1)
    since: np.datetime64 = distinct[max(place - Windows.of(distinct, settings).memory, 0)]
    return since
