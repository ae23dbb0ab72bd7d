"""The horizons of new forecasts, which are counted as the version that bands them counted."""

from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Self

import numpy as np
import pandas as pd

from trueband.artifact.record import Artifact
from trueband.errors import InputError
from trueband.horizon import duration, horizon_name
from trueband.inputs import names
from trueband.inputs.calendars import count_steps, step_after
from trueband.inputs.horizons import Targeted, Timed, counted, unnamed
from trueband.inputs.shapes import Shaped
from trueband.inputs.table import time_text
from trueband.inputs.times import US
from trueband.inputs.zones import OFFSETS
from trueband.settings.calendar import HOW_TO_SET, NAMED, calendar_name
from trueband.settings.moment import moment

# What a version that records no calendar may have been fitted on.
_DURATIONS = "4w 2w 12h 6h 4h 3h 2h 1h 30min 20min 15min 10min 5min 1min 1s"
_USUAL_CALENDARS = (*NAMED, *_DURATIONS.split())
# What forecasting libraries call the time that a row of their output is for.
_FORECAST_FOR = ("ds", "timestamp")
_HOW_TO_DATE = "Say when they were issued with `--issued`, or `issued=` in Python."


@dataclass(frozen=True)
class Serving:
    """What is known of new forecasts besides their rows: from the version, and from the caller."""

    horizons: frozenset[str]
    calendar: str | None
    as_of: datetime | None
    step: timedelta  # that `as_of` is rounded up to
    issued: datetime | None
    horizon: str | None

    @classmethod
    def of(
        cls,
        version: Artifact | None,
        calendar: str | None,
        issued: str | date | None,
        horizon: str | int | None,
    ) -> Self:
        config, streams = (version.config, version.streams) if version else ({}, ())
        own, given = config.get("calendar"), calendar and calendar_name(calendar)
        own = own and calendar_name(own)
        if own and given and own != given:
            raise InputError(
                f"This version counts its horizons in {own}, so it cannot band on the calendar "
                f"`{given}`. Leave the calendar out."
            )
        return cls(
            horizons=frozenset(stream.horizon for stream in streams),
            calendar=own or given,
            as_of=moment(version.as_of if version else None, "as_of"),
            step=duration(config.get("step", "1d")) or timedelta(days=1),
            issued=moment(issued, "--issued"),
            horizon=None if horizon is None else horizon_name(horizon, nowcast=True),
        )


def request_horizons(
    rows: pd.DataFrame, shaped: Shaped, serving: Serving, *, time_is_given: bool
) -> Timed:
    """Count each row's horizon from its two times, unless a column names it."""
    if "time" in rows and "target_time" not in rows:
        column = names.folded(shaped.mapping.get("time", ""))
        may_be_target = not time_is_given and column not in names.ISSUED
        if may_be_target and (
            serving.issued or (column in _FORECAST_FOR and _has_many_targets(rows, shaped, serving))
        ):
            rows = rows.rename(
                columns={"time": "target_time", OFFSETS["time"]: OFFSETS["target_time"]}
            )
    if serving.issued:
        if "time" in rows:
            raise InputError(
                f"{shaped.sheet.name} says in `{shaped.mapping.get('time')}` when each forecast "
                "was issued. Leave `--issued` out."
            )
        rows = rows.assign(time=np.datetime64(serving.issued, "us"))
    elif "time" not in rows and "target_time" in rows and _has_many_targets(rows, shaped, serving):
        return _from_as_of(rows, serving)
    return _counted(rows, serving)


def _has_many_targets(rows: pd.DataFrame, shaped: Shaped, serving: Serving) -> bool:
    """Whether a table with one column of times holds one issue's targets, and not many issues."""
    if "horizon" in rows or serving.as_of is None:
        return False
    if shaped.shape == "nixtla":
        return True
    # With no calendar, nothing shows that the version's own log had target times.
    has_horizon = serving.horizon and not serving.calendar and "target_time" not in rows
    return len(serving.horizons) > 1 and not has_horizon


def _from_as_of(rows: pd.DataFrame, serving: Serving) -> Timed:
    """Forecasts that do not say when they were issued follow on from the version's data."""
    taken = (
        "nothing says when these forecasts were issued, so the version's as-of date, "
        f"{time_text(serving.as_of)}, is taken"
    )
    rows = rows.assign(time=np.datetime64(serving.as_of, "us"))
    timed = _counted(rows, serving, f" Also, {taken}. {_HOW_TO_DATE}")
    if "horizon" not in timed.rows:
        return timed
    if not _as_of_is_exact(timed, serving):
        raise InputError(
            f"{rows['file'].iloc[0]}: nothing says when these forecasts were issued, and the "
            f"version's as-of date is too coarse to count their horizons from. {_HOW_TO_DATE}"
        )
    reason = f"{taken}, and from it the version has no horizon for this row. {_HOW_TO_DATE[:-1]}"
    beyond = ~timed.rows["horizon"].isin(serving.horizons).to_numpy()
    notes = (f"{taken}. {_HOW_TO_DATE}",)
    return replace(timed, faults=timed.faults | {reason: beyond}, notes=notes)


def _as_of_is_exact(timed: Timed, serving: Serving) -> bool:
    """Whether the data ended at the as-of date. It is rounded up, which would shorten horizons."""
    step, targets = np.timedelta64(serving.step), timed.rows["target_time"].dropna().to_numpy(US)
    on_steps = not ((targets - np.datetime64(0, "us")) % step).any()
    if on_steps and (step_after(targets, str(timed.calendar)) >= targets + step).all():
        return True
    # No row is further than the furthest horizon, so one that reaches it was not shortened.
    furthest = max(serving.horizons, key=lambda name: int(name) if name.isdigit() else 0)
    return bool((timed.rows["horizon"] == furthest).any())


def _counted(rows: pd.DataFrame, serving: Serving, advice: str = "") -> Timed:
    targeted, wanted = Targeted.of(rows), unnamed(rows)
    if targeted is None or not wanted.any():
        return Timed(rows, serving.calendar)
    calendar = serving.calendar
    if calendar is None:
        has_one_stream = serving.horizon or len(serving.horizons) <= 1
        if has_one_stream and not targeted.has_several(rows, targeted.leads.issued):
            return Timed(rows)
        calendar = _only_calendar(targeted, serving.horizons)
    if calendar is None:
        raise InputError(
            f"{rows['file'].iloc[0]}: the version records no calendar, and these times do not "
            f"settle which of its horizons each forecast has. {HOW_TO_SET}{advice}"
        )
    timed = counted(rows, targeted, calendar)
    if serving.horizon:
        reason = f"its times give another horizon than {serving.horizon}. Leave `--horizon` out"
        other = wanted & (timed.rows["horizon"] != serving.horizon).to_numpy()
        return replace(timed, faults=timed.faults | {reason: other})
    return timed


def _only_calendar(targeted: Targeted, horizons: frozenset[str]) -> str | None:
    """A calendar that gives every row one of these horizons, unless another gives other ones."""
    whole, fitting = {}, {}
    for calendar in _USUAL_CALENDARS:
        count = count_steps(targeted.leads, calendar)
        if count.fits.all() and horizons >= set(np.unique(count.steps).astype(str)):
            fitting[count.steps.tobytes()] = calendar
            if count.whole.all():
                whole[count.steps.tobytes()] = calendar
    # Any time is part of some month, so rounding up counts only where no calendar measures them.
    readings = list((whole or fitting).values())
    return readings[0] if len(readings) == 1 else None
