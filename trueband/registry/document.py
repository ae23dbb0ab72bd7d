"""Reads the store's JSON files, and checks their format and hash."""

import json
from dataclasses import replace
from functools import partial

from trueband.artifact.codec import Json
from trueband.artifact.hashing import check_format, is_intact
from trueband.artifact.record import FORMAT, Artifact
from trueband.errors import StoreError
from trueband.registry.files import read_file
from trueband.registry.store import Blob, Store

Parsed = dict[tuple[int, str | None, bytes | None], Artifact]


class CorruptError(StoreError):
    """A file of the store is missing or fails its hash. An older one may stand in for it."""


def unseal(blob: Blob | None, name: str) -> Json:
    """Parse a stored file, and check its format and its hash."""
    if blob is None:
        raise CorruptError(f"{name} is missing.")
    try:
        members: Json = json.loads(blob.data)
        intact = is_intact(blob.data, members)
    except (ValueError, AttributeError, RecursionError):
        raise CorruptError(f"{name} is corrupt: it is not a JSON object.") from None
    check_format(members.get("format", FORMAT), name)
    if not intact:
        raise CorruptError(f"{name} is corrupt: it does not match its hash.")
    return members


def numbered(folder: str, number: int) -> str:
    """Return the key of a numbered file, such as versions/000014.json."""
    return f"{folder}/{number:06d}.json"


def numbers(store: Store, folder: str) -> list[int]:
    """List the numbers of a folder's files, in order, without reading any."""
    stems = (name[:-5] for name in store.names(folder) if name.endswith(".json"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def read_version(
    store: Store, version: int, expected_hash: str | None = None, parsed: Parsed | None = None
) -> Artifact:
    """Read one version and check it, also against the history's hash for it if that is given.

    Args:
        parsed: Keeps the last version read, which is not parsed again while its file is the same.
    """
    parsed = {} if parsed is None else parsed
    blob = store.read(numbered("versions", version))
    if (key := (version, expected_hash, blob and blob.data)) not in parsed:
        parsed.clear()
        parsed[key] = _version(store, version, expected_hash, blob, evidence=True)
    return parsed[key]


def as_parsed(store: Store, version: int, written: Artifact, data: bytes) -> Parsed:
    """Return what `read_version` would keep of a version that has just been written as `data`."""
    return {(version, written.hash, data): _with_files(store, written)}


def _with_files(store: Store, artifact: Artifact) -> Artifact:
    # By its address, since a version may outlive the connection, or go to another process.
    return replace(artifact, _files=partial(read_file, store.address))


def read_fits(store: Store, version: int) -> Artifact:
    """Read and check a version, less its evidence and findings. It serves the same bands."""
    return _version(store, version, None, store.read(numbered("versions", version)), evidence=False)


def _version(
    store: Store, version: int, expected_hash: str | None, blob: Blob | None, evidence: bool
) -> Artifact:
    name = f"Version {version} in {store.address}"
    members = unseal(blob, name)
    if members.get("version") != version or expected_hash not in (None, members["hash"]):
        raise CorruptError(f"{name} is corrupt: it is not the file that was published.")
    try:
        if not evidence:  # most of a version's records
            streams = [it | {"evidence": None} for it in members.get("streams") or ()]
            members |= {"validation": [], "streams": streams}
        return _with_files(store, Artifact.from_json(members))
    except (TypeError, AttributeError) as error:
        raise CorruptError(f"{name} is corrupt: it is not an artifact ({error}).") from None
