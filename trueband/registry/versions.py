"""The registry: publish, promote, roll back, release and widen, and list what happened."""

import getpass
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import count, islice
from typing import Any

from trueband.artifact.aliases import served_model
from trueband.artifact.codec import Json
from trueband.artifact.hashing import as_stored, content_hash, seal
from trueband.artifact.record import Artifact, Trigger
from trueband.errors import InputError, StoreError
from trueband.registry import history
from trueband.registry.document import (
    CorruptError,
    Parsed,
    as_parsed,
    numbered,
    numbers,
    read_version,
)
from trueband.registry.files import write_files
from trueband.registry.history import Entry, State
from trueband.registry.listing import find_faults, list_versions, summarise
from trueband.registry.models import check_removals, earlier_streams, with_streams_of
from trueband.registry.opening import open_store
from trueband.registry.store import ANY, Location
from trueband.registry.times import seconds, stamp
from trueband.registry.widenings import in_force, ordered, with_order, with_widenings

__all__ = ["Pointer", "Publication", "Registry", "in_force"]
_ATTEMPTS = 50


@dataclass(frozen=True)
class Pointer:
    """What readers serve. `fault` says why, when that is a fallback from a damaged store.

    `pinned` holds the whole version. `pinned_models` hold single models, each at the streams of
    the version given, while the others go on being published.
    """

    version: int | None
    pinned: bool = False
    fault: str | None = field(default=None, compare=False)
    pinned_models: Mapping[str, int] = field(default_factory=dict, compare=False)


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
        self._parsed: Parsed = {}

    def _state(self) -> State:
        return history.read_state(self.store, self._parsed)

    def pointer(self) -> Pointer:
        """Read which version is live, and whether it is pinned."""
        state = self._state()
        return replace(_pointer(state.entry), fault=state.fault)

    def live(self) -> Artifact | None:
        """Read the live version, or the last good one if that is corrupt."""
        return self._state().artifact

    def read(self, version: int) -> Artifact:
        """Read one version, and check its hash."""
        return read_version(self.store, version)

    def versions(self, last: int | None = None) -> list[Json]:
        """List a summary of each version, or of the `last` ones, oldest first."""
        return list_versions(self.store, self._state(), last)

    def history(self, last: int | None = None) -> list[Json]:
        """List who did what, when and why, oldest first."""
        entries = history.newest_first(self.store, history.read_head(self.store).entry)
        shown = ("sequence", "at", "who", "action", "version", "reason", "live", "pinned")
        return [
            {name: getattr(it, name) for name in shown} | {"pinned_models": it.pinned_models or {}}
            for it in islice(entries, last)
        ][::-1]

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

        A candidate with the live version's content writes nothing. A pin holds any other. A
        model that is pinned by itself keeps its streams, in place of the candidate's.

        Args:
            candidate: What `build_artifact` made.
            expected: The pointer when work on the candidate began. If it has moved, hold.
            approval: Hold a candidate that has a refit which the live version lacks.
            promote: False holds it in any case.
            corrects: Let it replace a version with a later `as_of`, because the source has taken
                back its newest rows.
        """
        given, candidate, recorded = candidate, as_stored(candidate), None
        write_files(self.store, given)  # first, so that no version names a file that is not there
        for state in self._attempts():
            now, live = state.entry, state.artifact
            # Not `now.latest` on a retry: a rival may have recorded a number above ours.
            recorded = now.latest if recorded is None else recorded
            draft = replace(candidate, restored={})
            for model, version in (now.pinned_models or {}).items():
                source = (
                    live if live and live.restored.get(model) == version else self.read(version)
                )
                draft = with_streams_of(draft, model, source, version)
            draft = self._revised(draft, expected.version, now)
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

    def promote(self, version: int, reason: str | None = None, *, confirm: bool = False) -> Pointer:
        """Make any version live, and lift the pin. `confirm` lets it remove what is served."""
        artifact = self.read(version)
        for state in self._attempts():
            now = state.entry
            if now.live == version and not now.pinned:
                return _pointer(now)
            if not confirm:
                check_removals(state.artifact, artifact, f"Promoting version {version}")
            move = {} if now.live == version else _move_by_hand(now, artifact)
            if done := self._record(state, "promote", artifact, reason, pinned=False, **move):
                return done
        raise self._busy()

    def rollback(
        self,
        reason: str | None = None,
        to: int | None = None,
        *,
        model: str | None = None,
        confirm: bool = False,
    ) -> Pointer:
        """Restore the intact version that was live before this one, or go back `to`, and pin it.

        With `model`, only that model goes back, in a new version, and only it is pinned.
        `confirm` lets either remove a model, stream or alias that is served.
        """
        if model is not None:
            return self._rollback_model(model, reason, to, confirm)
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
            if not confirm:
                check_removals(state.artifact, artifact, f"Rolling back to version {target.live}")
            move = _move_by_hand(now, artifact) | {"back": target.back, "pinned": True}
            if done := self._record(state, "rollback", artifact, reason, **move):
                return done
        raise self._busy()

    def _rollback_model(
        self, name: str, reason: str | None, to: int | None, confirm: bool
    ) -> Pointer:
        for state in self._attempts():
            now, live = state.entry, self._live_or_refuse(state)
            model = _named(state, name)
            version, source = earlier_streams(self.store, now, live, model, to)
            draft = with_streams_of(live, model, source, version)
            if not confirm:
                check_removals(live, draft, f"Rolling {model} back to version {version}")
            trigger = Trigger(cause="rollback", detail=f"{model} is as in version {version}.")
            draft = self._revised(replace(draft, trigger=trigger), now.live, now)
            _, written = self._write(draft, now, reuse_above=now.live or 0)
            pins = (now.pinned_models or {}) | {model: version}
            move = _move(now, written) | {"pinned_models": pins}
            if done := self._record(state, "rollback", written, reason, **move):
                return done
        raise self._busy()

    def release(self, reason: str | None = None, *, model: str | None = None) -> Pointer:
        """Lift every pin, or that of one `model`, so that the next publish may move it again."""
        for state in self._attempts():
            now = state.entry
            pins: dict[str, int] = {}
            if model is not None:
                live, freed = self._live_or_refuse(state), _named(state, model)
                # A pin on the whole version stays on each of the other models.
                held = dict.fromkeys(live.models, now.live or 0) if now.pinned else {}
                pins = held | (now.pinned_models or {})
                pins.pop(freed, None)
            if not now.pinned and pins == (now.pinned_models or {}):
                return _pointer(now)
            lifted = {"pinned": False, "pinned_models": pins}
            if done := self._record(state, "release", state.artifact, reason, **lifted):
                return done
        raise self._busy()

    def widen(
        self, factor: float, reason: str, until: str | date, *, model: str | None = None
    ) -> Pointer:
        """Publish the live version again with its bands, or one `model`'s, stretched.

        It replaces any earlier widening of those bands. A pin moves with it.
        """
        widening = ordered(factor, reason, until, self._clock())
        trigger = Trigger(cause="widening", detail=reason)
        for state in self._attempts():
            now, live = state.entry, state.artifact
            name = None if model is None or live is None else served_model(live, model)
            chosen = [it for it in live.streams if name in (None, it.model)] if live else []
            if live is None or all(stream.fit.anchor == "classes" for stream in chosen):
                raise InputError(f"{self.store.address} has no live bands to widen.")
            orders = with_order(now, widening, name)
            draft = self._revised(replace(live, trigger=trigger), now.live, orders)
            if (draft.widening, draft.model_widenings) == (live.widening, live.model_widenings):
                return _pointer(now)
            _, written = self._write(draft, now, reuse_above=now.live or 0)
            if done := self._record(state, "widen", written, reason, **_move(now, written)):
                return done
        raise self._busy()

    def _live_or_refuse(self, state: State) -> Artifact:
        if state.artifact is None:
            raise InputError(f"{self.store.address} has no live version.")
        return state.artifact

    def _revised(self, artifact: Artifact, parent: int | None, orders: Entry) -> Artifact:
        """Give a draft its parent, the widenings that are still in force, and its content hash."""
        draft = replace(with_widenings(artifact, orders, self._clock()), parent=parent)
        return replace(draft, content_hash=content_hash(draft))

    def _attempts(self, repair: bool = True) -> Iterator[State]:
        """Yield the state, read afresh for each try at a conditional write, and repaired first."""
        for _ in range(_ATTEMPTS):
            state = self._state()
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
        written = replace(stamped, hash=digest)
        self._parsed = as_parsed(self.store, version, written, data)
        return version, written

    def _record(
        self, state: State, action: str, subject: Artifact | None, why: str | None, **changes: Any
    ) -> Pointer | None:
        """Append an entry to the history. None means that another writer was quicker."""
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
        return _pointer(entry) if history.append(self.store, state.head, entry) else None


def _pointer(entry: Entry) -> Pointer:
    return Pointer(entry.live, entry.pinned, pinned_models=entry.pinned_models or {})


def _named(state: State, name: str) -> str:
    """The model that an operator means. A rollback may have left it pinned with no streams."""
    assert state.artifact is not None
    model = state.artifact.aliases.get(name, name)
    pinned = model in (state.entry.pinned_models or {}) and model not in state.artifact.models
    return model if pinned else served_model(state.artifact, name)


def _move_by_hand(now: Entry, artifact: Artifact) -> dict[str, Any]:
    """Move to a stored version. A model stays pinned only if that has its pinned streams."""
    pins = {
        model: version
        for model, version in (now.pinned_models or {}).items()
        if artifact.restored.get(model, artifact.version) == version
    }
    return _move(now, artifact) | {"pinned_models": pins}


def _move(now: Entry, artifact: Artifact) -> dict[str, Any]:
    return {
        "live": artifact.version,
        "live_hash": artifact.hash,
        "widening": artifact.widening and artifact.widening.to_json(),
        "model_widenings": {name: it.to_json() for name, it in artifact.model_widenings.items()},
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
