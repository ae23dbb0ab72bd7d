"""The report of a project: its live version, and how the bands that were served have done."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from trueband.artifact.codec import Json
from trueband.artifact.record import Artifact, StreamRecord
from trueband.conformal.raw import unnamed_coverage
from trueband.errors import InputError
from trueband.registry.versions import Registry
from trueband.replay import Event
from trueband.report import horizons, verdict
from trueband.report.fans import served_fan
from trueband.report.horizons import Horizon
from trueband.report.page import write_page
from trueband.report.record import LAST_DATES, Record, known_shares, read_record, slice_table
from trueband.report.section import (
    DRAWN_STREAMS,
    LISTED_EVENTS,
    LISTED_MODELS,
    LISTED_STREAMS,
    VISIBLE,
    coverage_pictured,
    first_of_each_model,
    horizon_table,
    pictured,
    quantiles_pictured,
)
from trueband.report.track import Track, in_order
from trueband.settings.moment import now
from trueband.settings.policy import Monitor
from trueband.settings.project import ProjectFolder
from trueband.steps.alert import ALL_HORIZONS
from trueband.steps.health import STATES, read_status
from trueband.steps.outbox import Outbox
from trueband.warehouse.connection import Connection, connect, frame, sql
from trueband.warehouse.known import Stream
from trueband.watch.windows import FEWEST_DATES

SERVED_LEVELS = 4
LISTED_HORIZONS = 6  # of those that need a person, where a table has them all
LAST_VERSIONS = 10
LAST_ENTRIES = 100


def write_report(
    project: ProjectFolder,
    out: Path | None = None,
    streams: Sequence[str] = (),
    symbol: str | None = None,
    registry: Registry | None = None,
) -> Path:
    """Write a project's report as one HTML page, and return its path.

    Args:
        project: The project to report on.
        out: The page to write. By default, report.html among the project's reports.
        streams: The streams to draw. By default, those that most need a person.
        symbol: The symbol whose bands are drawn. By default, the least covered.
        registry: The project's, if one is open. It may have the live version at hand.
    """
    status, registry = read_status(project.status), registry or Registry(project.store)
    live, versions = registry.live(), registry.versions(LAST_VERSIONS)
    newest = versions[-1] if versions else None
    # Whoever must approve a first version needs its evidence.
    waiting = newest and newest["status"] == "held"
    shown = live or (registry.read(newest["version"]) if newest and waiting else None)
    fitted = {it.name: it for it in (_with_true_raw(shown) if shown else ())}
    health = {it["stream"]: it for it in status["streams"]}
    names = sorted(fitted | health, key=lambda name: verdict.urgency(health.get(name)))
    _check_choice(fitted, streams, symbol)
    known = [fitted[name] for name in names if name in fitted]
    firsts = first_of_each_model(Stream(it.model, it.horizon) for it in known if it.evidence)
    drawn = list(dict.fromkeys(streams)) or [str(it) for it in firsts[:DRAWN_STREAMS]]
    # The verdict tells of the models that most need a person, whichever are drawn.
    told = first_of_each_model(Stream(it.model, it.horizon) for it in known)[:DRAWN_STREAMS]
    models: dict[str, list[Horizon]] = {}
    for it in known:
        models.setdefault(it.model, []).append(Horizon.held_out(it, health.get(it.name)))
    models = {model: horizons.in_order(own) for model, own in models.items()}
    tabled = [model for model, own in models.items() if len(own) > 1][:LISTED_MODELS]
    targets = {it.model: it.fit.levels[0].coverage for it in known}
    monitor, as_of = (
        project.settings.monitor,
        datetime.fromisoformat(status["as_of"] or "9999-01-01"),
    )
    with connect(project.warehouse) if project.warehouse.exists() else nullcontext() as connection:
        chosen = {fitted[name].model: fitted[name] for name in (*map(str, told), *drawn)}
        records = {
            model: record
            for model, it in chosen.items()
            if connection and (record := read_record(connection, it, project.settings, as_of))
        }
        served = {
            model: _served(
                model,
                record,
                [health[it.name] for it in known if it.model == model and it.name in health],
                _events(connection, model) if model in tabled else None,
                monitor,
            )
            for model, record in records.items()
        }
        sections = [
            _section(connection, it, records.get(it.model), monitor, symbol)
            | {"health": health.get(it.name), "horizons": len(models[it.model])}
            for it in (fitted[name] for name in drawn)
        ]
        if shown:
            _add_quantiles(connection, shown, sections, models, symbol)
    tables = [horizon_table(it, targets[it], models[it], "calibrated") for it in tabled]
    for table in tables:
        # Horizons have outcomes on different dates, so their mean is not the verdict's figure.
        if recent := served.get(table["model"], {}).get("recent"):
            table["lines"][-1]["live"] = recent["coverage"]
    explained = {it["stream"] for own in served.values() for it in own["streams"]}
    undelivered = Outbox.read(project.folder).problems()
    return write_page(
        out or project.reports / "report.html",
        "project.html",
        name=project.folder.name,
        written=now(),
        status=status,
        verdict=verdict.of_project(
            status, registry.pointer(), live, newest, monitor, explained, undelivered
        ),
        served=served,
        model_count=len(models),
        visible=VISIBLE,
        version=shown,
        is_live=live is not None,
        monitor=monitor,
        streams=[
            (name, fitted.get(name), health.get(name))
            for name in _listed(names, [it.name for it in known if it.model in tabled], health)
        ],
        tables=tables,
        stream_count=len(names),
        sections=sections,
        versions=versions[::-1],
        actions=[
            entry
            for entry in registry.history(LAST_ENTRIES)[::-1]
            if entry["action"] not in ("publish", "hold")
        ],
        caps={"dates": LAST_DATES, "entries": LAST_ENTRIES},
    )


def _with_true_raw(version: Artifact) -> Iterator[StreamRecord]:
    """Yield a version's streams. Format 1 judged the one raw band at every level: undo that."""
    for stream in version.streams:
        if version.format > 1 or not stream.evidence:
            yield stream
            continue
        given = unnamed_coverage([it.coverage for it in stream.evidence.levels])
        levels = tuple(
            it if it.coverage == given else replace(it, raw=None) for it in stream.evidence.levels
        )
        yield replace(stream, evidence=replace(stream.evidence, levels=levels))


