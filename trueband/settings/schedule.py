"""When a project is checked, and when its feeds are expected to be silent."""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from typing import Self

from dateutil.relativedelta import relativedelta
from pydantic import Field, field_validator, model_validator

from trueband.settings.section import Section


class Schedule(Section):
    """When `trueband schedule` wakes up: a cron line, or a period such as 6h.

    Stored state decides what is then due.
    """

    monitor: str = "0 6 * * *"
    quarterly: str = "0 5 1 1,4,7,10 *"
    timezone: str = "UTC"


class Pause(Section):
    """Days on which a feed is expected to be silent, `from` one `until` another, both included.

    Attributes:
        yearly: The same days of every year.
        model: The one model that pauses. By default, all do.
    """

    start: date = Field(alias="from")
    until: date
    yearly: bool = False
    model: str | None = None

    @field_validator("start", "until", mode="before")
    @classmethod
    def _a_date(cls, given: object) -> date:
        try:
            return date.fromisoformat(str(given))
        except ValueError:
            raise ValueError(
                f"{str(given)!r} is no date such as 2024-06-01. For a pause in every year, give "
                "one year's dates and `yearly = true`."
            ) from None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.until < self.start:
            raise ValueError(f"`until` ({self.until}) is before `from` ({self.start}).")
        if self.yearly and self.until + timedelta(days=1) >= self.start + relativedelta(years=1):
            raise ValueError("a `yearly` pause must be shorter than a year.")
        return self

    def latest(self, day: date) -> tuple[date, date] | None:
        """Give the first and last day of the latest occurrence that has begun by a day."""
        years = day.year - self.start.year
        for shift in (years, years - 1) if self.yearly else (0,):
            if (start := self.start + relativedelta(years=shift)) <= day:
                return start, self.until + relativedelta(years=shift)
        return None


def why_paused(pauses: Iterable[Pause], model: str, as_of: datetime, wait: timedelta) -> str | None:
    """Say why a model's feed is expected to be silent, if it is.

    Args:
        pauses: The project's.
        model: The model's name.
        as_of: The time of the check.
        wait: How long after a pause its first outcomes may take to arrive.
    """
    spans = [it.latest(as_of.date()) for it in pauses if it.model in (None, model)]
    if not any(spans):
        return None
    start, until = max(filter(None, spans), key=lambda span: span[1])
    if as_of.date() <= until:
        return f"The feed is paused from {start} until {until}."
    if (as_of - wait).date() <= until:
        expected = datetime.combine(until, time.max) + wait
        return f"A pause ended on {until}, and outcomes are expected by {expected:%Y-%m-%d}."
    return None
