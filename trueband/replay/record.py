"""Turns where a replay stands into the artifact's record of a stream."""

from trueband.artifact.record import Provenance, StreamRecord
from trueband.replay.progress import Progress
from trueband.replay.state import VERSION
from trueband.settings.policy import Policy


def stream_record(model: str, horizon: str, progress: Progress, policy: Policy) -> StreamRecord:
    """Record a horizon's final fit. Its splits and evidence are added by whoever checked it."""
    return StreamRecord(
        model=model,
        horizon=horizon,
        method=progress.method,
        recipe=policy.recipe.model_dump(mode="json"),
        as_of=progress.as_of.isoformat(timespec="seconds"),
        stale_after=progress.stale_after.isoformat(timespec="seconds"),
        fit=progress.fit,
        refit=progress.refit,
        data=Provenance(fingerprint=progress.fingerprint),
    )


def method_version(policy: Policy) -> str:
    """Name the arithmetic that the installed code replays a policy with."""
    method = policy.recipe.build()
    return f"{VERSION}.{method.version}.{method.for_classes().version}"
