"""The report of a project: its live version, and how the bands that were served have done."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trueband.artifact.codec import Json
from trueband.artifact.record import Artifact, StreamRecord
from trueband.errors import InputError
from trueband.registry.versions import Registry
from trueband.replay import Event
from trueband.report import horizons, verdict
from trueband.report.fans import served_fan
from trueband.report.horizons import Horizon
from trueband.report.page import write_page
from trueband.report.section import (
    DRAWN_STREAMS,
    LISTED_EVENTS,
    LISTED_MODELS,
    LISTED_STREAMS,
    fewest_dates,
    first_of_each_model,
    horizon_table,
    pictured,
    quantiles_pictured,
)
from trueband.report.track import Track, in_order
from trueband.settings.moment import now
from trueband.settings.policy import Monitor
from trueband.settings.project import ProjectFolder
from trueband.steps.health import STATES, read_status
from trueband.warehouse.connection import Connection, connect, frame, sql
from trueband.warehouse.known import Stream

LAST_DATES = 756
LIVE_LEVELS = 4
LISTED_HORIZONS = 6  # of those that need a person, where a table has them all
LAST_VERSIONS = 10
LAST_ENTRIES = 100


def write_report(
    project: ProjectFolder,
    out: Path | None = None,
    streams: Sequence[str] = (),
    symbol: str | None = None,
) -> Path:
    """Write a project's report as one HTML page, and return its path.

    Args:
        project: The project to report on.
        out: The page to write. By default, report.html among the project's reports.
        streams: The streams to draw. By default, those that most need a person.
        symbol: The symbol whose bands are drawn. By default, the least covered.
    """
    status, registry = read_status(project.status), Registry(project.store)
    live, versions = registry.live(), registry.versions(LAST_VERSIONS)
    newest = versions[-1] if versions else None
    # Whoever must approve a first version needs its evidence.
    waiting = newest and newest["status"] == "held"
    shown = live or (registry.read(newest["version"]) if newest and waiting else None)
    fitted = {it.name: it for it in (shown.streams if shown else ())}
    health = {it["stream"]: it for it in status["streams"]}
    names = sorted(fitted | health, key=lambda name: -verdict.severity(health.get(name)))
    _check_choice(fitted, streams, symbol)
    known = [fitted[name] for name in names if name in fitted]
    checked = first_of_each_model(Stream(it.model, it.horizon) for it in known if it.evidence)
    drawn = list(dict.fromkeys(streams)) or [str(it) for it in checked[:DRAWN_STREAMS]]
    models: dict[str, list[Horizon]] = {}
    for it in known:
        models.setdefault(it.model, []).append(Horizon.held_out(it, health.get(it.name)))
    models = {model: horizons.in_order(own) for model, own in models.items()}
    tabled = [model for model, own in models.items() if len(own) > 1][:LISTED_MODELS]
    targets = {it.model: it.fit.levels[0].coverage for it in known}
    sections = [_section(project, fitted[name], health.get(name), symbol) for name in drawn]
    if shown:
        _add_models(project, shown, sections, models, symbol)
    monitor = project.settings.monitor
    return write_page(
        out or project.reports / "report.html",
        "project.html",
        name=project.folder.name,
        written=now(),
        status=status,
        verdict=verdict.of_project(status, registry.pointer(), live, newest, monitor),
        version=shown,
        is_live=live is not None,
        monitor=monitor,
        streams=[
            (name, fitted.get(name), health.get(name))
            for name in _listed(names, [it.name for it in known if it.model in tabled], health)
        ],
        tables=[horizon_table(it, targets[it], models[it], "calibrated") for it in tabled],
        stream_count=len(names),
        sections=sections,
        versions=versions[::-1],
        actions=[
            entry
            for entry in registry.history(LAST_ENTRIES)[::-1]
            if entry["action"] not in ("publish", "hold")
        ],
        caps={"dates": LAST_DATES, "levels": LIVE_LEVELS, "entries": LAST_ENTRIES},
    )


def _listed(names: list[str], tabled: list[str], health: dict[str, Json]) -> list[str]:
    """Leave out the streams of a table over horizons, except the worst that need a person."""
    calm = max(STATES.index(state) for state in ("ok", "no evidence"))
    troubled = [name for name in tabled if verdict.severity(health.get(name)) > calm]
    left_out = set(tabled) - set(troubled[:LISTED_HORIZONS])
    return [name for name in names if name not in left_out][:LISTED_STREAMS]


def _add_models(
    project: ProjectFolder,
    version: Artifact,
    sections: list[Json],
    models: dict[str, list[Horizon]],
    symbol: str | None,
) -> None:
    """Give each section its model's number of horizons, and the model's first its quantiles."""
    seen = set()
    for section in sections:
        model, fan = section["model"], None
        own = models[model]
        section |= {"horizons": len(own), "quantiles": None}
        if model in seen:
            continue
        seen.add(model)
        shown = section["track"]["symbol"] if section["track"] else symbol or section["symbol"]
        if shown and project.warehouse.exists():
            with connect(project.warehouse) as connection:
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
    project: ProjectFolder, stream: StreamRecord, health: Json | None, symbol: str | None
) -> Json:
    monitor, name, fit, splits = project.settings.monitor, stream.name, stream.fit, stream.splits
    if stream.evidence is None or splits is None:
        advice = (
            "Its history is still too short." if fit.provisional else "`trueband run` makes it."
        )
        raise InputError(f"Stream {name} has no held-out evidence. {advice}")
    tracks, warm_up, events = list[Track](), None, list[Event]()
    if project.warehouse.exists():
        with connect(project.warehouse) as connection:
            tracks, warm_up = _tracks(connection, stream, monitor)
            events = _events(connection, stream)
    blocks = [_block("Live", tracks)] if tracks else []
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
        "health": health,
        "blocks": blocks,
        "warm_up": warm_up is not None,
        "track": track and pictured(name, track, events, monitor, classes, symbol),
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
    connection: Connection, stream: StreamRecord, monitor: Monitor
) -> tuple[list[Track], Track | None]:
    """Read the live bands of each level, and the warm-up while those are too few to draw."""

    def read(coverage: float, live: bool) -> Track | None:
        chosen = {"coverage": coverage, "live": live, "dates": LAST_DATES}
        keys = {"model": stream.model, "horizon": stream.horizon}
        rows = frame(connection, sql("report_scores"), keys | chosen)
        return Track.of_scores(rows, coverage) if len(rows) else None

    first, *others = [level.coverage for level in stream.fit.levels[:LIVE_LEVELS]]
    watched = read(first, live=True)
    tracks = [watched, *filter(None, (read(it, live=True) for it in others))] if watched else []
    enough = watched and len(watched.dates) > fewest_dates(monitor)
    return tracks, None if enough else read(first, live=False)


def _events(connection: Connection, stream: StreamRecord) -> list[Event]:
    query = """
        select as_of, kind, cause, detail from events
        where model = ? and horizon = ? order by as_of, kind
    """
    rows = connection.execute(query, [stream.model, stream.horizon]).fetchall()
    return [Event(np.datetime64(as_of), *rest) for as_of, *rest in rows]
