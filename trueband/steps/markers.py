"""A file for each run in progress, by which a run that was killed is found out.

The run holds a lock beside it, which the system releases however the run ends. A marker whose
lock is free has therefore lost its run. Markers are empty, so that a full disk has room for them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from trueband.errors import StoreError
from trueband.settings.moment import now

_NAME = ".trueband-%Y%m%dT%H%M%S"


@dataclass
class Marker:
    """A run that has not recorded how it ended."""

    path: Path
    kept: bool = False

    @property
    def lock(self) -> Path:
        return self.path.with_suffix(".lock")

    @property
    def reason(self) -> str:
        began = datetime.strptime(self.path.name.rpartition("-")[0], _NAME)
        return (
            f"The run that began at {began} UTC did not finish: it was killed, or ran out of "
            "memory or disk."
        )

    def keep(self) -> None:
        """Leave the marker behind, as the only record of a failure."""
        self.kept = True

    def remove(self) -> None:
        for path in (self.path, self.lock):
            path.unlink(missing_ok=True)


@contextmanager
def running(project: Path) -> Iterator[Marker]:
    """Mark a run as in progress."""
    marker = Marker(project / f"{now():{_NAME}}-{os.urandom(4).hex()}.run")
    lock = FileLock(marker.lock)
    try:
        lock.acquire()
        marker.path.touch()
    except OSError as error:
        raise StoreError(f"Cannot write to the project {project}: {error.strerror}.") from None
    try:
        yield marker
    finally:
        if not marker.kept:
            marker.path.unlink(missing_ok=True)
        lock.release()
        marker.lock.unlink(missing_ok=True)


def abandoned(project: Path) -> list[Marker]:
    """List the runs that ended without a word, oldest first."""
    found = []
    for marker in map(Marker, sorted(project.glob(".trueband-*.run"))):
        # A lock that is held is a Timeout, which is an OSError too.
        with suppress(OSError), FileLock(marker.lock, timeout=0):
            found += [marker] * marker.path.exists()  # it may have ended well just now
    return found
