"""A project's health, for a person or a probe. It never opens the warehouse."""

import os
import time
from pathlib import Path
from typing import Any

from trueband.artifact.aliases import check_aliases
from trueband.artifact.record import Artifact, Widening
from trueband.errors import InputError, RefusedError, TruebandError
from trueband.operations.actions import widening_text
from trueband.operations.reply import Reply
from trueband.registry.times import seconds
from trueband.registry.versions import Pointer, Registry, in_force
from trueband.settings.project import FILE_NAME, ProjectFolder
from trueband.settings.salvage import salvage_store
from trueband.steps import markers
from trueband.steps.health import problems, read_status, state_of
from trueband.steps.outbox import Outbox


def status(project: str | os.PathLike[str]) -> Reply:
    """Report what is live, the last check and refit, and each stream's state.

    `healthy` is false if there are any `problems`. Settings or a store that cannot be read are
    among those, and raise no error.

    Args:
        project: The project's folder.
    """
    document = _document(Path(project).resolve())
    return Reply(_text(document), document, 0 if document["healthy"] else RefusedError.exit_code)


def _document(folder: Path) -> dict[str, Any]:
    checked, outbox = read_status(folder / "status.json"), Outbox.read(folder)
    faults = []
    try:
        store = ProjectFolder.open(folder).store
    except InputError as error:
        if not (checked["error"] or (folder / FILE_NAME).exists()):
            raise
        store, faults = salvage_store(folder), [str(error)]
    pointer, live = Pointer(None), None
    try:
        registry = Registry(store)
        pointer, live = registry.pointer(), registry.live()
        faults += [pointer.fault] if pointer.fault else []
        faults += [] if live else ["No version is live. `trueband run` publishes the first."]
        faults += check_aliases(live.aliases, live.models) if live else []
    except TruebandError as error:
        faults.append(str(error))
    if live:
        checked["streams"] = [_as_served_now(it, live) for it in checked["streams"]]
    found = [marker.reason for marker in markers.abandoned(folder)[-1:]] + problems(checked)
    found += [fault for fault in faults if fault not in (checked["error"] or "")]
    # In a pause no outcome comes to renew a version, and none is expected.
    paused = any(stream["state"] == "paused" for stream in checked["streams"])
    if live and (checked["as_of"] or "") > live.stale_after and not (found or paused):
        found.append(f"Version {live.version} has been stale since {live.stale_after[:10]}.")
    found += outbox.problems()
    widening = in_force(live.widening, time.time()) if live else None
    refits = [stream["last_refit"] for stream in checked["streams"] if stream["last_refit"]]
    return {
        "healthy": not found,
        "state": state_of(checked),
        "version": pointer.version,
        "version_as_of": live and live.as_of,
        "served_as_stale": bool(live and time.time() > seconds(live.stale_after)),
        "pinned": pointer.pinned,
        "pinned_models": dict(pointer.pinned_models),
        "provisional": any(it.fit.provisional for it in live.streams) if live else False,
        "widening": widening and widening.to_json(),
        "model_widenings": {
            model: it.to_json()
            for model, it in (live.model_widenings if live else {}).items()
            if in_force(it, time.time())
        },
        "last_check": checked["last_check"],
        "as_of": checked["as_of"],
        "last_refit": max(refits, key=lambda it: it["as_of"], default=None),
        "problems": found,
        "undelivered": [message.text for message in outbox.messages],
        "streams": checked["streams"],
    }


def _as_served_now(stream: dict[str, Any], live: Artifact) -> dict[str, Any]:
    """Allow for a rollback or a promotion that has removed or restored a stream since its check."""
    served = live.stream(stream["stream"]) is not None
    if stream["last_refit"] and not served:
        reason = f"Version {live.version} is live, and has no bands for it."
        return stream | {"state": "not served", "reason": reason}
    if served and stream["state"] == "not served":
        return stream | {"state": "no evidence", "reason": "It has gone live since the last check."}
    return stream


def _text(document: dict[str, Any]) -> str:
    lines = [f"State:      {document['state']}{'' if document['healthy'] else ', unhealthy'}"]
    if as_of := document["version_as_of"]:
        notes = ", pinned by a rollback" if document["pinned"] else ""
        notes += ", provisional" if document["provisional"] else ""
        notes += " (served as stale)" if document["served_as_stale"] else ""
        lines.append(f"Live:       version {document['version']}, as of {as_of[:10]}{notes}")
    if widening := document["widening"]:
        lines.append(f"Widened:    by {widening['factor']:g} until {widening['until']}")
    for model, widening in document["model_widenings"].items():
        lines.append(f"Widened:    {widening_text(Widening.from_json(widening), model)}")
    for model, version in document["pinned_models"].items():
        lines.append(f"Pinned:     model {model}, at version {version}, by a rollback")
    if document["last_check"]:
        lines.append(f"Last check: {document['last_check']} UTC, as of {document['as_of'][:10]}")
    if refit := document["last_refit"]:
        lines.append(f"Last refit: {refit['as_of'][:10]} ({refit['cause']})")
    lines += [f"  {it['stream']}: {it['state']}. {it['reason']}" for it in document["streams"]]
    return "\n".join([*lines, *(f"Problem: {problem}" for problem in document["problems"])])
