"""The pointer and its history.

`live.json` is the newest entry of the history, so one conditional write both moves the pointer
and records the move, and no kill can make the two disagree. Each entry is copied to `history/`
after that write, or at the latest before the next one replaces it.
"""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from trueband.artifact.codec import Json
from trueband.artifact.hashing import seal
from trueband.artifact.record import Artifact
from trueband.errors import InputError, StoreError
from trueband.registry.document import CorruptError, Parsed, numbered, numbers, read_version, unseal
from trueband.registry.store import Blob, Store
from trueband.registry.times import seconds, stamp

POINTER = "live.json"
# An entry's layout is as it was in format 1. Saying so lets an older reader follow the pointer,
# name the version that it cannot read, and follow a rollback to one that it can.
_ENTRY_FORMAT = 1
_PAGE = 64


class Entry(NamedTuple):
    """Who did what, when and why, and the state of the store afterwards."""

    sequence: int = 0
    at: str = ""
    who: str = ""
    action: str = ""
    version: int | None = None  # the version acted on
    reason: str | None = None
    summary: Json | None = None  # of `version`, so that listings need not open it
    live: int | None = None
    live_hash: str | None = None
    pinned: bool = False
    widening: Json | None = None  # the live version's, which outlives damage to its file
    back: int | None = None  # the entry whose live version a rollback restores
    latest: int = 0  # the highest version recorded, so that no number is used twice
    # Entries from release 0.1.0 lack these two, and its readers pass over them.
    pinned_models: dict[str, int] | None = None  # the version that each one's streams are from
    model_widenings: Json | None = None  # as `widening`, by model


_REQUIRED = Entry._fields[: Entry._fields.index("pinned_models")]


class Head(NamedTuple):
    """The newest entry, the pointer's tag, and what is wrong with the pointer if anything is."""

    entry: Entry
    tag: str | None
    fault: str | None = None


def _entry(blob: Blob | None, name: str) -> Entry:
    document = unseal(blob, name)
    if not document.keys() >= set(_REQUIRED):
        raise CorruptError(f"{name} is corrupt: it is not an entry of the history.")
    return Entry(**{field: document[field] for field in Entry._fields if field in document})


def _sealed(entry: Entry) -> bytes:
    return seal(entry._asdict() | {"format": _ENTRY_FORMAT})[1]


def read_entry(store: Store, sequence: int) -> Entry:
    name = f"History entry {sequence} in {store.address}"
    return _entry(store.read(numbered("history", sequence)), name)


def read_head(store: Store) -> Head:
    """Read the pointer. The history stands in for one that is corrupt, missing or outdated."""
    name = f"The pointer {store.address}/{POINTER}"
    while True:
        blob = store.read(POINTER)
        tag = blob.tag if blob else None
        try:
            entry = _entry(blob, name)
            if store.read(numbered("history", entry.sequence + 1)) is None:
                return Head(entry, tag)
            fault = f"{name} is older than the history."
        except CorruptError as error:
            fault = str(error)
        last = max(numbers(store, "history"), default=0)
        if store.read(POINTER) == blob:  # otherwise a writer was merely quicker than these reads
            entry = next(_copies(store, last), Entry())._replace(sequence=last)
            return Head(entry, tag, fault if blob or last else None)


def append(store: Store, head: Head, entry: Entry) -> bool:
    """Make `entry` the pointer, unless another writer has moved it since `head` was read."""
    if head.entry.sequence and not head.fault:
        _copy(store, head.entry)
    try:
        if not (store.write(POINTER, _sealed(entry), head.tag) or _is_recorded(store, entry)):
            return False
    except StoreError as error:
        try:
            recorded = _is_recorded(store, entry)
        except StoreError:
            raise StoreError(
                f"{error} The {entry.action} may have taken effect all the same. Look at "
                "`trueband versions --history` before you repeat it."
            ) from None
        if not recorded:
            raise
    with suppress(StoreError):  # the move has happened, and the next writer makes up the copy
        _copy(store, entry)
    return True


def _is_recorded(store: Store, entry: Entry) -> bool:
    """Whether a write that seemed to fail took effect, as when only its reply was lost."""
    # The pointer first: a writer that has replaced the entry since then has copied it before.
    found = map(store.read, (POINTER, numbered("history", entry.sequence)))
    return any(blob and blob.data == _sealed(entry) for blob in found)


def _copy(store: Store, entry: Entry) -> None:
    key = numbered("history", entry.sequence)
    if store.read(key) is None:
        store.write(key, _sealed(entry), None)


def _copies(store: Store, newest: int) -> Iterator[Entry]:
    for first in range(newest, 0, -_PAGE):
        keys = [numbered("history", number) for number in range(first, 0, -1)[:_PAGE]]
        for key, blob in zip(keys, store.read_many(keys), strict=True):
            with suppress(CorruptError):  # `verify` reports it
                yield _entry(blob, f"{store.address}/{key}")


def newest_first(store: Store, head: Entry) -> Iterator[Entry]:
    """Yield every readable entry, fetching a page at a time."""
    if head.action:
        yield head
    yield from _copies(store, head.sequence - 1)


def entry_at(store: Store, time: float) -> Entry:
    """Find the entry in force at a time, by bisection."""
    head = read_head(store).entry

    def entry(sequence: int) -> Entry:
        return head if sequence == head.sequence else read_entry(store, sequence)

    sequences = range(1, head.sequence + 1)
    count = bisect_right(sequences, time, key=lambda sequence: seconds(entry(sequence).at))
    if count and (found := entry(count)).live is not None:
        return found
    began = f"Its history begins at {entry(1).at}." if sequences else "It has no history."
    raise InputError(
        f"No version was live in {store.address} at {stamp(time)}. {began} "
        "This is the time of publication, not the date of the data."
    )


def before(store: Store, entry: Entry) -> Entry:
    """Take one step along the path of a rollback. The empty entry is the path's end."""
    return read_entry(store, entry.back) if entry.back else Entry()


def last_good(
    store: Store, entry: Entry, parsed: Parsed | None = None
) -> tuple[Entry, Artifact | None, list[str]]:
    """Read the live version of `entry`, or the nearest intact one that was live before it.

    It follows the path of a rollback, so it never lands on a version that was rolled back or held.
    """
    faults: list[str] = []
    while entry.live is not None:
        try:
            return entry, read_version(store, entry.live, entry.live_hash, parsed), faults
        except CorruptError as error:
            faults.append(str(error))
        try:
            entry = before(store, entry)
        except CorruptError as error:
            faults.append(str(error))
            break
    return Entry(), None, faults


class State(NamedTuple):
    """What a reader serves now: `entry` is the head's, with any fallback applied."""

    head: Head
    entry: Entry
    artifact: Artifact | None
    fault: str | None


def read_state(store: Store, parsed: Parsed | None = None) -> State:
    """Read the pointer and the version to serve, falling back past any damage."""
    head = read_head(store)
    good, artifact, faults = last_good(store, head.entry, parsed)
    entry = head.entry._replace(live=good.live, live_hash=good.live_hash, back=good.back)
    return State(head, entry, artifact, " ".join(filter(None, [head.fault, *faults])) or None)
