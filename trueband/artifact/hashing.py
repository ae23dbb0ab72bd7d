"""The canonical JSON of a stored file, its hash, and the hash of an artifact's content."""

import hashlib
import json

from trueband.artifact.codec import Json
from trueband.artifact.record import FORMAT, Artifact
from trueband.errors import RefusedError, StoreError

_PREFIX = len('{"hash":"",') + 64


def _canonical(members: Json) -> bytes:
    return json.dumps(members, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_hash(data: bytes) -> str:
    """Return the name of a file that lies beside the versions."""
    return _digest(data)


def content_hash(artifact: Artifact) -> str:
    """Hash what decides the bands. Provenance, evidence and stream order are left out."""
    streams = sorted(artifact.streams, key=lambda stream: (stream.model, stream.horizon))
    content = {
        "config": artifact.config,
        "fingerprint": artifact.data.fingerprint,
        "as_of": artifact.as_of,
        "widening": artifact.widening and artifact.widening.to_json(),
        "streams": [
            {"model": it.model, "horizon": it.horizon, "method": it.method, "fit": it.fit.to_json()}
            for it in streams
        ],
    }
    # Only where they are set, so that a version from before they existed keeps its hash.
    later = {
        "aliases": artifact.aliases,
        "restored": artifact.restored,
        "model_widenings": {name: it.to_json() for name, it in artifact.model_widenings.items()},
    }
    return _digest(_canonical(content | {name: it for name, it in later.items() if it}))


def seal(members: Json) -> tuple[str, bytes]:
    """Return an object's hash, and its file: the hash first, then the text that was hashed."""
    body = _canonical(_without_hash(members))
    digest = _digest(body)
    return digest, f'{{"hash":"{digest}",'.encode() + body[1:]


def is_intact(data: bytes, members: Json) -> bool:
    """Check a stored file, given as bytes and as parsed, against the hash that it holds."""
    claimed = members.get("hash")
    if claimed == _digest(b"{" + data[_PREFIX:]):
        return True
    # Much slower, but a file that was only laid out anew is not damaged.
    return claimed == _digest(_canonical(_without_hash(members)))


def _without_hash(members: Json) -> Json:
    return {name: value for name, value in members.items() if name != "hash"}


def check_format(found: object, name: str) -> None:
    """Refuse a format number that this release would misread. `name` says whose it is."""
    if found not in range(1, FORMAT + 1):
        raise StoreError(
            f"{name} has format {found!r}, and this release of trueband reads "
            f"formats 1 to {FORMAT}. Upgrade trueband."
        )


def as_stored(candidate: Artifact) -> Artifact:
    """Return the candidate as a reader would parse it, so that it hashes then as it does now."""
    # A version must have these even as null, and a candidate that was read from JSON may not.
    members = {"format": FORMAT, "parent": None, "widening": None} | candidate.to_json()
    try:
        text = json.dumps(members, allow_nan=False)
    except ValueError:
        raise RefusedError(
            f"The candidate holds NaN or Infinity at {_not_finite(members)[0].lstrip('.')}. "
            "Nothing was published, and the live version is unchanged."
        ) from None
    return Artifact.from_json(json.loads(text))


def _not_finite(value: object, path: str = "") -> list[str]:
    if isinstance(value, dict | list | tuple):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return [found for key, item in members for found in _not_finite(item, f"{path}.{key}")]
    return [path] if isinstance(value, float) and value - value != 0 else []
