"""Builds a candidate artifact from its streams."""

import hashlib
from collections.abc import Iterable, Mapping
from importlib.metadata import version

from trueband.artifact.aliases import check_aliases
from trueband.artifact.codec import Json
from trueband.artifact.hashing import file_hash
from trueband.artifact.record import Artifact, FindingRecord, Provenance, StreamRecord, Trigger


def build_artifact(
    *,
    streams: Iterable[StreamRecord],
    config: Json,
    trigger: Trigger,
    validation: Iterable[FindingRecord] = (),
    aliases: Mapping[str, str] | None = None,
    files: Iterable[bytes | None] = (),
) -> Artifact:
    """Make the candidate that `Registry.publish` stores and `Calibration` serves.

    It is as of its newest stream, goes stale with its first, and repeats their alerts.

    Args:
        streams: At least one stream.
        config: The settings that decide the bands, as JSON.
        trigger: Why this candidate differs from the live version.
        validation: The result of each expectation.
        aliases: Other names for models. One whose model has no stream raises an alert.
        files: The past errors that the streams name by their hashes.

    Raises:
        InputError: An alias has the name of another model that has a stream.
    """
    streams = tuple(streams)
    aliases = dict(aliases or {})
    unserved = check_aliases(aliases, {stream.model for stream in streams})
    alerts = [f"{stream.name}: {alert}" for stream in streams for alert in stream.alerts]
    sources = [stream.data for stream in streams if stream.data]
    fingerprints = "".join(source.fingerprint for source in sources)
    return Artifact(
        as_of=max(stream.as_of for stream in streams),
        stale_after=min(stream.stale_after for stream in streams),
        trigger=trigger,
        code_version=version("trueband"),
        config=config,
        data=Provenance(
            fingerprint=hashlib.sha256(fingerprints.encode()).hexdigest(),
            batch=max((source.batch or 0 for source in sources), default=0),
        ),
        validation=tuple(validation),
        alerts=(*alerts, *unserved),
        aliases=aliases,
        streams=streams,
        _files={file_hash(data): data for data in set(files) if data}.get,
    )
