"""Keeps the record: scores each matured forecast on the version that served it.

The record depends on the forecasts, their outcomes and the store's history alone. Each run works
out what it should hold, and scores only the rows that are new or no longer as they were.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

import numpy as np
import pandas as pd

from trueband.artifact.record import Artifact
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.raw import raw_band, raw_quantiles
from trueband.errors import InputError
from trueband.registry.document import CorruptError
from trueband.registry.versions import Registry
from trueband.serving.past import bounds, served_columns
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

Read = Callable[[int], Artifact]


def score(
    connection: Connection, ingested: Ingested, models: Mapping[str, Validated]
) -> tuple[str, ...]:
    """Bring the served scores of these models up to date. Returns warnings for a person."""
    registry = Registry(ingested.project.store)
    timeline = Timeline.read(connection, registry, ingested.policy.step_length)
    timeline.save(connection)
    if not (timeline.rows and models):
        return ()
    since = min(ingested.since(it.model) for it in models.values())
    requests = read_server_log(connection, ingested.project.served, since)
    read, warnings = lru_cache(maxsize=4)(registry.read), list[str]()
    for model, validated in models.items():
        issued = validated.issued
        served = {
            horizon: servings(Stream(model, horizon), own, timeline, requests)
            for horizon, own in issued.items()
        }
        warnings += list(_disowned(model, issued, served))[:1]
        wanted = pd.concat([_wanted(it, issued[it], served[it]) for it in issued])
        first = ingested.since(validated.model)
        missing = scores.retire_outdated(connection, model, ingested.batch, wanted, first)
        missing = missing.astype({"horizon": "str"}).merge(wanted.astype({"horizon": "str"}))
        scored: list[pd.DataFrame] = []
        # By version first, so that each is read once.
        for (version, horizon), rows in missing.groupby(["version", "horizon"]):
            stream = Stream(model, str(horizon))
            try:
                artifact = read(int(str(version)))
                scored += _scores(
                    artifact, stream, issued[stream.horizon], served[stream.horizon], rows
                )
            except (CorruptError, InputError) as error:
                warnings.append(
                    f"What version {version} served for {stream} is not scored. {error}"
                )
        if scored:
            scores.write_served(connection, model, ingested.batch, pd.concat(scored))
        warnings += score_declared(connection, ingested, validated, served, read)
    return tuple(warnings)


def _wanted(horizon: str, issued: Issued, served: Servings) -> pd.DataFrame:
    """List a stream's matured forecasts that a version served, with all that a score rests on."""
    history = issued.history
    rows = np.flatnonzero((served.version > 0) & ~np.isnan(issued.outcome))
    return pd.DataFrame(
        {
            "horizon": horizon,
            "row": rows,
            "symbol": pd.Categorical.from_codes(history.symbol[rows], pd.Index(history.symbols)),
            "time": history.time[rows],
            "scored_at": issued.scored_at[rows],
            "version": served.version[rows],
            "revision": issued.revision[rows],
            "outcome": issued.outcome[rows],
            "suspect": issued.suspect[rows],
        }
    )


def _scores(
    artifact: Artifact, stream: Stream, issued: Issued, served: Servings, wanted: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    """Band some of `_wanted` at each level that their version has. With none, they stay bare."""
    history, rows, record = issued.history, wanted["row"].to_numpy(), artifact.stream(str(stream))
    unit, clock = history.adjustment[rows], history.target_clock[rows]
    common = wanted.drop(columns="row").assign(
        target_clock=np.where(np.isnat(clock), history.outcome_time[rows], clock),
        regime=pd.Categorical.from_codes(
            history.regime[rows] - 1, pd.Index(history.regimes[1:], dtype="str")
        ),
        prediction=history.prediction[rows] * unit,
        **issued.slices_of(rows),
    )
    if record is None:
        yield common
        return
    levels = tuple(level.coverage for level in record.fit.levels)
    raw = raw_quantiles(history, levels)
    for coverage in levels:
        columns = served_columns(artifact, record, history, rows, served.moment[rows], coverage)
        lower, upper = _as_logged(bounds(history, rows, columns), rows, coverage, served)
        level = common.assign(coverage=coverage, band_lower=lower, band_upper=upper)
        if band := raw_band(raw, coverage):
            level = level.assign(lower=band[0][rows] * unit, upper=band[1][rows] * unit)
        yield level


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
