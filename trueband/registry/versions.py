"""The registry: publish, promote, roll back, release and widen, and list what happened."""

import getpass
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import count, islice
from typing import Any

from trueband.errors import InputError, StoreError
from trueband.registry import history
from trueband.registry.document import (
    CorruptError,
    Document,
    content_hash,
    numbered,
    numbers,
    plain,
    read_version,
    seal,
)
from trueband.registry.history import Entry, State
from trueband.registry.listing import find_faults, list_versions, summarise
from trueband.registry.store import ANY, Location, open_store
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
        state = history.read_state(self.store)
        return Pointer(state.entry.live, state.entry.pinned, state.fault)

    def live(self) -> Document | None:
        """The live version, or the last good one if that is corrupt."""
        return history.read_state(self.store).document

    def read(self, version: int) -> Document:
        return read_version(self.store, version)

    def versions(self, last: int | None = None) -> list[Document]:
        """A summary of each version, or of the `last` ones, oldest first."""
        return list_versions(self.store, last)

    def history(self, last: int | None = None) -> list[Document]:
        """Who did what, when and why, oldest first."""
        entries = history.newest_first(self.store, history.read_head(self.store).entry)
        shown = ("sequence", "at", "who", "action", "version", "reason", "live", "pinned")
        return [{name: getattr(e, name) for name in shown} for e in islice(entries, last)][::-1]

    def verify_hashes(self) -> list[str]:
        """Read everything, and describe each file that is missing or altered."""
        return find_faults(self.store)

    def publish(
        self,
        candidate: Document,
        *,
        expected: Pointer,
        approval: bool = False,
        promote: bool = True,
    ) -> Publication:
        """Write the candidate as a version, and make it live unless something holds it."""
        candidate = plain(candidate)
        for state in self._attempts():
            now = state.entry
            widening = in_force(now.widening, self._clock())
            draft = candidate | {"parent": expected.version, "widening": widening}
            if state.document and state.document["content_hash"] == content_hash(draft):
                return Publication(state.document["version"], False, now.live)
            held = _hold(state, draft, expected, approval, promote)
            # A pointer that moves by itself only moves to higher numbers.
            document = self._write(draft, now, reuse_above=0 if held else now.live or 0)
            version, trigger = document["version"], document["trigger"]
            if not held:
                reason = trigger.get("detail") or trigger["cause"]
                if self._record(state, "publish", document, reason, **_move(now, document)):
                    return Publication(version, True, version)
            elif version <= now.latest or self._record(state, "hold", document, held):
                return Publication(version, False, now.live, held)
        raise self._busy()

    def promote(self, version: int, reason: str | None = None) -> Pointer:
        """Make any version live, and lift the pin."""
        document = self.read(version)
        for state in self._attempts():
            move = {} if state.entry.live == version else _move(state.entry, document)
            unchanged = not move and not state.entry.pinned
            if unchanged or self._record(state, "promote", document, reason, pinned=False, **move):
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
            target, document, _ = history.last_good(self.store, start)
            if document is None or to not in (None, target.live):
                raise InputError(
                    f"Nothing to roll back to: no intact version{f' {to}' if to else ''} of "
                    f"{self.store.address} led up to the live one. "
                    "`trueband promote VERSION` makes any version live."
                )
            move = _move(now, document) | {"back": target.back, "pinned": True}
            if self._record(state, "rollback", document, reason, **move):
                return Pointer(target.live, pinned=True)
        raise self._busy()

    def release(self, reason: str | None = None) -> Pointer:
        """Lift the pin, so that the next publish may move the pointer again."""
        for state in self._attempts():
            if not state.entry.pinned or self._record(
                state, "release", state.document, reason, pinned=False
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
        change = {
            "widening": {"factor": float(factor), "reason": reason, "until": stamp(seconds(until))},
            "trigger": {"cause": "widening", "detail": reason},
        }
        for state in self._attempts():
            now, live = state.entry, state.document
            if live is None or all(s["fit"]["anchor"] == "classes" for s in live["streams"]):
                raise InputError(f"{self.store.address} has no live bands to widen.")
            if live["widening"] == change["widening"]:
                return Pointer(now.live, now.pinned)
            document = self._write(live | change | {"parent": now.live}, now, live["version"])
            if self._record(state, "widen", document, reason, **_move(now, document)):
                return Pointer(document["version"], now.pinned)
        raise self._busy()

    def _attempts(self, repair: bool = True) -> Iterator[State]:
        """The state, read afresh for each try at a conditional write, and repaired first."""
        for _ in range(_ATTEMPTS):
            state = history.read_state(self.store)
            if state.fault and repair:
                self._record(state, "repair", state.document, state.fault)
            else:
                yield state

    def _busy(self) -> StoreError:
        return StoreError(f"Other writers keep moving {self.store.address}. Try again.")

    def _write(self, draft: Document, now: Entry, reuse_above: int) -> Document:
        """Store the draft under the next free number, unless an equal version is there."""
        content = content_hash(draft)
        index = f"contents/{content}"

        def equal(version: int) -> Document | None:
            with suppress(CorruptError):
                if (
                    version > reuse_above
                    and (found := self.read(version))["content_hash"] == content
                ):
                    return found
            return None

        hint = self.store.read(index)
        if hint and hint.data.isdigit() and (found := equal(int(hint.data))):
            return found
        for version in count(now.latest + 1):
            document = draft | {
                "version": version,
                "published_at": stamp(self._clock()),
                "content_hash": content,
            }
            document["hash"], data = seal(document)
            # The index goes first, since it is only a hint: an orphan is then always found.
            self.store.write(index, str(version).encode(), ANY)
            if self.store.write(numbered("versions", version), data, None):
                break
            if found := equal(version):
                return found
        return document

    def _record(
        self, state: State, action: str, subject: Document | None, why: str | None, **changes: Any
    ) -> bool:
        before = state.entry
        version = subject["version"] if subject else None
        # Damage may have taken the newest entries, and with them the count of versions.
        stored = numbers(self.store, "versions") if state.fault else []
        entry = before._replace(
            sequence=before.sequence + 1,
            at=max(
                stamp(self._clock()), before.at
            ),  # writers' clocks differ; bisection needs order
            who=_who(),
            action=action,
            version=version,
            reason=why,
            summary=summarise(subject) if subject else None,
            latest=max(before.latest, version or 0, *stored),
            **changes,
        )
        return history.append(self.store, state.head, entry)


def in_force(widening: Document | None, now: float) -> Document | None:
    """The widening, unless it has expired."""
    return widening if widening and now < seconds(widening["until"]) else None


def _move(now: Entry, document: Document) -> dict[str, Any]:
    return {
        "live": document["version"],
        "live_hash": document["hash"],
        "widening": document["widening"],
        "back": now.sequence if now.live else None,
    }


def _hold(
    state: State, draft: Document, expected: Pointer, approval: bool, promote: bool
) -> str | None:
    """Why the draft may not go live by itself, if it may not."""
    now, live = state.entry, state.document
    if now.pinned:
        return f"Version {now.live} is pinned by a rollback. `trueband release` lifts the pin."
    if Pointer(now.live, now.pinned) != expected:
        return f"The pointer moved to version {now.live} while this one was being made."
    if live and seconds(draft["as_of"]) < seconds(live["as_of"]):
        return f"It is as of {draft['as_of']}, and version {now.live} is newer ({live['as_of']})."
    if approval:
        approved = _refits(live) if live else {}
        if any(key not in approved or approved[key] != it for key, it in _refits(draft).items()):
            return "A refit needs approval. `trueband promote VERSION` gives it."
    return None if promote else "It was written without being promoted."


def _refits(document: Document) -> dict[tuple[str, str], Document]:
    return {(it["model"], it["horizon"]): it["refit"] for it in document["streams"]}


def _who() -> str:
    try:
        return os.environ.get("TRUEBAND_USER") or getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return "unknown"
