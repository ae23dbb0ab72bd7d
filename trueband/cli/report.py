"""`trueband report`: one HTML page on a project."""

from pathlib import Path

import click

from trueband.cli.command import Reply, command


@command
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Default: reports/report.html in the project.",
)
@click.option(
    "--stream",
    multiple=True,
    metavar="MODEL/HORIZON",
    help="A stream to draw (default: the three that most need a look). May be repeated.",
)
@click.option("--symbol", help="The symbol whose bands are drawn (default: the least covered).")
def report(project: Path, out: Path | None, stream: tuple[str, ...], symbol: str | None) -> Reply:
    """Write a self-contained HTML report: the verdict, and the evidence for it."""
    from trueband.operations import reporting

    return reporting.report(project, out, stream, symbol)
