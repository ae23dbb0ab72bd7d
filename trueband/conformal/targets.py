"""The time that each forecast is for, from what was known when it was issued.

A row's own `target_time` rules. Otherwise the stream's lead is added to the time of issue, exactly
as serving adds it to a request's. The lead is the one that the setting `calendar` or a horizon such
as 6h declares, or else the one that the newest matured rows kept to. So a pending row needs no
`outcome_time`, and the day on which an outcome happens to arrive shapes no band before it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trueband.artifact.lead import Lead, Unit
from trueband.conformal.arrays import Floats, Ints, Times
from trueband.horizon import duration

if TYPE_CHECKING:
    from trueband.conformal.history import History

Offsets = NDArray[np.timedelta64]
RECENT = 20  # outcome dates from which a lead is learned
USUAL = 0.75  # the share of them that must keep to it, which leaves room for holidays
_UNITS: tuple[Unit, ...] = ("months", "seconds", "weekdays")  # the first wins a tie
_STEPS: dict[str, tuple[int, Unit]] = {
    "weekdays": (1, "weekdays"),
    "days": (86_400, "seconds"),
    "weeks": (604_800, "seconds"),
    "months": (1, "months"),
    "quarters": (3, "months"),
    "years": (12, "months"),
}
_DAY, _NEVER = np.timedelta64(1, "D"), np.datetime64("9999-12-31", "us")


@dataclass(frozen=True, eq=False)
class Stated:
    """What a log and its settings say about a stream's targets. None stands for no such column."""

    lead: Lead | None = None
    target_time: Times | None = None
    actual_time: Times | None = None  # that a matured row's actual is for, however late it came
    target_offset: Offsets | None = None  # of the local clock from UTC, or zero
    issue_offset: Offsets | None = None


@dataclass(frozen=True, eq=False)
class Leads:
    """A stream's lead on each date, as a number into `distinct`."""

    distinct: tuple[Lead | None, ...]
    on_date: Ints


def declared_lead(horizon: str, calendar: str | None) -> Lead | None:
    """Find the lead that a horizon is by itself, or in steps of a calendar."""
    if length := duration(horizon):
        return Lead(count=int(length.total_seconds()), unit="seconds")
    if calendar is None:
        return None
    length = None if calendar in _STEPS else duration(calendar)
    count, unit = (int(length.total_seconds()), _UNITS[1]) if length else _STEPS[calendar]
    return Lead(count=count * int(horizon), unit=unit)


def after(lead: Lead, times: Times) -> Times:
    """Add a lead to each time, as `Lead.after` does. NaT stays NaT."""
    return _added(times, lead.count, lead.unit)


def _added(times: Times, count: Any, unit: Unit) -> Times:
    day = times.astype("datetime64[D]")
    if unit == "seconds":
        shift = count * np.timedelta64(1, "s")
    elif unit == "weekdays":
        shift = np.busday_offset(day, count, roll="backward") - day
    else:
        month = day.astype("datetime64[M]")
        later = month + count * np.timedelta64(1, "M")
        last = later + np.timedelta64(1, "M") - _DAY
        shift = np.minimum(later + (day - month), last) - day
    moved: Times = times + shift
    return moved


def leads(history: "History") -> Leads:
    """Find the lead on each date, from the rows that had matured by then."""
    declared = history.stated.lead
    dates, issued, target = _newest_matured(history)
    if not len(dates):
        return Leads((declared,), np.zeros(len(history.dates), np.int64))
    counts, shares = np.stack([_usual(_counts(issued, target, unit)) for unit in _UNITS], axis=1)
    unit = shares.argmax(axis=0)
    kept = shares.max(axis=0) >= USUAL
    found = np.column_stack([np.choose(unit, counts), unit])[kept].astype(np.int64)
    pairs, pair = np.unique(found @ [len(_UNITS), 1], return_inverse=True)
    distinct = (divmod(it, len(_UNITS)) for it in pairs.tolist())
    numbers = np.zeros(len(dates) + 1, np.int64)
    numbers[1:][kept] = pair + 1
    return Leads(
        (declared, *(Lead(count=count, unit=_UNITS[unit]) for count, unit in distinct)),
        numbers[np.searchsorted(dates, np.arange(len(history.dates)), side="right")],
    )


