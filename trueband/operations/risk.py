"""The quantiles and shortfalls that a project served, with their tests and exceptions.

The record keeps bands. Any other level is read again from the version that served each row.
"""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import pandas as pd

from trueband.api import quantile_levels
from trueband.artifact.aliases import resolve
from trueband.conformal.known import KnownModel
from trueband.errors import InputError
from trueband.evaluation.risk import exceptions, summary, tail_tests
from trueband.horizon import horizon_name
from trueband.inputs.write import check_output, write_table
from trueband.inputs.zones import OFFSETS
from trueband.operations.arguments import end_of
from trueband.operations.reply import Reply
from trueband.operations.results import Risk
from trueband.registry.document import read_fits
from trueband.registry.versions import Registry
from trueband.serving.past import served_columns
from trueband.settings.moment import moment
from trueband.settings.project import ProjectFolder
from trueband.steps.served import Issued, servings
from trueband.steps.server_log import read_server_log
from trueband.steps.timeline import Timeline
from trueband.warehouse.connection import Connection, connect, sql, value
from trueband.warehouse.histories import model_history
from trueband.warehouse.known import Stream
from trueband.warehouse.staging import with_feature_columns

USUAL = (0.01,), (0.025,)  # the levels of Basel's value at risk and of its expected shortfall
SHOWN = 10  # exceptions in the text
_KEYS = ["model", "horizon", "symbol", "time", "version", "outcome"]
_NO_PRICES = pd.DataFrame(columns=["symbol", "time", "price"])


def risk(
    folder: Path,
    quantiles: float | Sequence[float] = (),
    shortfall: float | Sequence[float] = (),
    *,
    symbol: str | None = None,
    model: str | None = None,
    horizon: str | int | None = None,
    since: str | None = None,
    until: str | None = None,
    out: Path | None = None,
) -> Risk:
    """Test the tails that were served. `Project.risk` describes the arguments."""
    levels, tails = quantile_levels(quantiles), quantile_levels(shortfall, "shortfall")
    if not (levels or tails):
        levels, tails = USUAL
    if out:
        check_output(out)
    project = ProjectFolder.open(folder)
    if not project.warehouse.exists() or not (live := Registry(project.store).live()):
        raise InputError(f"{project.folder} has served nothing yet. `trueband run` starts it.")
    wanted: dict[str, object] = {
        "symbol": symbol,
        "horizon": None if horizon is None else horizon_name(horizon, nowcast=True),
        "since": moment(since, "since") or datetime.min,
        "until": end_of(until) or datetime.max,
    }
    with connect(project.warehouse) as connection:
        every = value(connection, "select list(distinct model) from served_scores") or []
        parts = [
            part
            for name in (every if model is None else [resolve(live, model)])
            for part in _served(connection, project, str(name), wanted, (*levels, *tails), tails)
        ]
    if not parts:
        raise InputError(
            "No forecast that was served a band has been scored, of those asked for. Leave out the "
            "symbol, model, horizon and dates, or run again once outcomes have come in. "
            "`trueband backtest --quantile` tests a replay."
        )
    rows = pd.concat(parts).sort_values(["time", "symbol", "model", "horizon"], ignore_index=True)
    if out:
        write_table(rows, out)
    tests, beyond = tail_tests(rows), exceptions(rows)
    document = {
        name: json.loads(table.to_json(orient="records", date_format="iso", double_precision=15))
        for name, table in (("tests", tests), ("exceptions", beyond))
    }
    lines = _described(rows, tests, beyond) + ([f"Wrote every row to {out}."] if out else [])
    return Risk.of(Reply("\n".join(lines), document), rows=rows, tests=tests, exceptions=beyond)


def _served(
    connection: Connection,
    project: ProjectFolder,
    model: str,
    wanted: dict[str, object],
    levels: Sequence[float],
    tails: Sequence[float],
) -> Iterator[pd.DataFrame]:
    """Yield a model's scored forecasts, by version and horizon, with the columns asked for."""
    found = connection.sql(sql("served_forecasts"), params=wanted | {"model": model})
    logged: pd.DataFrame = with_feature_columns(found.to_arrow_table()).to_pandas()
    if logged.empty:
        return
    logged = logged.astype(dict.fromkeys(OFFSETS.values(), "timedelta64[us]"))
    registry, policy = Registry(project.store), project.settings.policy(model)
    since = logged["time"].min().to_pydatetime()
    timeline = Timeline.read(connection, registry, policy.step_length, since)
    requests = read_server_log(connection, project.served, since)
    streams = {}
    for horizon, rows in logged.groupby("horizon"):
        stream = Stream(model, str(horizon))
        alone = KnownModel.of_one(stream.horizon, rows, _NO_PRICES)
        history = model_history(alone, policy).streams[stream.horizon]
        moments = servings(stream, Issued.of(rows, history, policy), timeline, requests).moment
        ordered = rows[_KEYS].iloc[history.position].reset_index(drop=True)
        streams[stream] = history, moments, ordered
    for version in sorted(logged["version"].unique()):
        artifact = read_fits(registry.store, int(version))
        for stream, (history, moments, ordered) in streams.items():
            own = ordered[ordered["version"] == version]
            if len(own) and (record := artifact.stream(str(stream))):
                at = own.index.to_numpy()
                columns = served_columns(
                    artifact, record, history, at, moments[at], quantiles=levels, shortfall=tails
                )
                yield own.join(
                    columns.filter(regex="^quantile|^shortfall|extrapolated").set_axis(at)
                )


def _described(rows: pd.DataFrame, tests: pd.DataFrame, beyond: pd.DataFrame) -> list[str]:
    first, last = rows["time"].iloc[[0, -1]]
    lines = [f"{len(rows):,} served forecasts, from {first:%Y-%m-%d} to {last:%Y-%m-%d}."]
    lines += summary(tests)
    if count := rows["band_extrapolated"].sum():
        lines.append(f"On {count:,} of them, a level lay beyond what the history could show.")
    if len(beyond):
        lines.append(f"The last {min(len(beyond), SHOWN)} of {len(beyond):,} exceptions:")
        shown = beyond.drop(columns="excess").tail(SHOWN)
        lines.append(shown.to_string(index=False, na_rep="", float_format="{:.4g}".format))
    return lines
