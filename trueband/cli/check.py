"""`trueband check`: account for every input row, and change nothing."""

from pathlib import Path
from typing import Any

import click

from trueband.cli.calibrating import feature_options
from trueband.cli.command import Reply, command
from trueband.cli.reading import outcome_options, reading_options
from trueband.operations.sources import Reading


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
    from trueband.operations import checking

    named = {"forecasts": forecasts, "prices": prices, "actuals": actuals}
    return checking.check(project, named, reading, given, as_of)
