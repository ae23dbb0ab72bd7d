"""The steps `validate`: check the staged batch, and give each model the history that it may use."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Times
from trueband.conformal.history import ModelHistory
from trueband.conformal.known import KnownModel
from trueband.replay import TooFewError
from trueband.settings.policy import Policy
from trueband.settings.schedule import why_paused
from trueband.steps.ingest import Ingested, Model, Request
from trueband.steps.resume import Resume, plan_resume
from trueband.steps.served import Issued
from trueband.steps.sources import LEADS
from trueband.validation.admission import (
    admit,
    check_actuals,
    check_prices,
    refuse_critical,
    settle,
)
from trueband.validation.dates import outcomes_ahead
from trueband.validation.finding import Finding, counted
from trueband.validation.screening import screen
from trueband.warehouse import batches
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, connect
from trueband.warehouse.histories import model_history
from trueband.warehouse.known import known, select


@dataclass(frozen=True)
class SharedFindings:
    """The expectations' results on the prices and actuals, which all models share."""

    findings: tuple[Finding, ...]

    def __str__(self) -> str:
        return _tally(self.findings)


@dataclass(frozen=True, eq=False)
class Feed:
    """What validation found out about one stream's data."""

    findings: tuple[Finding, ...]
    dead: str | None  # why the feed counts as dead, if it does
    due: Times  # when each row's outcome fell due
    overdue: Times  # the same, of the rows that still have none


@dataclass(frozen=True, kw_only=True, eq=False)
class Validated:
    """All that fitting a model needs. It holds no path or connection, so it can go to a worker."""

    model: Model
    request: Request
    policy: Policy
    as_of: datetime
    history: ModelHistory
    feeds: dict[str, Feed]  # by horizon
    resume: Resume
    issued: dict[str, Issued]  # by horizon

    def __str__(self) -> str:
        return _tally([finding for feed in self.feeds.values() for finding in feed.findings])


def validate_shared(ingested: Ingested) -> SharedFindings:
    """Check the prices and the actuals. A critical failure stops the whole run."""
    project, models, findings = ingested.project, ingested.models.values(), list[Finding]()
    since = min((ingested.since(it) for it in models if it.horizons), default=ingested.as_of)
    heads = [head for model in models for head in model.heads.values()]
    oldest = min(heads, key=lambda head: head.batch, default=None)
    for kind in ("prices", "actuals"):
        if kind in project.settings.sources():
            with connect(project.warehouse) as connection:
                rows = batches.stored_rows(connection, kind, since - LEADS[kind], ingested.as_of)
            if len(rows):
                as_of = pd.Timestamp(ingested.as_of)
                (fresh,) = _unchecked_since(rows, [slice(None)], [oldest])
                findings += (
                    check_prices(
                        rows,
                        as_of=as_of,
                        gate=ingested.policy.gate,
                        suites=project.suites,
                        since=fresh,
                    )
                    if kind == "prices"
                    else check_actuals(rows, as_of=as_of, suites=project.suites, since=fresh)
                )
    refuse_critical(findings)
    return SharedFindings(tuple(findings))


def validate(ingested: Ingested, name: str) -> Validated:
    """Check a model's rows, keep suspect values out, and find where its replay goes on from."""
    model = ingested.models[name]
    if model.refusal:
        raise model.refusal
    policy, since = ingested.policy_of(name), ingested.since(model)
    with connect(ingested.project.warehouse) as connection:
        ahead = timedelta(0)
        if len(model.horizons) > 1:
            ahead = outcomes_ahead(batches.stored_times(connection, "forecasts"), ingested.as_of)
        select(connection, model.name, model.horizons, ingested.batch, since)
        found = _known(connection, model.horizons, policy, ingested.as_of)
        _require_rows(found, ingested.as_of)
        # With no date asked for, a bad outcome is refused now, though it is too new to fit on.
        checked = found
        if not ingested.dated:
            checked = _known(connection, [*found], policy, datetime.max)
    feeds, screened = _admit(ingested, model, found, checked, ahead)
    del checked
    history = model_history(screened, policy)
    issued = Issued.of_model(found, history, policy)
    del found, screened
    with connect(ingested.project.warehouse) as connection:
        resume = plan_resume(connection, ingested, model, history)
        if resume.since < since:
            times = resume.since, ingested.as_of
            history = load_history(
                connection, model.name, model.horizons, policy, ingested.batch, *times
            )
    return Validated(
        model=model,
        request=ingested.request,
        policy=policy,
        as_of=ingested.as_of,
        history=history,
        feeds=feeds,
        resume=resume,
        issued=issued,
    )


