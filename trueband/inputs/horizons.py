"""Give each forecast its horizon: from its own column, its two times, or the setting."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.horizon import duration
from trueband.inputs.calendars import (
    Leads,
    coarsest_calendar,
    count_steps,
    sorted_distinct,
    step_after,
)
from trueband.inputs.numbers import Floats, Mask
from trueband.inputs.sheet import Numbers, constant
from trueband.inputs.times import US
from trueband.inputs.zones import OFFSETS
from trueband.settings.calendar import HOW_TO_SET

USUAL_HORIZON = "5"


@dataclass(frozen=True)
class Timed:
    """Rows with their horizons. `faults` gives each reason to reject rows, and marks those rows."""

    rows: pd.DataFrame
    calendar: str | None = None
    faults: dict[str, Mask] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Targeted:
    """The rows that have both a time of issue and a target time."""

    at: Mask  # among all the rows
    leads: Leads
    pair: Numbers  # the lead of each one

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "Targeted | None":
        if not set(OFFSETS) <= set(rows):
            return None
        at = (rows["time"].notna() & rows["target_time"].notna()).to_numpy()
        times = [rows[name] for name in OFFSETS]
        if not set(OFFSETS.values()).isdisjoint(rows):
            times += [
                rows[name] + rows[offset].fillna(pd.Timedelta(0)) if offset in rows else rows[name]
                for name, offset in OFFSETS.items()
            ]
        return cls(at, *Leads.of(*(it.to_numpy(US)[at] for it in times))) if at.any() else None

    def spread(self, of_leads: Mask) -> Mask:
        """Which of all the rows have one of these leads."""
        found = np.zeros(len(self.at), bool)
        found[self.at] = of_leads[self.pair]
        return found

    def codes(self, rows: pd.DataFrame, *labels: str) -> Numbers:
        """A number for each combination of these labels."""
        key = np.zeros(len(rows), np.int64)
        for name in rows.columns.intersection(list(labels)):
            key = key * (len(rows[name].cat.categories) + 1) + rows[name].cat.codes.to_numpy() + 1
        return key[self.at]

    def has_several(self, rows: pd.DataFrame, shared: Numbers) -> bool:
        """Whether two leads of one model and symbol have the same one of these times."""
        codes, times = pd.factorize(shared)
        if len(times) == len(shared):
            return False
        series = self.codes(rows, "model", "symbol")
        key = series * len(times) + codes[self.pair]
        distinct = len(sorted_distinct(key))
        return distinct < len(key) and distinct < len(
            sorted_distinct(series * len(shared) + self.pair)
        )


def unnamed(rows: pd.DataFrame) -> Mask:
    """The rows that no column gave a horizon."""
    return rows["horizon"].isna().to_numpy() if "horizon" in rows else np.ones(len(rows), bool)


def counted(rows: pd.DataFrame, targeted: Targeted, calendar: str) -> Timed:
    """Count the horizon of each row that names none, in steps of the calendar."""
    count, wanted = count_steps(targeted.leads, calendar), unnamed(rows)
    codes = np.full(len(rows), -1)
    of_lead, steps = pd.factorize(count.steps)
    codes[targeted.at] = of_lead[targeted.pair]
    horizons = pd.Categorical.from_codes(codes, pd.Index(steps.astype(str), dtype="str"))
    faults = {
        f"the target time is not on the calendar `{calendar}`. Correct it, or set `calendar`": (
            wanted & targeted.spread(~count.fits)
        ),
        "no target time to count the horizon to": wanted & ~targeted.at,
    }
    return Timed(_with_horizons(rows, horizons), calendar, faults)


def _with_horizons(rows: pd.DataFrame, horizons: "pd.Categorical[str]") -> pd.DataFrame:
    """The rows, with these horizons wherever they name none."""
    if "horizon" in rows:
        horizons = pd.Categorical(np.where(unnamed(rows), horizons, rows["horizon"]))
    return rows.assign(horizon=horizons.reorder_categories(sorted(horizons.categories)))


def log_horizons(
    rows: pd.DataFrame, horizon: str | None, calendar: str | None, *, has_actuals: bool
) -> Timed:
    """The horizons of a log. With no `calendar`, the coarsest that its times fit is taken.

    `horizon` names the stream of a log that has no target times, or one target for each issue.
    """
    targeted, wanted = Targeted.of(rows), unnamed(rows)

    @cache
    def fitting() -> str | None:
        if calendar or not targeted:
            return calendar
        return coarsest_calendar(targeted.leads, targeted.pair, targeted.codes(rows, "symbol"))

    if not wanted.any() and "horizon" in rows:
        # The column rules. A calendar that agrees with it can count the horizons of new forecasts.
        agrees = calendar or (targeted and _agrees(rows, targeted, fitting()))
        timed = Timed(rows, fitting() if agrees else None)
    elif targeted is None:
        timed = Timed(_with_horizons(rows, constant(horizon or USUAL_HORIZON, len(rows))), calendar)
    elif (
        not calendar
        and not targeted.has_several(rows, targeted.leads.issued)
        and (only := horizon or _usual_steps(rows, targeted, fitting()))
    ):
        timed = Timed(_with_horizons(rows, constant(only, len(rows))))
    elif found := fitting():
        timed = counted(rows, targeted, found)
        timed = replace(timed, notes=_on_holidays(timed.rows["horizon"], found))
    else:
        raise InputError(
            f"{rows['file'].iloc[0]}: the target times fit no calendar. Add a `horizon` column. "
            f"Or: {HOW_TO_SET}"
        )
    return _with_nowcasts(timed, ~wanted, fitting, has_actuals=has_actuals)


def _on_holidays(horizons: pd.Series, calendar: str) -> tuple[str, ...]:
    """A note if the furthest horizon is rare, as where a calendar counts days that data skips."""
    counts = horizons.value_counts()
    furthest = max(counts.index, key=lambda name: int(name) if name.isdigit() else 0)
    if 2 * counts[furthest] >= counts.max():
        return ()
    return (
        f"only {counts[furthest]:,} rows have the horizon {furthest} on the calendar `{calendar}`, "
        "which counts holidays and closed hours as steps. To count only the times that your data "
        "has, add a `horizon` column.",
    )


def _agrees(rows: pd.DataFrame, targeted: Targeted, calendar: str | None) -> bool:
    if calendar is None:
        return False
    named = _steps(rows["horizon"])[targeted.at]
    return bool((named == count_steps(targeted.leads, calendar).steps[targeted.pair]).all())


def _steps(horizons: pd.Series) -> Floats:
    """Each row's horizon as a number. NaN for a duration."""
    steps = pd.to_numeric(pd.Series(horizons.cat.categories), errors="coerce").to_numpy(float)
    return np.append(steps, np.nan)[horizons.cat.codes.to_numpy()]


