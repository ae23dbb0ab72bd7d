"""Count a calendar's steps from the time of issue to the target time, and find a log's calendar."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np
import pandas as pd

from trueband.horizon import duration
from trueband.inputs.numbers import Mask
from trueband.inputs.sheet import Numbers
from trueband.inputs.times import US, Stamps
from trueband.settings.calendar import calendar_name, length_name

_SECOND, _HOUR, _DAY = 10**6, 3_600 * 10**6, 86_400 * 10**6
_MONTHS = {"years": 12, "quarters": 3, "months": 1}
_DAYS = {"weeks": 7, "days": 1, "weekdays": 1}
# Monthly data is often stamped on the first or last business day, which lies within these days.
_MONTH_START, _MONTH_END = 4, 25


@dataclass(frozen=True)
class Leads:
    """Distinct pairs of a time of issue and a target time, in microseconds.

    Days and months are counted on the local clock, and hours on UTC, so that neither is thrown
    by daylight saving.
    """

    issued: Numbers
    target: Numbers
    local_issued: Numbers
    local_target: Numbers

    @classmethod
    def of(cls, issued: Stamps, target: Stamps, *local: Stamps) -> tuple[Self, Numbers]:
        """The pairs among these rows, and the pair of each row."""
        columns = [times.astype(US).view(np.int64) for times in (issued, target, *local)]
        pair = np.zeros(len(issued), np.int64)
        for column in columns:
            codes, distinct = pd.factorize(column)
            pair, pairs = pd.factorize(pair * len(distinct) + codes)
        row = np.zeros(len(pairs), np.int64)
        row[pair] = np.arange(len(pair))
        return cls(*(column[row] for column in (columns if local else columns * 2))), pair


@dataclass(frozen=True)
class Count:
    """Leads on a calendar. A lead that is not a `whole` number of steps is rounded up."""

    steps: Numbers
    whole: Mask
    # Whole, or to a target that lies in its step as most do: on a Saturday, say, or on the hour.
    fits: Mask


def count_steps(leads: Leads, calendar: str) -> Count:
    """How many steps of the calendar each lead takes. That depends on no other lead."""
    if calendar in _MONTHS:
        return _in_months(leads, _MONTHS[calendar])
    length = _length(calendar)
    if length % _DAY:
        elapsed, local = leads.target - leads.issued, leads.local_target - leads.local_issued
        elapsed = np.where((elapsed % length != 0) & (local % length == 0), local, elapsed)
        whole = elapsed % length == 0
        return Count(-(-elapsed // length), whole, whole | _is_usual(leads.local_target % length))
    return _in_days(leads, length // _DAY, weekdays=calendar == "weekdays")


def _length(calendar: str) -> int:
    """A step in microseconds. A month counts as 30 days."""
    days = 30 * _MONTHS[calendar] if calendar in _MONTHS else _DAYS.get(calendar)
    length = timedelta(days=days) if days else duration(calendar) or timedelta()
    return length // timedelta(microseconds=1)


def _in_days(leads: Leads, days: int, *, weekdays: bool) -> Count:
    first, issue_clock = np.divmod(leads.local_issued, _DAY)
    last, clock = np.divmod(leads.local_target, _DAY)
    # In UTC, a market's close moves by an hour with daylight saving.
    same_clock = np.abs(clock - issue_clock) <= _HOUR
    whole = same_clock & ((last - first) % days == 0)
    fits = whole | (_is_usual(clock, _HOUR) & _is_usual(last % days))
    if not weekdays:
        return Count(-((first - last) // days), whole, fits)
    start, end = first.astype("datetime64[D]"), last.astype("datetime64[D]")
    open_ = np.is_busday(end)
    ahead = np.busday_count(np.minimum(start, end) + 1, np.maximum(start, end) + 1)
    return Count(np.sign(last - first) * ahead, whole & open_, fits & open_)


def _in_months(leads: Leads, months: int) -> Count:
    first, issue_day = _month_and_day(leads.local_issued)
    last, day = _month_and_day(leads.local_target)
    # From the middle of a month, its own end is the first step.
    ahead = last - first + ((day == _MONTH_END) & (issue_day < _MONTH_END))
    whole = (day == issue_day) & (ahead % months == 0)
    fits = whole | (_is_usual(day) & _is_usual(last % months))
    return Count(-(-ahead // months), whole, fits)


def _month_and_day(micros: Numbers) -> tuple[Numbers, Numbers]:
    """Each time's month, and its day in it. The first few days count as one, as do the last."""
    month = micros.view(US).astype("datetime64[M]")
    day = micros // _DAY - month.astype("datetime64[D]").astype(np.int64) + 1
    return month.astype(np.int64), np.clip(day, _MONTH_START, _MONTH_END)


