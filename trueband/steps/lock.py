"""One run at a time in a project. Others wait their turn."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

_log = logging.getLogger(__name__)


@contextmanager
def project_lock(folder: Path) -> Iterator[None]:
    """The system releases the lock if its holder is killed."""
    lock = FileLock(folder / ".trueband.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        _log.info("Another run is using %s. Waiting for it to end.", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
