"""Single models within versions: their earlier streams, and what a move would take from callers."""

from dataclasses import replace

from trueband.artifact.build import build_artifact
from trueband.artifact.record import FORMAT, Artifact, Fit
from trueband.errors import InputError
from trueband.registry import history
from trueband.registry.history import Entry
from trueband.registry.store import Store


def with_streams_of(artifact: Artifact, model: str, source: Artifact, version: int) -> Artifact:
    """Replace one model's streams by those in `source`, which has them from `version`."""
    streams = [it for it in artifact.streams if it.model != model]
    streams += [it for it in source.streams if it.model == model]
    if not streams:
        raise InputError(
            f"With {model} as in version {version}, which lacks it, nothing would be served. "
            "Leave out `model` to act on the whole version."
        )
    places = {name: place for place, name in enumerate(artifact.models)}
    streams.sort(key=lambda stream: places.get(stream.model, len(places)))
    built = build_artifact(
        streams=streams, config=artifact.config, trigger=artifact.trigger, aliases=artifact.aliases
    )
    summed_up = ("streams", "as_of", "stale_after", "data", "alerts")
    return replace(
        artifact,
        format=FORMAT,
        restored=artifact.restored | {model: version},
        **{name: getattr(built, name) for name in summed_up},
    )


def earlier_streams(
    store: Store, now: Entry, live: Artifact, model: str, to: int | None
) -> tuple[int, Artifact]:
    """Find the version that a rollback of one model takes its streams from.

    That is `to`, or else the last one in which the model's fits were not today's. The search
    passes over the versions that an earlier rollback of the model has left.
    """
    entry, found = now, live
    while True:
        wanted = to or found.restored.get(model)
        entry = entry if wanted else history.before(store, entry)
        while wanted and entry.live not in (wanted, None):
            entry = history.before(store, entry)
        entry, older, _ = history.last_good(store, entry)
        if older is None or entry.live is None or to not in (None, entry.live):
            sought = f"version {to}" if to else f"version with other bands for {model}"
            raise InputError(
                f"Nothing to roll back to: no intact {sought} led up to the live one in "
                f"{store.address}. `trueband versions` lists them."
            )
        if to or _fits(older, model) != _fits(live, model):
            return older.restored.get(model, entry.live), older
        found = older


def _fits(artifact: Artifact, model: str) -> dict[str, Fit]:
    return {it.horizon: it.fit for it in artifact.streams if it.model == model}


def removed(live: Artifact, other: Artifact) -> list[str]:
    """Name the models, streams and aliases that `live` serves and `other` does not."""
    before, after = live.models, other.models
    streams = {stream.name for stream in other.streams}
    names = {*after, *(name for name, model in other.aliases.items() if model in after)}
    lost = [f"model {model}" for model in before if model not in after]
    lost += [
        f"stream {it.name}" for it in live.streams if it.model in after and it.name not in streams
    ]
    lost += [
        f"alias {it}" for it, model in live.aliases.items() if model in before and it not in names
    ]
    return lost


def check_removals(live: Artifact | None, other: Artifact, action: str) -> None:
    """Refuse a move that would make requests fail which are answered now."""
    if live and (lost := removed(live, other)):
        listed = ", ".join(lost[:20]) + f" and {len(lost) - 20} more" * (len(lost) > 20)
        raise InputError(
            f"{action} would remove {listed}, so those requests would fail. Nothing was changed, "
            f"and version {live.version} is still live. To go ahead, add --yes (in Python, "
            "confirm=True). `trueband rollback --model NAME` rolls one model back by itself."
        )