def _usual_steps(rows: pd.DataFrame, targeted: Targeted, calendar: str | None) -> str | None:
    """The horizon of a log with a target for each issue, if holidays stretch some of its leads."""
    leads = targeted.leads
    if calendar is None:
        return USUAL_HORIZON
    steps, rows_with = np.unique(
        count_steps(leads, calendar).steps[targeted.pair], return_counts=True
    )
    # Forecasts that share a target were made at different horizons.
    if (len(steps) == 1 and targeted.at.all()) or targeted.has_several(rows, leads.target):
        return None
    return str(steps[rows_with.argmax()])


def _with_nowcasts(
    timed: Timed, named: Mask, fitting: Callable[[], str | None], *, has_actuals: bool
) -> Timed:
    """Say when the outcome of a forecast for the present or the past became known.

    Its target time cannot say, since the outcome would then be known as the forecast is issued.
    """
    rows = timed.rows
    horizons = rows["horizon"].cat
    past = [name for name in horizons.categories if not duration(name) and int(name) < 1]
    declared = named & (rows["horizon"].isin(past).to_numpy() if past else False)
    nowcast = declared
    if "target_time" in rows:
        ahead = (rows["target_time"] > rows["time"]).to_numpy()
        nowcast = (declared | rows["target_time"].notna().to_numpy()) & ~ahead
    if not nowcast.any():
        return timed
    known = rows.reindex(columns=["outcome_time"])["outcome_time"].to_numpy(US)
    undated = nowcast & np.isnat(known)
    # With no sign that a nowcast is meant, these are likelier fitted values or swapped columns.
    assumed = undated & (declared | has_actuals)
    reason = (
        "the target time is not after the time of issue. If it is a nowcast, give it an "
        "`outcome_time` or a `horizon` of 0 or less, or take outcomes from `--actuals`"
    )
    faults = timed.faults | {reason: undated & ~assumed}
    if not assumed.any() or (calendar := fitting()) is None:
        reason = "a nowcast needs an `outcome_time` column, or the setting `calendar`"
        return replace(timed, faults=faults | {reason: assumed})
    known = np.where(assumed, step_after(rows["time"].to_numpy(US), calendar), known)
    note = (
        f"{assumed.sum():,} nowcasts have no `outcome_time`, so their outcomes count as known no "
        f"earlier than one step ({calendar}) after they were issued."
    )
    return replace(
        timed, rows=rows.assign(outcome_time=known), faults=faults, notes=(*timed.notes, note)
    )