def _listed(names: list[str], tabled: list[str], health: dict[str, Json]) -> list[str]:
    """Leave out the streams of a table over horizons, except the worst that need a person."""
    calm = max(STATES.index(state) for state in ("ok", "no evidence"))
    troubled = [name for name in tabled if verdict.severity(health.get(name)) > calm]
    left_out = set(tabled) - set(troubled[:LISTED_HORIZONS])
    return [name for name in names if name not in left_out][:LISTED_STREAMS]


def _served(
    model: str, record: Record, streams: list[Json], events: list[Event] | None, monitor: Monitor
) -> Json:
    """Gather what a page says of a model's served bands.

    Args:
        streams: Its entries in status.json.
        events: Given if it needs a chart over all its horizons.
    """
    findings = verdict.findings(streams)
    judged = [it for it in streams if it["coverage"] is not None]
    gaps = pd.DataFrame([it["gap"] for it in streams if it.get("gap")])
    gap = None
    if len(gaps):
        own = gaps[gaps["first"] == gaps["first"].iloc[gaps["dates"].argmax()]]
        gap = dict(own.iloc[0]) | known_shares(own[["coverage", "policy_coverage"]].mean())
    name, target = f"{model}, over all horizons", record.target
    return {
        "streams": streams,
        "target": target,
        "classes": record.classes,
        "recent": record.recent(record.windows.long),
        "latest": record.recent(record.windows.short),
        "whole": record.whole(),
        "gap": gap,
        "gaps": record.gaps,
        "worst": next(iter(findings), None),
        "lowest": min(judged, key=lambda it: it["coverage"], default=None),
        "states": Counter(it["state"] for it in streams),
        "slices": slice_table(record, findings),
        "window": record.windows.long,
        "events": (events or [])[::-1][:LISTED_EVENTS],
        "event_count": len(events or []),
        "coverage": None
        if events is None
        else coverage_pictured(name, record.daily(), target, events, monitor, record),
    }


