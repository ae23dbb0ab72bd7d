"""Accounts for every row of a project's sources, and foresees what a run would make of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

import pandas as pd

from trueband.artifact.record import Bounds
from trueband.conformal.bounds import ModelBounds
from trueband.errors import InputError, RefusedError, TruebandError
from trueband.inputs.account import Account
from trueband.inputs.features import Features
from trueband.inputs.names import listed
from trueband.inputs.repeats import find_repeats
from trueband.inputs.table import time_text
from trueband.inputs.together import read_tables
from trueband.settings.policy import Policy
from trueband.settings.project import ProjectFolder
from trueband.validation.admission import admit, check_actuals, check_prices, settle
from trueband.validation.checks import suspected_splits
from trueband.validation.dates import last_time, outcomes_ahead, refuse_future_strays, stray_rows
from trueband.validation.finding import Finding, counted, locate
from trueband.validation.suites import Check
from trueband.validation.suspects import KeptOut, screen, suspect_prices
from trueband.warehouse.histories import model_history
from trueband.warehouse.known import Stream, known_in_memory

# A symbol has stopped once this many of the source's dates have passed without it.
SILENT_DATES = 10
MOST_MODELS = 10  # whose bounds are shown


@dataclass(frozen=True)
class Checked:
    """An account of each source, by kind, and the findings of a run's expectations."""

    accounts: dict[str, Account]
    as_of: datetime | None = None
    findings: list[Finding] = field(default_factory=list)
    refusal: TruebandError | None = None  # why a run would stop


def check_sources(project: ProjectFolder, as_of: datetime | None) -> Checked:
    """Read the sources and validate them as a run would, at `as_of` or where the data ends."""
    settings, accounts = project.settings, _accounts(project)
    tables = [account.rows for account in accounts.values()]
    try:
        if as_of is None:
            refuse_future_strays(tables)
        if "forecasts" in accounts and len(accounts["forecasts"].rows):
            accounts["forecasts"].table.require_outcomes(settings.prices, settings.actuals)
    except InputError as error:
        return Checked(accounts, refusal=error)
    until, findings = as_of or last_time(tables), []
    if until:
        for account in accounts.values():
            rows = account.rows
            account.add("pending", rows[rows["time"] > until], "dated after --as-of")
            account.notes += _stray_notes(rows)
        findings = _check_streams(accounts, project, until, as_of)
        findings += _check_shared(accounts, project, until)
    return Checked(accounts, until, findings, _refusal(accounts, findings))


def outcome_bounds(sources: Mapping[str, pd.DataFrame], policy: Policy) -> dict[str, Bounds]:
    """Find the bounds that each model's bands would have now, from the reader's rows by kind.

    A model's horizons forecast the same outcomes, so the one with the most rows stands for all.
    """
    rows = {kind: find_repeats(own).rows for kind, own in sources.items()}
    log, found = rows["forecasts"], {}
    largest = log.groupby(["model", "horizon"]).size().groupby("model").idxmax()[:MOST_MODELS]
    chosen = log[pd.MultiIndex.from_frame(log[["model", "horizon"]]).isin(largest)]
    for model, known in known_in_memory(
        chosen,
        rows.get("prices"),
        policy.target,
        datetime.max,
        rows.get("actuals"),
        calendar=policy.calendar,
    ):
        (history,) = model_history(screen(known, policy).known, policy).streams.values()
        if len(history.outcome_dates) and not history.classes:
            bounds = ModelBounds([history]).of(history, policy.recipe.build().infers_bounds)
            found[model] = bounds.record(len(history.dates) - 1)
    return found


def _accounts(project: ProjectFolder) -> dict[str, Account]:
    settings = project.settings
    tables = read_tables(
        settings.sources(),
        settings.horizon,
        settings.calendar,
        folder=project.folder,
        features=Features.of(settings, settings.by),
    )
    return {kind: Account.of(table) for kind, table in tables.items()}


def _refusal(accounts: dict[str, Account], findings: list[Finding]) -> TruebandError | None:
    if any(account.count("rejected") for account in accounts.values()):
        return InputError("A run would stop at the rejected rows.")
    if not all(len(account.rows) for account in accounts.values()):
        return InputError("A source has no rows.")
    if any(finding.severity == "critical" and not finding.passed for finding in findings):
        return RefusedError("The data fails a critical expectation.")
    return None