def load_history(
    connection: Connection,
    model: str,
    horizons: tuple[str, ...],
    policy: Policy,
    batch: int,
    since: datetime,
    as_of: datetime,
) -> ModelHistory:
    """Load a model's history as it was known at a time after a batch, without suspect values."""
    select(connection, model, horizons, batch, since)
    found = _known(connection, horizons, policy, as_of)
    _require_rows(found, as_of)
    return model_history(screen(found, policy).known, policy)


def _known(
    connection: Connection, horizons: Sequence[str], policy: Policy, as_of: datetime
) -> KnownModel:
    return known(connection, horizons, policy.target, as_of, calendar=policy.calendar)


def _require_rows(found: KnownModel, as_of: datetime) -> None:
    if not found:
        raise TooFewError(f"There are no forecasts by {as_of:%Y-%m-%d}.")


def _admit(
    ingested: Ingested, model: Model, found: KnownModel, checked: KnownModel, ahead: timedelta
) -> tuple[dict[str, Feed], KnownModel]:
    """Check each horizon's `checked` rows, and screen those `found` for the fit."""
    policy, project = ingested.policy_of(model.name), ingested.project
    admitted = admit(
        checked,
        policy,
        as_of=pd.Timestamp(ingested.as_of),
        suites=project.suites,
        since=_unchecked_since(checked.rows, checked.spans, map(model.heads.get, checked)),
        ahead=ahead,
    )
    settled = settle(admitted.checks.values())
    for findings in settled:
        refuse_critical(findings)
    screened = admitted.screened if found is checked else screen(found, policy)
    paused = why_paused(project.settings.pauses, model.name, ingested.as_of, timedelta(0))
    due, late = found.rows["outcome_time"].to_numpy(), found.rows["overdue"].to_numpy(bool)
    feeds = {}
    for horizon, span, findings in zip(found, found.spans, settled, strict=True):
        told = tuple(it for it in findings if not (paused and it.expectation == "freshness"))
        feeds[horizon] = Feed(
            told, screened.streams[horizon].stale, due[span], due[span][late[span]]
        )
    return feeds, screened.known


def _unchecked_since(
    rows: pd.DataFrame, spans: Iterable[slice], heads: Iterable[Checkpoint | None]
) -> list[pd.Timestamp | None]:
    """Find the time of each span's first row that has changed, or become known, since its check."""
    times = [rows[name].to_numpy() for name in ("time", "outcome_time") if name in rows]
    latest, batch = np.fmax(times[0], times[-1]), rows["batch"].to_numpy()

    def first(span: slice, head: Checkpoint) -> pd.Timestamp:
        arrived = latest[span] > np.datetime64(head.as_of)
        fresh = times[0][span][(batch[span] > head.batch) | arrived]
        return pd.Timestamp(fresh.min() if len(fresh) else head.as_of)

    return [first(span, head) if head else None for span, head in zip(spans, heads, strict=True)]


def _tally(findings: "list[Finding] | tuple[Finding, ...]") -> str:
    failed = [finding.message for finding in findings if not finding.passed]
    passed = f"{len(findings) - len(failed)} of {counted(len(findings), 'expectation')} passed."
    return " ".join([passed, *failed])
