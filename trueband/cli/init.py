"""`trueband init`: read the user's data and write the project's settings."""

from pathlib import Path
from typing import Any

import click

from trueband.cli.calibrating import feature_options, limit_options
from trueband.cli.command import Reply, command
from trueband.cli.reading import outcome_options, reading_options
from trueband.operations.sources import Reading


@command
@click.argument(
    "folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--forecasts", metavar="SRC", help="The forecast log: a file, folder, glob or URL.")
@click.option("--prices", metavar="SRC", help="Prices: a file, folder, glob or URL.")
@click.option("--horizon", help="Steps, or a duration such as 5d, to the outcome (default: 5).")
@click.option("--coverage", type=float, multiple=True, help="Repeatable (default: 0.8).")
@click.option("--method", help="The calibration method (default: adaptive).")
@click.option(
    "--by",
    multiple=True,
    metavar="COL",
    help="A column whose slices are watched and reported. Repeatable.",
)
@feature_options
@limit_options
@outcome_options
@reading_options
def init(
    project: Path,
    folder: Path | None,
    forecasts: str | None,
    prices: str | None,
    actuals: str | None,
    horizon: str | None,
    coverage: tuple[float, ...],
    method: str | None,
    reading: Reading,
    **options: Any,
) -> Reply:
    """Make a project from your data, or change the settings of one."""
    from trueband.operations import creating

    named = {"forecasts": forecasts, "prices": prices, "actuals": actuals}
    return creating.init(
        folder or project,
        named,
        reading,
        options,
        horizon=horizon,
        coverage=coverage,
        method=method,
    )
