"""Pulls the rolling window from the sources into a staged batch."""

import hashlib
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pandas as pd

from trueband.errors import InputError, TruebandError
from trueband.inputs.sources import signature
from trueband.pipeline.reading import Sources, read_sources
from trueband.pipeline.window import EARLIEST, built_in_stream, history_start, is_retired
from trueband.settings.moment import now
from trueband.settings.project import Project
from trueband.warehouse import batches, checkpoints
from trueband.warehouse.batches import Extent
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import connect
from trueband.warehouse.known import Stream

OVERLAP = timedelta(days=92)  # a daily pull from a database looks this far back for revisions


@dataclass(frozen=True)
class Pull:
    """A staged batch, and what the run should make of it."""

    batch: int
    as_of: datetime
    dated: bool  # `as_of` was asked for, and is not just where the data ends
    signature: str | None
    since: dict[Stream, datetime]  # where each stream's history starts
    heads: dict[Stream, Checkpoint]  # empty when `rewound`
    rewound: bool  # as of a date that the project has already passed
    resumed: bool  # the warehouse already held all the history that the streams need
    refusals: dict[Stream, TruebandError]


def pull(project: Project, as_of: datetime | None, *, manual: bool, thorough: bool) -> Pull:
    """Only a `manual` run may go back in time. A `thorough` one rereads a database's window."""
    settings = project.settings
    assumed = settings.horizon if settings.forecasts else str(built_in_stream(settings))
    with connect(project.warehouse, write=True) as connection:
        batches.withdraw(connection)  # whatever a killed run left staged
        heads = checkpoints.heads(connection)
        heads = {stream: head for stream, head in heads.items() if not is_retired(stream, settings)}
        active = batches.extents(connection, assumed, _floor(heads))
        heads = {stream: head for stream, head in heads.items() if stream in active}
        before = batches.last_signature(connection)
        quoted = batches.price_extent(connection, _floor(heads))
    passed = max((head.as_of for head in heads.values()), default=EARLIEST)
    rewound = manual and as_of is not None and as_of < passed
    heads, as_of = ({}, as_of) if rewound else (heads, as_of and max(as_of, passed))
    resumed = bool(heads) and all(it.settings().window >= settings.window for it in heads.values())
    floor, current = _floor(heads) if resumed else EARLIEST, _signature(project)
    cursors = {stream: head.as_of for stream, head in heads.items()}

    read = Sources()
    if current is None or current != before or not resumed:
        daily = current is None and resumed and not thorough
        since = max(floor, _last_fitted(heads) - OVERLAP) if daily else floor
        read = read_sources(project, since, cursors, as_of or datetime.max)
        if current != _signature(project):
            raise BlockingIOError("The sources changed while they were being read. Try again.")
        pulled = {stream for stream in heads if stream not in read.refusals}
        _refuse_shrunk(read.log, [active[stream] for stream in pulled], passed)
        _refuse_shrunk(read.prices, [quoted] if quoted and heads else [], passed)
    with connect(project.warehouse, write=True) as connection:
        batch = batches.stage(connection, None if read.names_horizons else assumed)
        batches.merge_prices(connection, batch, read.prices)
        batches.merge_forecasts(connection, batch, read.log)
        extents = batches.extents(connection, assumed, floor)
        quoted = batches.price_extent(connection, floor) if settings.prices else None

    if quoted and not settings.forecasts:
        extents = {built_in_stream(settings): quoted}
    extents = {stream: it for stream, it in extents.items() if not is_retired(stream, settings)}
    if not extents and not read.refusals:
        raise InputError(
            "The sources have no rows to calibrate. `trueband check` shows what is read."
        )
    until = as_of or max([passed, *(_last_time(it) for it in (*extents.values(), quoted) if it)])
    starts = {
        stream: max(floor, history_start(it.days, cursors.get(stream, until), settings, stream))
        for stream, it in extents.items()
    }
    return Pull(
        batch, until, as_of is not None, current, starts, heads, rewound, resumed, read.refusals
    )


def _last_time(extent: Extent) -> datetime:
    """A mistyped year would carry the stream past every date that is still to come."""
    days: list[datetime] = extent.days.tolist()
    for before, day in pairwise([*days, extent.last_time]):
        if day > now() and day - before > timedelta(days=3 * 366):
            raise InputError(
                f"The data jumps from {before:%Y-%m-%d} to {day:%Y-%m-%d}, which is in the future. "
                "Correct that date, or give --as-of."
            )
    return extent.last_time


def _refuse_shrunk(rows: pd.DataFrame, stored: list[Extent], passed: datetime) -> None:
    """A source may drop its oldest rows, but one that has lost its newest is being written."""
    days = np.concatenate([[np.datetime64(EARLIEST)], *(extent.days for extent in stored)])
    used = days[days <= np.datetime64(passed)].max().item()
    if len(rows) and rows["time"].max() < used:
        raise InputError(
            f"{rows['file'].iloc[-1]} ends on {rows['time'].max():%Y-%m-%d}, but it has already "
            f"given rows for {used:%Y-%m-%d}. It may be half written. Run again once it is whole."
        )


def _floor(heads: dict[Stream, Checkpoint]) -> datetime:
    """Nothing before this time is needed again."""
    return min((head.since for head in heads.values()), default=EARLIEST)


def _last_fitted(heads: dict[Stream, Checkpoint]) -> datetime:
    """Forecasts after this time may still be waiting for their outcomes."""
    dates = (head.published()["refit"]["last_date"] for head in heads.values())
    return datetime.fromisoformat(min(dates))


def _signature(project: Project) -> str | None:
    settings = project.settings
    parts = [signature(it, project.folder) for it in (settings.forecasts, settings.prices) if it]
    read_as = settings.horizon, settings.forecaster.model_dump_json(), settings.retired
    return None if None in parts else hashlib.sha256(repr((parts, read_as)).encode()).hexdigest()
