"""`load`: the live version, a given one or the one live at a time, and following a store."""

import logging
import os
import threading
import weakref
from collections.abc import Callable
from datetime import date

from trueband.errors import InputError, StoreError
from trueband.registry import history
from trueband.registry.document import read_version
from trueband.registry.opening import open_store
from trueband.registry.store import Location, Store
from trueband.registry.times import seconds
from trueband.serving.calibration import Calibration

POLL_SECONDS = 1.0
_log = logging.getLogger("trueband")


def load(
    store: Location,
    version: int | None = None,
    at: str | date | None = None,
    follow: bool = False,
) -> Calibration:
    """Open a published version for serving. By default it is the live one.

    Args:
        store: An artifact folder, a project folder or an s3:// address.
        version: The number of another version.
        at: Take the version that was live at this time (UTC unless it has a zone), with the
            clock stopped there.
        follow: Pick up new versions as they go live.

    Raises:
        StoreError: The store has no such version, or no intact one.
    """
    if (version is not None) + (at is not None) + bool(follow) > 1:
        raise InputError("Give at most one of `version`, `at` and `follow`.")
    if follow:
        return Following(store)
    opened = open_store(store)
    if version is not None:
        if not str(version).isdecimal():
            raise InputError(f"`version` is {version!r}, which is not a version number.")
        return Calibration(read_version(opened, int(version)))
    if at is not None:
        then = seconds(at)
        entry = history.entry_at(opened, then)
        return Calibration(read_version(opened, entry.live or 0, entry.live_hash), lambda: then)
    return _live(opened)


def _live(store: Store) -> Calibration:
    state = history.read_state(store)
    if state.artifact is None:
        held = "`trueband promote` makes a held version live" if state.entry.latest else None
        raise StoreError(
            f"{state.fault or ''} {store.address} has no live version: "
            f"{held or '`trueband run` publishes one'}.".lstrip()
        )
    calibration = Calibration(state.artifact)
    _notify(calibration, state.fault)
    return calibration


def _notify(calibration: Calibration, fault: str | None) -> None:
    notice = fault and f"{fault} Serving version {calibration.version}, the last good one."
    if notice and notice != calibration.notice:
        _log.warning("%s", notice)
    calibration.notice = notice


class Following(Calibration):
    """A calibration that a background thread keeps on the live version.

    Each call uses one version throughout. To use one for several calls, keep `current`.
    """

    def __init__(self, store: Location, poll_seconds: float = POLL_SECONDS) -> None:
        self._poll_seconds = poll_seconds
        self._store = open_store(store)
        self.current = _live(self._store)
        super().__init__(self.current.artifact)
        self.notice = self.current.notice
        self._start()
        _followers.add(self)

    def refresh(self) -> None:
        """Look at the store now. Whatever is wrong with it, the version in hand keeps serving."""
        with self._lock:
            try:
                entry, _, fault = history.read_head(self._store)
                if entry.live is None:
                    fault = fault or f"{self._store.address} has no live version."
                elif entry.live_hash != self.artifact.hash:
                    self.current = Calibration(
                        read_version(self._store, entry.live, entry.live_hash)
                    )
                    self._rules = self.current._rules
                    _log.info("Now serving version %s.", self.version)
            except Exception as error:  # nothing may end the thread, or go unreported
                fault = str(error)
            _notify(self, fault)

    def close(self) -> None:
        """Stop following. The version in hand stays usable."""
        _followers.discard(self)
        self._closed.set()

    def _start(self) -> None:
        self._lock, self._closed = threading.Lock(), threading.Event()
        arguments = (weakref.WeakMethod(self.refresh), self._closed, self._poll_seconds)
        threading.Thread(target=_poll, args=arguments, name="trueband-follow", daemon=True).start()


def _poll(
    method: "weakref.WeakMethod[Callable[[], None]]", closed: threading.Event, pause: float
) -> None:
    # The reference is weak, so that a follower which its owner has dropped ends its thread.
    while not closed.wait(pause) and (refresh := method()):
        refresh()
        del refresh


def _restart_followers() -> None:
    # Servers that load and then fork their workers keep neither threads nor safe connections.
    for follower in list(_followers):
        follower._store = open_store(follower._store.address)
        follower._start()


_followers: weakref.WeakSet[Following] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_followers)
