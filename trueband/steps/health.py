"""The verdict of the last check, kept in status.json for probes. It imports nothing heavy."""

import json
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from trueband.atomic import replacing
from trueband.errors import StoreError
from trueband.settings.moment import now

Status = dict[str, Any]
# From best to worst.
STATES = ("ok", "paused", "no evidence", "watch", "breach", "stale", "not served")
UNHEALTHY = ("breach", "stale", "not served")


def read_status(path: Path) -> Status:
    try:
        status: Status = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # the next check writes it anew
        return {"last_check": None, "as_of": None, "error": None, "streams": []}
    return status


def write_status(path: Path, status: Status) -> None:
    try:
        with _lock(path), replacing(path, draft=path.with_name(f".{path.name}.new")) as draft:
            draft.write_text(json.dumps(status, indent=2), encoding="utf-8")
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from None


def write_error(path: Path, error: str) -> None:
    """Add a failed run's error to the last verdict. The next good check clears it."""
    with _lock(path):
        write_status(path, read_status(path) | {"error": error})


def _lock(path: Path) -> BaseFileLock:
    """A run that fails before it has the project's lock writes here too."""
    return FileLock(path.with_name(f".{path.name}.lock"), is_singleton=True)


def state_of(status: Status) -> str:
    """The worst stream's state. A project whose checks have stopped is stale."""
    if status["last_check"] is None or not status["streams"]:
        return "no evidence"
    patience = timedelta(days=min(stream["stale_days"] for stream in status["streams"]))
    if now() - datetime.fromisoformat(status["last_check"]) > patience:
        return "stale"
    return max((str(stream["state"]) for stream in status["streams"]), key=STATES.index)


def problems(status: Status) -> list[str]:
    """Why a probe should fail, if it should."""
    found = [f"The last run failed: {status['error']}"] if status["error"] else []
    for stream in status["streams"]:
        if stream["state"] in UNHEALTHY:
            found.append(f"{stream['stream']}: {stream['state']}. {stream['reason']}")
        if stream["refused"]:
            found.append(f"{stream['stream']}: refused. {stream['refused']}")
    if not found and state_of(status) == "stale":
        found.append(f"No check has run since {status['last_check']} UTC. Is the schedule running?")
    return found
