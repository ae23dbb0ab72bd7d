"""Advances one stream to its as-of date: score what matured, and refit when that is due."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Ints, iso
from trueband.conformal.fitting import Fitter
from trueband.conformal.online import begin_walk
from trueband.conformal.table import Table
from trueband.pipeline.job import Job, Resume
from trueband.pipeline.kept import Kept, kept_bands
from trueband.pipeline.state import Memory, decode, encode
from trueband.policy.document import Document, stream_document
from trueband.policy.replay import Event, Replay, Trigger
from trueband.warehouse.checkpoints import StoredTable


@dataclass(frozen=True, eq=False)
class Advanced:
    """A stream at its new date, not yet gated or stored."""

    as_of: datetime
    document: Document
    memory: Memory
    fit: bytes | None  # None without a refit
    tables: list[StoredTable]
    scores: pd.DataFrame
    events: list[Event]
    drift: bool


def advance(job: Job, kept: Kept) -> Advanced:
    history, resume = job.history, job.resume
    fitter, last = Fitter(history, job.policy.recipe), job.step
    if resume is None:
        trigger = job.forced or Trigger("first")
        replay = Replay.start(fitter, job.policy, last, trigger, keep_tables=True)
    else:
        replay = _resumed(job, fitter, resume, kept)
        replay.advance(last, job.forced)
    tables, rows = replay.tables or {}, _scored_rows(replay, resume)
    arrived = replay.walk.arrivals.step[rows].max(initial=history.dates_by(last)[-1])
    document = stream_document(*job.stream, replay, tables[last])
    memory = Memory(
        symbols=list(history.symbols),
        regimes=list(history.regimes),
        classes=list(history.classes),
        design=fitter.design,
        progress=replay.progress,
        states=replay.walk.states,
        fingerprint=document["data"]["fingerprint"],
        last_outcome=max(iso(history.steps[arrived]), resume.memory.last_outcome if resume else ""),
    )
    refitted = any(event.kind == "refit" for event in replay.events)
    return Advanced(
        as_of=history.steps[last].item(),
        document=document,
        memory=memory,
        fit=encode(replay.walk.fit) if refitted else None,
        tables=[
            StoredTable(history.steps[step].item(), kept.now if resume else None, encode(table))
            for step, table in tables.items()
        ],
        scores=_scores(replay, rows),
        events=replay.events,
        drift=replay.drifted(),
    )


def _resumed(job: Job, fitter: Fitter, resume: Resume, kept: Kept) -> Replay:
    history = job.history
    walk = begin_walk(fitter, resume.fit, resume.arrivals)
    walk.resume(resume.memory.states)
    replay = Replay(walk, job.policy, resume.memory.progress, resume.step)
    replay.tables = {}
    times = np.array([stored.as_of for stored in resume.tables], "datetime64[us]")
    served = np.zeros(len(history.steps), np.int64)
    served[resume.step + 1 :] = kept.now or 0
    for step in range(int(np.searchsorted(history.steps, times[0])), resume.step + 1):
        stored = resume.tables[np.searchsorted(times, history.steps[step], side="right") - 1]
        table = decode(stored.offsets, Table).grown(len(history.symbols), len(fitter.cell_names))
        walk.apply(table, step)
        served[step] = stored.served_version or 0
    if served.any():
        replay.manual = kept_bands(job, served[history.issued], kept)
    return replay


def _scored_rows(replay: Replay, resume: Resume | None) -> Ints:
    rows = replay.walk.arrivals.between(resume.step + 1 if resume else 0, replay.step)
    return rows[np.flatnonzero(~np.isnan(replay.walk.lower[0, rows]))]


def _scores(replay: Replay, rows: Ints) -> pd.DataFrame:
    history, fitter, edges = replay.history, replay.fitter, replay.walk.fit.edges
    if not len(edges):
        edges = fitter.regimes.edges(history.matured(replay.step, replay.policy.window))
    regime = fitter.regimes.of_rows(rows, edges) - 1
    common = pd.DataFrame(
        {
            "symbol": pd.Categorical.from_codes(history.symbol[rows], pd.Index(history.symbols)),
            "time": history.time[rows],
            "scored_at": history.steps[replay.walk.arrivals.step[rows]],
            "live": rows >= replay.first_live,
            "regime": np.array([*fitter.regimes.names[1:], None])[regime],
            **{name: getattr(history, name)[rows] for name in ("prediction", "lower", "upper")},
            "outcome": fitter.outcome[rows],
        }
    )
    parts = []
    for level, coverage in enumerate(replay.policy.recipe.coverage):
        lower, upper = replay.live_bands(level, rows)
        parts.append(common.assign(coverage=coverage, band_lower=lower, band_upper=upper))
    return pd.concat(parts, ignore_index=True)