def _check_streams(
    accounts: dict[str, Account], project: ProjectFolder, until: datetime, as_of: datetime | None
) -> list[Finding]:
    """Sort the forecasts by what was known at `until`, and admit each stream.

    Unless that date was asked for as `as_of`, outcomes that are not due yet are checked too.
    """
    if not (log := accounts.get("forecasts")):
        return []
    policy, calendar = project.settings.policy(), log.table.calendar
    prices, actuals = (
        accounts[it].rows if it in accounts else None for it in ("prices", "actuals")
    )
    checks, screened, ahead = (
        dict[Stream, list[Check]](),
        list[KeptOut](),
        outcomes_ahead(log.rows, until),
    )
    for moment in dict.fromkeys([until, as_of]):
        models = known_in_memory(
            log.rows, prices, policy.target, moment, actuals, calendar=calendar
        )
        for model, known in models:
            for horizon in known if moment == until else ():
                log.add_stream(model, horizon, known[horizon].by_time())
            if moment == as_of:
                admitted = admit(known, policy, as_of=until, suites=project.suites, ahead=ahead)
                checks |= {Stream(model, it): own for it, own in admitted.checks.items()}
                screened += admitted.screened.streams.values()
    if screened:
        _account_for_suspects(accounts, screened)
    settled = zip(checks, settle(checks.values()), strict=True)
    return [replace(it, message=f"{name}: {it.message}") for name, own in settled for it in own]


def _account_for_suspects(accounts: dict[str, Account], streams: list[KeptOut]) -> None:
    suspects = pd.concat([it.suspects for it in streams])
    doubts = pd.concat([it.doubts for it in streams])
    for kind in accounts.keys() - {"prices"}:
        accounts[kind].add_suspects(suspects[suspects["source"] == kind])
        accounts[kind].add_suspects(doubts[doubts["source"] == kind], kept_out=False)
    if paused := sum(it.paused for it in streams):
        accounts["forecasts"].notes.append(
            f"The fit leaves out {counted(paused, 'outcome')} in short pauses of a kind that the "
            "feed had not shown before, such as a holiday."
        )


def _check_shared(
    accounts: dict[str, Account], project: ProjectFolder, until: datetime
) -> list[Finding]:
    """Check the prices and the actuals, which all streams share."""
    settings, findings, covered = project.settings, [], set()
    for kind in ("prices", "actuals"):
        if not (account := accounts.get(kind)):
            continue
        rows = account.rows[~(account.rows.filter(["time", "known_at"]) > until).any(axis=1)]
        covered |= set(rows["symbol"].unique())
        if len(rows) and kind == "prices":
            findings += check_prices(rows, as_of=until, gate=settings.gate, suites=project.suites)
            account.add_suspects(suspect_prices(rows, settings.policy()))
            account.notes += _price_notes(rows)
        elif len(rows):
            findings += check_actuals(rows, as_of=until, suites=project.suites)
    log = accounts.get("forecasts")
    if log and covered and (missing := sorted(set(log.rows["symbol"].unique()) - covered)):
        kinds = " or ".join(kind for kind in accounts if kind != "forecasts")
        log.notes.append(f"There are no {kinds} for {listed(missing)}.")
    return findings


def _stray_notes(rows: pd.DataFrame) -> list[str]:
    strays = stray_rows(rows).to_dict("records")
    return [f"Dated far from the other rows: {locate(row)}." for row in strays]


def _price_notes(rows: pd.DataFrame) -> list[str]:
    notes = [
        f"Looks like a spike or an unadjusted split: {locate(jump)} goes from "
        f"{jump['previous']:g} to {jump['price']:g}."
        for jump in suspected_splits(rows).to_dict("records")
    ]
    last = rows.groupby("symbol")["time"].max()
    recent = rows["time"].dt.normalize().drop_duplicates().nlargest(SILENT_DATES).min()
    return notes + [
        f"Prices, and so outcomes, stopped for {symbol} after {time_text(time)}."
        for symbol, time in last[last < recent].items()
    ]