def _is_usual(values: Numbers, tolerance: int = 0) -> Mask:
    distinct, counts = np.unique(values, return_counts=True)
    near: Mask = np.abs(values - distinct[counts.argmax()]) <= tolerance
    return near


def step_after(times: Stamps, calendar: str) -> Stamps:
    """Each time, one step of the calendar later."""
    step: pd.offsets.BaseOffset | pd.Timedelta = pd.Timedelta(_length(calendar), "us")
    if calendar in _MONTHS:
        step = pd.DateOffset(months=_MONTHS[calendar])
    elif calendar == "weekdays":
        step = pd.offsets.BDay()
    return (pd.DatetimeIndex(times) + step).to_numpy(US)


def coarsest_calendar(leads: Leads, pair: Numbers, symbol: Numbers) -> str | None:
    """The coarsest calendar that every lead fits, with a step for each of a symbol's targets.

    `pair` and `symbol` are the numbers of each row's lead and symbol. None if the targets are
    spaced by fractions of a second.
    """
    gaps, local_gaps = _gaps(leads, pair, symbol)
    if not len(gaps):
        gaps = np.abs(leads.target - leads.issued)
        local_gaps = np.abs(leads.local_target - leads.local_issued)
    for calendar in _candidates(gaps, local_gaps):
        length = _length(calendar)
        if 4 * gaps.min() < 3 * length:  # a month or a day may be a little short
            continue
        count = count_steps(leads, calendar)
        # Three days apart may be a weekend, so such a step must measure the leads too.
        odd_days = length > _DAY and length % (7 * _DAY) and calendar not in _MONTHS
        if (count.whole if odd_days else count.fits).all() and (
            # Where no lead passes a weekend, nothing shows that weekends are left out.
            calendar != "weekdays" or (count.steps != count_steps(leads, "days").steps).any()
        ):
            return calendar
    return None


def _gaps(leads: Leads, pair: Numbers, symbol: Numbers) -> tuple[Numbers, Numbers]:
    """From each target to the next of its symbol: in UTC, and on the local clock."""
    targets, lead, target = np.unique(leads.target, return_index=True, return_inverse=True)
    owner, place = np.divmod(sorted_distinct(symbol * len(targets) + target[pair]), len(targets))
    same = owner[1:] == owner[:-1]
    return np.diff(targets[place])[same], np.diff(leads.local_target[lead][place])[same]


def sorted_distinct(numbers: Numbers) -> Numbers:
    """As np.unique, which hashes and takes several times as long on millions of values."""
    ordered = np.sort(numbers)
    distinct: Numbers = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return distinct


def _candidates(*gaps: Numbers) -> Iterator[str]:
    """Calendars from the coarsest to the finest. The durations are those that divide every gap."""
    common = {int(np.gcd.reduce(pd.unique(each))) for each in gaps}
    lengths = [
        calendar_name(length_name(length // _SECOND))
        for length in sorted(common, reverse=True)
        if length and length % _SECOND == 0
    ]
    yield from _MONTHS
    yield from (name for name in lengths if _length(name) > _DAY)
    yield from ("weekdays", "days")
    yield from (name for name in lengths if _length(name) < _DAY)
