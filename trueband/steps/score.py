"""Keeps the record: scores each matured forecast on the version that served it.

The record depends on the forecasts, their outcomes and the store's history alone. Each run works
out what it should hold, and scores only the rows that are new or no longer as they were.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.artifact.record import Artifact
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.raw import raw_band, raw_quantiles
from trueband.errors import InputError
from trueband.registry.document import CorruptError, read_fits
from trueband.serving.past import served_bounds
from trueband.steps.declared import score_declared
from trueband.steps.ingest import Ingested
from trueband.steps.served import Issued, Servings, servings
from trueband.steps.server_log import read_server_log
from trueband.steps.timeline import Timeline
from trueband.steps.validate import Validated
from trueband.validation.finding import counted, day
from trueband.warehouse import scores
from trueband.warehouse.connection import Connection
from trueband.warehouse.known import Stream


def score(
    connection: Connection, ingested: Ingested, models: Mapping[str, Validated]
) -> tuple[str, ...]:
    """Bring the served scores of these models up to date. Returns warnings for a person."""
    registry, live = ingested.registry, ingested.live
    since = min((ingested.since(it.model) for it in models.values()), default=ingested.as_of)
    timeline = Timeline.read(connection, registry, ingested.policy.step_length, since)
    timeline.save(connection)
    if not (timeline.rows and models):
        return ()

    @lru_cache(maxsize=4)
    def read(version: int) -> Artifact:
        return live if live and live.version == version else read_fits(registry.store, version)

    requests, warnings = read_server_log(connection, ingested.project.served, since), list[str]()
    for model, validated in models.items():
        issued = validated.issued
        served = {
            horizon: servings(Stream(model, horizon), own, timeline, requests)
            for horizon, own in issued.items()
        }
        warnings += list(_disowned(model, issued, served))[:1]
        wanted = pa.concat_tables([_wanted(it, issued[it], served[it]) for it in issued])
        first = ingested.since(validated.model)
        missing = scores.retire_outdated(connection, model, ingested.batch, wanted, first)
        scored: list[pa.Table] = []
        for version, horizon, rows in _by_version(missing, served):
            stream = Stream(model, horizon)
            try:
                scored += _scores(read(version), stream, issued[horizon], served[horizon], rows)
            except (CorruptError, InputError) as error:
                warnings.append(
                    f"What version {version} served for {stream} is not scored. {error}"
                )
        if scored:
            table = pa.concat_tables(scored, promote_options="default")
            scores.write_served(connection, model, ingested.batch, table.to_pandas())
        warnings += score_declared(connection, ingested, validated, served, read)
    return tuple(warnings)


def _wanted(horizon: str, issued: Issued, served: Servings) -> pa.Table:
    """List a stream's matured forecasts that a version served, as sql/rescore.sql takes them."""
    rows = np.flatnonzero((served.version > 0) & ~np.isnan(issued.outcome))
    return pa.table({"row": rows, **_basis(horizon, issued, served, rows)})


def _basis(horizon: str, issued: Issued, served: Servings, rows: Ints) -> dict[str, Any]:
    """Gather all that the scores of these rows rest on."""
    history = issued.history
    return {
        "horizon": _texts([horizon], np.zeros_like(rows)),
        "symbol": _texts(history.symbols, history.symbol[rows]),
        "time": history.time[rows],
        "scored_at": issued.scored_at[rows],
        "version": served.version[rows],
        "revision": issued.revision[rows],
        "outcome": issued.outcome[rows],
        "suspect": issued.suspect[rows],
    }


def _texts(names: Sequence[str | None], codes: Ints) -> pa.Array:
    return pa.array(names, pa.string()).take(codes)


def _by_version(
    missing: pd.DataFrame, served: Mapping[str, Servings]
) -> list[tuple[int, str, Ints]]:
    """Part the rows by version and horizon. In that order, each version is read once."""
    parts, row = [], missing["row"].to_numpy()
    for horizon, places in missing.groupby("horizon").indices.items():
        rows = np.sort(row[places])
        versions = served[str(horizon)].version[rows]
        parts += [(it, str(horizon), rows[versions == it]) for it in np.unique(versions).tolist()]
    return sorted(parts, key=lambda part: part[:2])


def _scores(
    artifact: Artifact, stream: Stream, issued: Issued, served: Servings, rows: Ints
) -> Iterator[pa.Table]:
    """Band some rows at each level that their version has. With none, they stay bare."""
    history, record = issued.history, artifact.stream(str(stream))
    unit, clock = history.adjustment[rows], history.target_clock[rows]
    common = _basis(stream.horizon, issued, served, rows) | {
        "target_clock": np.where(np.isnat(clock), history.outcome_time[rows], clock),
        "regime": _texts([None, *history.regimes[1:]], history.regime[rows]),
        "prediction": history.prediction[rows] * unit,
    }
    for name, values in issued.slices_of(rows).items():
        common[name] = pa.array(values, pa.string(), from_pandas=True)
    if record is None:
        yield pa.table(common)
        return
    levels = tuple(level.coverage for level in record.fit.levels)
    raw = raw_quantiles(history, levels)
    bands = served_bounds(artifact, record, history, rows, served.moment[rows])
    for coverage, own in zip(levels, bands, strict=True):
        lower, upper = _as_logged(own, rows, coverage, served)
        level = {"coverage": np.full(len(rows), coverage), "band_lower": lower, "band_upper": upper}
        if band := raw_band(raw, coverage):
            level |= {"lower": band[0][rows] * unit, "upper": band[1][rows] * unit}
        yield pa.table(common | level)


def _as_logged(band: Floats, rows: Ints, coverage: float, served: Servings) -> Floats:
    """Prefer the bounds that the server logged: a request may have said less than the log does."""
    if served.requests is None:
        return band
    own = served.requests[served.requests["coverage"] == coverage]
    logged = own.groupby("row")[["band_lower", "band_upper"]].last().reindex(rows).to_numpy(float).T
    return np.where(np.isnan(logged), band, logged)


def _disowned(
    model: str, issued: Mapping[str, Issued], served: Mapping[str, Servings]
) -> Iterator[str]:
    for horizon, own in served.items():
        if len(rows := np.flatnonzero(own.disowned)):
            history = issued[horizon].history
            first = (
                f"{history.symbols[history.symbol[rows[0]]]} {day(history.time[rows[0]].item())}"
            )
            yield (
                f"{Stream(model, horizon)}: the `band_version` of {counted(len(rows), 'forecast')} "
                f"is no version of this store, or one that had seen the outcome (first: {first}). "
                "They are scored on the version that was live when they were issued."
            )
