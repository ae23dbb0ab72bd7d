"""Accounts for every input row, and changes nothing."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from trueband.checking import check_sources
from trueband.inputs.table import time_text
from trueband.operations.reply import Reply
from trueband.operations.sources import Reading, chosen_source, given_settings
from trueband.settings.moment import moment
from trueband.settings.project import FILE_NAME, ProjectFolder, Settings


def check(
    project: Path,
    named: dict[str, str | None],
    reading: Reading,
    given: dict[str, Any],
    as_of: str | None,
) -> Reply:
    """Check a project's sources, or those `named` by kind, with the `given` settings on top."""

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
) -> ProjectFolder:
    """The project with the named sources in place of its own. With those, none need exist."""

    folder = folder.resolve()
    alone = any(named.values()) and not (folder / FILE_NAME).exists()
    settings = {} if alone else dict(ProjectFolder.open(folder).settings)
    chosen = {kind: chosen_source(named[kind], settings.get(kind), folder) for kind in named}
    settings |= reading.sources(chosen, folder) | given_settings(given, settings)
    checked = Settings.parse(settings)
    checked.refuse_unread_features()
    return ProjectFolder(folder, checked)
