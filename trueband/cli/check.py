"""`trueband check`: account for every input row, and change nothing."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueband.cli.calibrating import feature_options, given_settings
from trueband.cli.command import Reply, command
from trueband.cli.reading import Reading, chosen_source, outcome_options, reading_options
from trueband.settings.moment import moment

if TYPE_CHECKING:
    pass


@command
@click.option("--forecasts", metavar="SRC", help="Check this log in place of the project's.")
@click.option("--prices", metavar="SRC", help="Check these prices in place of the project's.")
@click.option("--as-of", metavar="DATE", help="What counts as known (default: the last date).")
@feature_options
@outcome_options
@reading_options
def check(
    project: Path,
    forecasts: str | None,
    prices: str | None,
    actuals: str | None,
    as_of: str | None,
    reading: Reading,
    **given: Any,
) -> Reply:
    """Show which rows are accepted, pending, repeated, rejected or suspect, and why."""
    from trueband.checking import check_sources
    from trueband.inputs.table import time_text

    named = {"forecasts": forecasts, "prices": prices, "actuals": actuals}
    checked = check_sources(_project(project, named, reading, given), moment(as_of, "--as-of"))
    findings, refusal = checked.findings, checked.refusal
    failed = [finding for finding in findings if not finding.passed]
    verdict = str(refusal or f"The data can be used as of {time_text(checked.as_of)}.")
    lines = []
    for kind, account in checked.accounts.items():
        lines += [f"{kind.capitalize()}: {account.table.name}", *account.described(), ""]
    lines.append(f"Expectations: {len(findings) - len(failed)} of {len(findings)} passed.")
    lines += [f"  {finding.severity.capitalize()}: {finding.message}" for finding in failed]
    document = {
        "ok": refusal is None,
        "verdict": verdict,
        "as_of": checked.as_of and time_text(checked.as_of),
        **{kind: account.document() for kind, account in checked.accounts.items()},
        "findings": [asdict(finding) for finding in failed],
    }
    return Reply("\n".join([*lines, verdict]), document, refusal.exit_code if refusal else 0)


def _project(
    folder: Path, named: dict[str, str | None], reading: Reading, given: dict[str, Any]
) -> "ProjectFolder":
    """The project with the named sources in place of its own. With those, none need exist."""
    from trueband.settings.project import FILE_NAME, ProjectFolder, Settings

    folder = folder.resolve()
    alone = any(named.values()) and not (folder / FILE_NAME).exists()
    settings = {} if alone else dict(ProjectFolder.open(folder).settings)
    chosen = {kind: chosen_source(named[kind], settings.get(kind), folder) for kind in named}
    settings |= reading.sources(chosen, folder) | given_settings(given, settings)
    checked = Settings.parse(settings)
    checked.refuse_unread_features()
    return ProjectFolder(folder, checked)
