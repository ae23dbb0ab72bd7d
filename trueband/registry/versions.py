"""The registry: publish, promote, roll back, release and widen, and list what happened."""

import getpass
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import count, islice
from typing import Any

from trueband.artifact.codec import Json
from trueband.artifact.hashing import as_stored, content_hash, seal
from trueband.artifact.record import Artifact, Trigger, Widening
from trueband.errors import InputError, StoreError
from trueband.registry import history
from trueband.registry.document import CorruptError, numbered, numbers, read_version
from trueband.registry.history import Entry, State
from trueband.registry.listing import find_faults, list_versions, summarise
from trueband.registry.opening import open_store
from trueband.registry.store import ANY, Location
from trueband.registry.times import seconds, stamp

_ATTEMPTS = 50
_MAX_FACTOR = 100


@dataclass(frozen=True)
class Pointer:
    """What readers serve. `fault` says why, when that is a fallback from a damaged store."""

    version: int | None
    pinned: bool = False
    fault: str | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Publication:
    """`version` holds the candidate, and `published` is whether this call made it live.

    `held` says why it is not live, and `live` is what readers now serve.
    """

    version: int
    published: bool
    live: int | None
    held: str | None = None


class Registry:
    """The versions of one store: a folder, a project folder or an s3:// address."""

    def __init__(self, store: Location, clock: Callable[[], float] = time.time) -> None:
        self.store = open_store(store)
        self._clock = clock

    def pointer(self) -> Pointer:
        """Read which version is live, and whether it is pinned."""
        state = history.read_state(self.store)
        return Pointer(state.entry.live, state.entry.pinned, state.fault)

    def live(self) -> Artifact | None:
        """Read the live version, or the last good one if that is corrupt."""
        return history.read_state(self.store).artifact

    def read(self, version: int) -> Artifact:
        """Read one version, and check its hash."""
        return read_version(self.store, version)

    def versions(self, last: int | None = None) -> list[Json]:
        """List a summary of each version, or of the `last` ones, oldest first."""
        return list_versions(self.store, last)

    def history(self, last: int | None = None) -> list[Json]:
        """List who did what, when and why, oldest first."""
        entries = history.newest_first(self.store, history.read_head(self.store).entry)
        shown = ("sequence", "at", "who", "action", "version", "reason", "live", "pinned")
        return [{name: getattr(e, name) for name in shown} for e in islice(entries, last)][::-1]

    def verify_hashes(self) -> list[str]:
        """Read everything, and describe each file that is missing or altered."""
        return find_faults(self.store)

    def publish(
        self,
        candidate: Artifact,
        *,
        expected: Pointer,
        approval: bool = False,
        promote: bool = True,
        corrects: bool = False,
    ) -> Publication:
        """Write the candidate as a version, and make it live unless something holds it.

        A candidate with the live version's content writes nothing. A pin holds any other.

        Args:
            candidate: What `build_artifact` made.
            expected: The pointer when work on the candidate began. If it has moved, hold.
            approval: Hold a candidate that has a refit which the live version lacks.
            promote: False holds it in any case.
            corrects: Let it replace a version with a later `as_of`, because the source has taken
                back its newest rows.
        """
        candidate, recorded = as_stored(candidate), None
        for state in self._attempts():
            now, live = state.entry, state.artifact
            # Not `now.latest` on a retry: a rival may have recorded a number above ours.
            recorded = now.latest if recorded is None else recorded
            ordered = Widening.from_json(now.widening) if now.widening else None
            draft = _revised(candidate, expected.version, in_force(ordered, self._clock()))
            if live and now.live and live.content_hash == draft.content_hash:
                return Publication(now.live, False, now.live)
            held = _hold(state, draft, expected, approval, promote, corrects)
            # A pointer that moves by itself only moves to higher numbers.
            version, written = self._write(draft, now, reuse_above=0 if held else now.live or 0)
            if not held:
                reason = written.trigger.detail or written.trigger.cause
                if self._record(state, "publish", written, reason, **_move(now, written)):
                    return Publication(version, True, version)
            elif version <= recorded or self._record(state, "hold", written, held):
                return Publication(version, False, now.live, held)
        raise self._busy()

    def promote(self, version: int, reason: str | None = None) -> Pointer:
        """Make any version live, and lift the pin."""
        artifact = self.read(version)
        for state in self._attempts():
            move = {} if state.entry.live == version else _move(state.entry, artifact)
            unchanged = not move and not state.entry.pinned
            if unchanged or self._record(state, "promote", artifact, reason, pinned=False, **move):
                return Pointer(version)
        raise self._busy()

    def rollback(self, reason: str | None = None, to: int | None = None) -> Pointer:
        """Restore the intact version that was live before this one, or go back `to`, and pin it."""
        for state in self._attempts(repair=False):
            now = state.entry
            # Readers of a corrupt live version have fallen back already: that is the one to pin.
            fallen_back = now.live != state.head.entry.live
            start = now if fallen_back or to else history.before(self.store, now)
            while to and start.live not in (to, None):
                start = history.before(self.store, start)
            target, artifact, _ = history.last_good(self.store, start)
            if artifact is None or to not in (None, target.live):
                raise InputError(
                    f"Nothing to roll back to: no intact version{f' {to}' if to else ''} of "
                    f"{self.store.address} led up to the live one. "
                    "`trueband promote VERSION` makes any version live."
                )
            move = _move(now, artifact) | {"back": target.back, "pinned": True}
            if self._record(state, "rollback", artifact, reason, **move):
                return Pointer(target.live, pinned=True)
        raise self._busy()

    def release(self, reason: str | None = None) -> Pointer:
        """Lift the pin, so that the next publish may move the pointer again."""
        for state in self._attempts():
            if not state.entry.pinned or self._record(
                state, "release", state.artifact, reason, pinned=False
            ):
                return Pointer(state.entry.live)
        raise self._busy()

    def widen(self, factor: float, reason: str, until: str | date) -> Pointer:
        """Publish the live version again with its bands stretched. A pin moves with it."""
        if not (math.isfinite(factor) and 1 < factor <= _MAX_FACTOR):
            raise InputError(f"`factor` is {factor}. It must be above 1 and at most {_MAX_FACTOR}.")
        if not reason.strip():
            raise InputError("`reason` is empty. Say why the bands are widened.")
        if seconds(until) <= self._clock():
            raise InputError(f"`until` is {until}, which has passed. Times are UTC by default.")
        widening = Widening(factor=float(factor), reason=reason, until=stamp(seconds(until)))
        trigger = Trigger(cause="widening", detail=reason)
        for state in self._attempts():
            now, live = state.entry, state.artifact
            if live is None or all(stream.fit.anchor == "classes" for stream in live.streams):
                raise InputError(f"{self.store.address} has no live bands to widen.")
            if live.widening == widening:
                return Pointer(now.live, now.pinned)
            draft = _revised(replace(live, trigger=trigger), now.live, widening)
            version, written = self._write(draft, now, reuse_above=now.live or 0)
            if self._record(state, "widen", written, reason, **_move(now, written)):
                return Pointer(version, now.pinned)
        raise self._busy()

    def _attempts(self, repair: bool = True) -> Iterator[State]:
        """Yield the state, read afresh for each try at a conditional write, and repaired first."""
        for _ in range(_ATTEMPTS):
            state = history.read_state(self.store)
            if state.fault and repair:
                self._record(state, "repair", state.artifact, state.fault)
            else:
                yield state

    def _busy(self) -> StoreError:
        return StoreError(f"Other writers keep moving {self.store.address}. Try again.")

    def _write(self, draft: Artifact, now: Entry, reuse_above: int) -> tuple[int, Artifact]:
        """Store the draft under the next free number, unless an equal version is there."""
        index = f"contents/{draft.content_hash}"

        def equal(version: int) -> Artifact | None:
            with suppress(CorruptError):
                if (
                    version > reuse_above
                    and (found := self.read(version)).content_hash == draft.content_hash
                ):
                    return found
            return None

        hint = self.store.read(index)
        if hint and hint.data.isdigit() and (found := equal(int(hint.data))):
            return int(hint.data), found
        for version in count(now.latest + 1):
            stamped = replace(draft, version=version, published_at=stamp(self._clock()))
            digest, data = seal(stamped.to_json())
            # The index goes first, since it is only a hint: an orphan is then always found.
            self.store.write(index, str(version).encode(), ANY)
            if self.store.write(numbered("versions", version), data, None):
                break
            if found := equal(version):
                return version, found
        return version, replace(stamped, hash=digest)

    def _record(
        self, state: State, action: str, subject: Artifact | None, why: str | None, **changes: Any
    ) -> bool:
        before = state.entry
        version = subject.version if subject else None
        # Damage may have taken the newest entries, and with them the count of versions.
        stored = numbers(self.store, "versions") if state.fault else []
        entry = before._replace(
            sequence=before.sequence + 1,
            # Writers' clocks differ, and bisection needs order.
            at=max(stamp(self._clock()), before.at),
            who=_who(),
            action=action,
            version=version,
            reason=why,
            summary=summarise(subject) if subject else None,
            latest=max(before.latest, version or 0, *stored),
            **changes,
        )
        return history.append(self.store, state.head, entry)


