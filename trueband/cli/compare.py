"""`trueband compare`: two models side by side, on the rows that both have."""

from pathlib import Path
from typing import Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.forecast import model_options
from trueband.cli.progress import progress
from trueband.cli.reading import Reading, outcome_options, reading_options


@command
@click.argument("first", metavar="MODEL")
@click.argument("second", metavar="MODEL")
@click.option(
    "--on",
    type=click.Choice(["served", "policy", "backtest"]),
    help="The bands to compare (default: the first of these that both models have).",
)
@click.option("--since", metavar="DATE", help="Only forecasts issued from this date on.")
@click.option("--forecasts", metavar="SRC", help="Backtest this log, in place of the project's.")
@click.option("--prices", metavar="SRC", help="Its prices.")
@click.option("--horizon", help="For a backtest of a log that names none (default: 5).")
@click.option("--coverage", type=float, multiple=True, help="For a backtest. May be repeated.")
@click.option("--option", multiple=True, metavar="NAME=VALUE", help="Any other of its settings.")
@outcome_options
@reading_options
def compare(
    project: Path,
    first: str,
    second: str,
    on: str | None,
    since: str | None,
    option: tuple[str, ...],
    reading: Reading,
    **given: Any,
) -> Reply:
    """Set two models, or aliases, side by side on the rows that both have."""
    from trueband.operations import comparing

    named = {kind: given.pop(kind) for kind in ("forecasts", "prices", "actuals")}
    with progress("Comparing"):
        return comparing.compare(
            project,
            first,
            second,
            on=on,
            since=since,
            named=named,
            reading=reading,
            given=given | model_options(option),
        )
