"""`trueband check`: account for every input row, and change nothing."""

from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.reading import Reading, chosen_source, reading_options
from trueband.errors import InputError, RefusedError
from trueband.inputs.names import listed
from trueband.settings.moment import moment

if TYPE_CHECKING:
    from trueband.inputs.account import Account
    from trueband.settings.project import Project
    from trueband.validation.finding import Finding

# A symbol has stopped once this many of the source's dates have passed without it.
SILENT_DATES = 10


@command
@click.option("--forecasts", metavar="SRC", help="Check this log in place of the project's.")
@click.option("--prices", metavar="SRC", help="Check these prices in place of the project's.")
@click.option("--as-of", metavar="DATE", help="What counts as known (default: the last date).")
@reading_options
def check(
    project: Path, forecasts: str | None, prices: str | None, as_of: str | None, reading: Reading
) -> Reply:
    """Show which rows are accepted, pending, repeated or rejected, and why."""
    from trueband.inputs.table import time_text

    opened = _project(project, forecasts, prices, reading)
    accounts = _accounts(opened)
    until = moment(as_of, "--as-of") or _last_time(accounts)
    findings = _examine(accounts, opened, until, dated=bool(as_of)) if until else []
    failed = [finding for finding in findings if not finding.passed]
    if any(account.count("rejected") for account in accounts.values()):
        code, verdict = InputError.exit_code, "A run would stop at the rejected rows."
    elif not all(len(account.rows) for account in accounts.values()):
        code, verdict = InputError.exit_code, "A source has no rows."
    elif any(finding.severity == "critical" for finding in failed):
        code, verdict = RefusedError.exit_code, "The data fails a critical expectation."
    else:
        code, verdict = 0, f"The data can be used as of {time_text(until)}."
    lines = []
    for kind, account in accounts.items():
        lines += [f"{kind.capitalize()}: {account.table.name}", *account.described(), ""]
    lines.append(f"Expectations: {len(findings) - len(failed)} of {len(findings)} passed.")
    lines += [f"  {finding.severity.capitalize()}: {finding.message}" for finding in failed]
    document = {
        "ok": code == 0,
        "as_of": until and time_text(until),
        **{kind: account.document() for kind, account in accounts.items()},
        "findings": [asdict(finding) for finding in failed],
    }
    return Reply("\n".join([*lines, verdict]), document, code)


def _project(
    folder: Path, forecasts: str | None, prices: str | None, reading: Reading
) -> "Project":
    """The project with the named sources in place of its own. With those, none need exist."""
    from trueband.settings.project import FILE_NAME, Project, Settings

    folder = folder.resolve()
    alone = (forecasts or prices) and not (folder / FILE_NAME).exists()
    settings = {} if alone else dict(Project.open(folder).settings)
    settings["forecasts"], settings["prices"] = reading.pair(
        chosen_source(forecasts, settings.get("forecasts"), folder),
        chosen_source(prices, settings.get("prices"), folder),
        folder,
    )
    return Project(folder, Settings.parse(settings))


def _accounts(project: "Project") -> "dict[str, Account]":
    from trueband.inputs.account import Account
    from trueband.inputs.read import read_forecasts, read_prices

    settings, folder, tables = project.settings, project.folder, {}
    log, prices = settings.forecasts, settings.prices
    if log:
        tables["forecasts"] = read_forecasts(log, folder=folder, horizon=settings.horizon)
    if prices:
        tables["prices"] = read_prices(prices, folder=folder)
    return {kind: Account.of(table) for kind, table in tables.items()}


def _last_time(accounts: "dict[str, Account]") -> datetime | None:
    """The last time at which something was issued, priced or found out."""
    times: list[Any] = []
    for account in accounts.values():
        rows = account.rows
        times += rows["time"].nlargest(1).tolist()
        if "outcome_time" in rows:
            answered = rows.filter(["outcome", "label"]).notna().any(axis=1)
            times += rows["outcome_time"][answered].dropna().nlargest(1).tolist()
    return max(times).to_pydatetime() if times else None


def _examine(
    accounts: "dict[str, Account]", project: "Project", as_of: datetime, dated: bool
) -> "list[Finding]":
    """Sort the rows by what was known at `as_of`, with a run's own SQL and expectations.

    Unless that was asked for (`dated`), outcomes that are still pending are checked too.
    """
    import pandas as pd

    from trueband.validation.checks import check_forecasts, check_prices
    from trueband.warehouse.known import known_in_memory

    settings, findings = project.settings, []
    rules: dict[str, Any] = {
        "as_of": pd.Timestamp(as_of),
        "gate": settings.gate,
        "suites": project.suites,
    }
    for account in accounts.values():
        account.add("pending", account.rows[account.rows["time"] > as_of], "dated after --as-of")
    log, prices = accounts.get("forecasts"), accounts.get("prices")
    if log:
        quotes = prices.rows if prices else None
        for stream, known in known_in_memory(log.rows, quotes, settings.target, as_of):
            if len(known.rows):
                log.add_stream(*stream, known.by_time())
        for stream, known in known_in_memory(
            log.rows, quotes, settings.target, as_of if dated else None
        ):
            if len(known.rows):
                found = check_forecasts(known.by_time(), **rules)
                findings += [replace(one, message=f"{stream}: {one.message}") for one in found]
    if prices and len(rows := prices.rows[prices.rows["time"] <= as_of]):
        findings += check_prices(rows, **rules)
        prices.notes += _price_notes(rows)
        if log and (
            unpriced := sorted(set(log.rows["symbol"].unique()) - set(rows["symbol"].unique()))
        ):
            log.notes.append(f"There are no prices for {listed(unpriced)}.")
    return findings


def _price_notes(rows: Any) -> list[str]:
    from trueband.inputs.table import time_text
    from trueband.validation.checks import suspected_splits
    from trueband.validation.finding import locate

    notes = [
        f"Looks like an unadjusted split: {locate(jump)} goes from {jump['previous']:g} to "
        f"{jump['price']:g}."
        for jump in suspected_splits(rows).to_dict("records")
    ]
    last = rows.groupby("symbol")["time"].max()
    recent = rows["time"].dt.normalize().drop_duplicates().nlargest(SILENT_DATES).min()
    return notes + [
        f"Prices, and so outcomes, stopped for {symbol} after {time_text(time)}."
        for symbol, time in last[last < recent].items()
    ]
