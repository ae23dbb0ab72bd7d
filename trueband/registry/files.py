"""The files of past errors beside the versions. Each is named by its hash, and so never changes."""

from trueband.artifact.hashing import file_hash
from trueband.artifact.record import Artifact
from trueband.registry.opening import open_store
from trueband.registry.store import ANY, Store


def file_key(digest: str) -> str:
    """Return where a store keeps the file with this hash."""
    return f"errors/{digest}.bin"


def read_file(store: Store | str, digest: str) -> bytes | None:
    """Read a file from a store or its address. None if it is missing or fails its hash."""
    blob = (open_store(store) if isinstance(store, str) else store).read(file_key(digest))
    return blob.data if blob and file_hash(blob.data) == digest else None


def write_files(store: Store, candidate: Artifact) -> None:
    """Store the files that a candidate came with, unless they are there and intact."""
    for digest in candidate.file_hashes:
        if (data := candidate.file(digest)) and read_file(store, digest) is None:
            store.write(file_key(digest), data, ANY)