def _add_quantiles(
    connection: Connection | None,
    version: Artifact,
    sections: list[Json],
    models: dict[str, list[Horizon]],
    symbol: str | None,
) -> None:
    """Give each model's first section the charts of its quantiles."""
    for section in {it["model"]: it for it in sections[::-1]}.values():
        model, fan = section["model"], None
        own = models[model]
        shown = section["track"]["symbol"] if section["track"] else symbol or section["symbol"]
        if shown and connection:
            fan = served_fan(connection, version, model, [it.name for it in own], shown)
        section["quantiles"] = quantiles_pictured(model, own, "calibrated", fan)


def _check_choice(
    fitted: dict[str, StreamRecord], streams: Sequence[str], symbol: str | None
) -> None:
    for name in streams:
        if name not in fitted:
            known = ", ".join(list(fitted)[:10]) or "none yet"
            raise InputError(f"There is no stream {name}. The streams are: {known}.")
    if symbol and not any(symbol in it.fit.symbols for it in fitted.values()):
        raise InputError(
            f"No stream has the symbol {symbol}. Without --symbol, the worst is drawn."
        )


def _section(
    connection: Connection | None,
    stream: StreamRecord,
    record: Record | None,
    monitor: Monitor,
    symbol: str | None,
) -> Json:
    name, fit, splits = stream.name, stream.fit, stream.splits
    if stream.evidence is None or splits is None:
        advice = (
            "Its history is still too short." if fit.provisional else "`trueband run` makes it."
        )
        raise InputError(f"Stream {name} has no held-out evidence. {advice}")
    tracks, warm_up = _tracks(connection, stream, record) if connection else ([], None)
    events = _events(connection, stream.model, stream.horizon)
    blocks = [_block("Served", tracks)] if tracks else []
    held_out = stream.evidence.levels
    blocks.append(
        {
            "label": "Held out",
            "first": splits.holdout_start,
            "last": splits.holdout_end,
            "levels": held_out,
            "regimes": in_order(dict(held_out[0].regimes)),
        }
    )
    track, classes = warm_up or next(iter(tracks), None), fit.anchor == "classes"
    cells = [it for level in fit.levels for it in (level.pooled, *level.groups.values())]
    return {
        "name": name,
        "model": stream.model,
        "symbol": min(fit.symbols, default=None),
        "method": stream.method,
        "target": fit.levels[0].coverage,
        "classes": classes,
        "quantiles": None,
        "blocks": blocks,
        "warm_up": warm_up is not None,
        "track": track
        and pictured(name, track, events, monitor, classes, symbol, None if warm_up else record),
        "events": events[::-1][:LISTED_EVENTS],
        "event_count": len(events),
        "splits": splits,
        "refit": stream.refit,
        "saturated": any(cell.saturated for cell in cells),
    }


def _block(label: str, tracks: Sequence[Track]) -> Json:
    return {
        "label": label,
        "first": tracks[0].time.min(),
        "last": tracks[0].time.max(),
        "levels": [track.figures() for track in tracks],
        "regimes": in_order(tracks[0].by_regime()),
    }


def _tracks(
    connection: Connection, stream: StreamRecord, record: Record | None
) -> tuple[list[Track], Track | None]:
    """Read the served bands of each level, and the warm-up while those are too few to draw."""

    def read(coverage: float, served: bool) -> Track | None:
        since, until = record.dates[[0, -1]].tolist() if record else (datetime.min, datetime.max)
        chosen = {"coverage": coverage, "served": served, "since": since, "until": until}
        keys = {"model": stream.model, "horizon": stream.horizon}
        rows = frame(connection, sql("report_scores"), keys | chosen)
        return Track.of_scores(rows, coverage) if len(rows) else None

    first, *others = [level.coverage for level in stream.fit.levels[:SERVED_LEVELS]]
    watched = read(first, served=True) if record else None
    tracks = [watched, *filter(None, (read(it, served=True) for it in others))] if watched else []
    enough = watched and len(watched.dates) > FEWEST_DATES
    return tracks, None if enough else read(first, served=False)


def _events(connection: Connection | None, model: str, horizon: str | None = None) -> list[Event]:
    """Read the events of a model, or those of one horizon and of the model as a whole."""
    query = """
        select as_of, kind, cause, min(detail) from events
        where model = $1 and ($2 is null or horizon in ($2, $3))
        group by all order by all
    """
    rows = (
        connection.execute(query, [model, horizon, ALL_HORIZONS]).fetchall() if connection else []
    )
    return [Event(np.datetime64(as_of), *rest) for as_of, *rest in rows]
