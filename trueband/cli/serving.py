"""`trueband apply`, `serve` and `export`: bands for a file, over HTTP, and in SQL."""

import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trueband.cli.command import Reply, command
from trueband.cli.reading import Reading, calendar_option, header_of, reading_options
from trueband.cli.versions import VERSION, at_option, store_of, store_option
from trueband.errors import InputError
from trueband.serving.calibration import Calibration
from trueband.serving.reader import Following, load

if TYPE_CHECKING:
    import pandas as pd

    from trueband.settings.source import Source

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


@command
@click.argument("file")
@_out_option
@_coverage_option
@_quantile_option
@click.option("--model", help="The model of rows that name none.")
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
def apply(
    project: Path,
    file: str,
    out: Path,
    coverage: float | None,
    quantiles: tuple[float, ...],
    model: str | None,
    horizon: str | None,
    issued: str | None,
    calendar: str | None,
    version: int | None,
    at: str | None,
    store: str | None,
    reading: Reading,
) -> Reply:
    """Add bands to a file of new forecasts."""
    from trueband.inputs.read import read_requests
    from trueband.inputs.write import check_output, write_table
    from trueband.settings.project import FILE_NAME, ProjectFolder

    check_output(out)
    if out.resolve() == Path(file).resolve():
        raise InputError(f"{out} is the input. Give --out another name.")
    calibration = load(store_of(project, store), version, at)
    settings = ProjectFolder.open(project).settings if (project / FILE_NAME).is_file() else None
    if settings and not calibration.document["config"].get("calendar"):
        calendar = calendar or settings.calendar
    source = reading.source(
        _like_the_log(file, settings.forecasts if settings else None, reading), "requests"
    )
    requests = read_requests(
        source, version=calibration.artifact, calendar=calendar, issued=issued, horizon=horizon
    )
    rows = requests.accepted()
    added = calibration.band_columns(
        rows, coverage, model=model, horizon=horizon, quantiles=quantiles
    )
    if "band_set" in added and out.suffix.lower() not in (".parquet", ".pq"):
        added["band_set"] = added["band_set"].map(_json_list, na_action="ignore")
    write_table(requests.output(added), out)
    counts, warnings = _cautions(calibration, rows, added)
    warnings += [f"{_rows(count)} left out as {why}." for why, count in requests.skipped.items()]
    for warning in warnings:
        logging.getLogger("trueband").warning("Warning: %s", warning)
    document = {"out": str(out), "version": calibration.version, "rows": len(rows)}
    return Reply(
        f"Wrote {_rows(len(rows))} to {out}, from version {calibration.version}.",
        document
        | counts
        | {"warnings": [*requests.notes(), *warnings, *filter(None, [calibration.notice])]},
    )


def _json_list(classes: list[str]) -> str:
    return json.dumps(classes, ensure_ascii=False)


def _rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"


def _like_the_log(file: str, log: "Source | None", reading: Reading) -> "Source":
    """The file, with the project's own column names wherever it has them too."""
    from trueband.inputs.compound_keys import has_columns
    from trueband.inputs.names import folded
    from trueband.settings.source import Source

    source = Source.parse({"source": file})
    if log is None or not Path(file).exists():
        return source
    # A column under our own name is found anyway, and looking for the others costs a second read.
    columns = {ours: theirs for ours, theirs in log.columns.items() if ours != theirs}
    if folded(columns.get("outcome_time")) == "ds":  # as older settings files name the target
        columns["target_time"] = columns.pop("outcome_time")
    if any(columns.values()):
        header = header_of(reading.source(source, "requests"), columns, Path())
        columns = {ours: it for ours, it in columns.items() if not it or has_columns(it, header)}
    kept = {"columns": columns, "timezone": log.timezone, "raw_coverage": log.raw_coverage}
    return source.model_copy(update=kept)


def _cautions(
    calibration: Calibration, rows: "pd.DataFrame", added: "pd.DataFrame"
) -> tuple[dict[str, int], list[str]]:
    import pandas as pd

    as_of = pd.Timestamp(calibration.artifact.as_of)
    counts = {
        flag: int(added[f"band_{flag}"].sum()) for flag in ("fallback", "stale", "provisional")
    }
    counts["out_of_range"] = int(added.filter(["band_out_of_range"]).sum().sum())  # sets have none
    counts["before_as_of"] = int((rows["time"] < as_of).sum()) if "time" in rows else 0
    meanings = {
        "fallback": "an unseen symbol or regime, or no time or feature where the version reads "
        "one, so the pooled fallback was used.",
        "provisional": "a stream or symbol with few outcomes so far, so the band is provisional.",
        "stale": f"the version is stale (as of {as_of:%Y-%m-%d}). `trueband status` says why.",
        "out_of_range": "a forecast far beyond the stream's past forecasts and outcomes. Check "
        "the unit of the rows that have `band_out_of_range`.",
        "before_as_of": f"dated before the version's as-of date, {as_of:%Y-%m-%d}. The version "
        "has seen later data, so do not judge coverage by these: use `trueband backtest`.",
    }
    return counts, [f"{_rows(count)}: {meanings[name]}" for name, count in counts.items() if count]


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
    from trueband.serving.served_log import FOLDER, ServedLog

    token = os.environ.get(server.TOKEN_VARIABLE, "").strip()
    server.check_exposure(host, token)
    following = Following(store_of(project, store), poll)
    served = None if log is None else ServedLog(Path(log) if log else project / FOLDER)
    server.run(server.create_app(following, token, served), host, port)
    return Reply("", {"version": following.version})


@command
@_out_option
@click.option("--sql", type=_FILE, help="Where to write the query (default: OUT with .sql).")
@click.option("--columns", metavar="A,B", help="The columns of the table that the query will read.")
@_coverage_option
@_quantile_option
@_version_option
@store_option
def export(
    project: Path,
    out: Path,
    sql: Path | None,
    columns: str | None,
    coverage: float | None,
    quantiles: tuple[float, ...],
    version: int | None,
    store: str | None,
) -> Reply:
    """Write a version as a table, with the SQL join that applies it."""
    from trueband.inputs.write import write_table
    from trueband.serving.sql_columns import Columns
    from trueband.serving.sql_query import join_query
    from trueband.serving.sql_table import rule_table

    artifact = load(store_of(project, store), version).artifact
    read = Columns.of(artifact, [name.strip() for name in columns.split(",")] if columns else None)
    table, query = rule_table(artifact, coverage), join_query(artifact, read, coverage, quantiles)
    sql = sql or out.with_suffix(".sql")
    if sql.resolve() == out.resolve():
        raise InputError(f"{out} cannot hold both the table and the query.")
    write_table(table, out)
    sql.parent.mkdir(parents=True, exist_ok=True)
    sql.write_text(query, encoding="utf-8")
    written = {"out": str(out), "sql": str(sql), "rows": len(table), "columns": read.required}
    needs = f" that has {', '.join(read.required)}" if read.required else ""
    takes = f" It reads {', '.join(read.optional)} where the table has them." * bool(read.optional)
    return Reply(
        f"Wrote version {artifact.version} to {out}. Load it as the table trueband_rules, and "
        f"{sql} adds bands to a table `forecasts`{needs}.{takes}",
        {"version": artifact.version, **written, "optional_columns": read.optional},
    )
