"""Stored JSON: its canonical form, its hashes, and the checks on reading it back."""

import hashlib
import json
from typing import Any

from trueband.errors import RefusedError, StoreError
from trueband.registry.store import Blob, Store

Document = dict[str, Any]
FORMAT = 1


class CorruptError(StoreError):
    """A file of the store is missing or fails its hash. An older one may stand in for it."""


def _canonical(document: Document) -> str:
    return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _digest(document: Document) -> str:
    return hashlib.sha256(_canonical(document).encode()).hexdigest()


def plain(candidate: Document) -> Document:
    """The candidate as a reader would parse it, so that it hashes the same then as now."""
    try:
        parsed: Document = json.loads(json.dumps(candidate, allow_nan=False))
    except ValueError:
        raise RefusedError(
            f"The candidate holds NaN or Infinity at {_not_finite(candidate)[0].lstrip('.')}. "
            "Nothing was published, and the live version is unchanged."
        ) from None
    return parsed


def _not_finite(value: object, path: str = "") -> list[str]:
    if isinstance(value, dict | list | tuple):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return [found for key, item in members for found in _not_finite(item, f"{path}.{key}")]
    return [path] if isinstance(value, float) and value - value != 0 else []


def content_hash(document: Document) -> str:
    """A hash of what decides the bands. Provenance, evidence and stream order are left out."""
    streams = sorted(document["streams"], key=lambda stream: (stream["model"], stream["horizon"]))
    return _digest(
        {
            "config": document["config"],
            "fingerprint": document["data"]["fingerprint"],
            "as_of": document["as_of"],
            "widening": document.get("widening"),
            "streams": [
                {name: stream[name] for name in ("model", "horizon", "method", "fit")}
                for stream in streams
            ],
        }
    )


def seal(document: Document) -> tuple[str, bytes]:
    """A document's hash, and its file: the hash first, then the text that was hashed."""
    body = {name: value for name, value in document.items() if name != "hash"} | {"format": FORMAT}
    digest = _digest(body)
    return digest, f'{{"hash":"{digest}",{_canonical(body)[1:]}'.encode()


def check_format(document: Document, name: str) -> None:
    """Refuse a format that this release would misread. A candidate has none yet."""
    if document.get("format", FORMAT) != FORMAT:
        raise StoreError(
            f"{name} has format {document['format']!r}, and this release of trueband reads "
            f"format {FORMAT}. Upgrade trueband."
        )


def unseal(blob: Blob | None, name: str) -> Document:
    """Parse a stored file, and check its format and its hash."""
    if blob is None:
        raise CorruptError(f"{name} is missing.")
    try:
        document: Document = json.loads(blob.data)
        body = {key: value for key, value in document.items() if key != "hash"}
        intact = document.get("hash") == _digest(body)
    except (ValueError, AttributeError, RecursionError):
        raise CorruptError(f"{name} is corrupt: it is not a JSON object.") from None
    check_format(document, name)
    if not intact:
        raise CorruptError(f"{name} is corrupt: it does not match its hash.")
    return document


def numbered(folder: str, number: int) -> str:
    return f"{folder}/{number:06d}.json"


def numbers(store: Store, folder: str) -> list[int]:
    """The numbers of a folder's files, in order, without reading any."""
    stems = (name[:-5] for name in store.names(folder) if name.endswith(".json"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def read_version(store: Store, version: int, expected_hash: str | None = None) -> Document:
    """One version, checked, also against the hash that the history has for it if given."""
    name = f"Version {version} in {store.address}"
    document = unseal(store.read(numbered("versions", version)), name)
    if document.get("version") != version or expected_hash not in (None, document["hash"]):
        raise CorruptError(f"{name} is corrupt: it is not the file that was published.")
    return document