def targets(history: "History", *, local: bool) -> Times:
    """Find each row's target: in UTC, or on the `local` clock. NaT where nothing told it."""
    stated, known = history.stated, history.leads
    issued, date = history.time, history.issued
    if local and stated.issue_offset is not None:
        issued = issued + stated.issue_offset
    # Rows that were issued together have the same target, so it is found for the first alone.
    firsts = np.flatnonzero(np.append(True, (issued[1:] != issued[:-1]) | (date[1:] != date[:-1])))
    found, number = np.full(len(firsts), np.datetime64("NaT", "us")), known.on_date[date[firsts]]
    for own, lead in enumerate(known.distinct):
        if lead:
            found[number == own] = after(lead, issued[firsts[number == own]])
    found = np.repeat(found, np.diff(firsts, append=len(issued)))
    if (given := stated.target_time) is None:
        return found
    if local and stated.target_offset is not None:
        given = given + stated.target_offset
    return np.where(np.isnat(given), found, given)


def _newest_matured(history: "History") -> tuple[Ints, Times, Times]:
    """For each outcome date: the newest issue that matured, and the first target among its rows.

    The first, since a late report only ever lengthens a lead.
    """
    stated, arrivals, dates = history.stated, history.arrivals, history.outcome_dates
    if not len(dates) or (stated.lead and stated.target_time is None):
        return dates[:0], history.time[:0], history.time[:0]
    rows, starts = arrivals.between(0, len(history.dates) - 1), arrivals.starts[dates]
    issued = history.time[rows]
    codes, times = history.outcome_codes
    target = np.full(len(rows), _NEVER) if stated.lead else times[codes[rows]]
    for better in (None if stated.lead else stated.actual_time, stated.target_time):
        if better is not None:
            target = np.where(np.isnat(better[rows]), target, better[rows])
    newest = np.maximum.reduceat(issued, starts)
    is_newest = issued == np.repeat(newest, np.diff(starts, append=len(rows)))
    first = np.fmin.reduceat(np.where(is_newest, target, _NEVER), starts)
    told = first < _NEVER
    return dates[told], newest[told], first[told]


def _counts(issued: Times, target: Times, unit: Unit) -> Floats:
    """Measure each lead in a unit. NaN where it is no whole number of them."""
    if unit == "months":
        count = np.rint((target - issued) / _DAY / 30.44).astype(np.int64)
        # Monthly data is often stamped on a month's first or last business day.
        near = np.abs(_added(issued, count, unit) - target) <= 4 * _DAY
        monthly = np.append(True, np.diff(issued) >= 25 * _DAY)
        return np.where(near & monthly & (count != 0), count, np.nan)
    if unit == "weekdays":
        count = np.busday_count(issued.astype("datetime64[D]"), target.astype("datetime64[D]"))
    else:
        count = (target - issued) // np.timedelta64(1, "s")
    return np.where(_added(issued, count, unit) == target, count, np.nan)


def _usual(counts: Floats) -> Floats:
    """For each place: the median of the `RECENT` counts up to it, and the share that equal it."""
    if not np.ptp(counts) or np.isnan(counts).all():
        return np.stack([counts, counts == counts])
    windows = np.sort(sliding_window_view(np.append(np.full(RECENT - 1, np.nan), counts), RECENT))
    place = np.arange(len(counts))
    median = windows[place, np.maximum((windows == windows).sum(axis=1) - 1, 0) // 2]
    share = (windows == median[:, None]).sum(axis=1) / np.minimum(place + 1, RECENT)
    return np.stack([median, share])
