"""Writes the HTML page on a project."""

from pathlib import Path

from trueband.operations.reply import Reply
from trueband.report.page import check_page
from trueband.report.project import write_report
from trueband.settings.project import ProjectFolder


def report(project: Path, out: Path | None, stream: tuple[str, ...], symbol: str | None) -> Reply:
    """Write the report to `out` or to the project's own place, drawing these streams."""

    if out:
        check_page(out)
    written = write_report(ProjectFolder.open(project), out, stream, symbol)
    return Reply(f"Wrote the report to {written}.", {"report": str(written)})
