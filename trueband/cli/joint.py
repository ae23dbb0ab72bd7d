"""`trueband total` and `path`: what a file's forecasts come to together."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.reading import calendar_option, reading_options
from trueband.cli.versions import VERSION, at_option, store_of, store_option

_OPTIONS = (
    click.argument("file"),
    click.option(
        "--out", type=click.Path(dir_okay=False, path_type=Path), help="A .parquet or .csv file."
    ),
    click.option("--coverage", type=float, help="Default: the version's first."),
    click.option("--model", help="The model or alias of rows that name none."),
    click.option(
        "--issued",
        metavar="TIME",
        help="When forecasts with only a target time were issued (default: the version's date).",
    ),
    calendar_option,
    click.option("--version", type=VERSION, help="A version (default: the live one)."),
    at_option,
    store_option,
)


def _file_options(body: Callable[..., Reply]) -> Callable[..., Reply]:
    for option in reversed(_OPTIONS):
        body = option(body)
    return body


def _levels(flag: str, name: str, what: str) -> Callable[[Any], Any]:
    text = f"Add {what} at this level. Repeat it for more."
    return click.option(flag, name, type=float, multiple=True, metavar="LEVEL", help=text)


@command
@_file_options
@click.option(
    "--weights", metavar="COL", help="The column of weights (default: weight, or else 1)."
)
@click.option(
    "--per",
    multiple=True,
    metavar="COL",
    help="Make a total for each value of this column, such as symbol or region. Repeatable.",
)
@click.option("--horizon", help="The horizon of rows that name none.")
@_levels("--quantile", "quantiles", "the quantile")
@_levels("--shortfall", "shortfall", "the mean beyond the quantile")
@reading_options
def total(project: Path, store: str | None, **options: Any) -> Reply:
    """Band the weighted sum of a file's forecasts."""
    from trueband.operations import joining

    return joining.total(project, store_of(project, store), **options)


@command
@_file_options
@reading_options
def path(project: Path, store: str | None, **options: Any) -> Reply:
    """Band each symbol's horizons so that the whole path holds."""
    from trueband.operations import joining

    return joining.path(project, store_of(project, store), **options)
