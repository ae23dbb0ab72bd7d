"""Words a run's alerts for a person, and hands them to the outbox."""

from collections.abc import Container
from typing import NamedTuple

from trueband.registry.versions import Publication, Registry
from trueband.settings.project import ProjectFolder
from trueband.steps.delivery import deliver
from trueband.steps.outbox import Outbox, editing
from trueband.warehouse import events
from trueband.warehouse.connection import connect

ADVICE = {
    "breach": "The monitor is already correcting the bands. To do more, `trueband widen`.",
    "held-out": "The version was not refused for this. Compare methods with `trueband backtest`.",
    "stale": "Check the feed with `trueband check`. If it is silent on purpose, declare that under "
    "[[pauses]]. If the model is gone, list it under `retired`.",
    "thin": "No refit has been possible since that date, and its offsets keep serving.",
    "refused": "Its last good offsets keep serving.",
    "not served": "Its requests fail until a version that holds it is live. See `trueband status`.",
}


class Notice(NamedTuple):
    """An alert in words. One that is about the whole project has no stream."""

    stream: str | None
    cause: str
    message: str


def what_is_live(version: int | None) -> str:
    return f"Version {version} is live." if version else "No version is live yet."


def worded(alert: events.Alert, publication: Publication, pinned: Container[str]) -> str:
    """Say what happened, what is live and what to do. `pinned` are the models that a pin holds."""
    advice, held = ADVICE.get(alert.cause, ""), publication.held
    if not held and alert.stream.model in pinned:
        held = "The model is pinned by a rollback. `trueband release --model` lifts the pin."
    if held and alert.cause == "breach":
        advice = f"The monitor's correction is not being served. {held}"
    return (
        f"{alert.stream}, {alert.as_of:%Y-%m-%d}, {alert.cause}: {alert.detail} "
        f"{what_is_live(publication.live)} {advice}"
    ).rstrip()


def tell(project: ProjectFolder, publication: Publication, pinned: Container[str]) -> list[Notice]:
    """Queue a run's alerts, send all that waits in the outbox, and return the new ones."""
    with connect(project.warehouse) as connection:
        raised = events.undelivered(connection)
    notices = [Notice(str(it.stream), it.cause, worded(it, publication, pinned)) for it in raised]
    with editing(project.folder) as outbox:
        for alert, notice in zip(raised, notices, strict=True):
            outbox.add(f"{alert.stream} {alert.as_of} {alert.cause}", notice.message)
        if asking := _approval(project, publication, outbox):
            notices.append(asking)
            outbox.add(f"approval {publication.version}", asking.message)
        # The warehouse lets go of an alert only once the outbox has it.
        if raised and outbox.save():
            with connect(project.warehouse, write=True) as connection:
                events.mark_delivered(connection)
        deliver(outbox)
    return notices


def _approval(project: ProjectFolder, publication: Publication, outbox: Outbox) -> Notice | None:
    """Ask once for each refit, although every day's version is held until it is approved."""
    if "approval" not in (publication.held or ""):
        return None
    version = publication.version
    streams = Registry(project.store).read(version).streams
    refits = [f"{it.name} {it.refit.as_of} {it.refit.cause}" for it in streams]
    if set(refits) <= set(outbox.approvals):
        return None
    outbox.approvals = refits
    message = (
        f"A refit waits for approval as version {version}. {what_is_live(publication.live)} "
        f"`trueband show {version}` describes it, and `trueband promote {version}` approves it."
    )
    return Notice(None, "approval", message)
