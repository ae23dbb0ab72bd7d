"""A stream's lead: how long after its issue a forecast is for. Standard library only.

A forecast's target clock is the local wall-clock time that it is for. It is the forecast's
`target_time` as written, or else its `time` as written plus the lead. `outcome_time` is never
used for a single row, since an outcome may be reported late.
"""

from calendar import monthrange
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from trueband.artifact.codec import Record

Unit = Literal["seconds", "weekdays", "months"]


@dataclass(frozen=True, kw_only=True)
class Lead(Record):
    """A number of seconds, of weekdays or of months. `conformal.targets.after` is for arrays."""

    count: int
    unit: Unit

    def after(self, time: datetime) -> datetime:
        """Add the lead. A weekend counts as its Friday, and a short month ends early.

        >>> str(Lead(count=1, unit="weekdays").after(datetime(2024, 3, 1, 16)))
        '2024-03-04 16:00:00'
        >>> str(Lead(count=1, unit="months").after(datetime(2024, 1, 31)))
        '2024-02-29 00:00:00'
        """
        if self.unit == "seconds":
            return time + timedelta(seconds=self.count)
        if self.unit == "weekdays":
            weeks, weekday = divmod(min(time.weekday(), 4) + self.count, 5)
            return time + timedelta(days=7 * weeks + weekday - time.weekday())
        year, month = divmod(12 * time.year + time.month - 1 + self.count, 12)
        return time.replace(year, month + 1, min(time.day, monthrange(year, month + 1)[1]))


def target_clock(
    time: datetime | None, target_time: datetime | None, lead: Lead | None
) -> datetime | None:
    """Find the local time that a forecast is for, with no zone. None if nothing tells it."""
    if target_time is not None:
        return target_time.replace(tzinfo=None)
    return lead.after(time.replace(tzinfo=None)) if time is not None and lead else None
