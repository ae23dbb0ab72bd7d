"""Bands for a file of new forecasts, and a version as a table with the SQL that applies it."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from trueband.artifact.codec import Json
from trueband.errors import InputError
from trueband.inputs.compound_keys import has_columns
from trueband.inputs.names import folded
from trueband.inputs.read import read_requests
from trueband.inputs.table import Table
from trueband.inputs.write import check_output, write_table
from trueband.operations.reply import Reply
from trueband.operations.results import Applied
from trueband.operations.sources import Reading, header_of
from trueband.serving.calibration import Calibration
from trueband.serving.reader import load
from trueband.serving.sql_columns import Columns
from trueband.serving.sql_query import join_query
from trueband.serving.sql_table import rule_table
from trueband.settings.project import FILE_NAME, ProjectFolder
from trueband.settings.source import Source


def apply(
    project: Path,
    store: str,
    file: str,
    out: Path | None,
    *,
    coverage: float | None,
    quantiles: Sequence[float],
    shortfall: Sequence[float],
    model: str | None,
    horizon: str | None,
    issued: str | None,
    calendar: str | None,
    version: int | None,
    at: str | None,
    reading: Reading,
) -> Applied:
    """Band a file, reading it as the project reads its log, and write the result to `out`."""
    dated = {"horizon": horizon, "issued": issued, "calendar": calendar}
    calibration, requests = open_requests(
        project, store, file, out, version=version, at=at, reading=reading, **dated
    )
    rows = requests.accepted()
    added = calibration.band_columns(
        rows, coverage, model=model, horizon=horizon, quantiles=quantiles, shortfall=shortfall
    )
    if out and "band_set" in added and out.suffix.lower() not in (".parquet", ".pq"):
        added["band_set"] = added["band_set"].map(_json_list, na_action="ignore")
    bands = requests.output(added)
    if out:
        write_table(bands, out)
    counts, warnings = _cautions(calibration, rows, added)
    warnings += [f"{_rows(count)} left out as {why}." for why, count in requests.skipped.items()]
    for warning in warnings:
        logging.getLogger("trueband").warning("Warning: %s", warning)
    document: Json = {
        "out": out and str(out),
        "version": calibration.version,
        "rows": len(rows),
        **counts,
    }
    document["warnings"] = [*requests.notes(), *warnings, *filter(None, [calibration.notice])]
    done = f"Wrote {_rows(len(rows))} to {out}" if out else f"Banded {_rows(len(rows))}"
    return Applied.of(Reply(f"{done}, from version {calibration.version}.", document), bands=bands)


def open_requests(
    project: Path,
    store: str,
    file: str,
    out: Path | None,
    *,
    horizon: str | None,
    issued: str | None,
    calendar: str | None,
    version: int | None,
    at: str | None,
    reading: Reading,
) -> tuple[Calibration, Table]:
    """Load a version, and read a file of new forecasts for it, once `out` is known to be usable."""
    if out:
        check_output(out)
        if out.resolve() == Path(file).resolve():
            raise InputError(f"{out} is the input. Give --out another name.")
    calibration = load(store, version, at)
    settings = ProjectFolder.open(project).settings if (project / FILE_NAME).is_file() else None
    if settings and not calibration.document["config"].get("calendar"):
        calendar = calendar or settings.calendar
    source = reading.source(
        _like_the_log(file, settings.forecasts if settings else None, reading), "requests"
    )
    requests = read_requests(
        source, version=calibration.artifact, calendar=calendar, issued=issued, horizon=horizon
    )
    return calibration, requests


def _json_list(classes: list[str]) -> str:
    return json.dumps(classes, ensure_ascii=False)


def _rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"


def _like_the_log(file: str, log: Source | None, reading: Reading) -> Source:
    """The file, with the project's own column names wherever it has them too."""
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
    calibration: Calibration, rows: pd.DataFrame, added: pd.DataFrame
) -> tuple[dict[str, int], list[str]]:
    as_of = pd.Timestamp(calibration.artifact.as_of)
    counts = {
        flag: int(added[f"band_{flag}"].sum()) for flag in ("fallback", "stale", "provisional")
    }
    for flag in ("out_of_range", "extrapolated"):  # not every table has these
        counts[flag] = int(added.filter([f"band_{flag}"]).sum().sum())
    counts["before_as_of"] = int((rows["time"] < as_of).sum()) if "time" in rows else 0
    meanings = {
        "fallback": "an unseen symbol or regime, or no time or feature where the version reads "
        "one, so the pooled fallback was used.",
        "provisional": "a stream or symbol with few outcomes so far, so the band is provisional.",
        "stale": f"the version is stale (as of {as_of:%Y-%m-%d}). `trueband status` says why."
        if calibration.stale
        else "a stale symbol, whose outcomes have stopped. See the rows that have `band_stale`.",
        "extrapolated": "a level beyond what the data show, so the tail's shape is assumed.",
        "out_of_range": "a forecast far beyond the stream's past forecasts and outcomes. Check "
        "the unit of the rows that have `band_out_of_range`.",
        "before_as_of": f"dated before the version's as-of date, {as_of:%Y-%m-%d}. The version "
        "has seen later data, so do not judge coverage by these: use `trueband backtest`.",
    }
    return counts, [f"{_rows(count)}: {meanings[name]}" for name, count in counts.items() if count]


def export(
    store: str,
    out: Path,
    *,
    sql: Path | None,
    columns: Sequence[str],
    coverage: float | None,
    quantiles: Sequence[float],
    shortfall: Sequence[float],
    version: int | None,
) -> Reply:
    """Write a version as a table, with the SQL that joins it to a table of these `columns`."""
    artifact = load(store, version).artifact
    read = Columns.of(artifact, [name.strip() for name in columns] if columns else None)
    table = rule_table(artifact, coverage)
    query = join_query(artifact, read, coverage, quantiles, shortfall)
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
