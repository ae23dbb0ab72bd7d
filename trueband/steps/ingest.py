"""The step `ingest`: pulls the rolling window from the sources into a staged batch."""

import logging
from dataclasses import dataclass
from datetime import datetime

from trueband.artifact.record import Artifact
from trueband.conformal.arrays import Times
from trueband.errors import InputError, TruebandError
from trueband.memory import require_room
from trueband.registry.versions import Pointer, Registry
from trueband.settings.joint import Declared
from trueband.settings.moment import now
from trueband.settings.policy import Policy
from trueband.settings.project import ProjectFolder
from trueband.steps.losses import retire_absent
from trueband.steps.sources import Sources, keeping_secrets, read_sources, sources_signature
from trueband.steps.window import (
    EARLIEST,
    built_in_stream,
    day_length,
    history_start,
    is_retired,
    model_days,
)
from trueband.validation.dates import last_time
from trueband.validation.finding import counted, day
from trueband.warehouse import batches, checkpoints
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, connect
from trueband.warehouse.known import Stream

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a run was asked to do.

    Attributes:
        manual: Refit now, as `run` does. Only such a run may go back in time.
        as_of: What counts as known. By default the data's last date if `manual`, else the clock.
        accept_loss: Retire rows that the sources have lost, however many they are.
        hand_over: Leave a refit that drift calls for to the rerun that its event triggers.
    """

    manual: bool
    as_of: datetime | None = None
    accept_loss: bool = False
    hand_over: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """What the warehouse holds of one model."""

    name: str
    horizons: tuple[str, ...]
    days: Times  # on which it has forecasts; steps, where those are shorter
    heads: dict[str, Checkpoint]  # by horizon; empty for a fresh start
    refusal: TruebandError | None = None  # its new rows could not be read

    @property
    def cursor(self) -> datetime | None:
        """The last date that the model has been through."""
        return max((head.as_of for head in self.heads.values()), default=None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Ingested:
    """A staged batch, and where the project stood when the run began."""

    project: ProjectFolder
    request: Request
    declared: tuple[Declared, ...]
    policy: Policy  # with the calendar that the log was read on
    batch: int
    signature: str | None
    as_of: datetime
    rewound: bool  # as of a date that the project has passed, so the run leaves no trace on it
    models: dict[str, Model]
    registry: Registry
    pointer: Pointer
    live: Artifact | None

    @property
    def dated(self) -> bool:
        """Whether `as_of` was asked for or read off the clock, and is not where the data ends."""
        return self.request.as_of is not None or not self.request.manual

    @property
    def streams(self) -> list[Stream]:
        return [
            Stream(name, horizon)
            for name, model in self.models.items()
            for horizon in model.horizons or (self.policy.horizon,)
        ]

    def policy_of(self, model: str) -> Policy:
        """The policy with a model's own recipe, if it has one."""
        if model not in self.project.settings.recipes:
            return self.policy
        own = self.project.settings.policy(model)
        return own.model_copy(update={"calendar": self.policy.calendar})

    def since(self, model: Model) -> datetime:
        """Where a model's history must start, to go on from its cursor."""
        policy = self.policy_of(model.name)
        return history_start(model.days, model.cursor or self.as_of, policy, model.horizons)

    def __str__(self) -> str:
        return f"Batch {self.batch}, as of {day(self.as_of)}: {counted(len(self.models), 'model')}."


def ingest(project: ProjectFolder, request: Request) -> Ingested:
    """Stage the sources' new and changed rows, and retire those that they no longer have."""
    settings = project.settings
    assumed = settings.horizon if settings.forecasts else str(built_in_stream(settings))
    with connect(project.warehouse, write=True) as connection:
        batches.withdraw(connection)  # whatever a killed run left staged
        active = _streams(connection, project, assumed)
        heads = {it: head for it, head in checkpoints.heads(connection).items() if it in active}
        before = batches.last_pull(connection)
    passed = max((head.as_of for head in heads.values()), default=EARLIEST)
    going_back = request.manual and (request.as_of or passed) < passed
    resumed = not going_back and bool(heads)
    resumed = resumed and all(
        head.settings.window >= settings.policy(head.model).window for head in heads.values()
    )

    signature = sources_signature(project, request.as_of is not None)
    calendar = settings.calendar or before.calendar
    read = Sources(calendar=calendar)
    if signature is None or signature != before.signature or not resumed:
        floor = min(head.since for head in heads.values()) if resumed else EARLIEST
        cursors = {} if going_back else {it.model: head.as_of for it, head in heads.items()}
        with keeping_secrets(project):
            read = read_sources(project, floor, cursors, request.as_of, calendar)
        if signature != sources_signature(project, request.as_of is not None):
            raise BlockingIOError("The sources changed while they were being read. Try again.")
        require_room(max((len(it.rows) for it in read.pulled.values()), default=0))

    with connect(project.warehouse, write=True) as connection:
        batch = batches.stage(connection, None if read.names_horizons else assumed, read.calendar)
        compared = [str(stream) for stream in active if stream.model not in read.refusals]
        for kind, pulled in read.pulled.items():
            streams = compared if kind == "forecasts" else [""]
            used_until = None if request.accept_loss else passed
            if retired := retire_absent(connection, kind, batch, pulled, streams, used_until):
                _log.info("%s no longer has %s.", pulled.name, counted(retired, "stored row"))
            batches.merge(connection, kind, batch, pulled.rows)
        streams_now = _streams(connection, project, assumed)
        last = last_time(batches.stored_times(connection, kind) for kind in settings.sources())
    if last is None or not (streams_now or read.refusals):
        raise next(iter(read.refusals.values()), None) or InputError(
            "The sources have no rows to calibrate. `trueband check` shows what is read."
        )

    logged = {it.model for it in streams_now} | read.refusals.keys()
    settings.refuse_unknown_models(logged)

    if passed >= last + settings.step_length:  # the source has taken back its newest rows
        passed = last
    rewound = request.manual and (request.as_of or passed) < passed
    as_of = request.as_of or (last if request.manual else now())
    registry = Registry(project.store)
    return Ingested(
        project=project,
        request=request,
        declared=tuple(settings.declared(logged - set(settings.retired))),
        policy=settings.policy().model_copy(update={"calendar": read.calendar}),
        batch=batch,
        signature=signature,
        as_of=as_of if rewound else max(as_of, passed),
        rewound=rewound,
        models=_models(streams_now, {} if rewound else heads, read.refusals),
        registry=registry,
        pointer=registry.pointer(),
        live=registry.live(),
    )


def _streams(connection: Connection, project: ProjectFolder, assumed: str) -> dict[Stream, Times]:
    """List the streams that are not retired, each with the days on which it has forecasts."""
    settings, length = project.settings, day_length(project.settings)
    if settings.forecasts:
        found = batches.forecast_days(connection, assumed, length)
    else:
        found = {built_in_stream(settings): batches.days(connection, "prices", EARLIEST, length)}
    return {it: days for it, days in found.items() if len(days) and not is_retired(it, settings)}


def _models(
    streams: dict[Stream, Times],
    heads: dict[Stream, Checkpoint],
    refusals: dict[str, TruebandError],
) -> dict[str, Model]:
    models = {}
    for name in sorted({stream.model for stream in streams} | refusals.keys()):
        own = sorted(stream for stream in streams if stream.model == name)
        models[name] = Model(
            name=name,
            horizons=tuple(stream.horizon for stream in own),
            days=model_days([streams[it] for it in own]),
            heads={stream.horizon: heads[stream] for stream in own if stream in heads},
            refusal=refusals.get(name),
        )
    return models
