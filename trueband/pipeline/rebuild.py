"""Rebuilds a published stream, or its splits, from the data as it was then known."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd

from trueband.errors import StoreError
from trueband.pipeline.advance import advance
from trueband.pipeline.evidence import split
from trueband.pipeline.job import Job, load_job, read_known
from trueband.pipeline.kept import Kept
from trueband.policy.document import Document
from trueband.policy.replay import Trigger
from trueband.registry.versions import Registry
from trueband.settings.project import Project
from trueband.warehouse import checkpoints
from trueband.warehouse.connection import connect
from trueband.warehouse.known import Stream

TOLERANCE = 1e-9  # relative; another machine may sum in another order


def rebuilt_faults(project: Project, stream: Document) -> list[str]:
    """How the stream differs from one made again from its checkpoint's parent and data."""
    job, now = _job(project, stream, stream["data"]["checkpoint"])
    again = advance(job, Kept.read(Registry(project.store), job, now)).document
    faults = []
    if again["data"]["fingerprint"] != stream["data"]["fingerprint"]:
        faults.append(
            f"{job.stream}: the warehouse no longer holds the data that it was fitted on."
        )
    if not _alike(again["fit"], stream["fit"]):
        faults.append(f"{job.stream}: the rebuilt offsets differ from the published ones.")
    return faults


def folds(project: Project, stream: Document) -> pd.DataFrame:
    """The rows of each fold behind the stream's evidence."""
    job, _ = _job(project, stream, stream["splits"]["checkpoint"])
    rows = split(job).rows()[["fold", "role", "symbol", "time"]]
    return rows.astype({"role": str, "symbol": str}).assign(**job.stream._asdict())


def _job(project: Project, stream: Document, number: int) -> tuple[Job, int | None]:
    """The checkpoint's job, and the version that was kept live while it ran."""
    name = Stream(stream["model"], stream["horizon"])
    if not project.warehouse.exists():
        raise StoreError(f"{project.warehouse} is missing, so no version can be rebuilt.")
    with connect(project.warehouse) as connection:
        made = checkpoints.read(connection, number)
        if made is None or made.stream != name:
            raise StoreError(f"{project.warehouse} has no record of how {name} was made.")
        policy, times = made.settings(), (made.since, made.known_at)
        found = read_known(connection, made.stream, policy, made.batch, *times)
        parent = checkpoints.read(connection, made.parent)
        job = load_job(connection, made.stream, policy, found, times, parent)
        kept = checkpoints.first_served(connection, made)
    return replace(job, forced=Trigger(made.forced) if made.forced else None), kept


def _alike(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_alike(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_alike, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=TOLERANCE)
    return bool(ours == theirs)