def in_force(widening: Widening | None, now: float) -> Widening | None:
    """Return the widening, unless it has expired by `now`, in seconds since 1970."""
    return widening if widening and now < seconds(widening.until) else None


def _revised(artifact: Artifact, parent: int | None, widening: Widening | None) -> Artifact:
    draft = replace(artifact, parent=parent, widening=widening)
    return replace(draft, content_hash=content_hash(draft))


def _move(now: Entry, artifact: Artifact) -> dict[str, Any]:
    return {
        "live": artifact.version,
        "live_hash": artifact.hash,
        "widening": artifact.widening and artifact.widening.to_json(),
        "back": now.sequence if now.live else None,
    }


def _hold(
    state: State, draft: Artifact, expected: Pointer, approval: bool, promote: bool, corrects: bool
) -> str | None:
    """Say why the draft may not go live by itself, if it may not."""
    now, live = state.entry, state.artifact
    if now.pinned:
        return f"Version {now.live} is pinned by a rollback. `trueband release` lifts the pin."
    if Pointer(now.live, now.pinned) != expected:
        return f"The pointer moved to version {now.live} while this one was being made."
    if live and not corrects and seconds(draft.as_of) < seconds(live.as_of):
        return f"It is as of {draft.as_of}, and version {now.live} is newer ({live.as_of})."
    if approval:
        approved = {stream.name: stream.refit for stream in live.streams} if live else {}
        if any(approved.get(stream.name) != stream.refit for stream in draft.streams):
            return "A refit needs approval. `trueband promote VERSION` gives it."
    return None if promote else "It was written without being promoted."


def _who() -> str:
    try:
        return os.environ.get("TRUEBAND_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return "unknown"
