"""`trueband risk`: how the served value at risk and expected shortfall have held."""

from pathlib import Path
from typing import Any

import click

from trueband.cli.command import Reply, command


@command
@click.option(
    "--quantile",
    "quantiles",
    type=float,
    multiple=True,
    metavar="LEVEL",
    help="Test the quantile at this level. May be repeated. With no level at all, 0.01.",
)
@click.option(
    "--shortfall",
    type=float,
    multiple=True,
    metavar="LEVEL",
    help="Test the mean beyond this level. May be repeated. With no level at all, 0.025.",
)
@click.option("--symbol", help="Default: all.")
@click.option("--model", help="A model or an alias (default: all).")
@click.option("--horizon", help="Default: all.")
@click.option("--since", metavar="TIME", help="The first date or time of issue.")
@click.option("--until", metavar="TIME", help="The last.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Where to write every row."
)
def risk(project: Path, since: str | None, until: str | None, **asked: Any) -> Reply:
    """Test the quantiles and shortfalls that were served, and list the exceptions."""
    from trueband.operations import risk as operation
    from trueband.operations.arguments import time_text

    first, last = time_text(since, "--since"), time_text(until, "--until")
    return operation.risk(project, since=first, until=last, **asked)
