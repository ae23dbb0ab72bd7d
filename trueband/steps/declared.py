"""Keeps the record of a project's totals and paths, and says where each one stands.

Each is a stream of its own, such as "total:book/5", scored on the version that served the last of
its forecasts. Like any score, it is made again when a forecast, an outcome or its settings change.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.record import Artifact
from trueband.errors import InputError, StoreError
from trueband.joint.cases import Cases, find_cases, horizons_of
from trueband.serving.past_together import served_bands
from trueband.settings.joint import Declared
from trueband.steps.ingest import Ingested
from trueband.steps.served import Servings
from trueband.steps.standing import Standing, verdict_entry
from trueband.steps.validate import Validated
from trueband.validation.finding import day
from trueband.warehouse import scores
from trueband.warehouse.connection import Connection
from trueband.warehouse.known import Stream
from trueband.watch.judge import Judgement, judge
from trueband.watch.windows import needed_since

Health = dict[str, Any]  # a stream's entry in status.json


def _coverage(ingested: Ingested, declared: Declared) -> float:
    return declared.section.coverage or ingested.policy_of(declared.model).recipe.coverage[0]


def score_declared(
    connection: Connection,
    ingested: Ingested,
    validated: Validated,
    served: Mapping[str, Servings],
    read: Callable[[int], Artifact],
) -> Iterator[str]:
    """Bring the scores of one model's totals and paths up to date. Yields warnings."""
    histories = {horizon: it.history for horizon, it in validated.issued.items()}
    for declared in (it for it in ingested.declared if it.model == validated.model.name):
        columns = {
            horizon: {
                **{
                    name: getattr(it, name)
                    for name in ("outcome", "scored_at", "revision", "suspect")
                },
                "served": served[horizon].version > 0,
                "version": served[horizon].version,
                "moment": served[horizon].moment,
            }
            for horizon, it in validated.issued.items()
        }
        try:
            cases = find_cases(declared, histories, columns)
        except InputError as error:
            yield str(error)
            continue
        coverage = _coverage(ingested, declared)
        wanted, since = _wanted(cases, declared, coverage), ingested.since(validated.model)
        missing = scores.retire_outdated(
            connection, declared.name, ingested.batch, wanted.drop(columns="moment"), since
        )
        if missing.empty:
            continue
        new = wanted.loc[np.sort(missing["row"])].assign(band_lower=np.nan, band_upper=np.nan)
        faults: list[str] = []
        for version, own in new.groupby("version"):
            try:
                artifact = read(int(str(version)))
                bands = served_bands(artifact, declared, histories, cases, own["moment"], coverage)
            except StoreError as error:  # a file may be restored, so the next run tries again
                new, faults = new.drop(own.index), [*faults, str(error)]
                continue
            new.loc[own.index, ["band_lower", "band_upper"]] = bands.bounds
            faults += bands.faults
        if faults:
            yield f"Some dates of {declared.name} are not scored. {faults[-1]}"
        new = new.drop(columns=["row", "moment"]).assign(coverage=coverage)
        scores.write_served(connection, declared.name, ingested.batch, new)


def _wanted(cases: Cases, declared: Declared, coverage: float) -> pd.DataFrame:
    """List the cases as sql/rescore.sql takes them. A `revision` is a hash of all behind a band."""
    members = cases.members
    last = (
        members.sort_values("moment", kind="stable").groupby("case")[["version", "moment"]].last()
    )
    behind = members[["symbol", "horizon", "revision", "outcome"]].astype({"outcome": "float32"})
    lots = pd.util.hash_pandas_object(behind, index=False)
    settings = zlib.crc32(f"{declared.model} {coverage} {declared.section.model_dump()}".encode())
    revision = ((lots % 2**31).astype(np.int64).groupby(members["case"]).sum() + settings) % 2**31
    suspect = members.groupby("case")["suspect"].any()
    table = cases.table.drop(columns=["start", "stop"]).join(last)
    return table.assign(horizon=cases.horizon, row=table.index, revision=revision, suspect=suspect)


def stand_declared(
    connection: Connection,
    ingested: Ingested,
    models: Mapping[str, Validated],
    watched: Mapping[Stream, Health],
    before: Mapping[str, Health],
) -> Iterator[tuple[Stream, Health, Standing, datetime | None]]:
    """Judge each total and path. Yields its stream, entry, standing and last judged date.

    Args:
        watched: The entries of the models' own streams.
        before: All entries of the last check, by name.
    """
    for declared in ingested.declared:
        own = {it.horizon: entry for it, entry in watched.items() if it.model == declared.model}
        if (validated := models.get(declared.model)) is None or not own:
            continue  # its model was refused or is waiting, and says so
        histories, fault = {name: it.history for name, it in validated.issued.items()}, None
        try:
            horizon = horizons_of(declared, histories)[-1]
        except InputError as error:
            horizon, fault = next(iter(own)), str(error)
        stream, target = Stream(declared.name, horizon), _coverage(ingested, declared)
        last, model = before.get(str(stream), {}), own.get(horizon, next(iter(own.values())))
        judged = datetime.fromisoformat(last["judged"]) if last.get("judged") else None
        standing, scored = _standing(connection, stream, validated, target, judged)
        health = verdict_entry(standing.judgement.of(horizon)) | {
            "stream": str(stream),
            "target": target,
            "last_refit": None,
            "stale_days": model["stale_days"],
            "judged": standing.through and standing.through.isoformat(),
            **dict.fromkeys(("refused", "refused_since", "stale_since")),
        }
        news = model.get("last_outcome")
        if fault:
            health |= {"state": "not served", "reason": fault}
        elif model["state"] in ("stale", "paused", "not served"):  # which its model has told of
            health |= {"state": model["state"], "reason": model["reason"]}
        elif (
            scored
            and news
            and datetime.fromisoformat(news) - scored > timedelta(model["stale_days"])
        ):
            health |= {
                "state": "stale",
                "reason": f"It was last scored on {day(scored)}. Each date since has lacked "
                "one of its forecasts, outcomes or bands.",
                "stale_since": last.get("stale_since")
                or ingested.as_of.isoformat(timespec="seconds"),
            }
        yield stream, health, standing, judged


def _standing(
    connection: Connection,
    stream: Stream,
    validated: Validated,
    target: float,
    judged: datetime | None,
) -> tuple[Standing, datetime | None]:
    """Judge one stream's scores. Also return the last date that has one."""
    dates, monitor = (
        scores.dates(connection, stream.model, validated.as_of),
        validated.policy.monitor,
    )
    if not len(dates):
        return Standing(Judgement(), {}, None), None
    since = pd.Timestamp(needed_since(dates, judged or dates[-1], monitor))
    rows = scores.read(connection, model=stream.model, horizon=stream.horizon, since=since)
    rows = rows[(rows["scored_at"] <= validated.as_of) & (rows["coverage"] == target)]
    sideless = [stream.horizon] if stream.model.startswith("path:") else []
    standing = Standing(judge(rows, monitor, target, sideless), {}, dates[-1].item())
    return standing, rows["scored_at"].max().to_pydatetime() if len(rows) else None
