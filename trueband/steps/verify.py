"""Checks a published version against the warehouse, by making it again from the data it knew."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd

from trueband.artifact.record import Artifact, StreamRecord
from trueband.errors import StoreError, TruebandError
from trueband.evaluation.splits import plan_stream
from trueband.replay import Progress, TooFewError
from trueband.replay.record import method_version
from trueband.settings.project import ProjectFolder
from trueband.steps.fit import begin_replay
from trueband.steps.resume import Schedule
from trueband.steps.validate import load_history
from trueband.warehouse import batches, checkpoints
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, connect


@dataclass(frozen=True)
class Verified:
    """What is wrong with a version, and the streams whose method has changed since it was made."""

    faults: list[str]
    not_recomputed: list[str]


def verify(project: ProjectFolder, artifact: Artifact) -> Verified:
    """Check the stored data behind a version, and replay each stream from its start."""
    faults, skipped, replayed = [], [], dict[tuple[str, int], dict[str, Progress]]()
    with _warehouse(project) as connection:
        made = [
            _checkpoint(connection, it, it.data.checkpoint if it.data else None)
            for it in artifact.streams
        ]
        if altered := batches.altered(connection, max(it.batch for it in made)):
            faults.append(
                "The warehouse no longer holds the data that it was fitted on: the rows of batch "
                f"{', '.join(map(str, altered))} have changed."
            )
        for record, checkpoint in zip(artifact.streams, made, strict=True):
            if checkpoint.record.fit != record.fit:
                faults.append(f"{record.name}: the warehouse has other offsets on record.")
            if not _can_recompute(checkpoint):
                skipped.append(record.name)
                continue
            run = checkpoint.model, checkpoint.batch
            if run not in replayed:
                replayed[run] = _replay(connection, checkpoint)
            again = replayed[run].get(record.horizon)
            if not (again and again.fit.is_close_to(record.fit)):
                faults.append(f"{record.name}: the rebuilt offsets differ from the published ones.")
    return Verified(faults, skipped)


def folds(project: ProjectFolder, record: StreamRecord) -> pd.DataFrame:
    """List the rows of each fold behind a stream's evidence."""
    if record.splits is None:  # a provisional stream, too short to split
        return pd.DataFrame(columns=["fold", "role", "symbol", "time", "model", "horizon"])
    with _warehouse(project) as connection:
        made = _checkpoint(connection, record, record.splits.checkpoint)
        times = made.since, made.known_at
        history = load_history(
            connection, made.model, (made.horizon,), made.settings, made.batch, *times
        )
    stream = made.settings.recipe.calibrator(history).streams[made.horizon]
    date = stream.history.date_at(made.known_at)
    plan = plan_stream(stream.history, date, made.settings, stream.rows_needed)
    if plan is None:
        raise TooFewError(f"The warehouse no longer has the rows that {record.name} was split on.")
    rows = plan.rows()[["fold", "role", "symbol", "time"]]
    return rows.astype({"role": str, "symbol": str}).assign(**made.stream._asdict())


@contextmanager
def _warehouse(project: ProjectFolder) -> Iterator[Connection]:
    if not project.warehouse.exists():
        raise StoreError(f"{project.warehouse} is missing, so no version can be rebuilt.")
    with connect(project.warehouse) as connection:
        yield connection


def _checkpoint(connection: Connection, record: StreamRecord, number: int | None) -> Checkpoint:
    made = checkpoints.read(connection, number)
    if made is None or str(made.stream) != record.name:
        raise StoreError(f"The warehouse has no record of how {record.name} was made.")
    return made


def _can_recompute(made: Checkpoint) -> bool:
    try:
        return made.method_version == method_version(made.settings)
    except TruebandError:  # a user's method that is no longer installed
        return False


def _replay(connection: Connection, made: Checkpoint) -> dict[str, Progress]:
    siblings, policy = checkpoints.siblings(connection, made), made.settings
    schedule, since = Schedule.of(siblings), checkpoints.earliest_since(connection, siblings)
    horizons = tuple(schedule.starts)
    history = load_history(
        connection, made.model, horizons, policy, made.batch, since, made.known_at
    )
    replay = begin_replay(history, policy, schedule, {})
    replay.advance(made.known_at)
    return replay.streams()
