"""The checks of a run. Each gives one finding an expectation, built-in ones first.

Those of a stream are left for `settle`, which runs the built-in ones of all streams at once.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from trueband.artifact.record import StreamRecord
from trueband.conformal.arrays import Bools
from trueband.conformal.known import KnownModel
from trueband.evaluation.readiness import FULL_DATES
from trueband.settings.policy import Gate
from trueband.validation import candidate, tables
from trueband.validation.finding import Finding
from trueband.validation.jumps import price_jumps, suspected_splits
from trueband.validation.suites import Check, built_in, run_user, settle, user_suites, warm
from trueband.validation.units import scale_switches, unit_switches

__all__ = [
    "check_actuals",
    "check_candidate",
    "check_forecasts",
    "check_prices",
    "check_splits",
    "settle",
    "suspected_splits",
    "warm",
]


def check_forecasts(
    known: KnownModel,
    *,
    as_of: datetime,
    gate: Gate,
    suites: Path | None,
    since: Sequence[datetime | None] | None = None,
    junk: Bools | None = None,
    ahead: timedelta = timedelta(0),
) -> list[list[Check]]:
    """Give the checks of each stream's window as known at `as_of`.

    A stream's single rows are checked from its `since` on. Units, completeness and the project's
    own suites look at the whole window, where units leave out the rows that are `junk`. Freshness
    allows for a log whose outcomes run `ahead` of its last issue.
    """
    if not (schema := _schema("forecasts", tuple(known.rows.columns))).passed:
        return [[schema] for _ in known]
    order = np.lexsort((known.rows["time"].to_numpy("M8[us]"), known.stream))
    if (np.diff(order) < 0).any():
        known = replace(known, rows=known.rows.iloc[order].reset_index(drop=True))
        junk = None if junk is None else junk[order]
    firsts = np.array(since or [None] * len(known), "M8[us]")
    new = np.flatnonzero(~(known.rows["time"].to_numpy("M8[us]") < firsts[known.stream]))
    fresh = known.rows if len(new) == len(known.rows) else known.rows.iloc[new]
    single = tables.forecast_rows(fresh, known.stream[new])
    derived = {
        "rows": [
            tables.part(single, slice(*ends)) for ends in pairwise(new.searchsorted(known.starts))
        ],
        "summary": tables.forecast_summaries(known, as_of, ahead),
        "units": unit_switches(known, gate.unit_switch, junk),
        "scale_units": scale_switches(known, gate.unit_switch),
    }
    checks, has_suites = [], bool(user_suites(suites, "forecasts"))
    for stream, horizon in enumerate(known):
        own = {name: each[stream] for name, each in derived.items()}
        users = run_user(suites, "forecasts", known[horizon].rows) if has_suites else []
        checks.append([schema, *built_in("forecasts", own, unit_switch=gate.unit_switch), *users])
    return checks


def check_prices(
    rows: pd.DataFrame,
    *,
    as_of: datetime,
    gate: Gate,
    suites: Path | None,
    since: datetime | None = None,
) -> list[Finding]:
    """Check prices as known at `as_of`. `since` is as in `check_forecasts`."""
    if not (schema := _schema("prices", tuple(rows.columns))).passed:
        return [schema]
    jumps = price_jumps(rows, gate.unit_switch)
    if since is not None:
        jumps.loc[jumps["time"] < since, "split_ratio"] = 1.0
    derived = {
        "rows": tables.price_rows(_from(rows, since)),
        "summary": pd.DataFrame([tables.freshness(rows["time"], as_of)]),
        # A row of ones stands for every price that did not jump, so that a pass is recorded too.
        "jumps": jumps if len(jumps) else pd.DataFrame({"unit_ratio": [1], "split_ratio": [1]}),
    }
    (findings,) = settle([built_in("prices", derived, unit_switch=gate.unit_switch)])
    return [schema, *findings, *run_user(suites, "prices", rows)]


def check_actuals(
    rows: pd.DataFrame, *, as_of: datetime, suites: Path | None, since: datetime | None = None
) -> list[Finding]:
    """Check actuals as known at `as_of`. They may be zero, negative, revised or still to come."""
    if not (schema := _schema("actuals", tuple(rows.columns))).passed:
        return [schema]
    latest = rows["known_at"].max() if "known_at" in rows else pd.NaT
    derived = {
        "rows": tables.actual_rows(_from(rows, since)),
        "summary": pd.DataFrame([tables.freshness(rows["time"], as_of, latest)]),
    }
    (findings,) = settle([built_in("actuals", derived)])
    return [schema, *findings, *run_user(suites, "actuals", rows)]


def check_splits(
    folds: pd.DataFrame, *, by_symbol: bool, embargo: int, suites: Path | None
) -> list[Check]:
    """Check folds: a row for each fold, role and symbol, with dates as whole numbers."""
    derived = {"folds": tables.fold_summary(folds, by_symbol)}
    tabled = built_in("splits", derived, embargo=embargo)
    return [*tabled, *run_user(suites, "splits", folds, embargo=embargo)]


def check_candidate(stream: StreamRecord, *, gate: Gate, suites: Path | None) -> list[Check]:
    """Check one stream of an artifact before it is published."""
    derived = candidate.tables(stream)
    fewest = FULL_DATES if gate.min_dates is None else gate.min_dates
    tabled = built_in("candidate", derived, min_dates=fewest)
    return [*tabled, *run_user(suites, "candidate", derived["offsets"], min_dates=fewest)]


@lru_cache
def _schema(kind: str, names: tuple[str, ...]) -> Finding:
    """Check the columns at once, since the other tables are made from them."""
    return settle([built_in(kind, {"schema": pd.DataFrame(columns=list(names))})])[0][0]


def _from(rows: pd.DataFrame, since: datetime | None) -> pd.DataFrame:
    return rows if since is None else rows[~(rows["time"] < since)]
