"""`trueband apply`, `serve` and `export`: bands for a file, over HTTP, and in SQL."""

import os
from pathlib import Path
from typing import Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.reading import calendar_option, reading_options
from trueband.cli.versions import VERSION, at_option, store_of, store_option
from trueband.serving.reader import Following

_FILE = click.Path(dir_okay=False, path_type=Path)
_out_option = click.option("--out", required=True, type=_FILE, help="A .parquet or .csv file.")
_version_option = click.option("--version", type=VERSION, help="A version (default: the live one).")
_coverage_option = click.option("--coverage", type=float, help="Of the band (default: the first).")
_quantile_option = click.option(
    "--quantile",
    "quantiles",
    type=float,
    multiple=True,
    metavar="LEVEL",
    help="Add the quantile at this level, such as 0.01. Repeat it for more.",
)
_shortfall_option = click.option(
    "--shortfall",
    type=float,
    multiple=True,
    metavar="LEVEL",
    help="Add the mean beyond the quantile at this level, such as 0.025. Repeat it for more.",
)


@command
@click.argument("file")
@_out_option
@_coverage_option
@_quantile_option
@_shortfall_option
@click.option("--model", help="The model or alias of rows that name none.")
@click.option("--horizon", help="The horizon of rows that name none.")
@click.option(
    "--issued",
    metavar="TIME",
    help="When forecasts with only a target time were issued (default: the version's as-of date).",
)
@calendar_option
@_version_option
@at_option
@store_option
@reading_options
def apply(project: Path, store: str | None, **options: Any) -> Reply:
    """Add bands to a file of new forecasts."""
    from trueband.operations import applying

    return applying.apply(project, store_of(project, store), **options)


@command
@click.option("--host", default="127.0.0.1", help="Any but loopback needs TRUEBAND_TOKEN set.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), show_default=True)
@click.option(
    "--poll",
    default=1.0,
    type=click.FloatRange(0.01, 86400),
    help="Seconds (1) between looks for a new version.",
)
@click.option(
    "--log",
    is_flag=False,
    flag_value="",
    metavar="[FOLDER]",
    help="Keep a log of what is served, for the monitor (default: served/ in the project).",
)
@store_option
def serve(
    project: Path, host: str, port: int, poll: float, log: str | None, store: str | None
) -> Reply:
    """Serve the live version over HTTP, and follow it."""
    from trueband.serving import server
    from trueband.serving.served_log import ServedLog
    from trueband.settings.project import SERVED

    token = os.environ.get(server.TOKEN_VARIABLE, "").strip()
    server.check_exposure(host, token)
    following = Following(store_of(project, store), poll)
    served = None if log is None else ServedLog(Path(log) if log else project / SERVED)
    server.run(server.create_app(following, token, served), host, port)
    return Reply("", {"version": following.version})


@command
@_out_option
@click.option("--sql", type=_FILE, help="Where to write the query (default: OUT with .sql).")
@click.option("--columns", metavar="A,B", help="The columns of the table that the query will read.")
@_coverage_option
@_quantile_option
@_shortfall_option
@_version_option
@store_option
def export(project: Path, store: str | None, columns: str | None, **options: Any) -> Reply:
    """Write a version as a table, with the SQL join that applies it."""
    from trueband.operations import applying

    chosen = columns.split(",") if columns else ()
    return applying.export(store_of(project, store), columns=chosen, **options)
