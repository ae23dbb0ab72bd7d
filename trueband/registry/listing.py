"""Views of a whole store: the list of its versions, and the check of all its hashes."""

from trueband.artifact.codec import Json
from trueband.artifact.record import Artifact
from trueband.errors import StoreError
from trueband.registry import history
from trueband.registry.document import CorruptError, numbers, read_version
from trueband.registry.files import file_key, read_file
from trueband.registry.store import Store

_LEFT_BY = {"rollback": "rolled back", "repair": "corrupt"}


def summarise(artifact: Artifact) -> Json:
    """Pick the few facts about a version that the history keeps."""
    return {
        "version": artifact.version,
        "parent": artifact.parent,
        "as_of": artifact.as_of,
        "published_at": artifact.published_at,
        "trigger": artifact.trigger.to_json(),
        "widening": artifact.widening and artifact.widening.to_json(),
        "hash": artifact.hash,
        "methods": sorted({stream.method for stream in artifact.streams}),
        "streams": len(artifact.streams),
        "format": artifact.format,
        "provisional": any(stream.fit.provisional for stream in artifact.streams),
        "alerts": len(artifact.alerts),
    }


def list_versions(store: Store, state: history.State, last: int | None = None) -> list[Json]:
    """List summaries from the history, oldest first, each with a `status`.

    That is live, superseded, rolled back, held, unrecorded (its publisher was killed) or corrupt.
    Only the live version and unrecorded ones are opened.
    """
    wanted = numbers(store, "versions")[-last if last else 0 :]
    summaries: dict[int, Json] = {}
    # The first status found for a version is its latest, as the walk goes back in time.
    status = {state.head.entry.live: "corrupt"} | {state.entry.live: "live"}
    next_action = ""
    for entry in history.newest_first(store, state.head.entry):
        if not wanted or entry.latest < wanted[0]:
            break
        if entry.summary:
            summaries[entry.summary["version"]] = entry.summary
        status.setdefault(entry.live, _LEFT_BY.get(next_action, "superseded"))
        next_action = entry.action
    return [
        summaries[version] | {"status": status.get(version, "held")}
        if version in summaries
        else _unrecorded(store, version, status.get(version, "unrecorded"))
        for version in wanted
    ]


def _unrecorded(store: Store, version: int, status: str) -> Json:
    try:
        return summarise(read_version(store, version)) | {"status": status}
    except CorruptError:
        return {"version": version, "status": "corrupt"}


def find_faults(store: Store) -> list[str]:
    """Check the pointer, every entry of the history, every version and the files beside it."""
    head = history.read_head(store)
    faults = [head.fault] if head.fault else []
    entries = [head.entry]
    for sequence in sorted({*range(1, head.entry.sequence), *numbers(store, "history")}):
        try:
            entries.append(history.read_entry(store, sequence))
        except StoreError as error:
            faults.append(str(error))
    hashes = {entry.summary["version"]: entry.summary["hash"] for entry in entries if entry.summary}
    files: dict[str, int] = {}
    for version in sorted({*hashes, *numbers(store, "versions")}):
        try:
            artifact = read_version(store, version, hashes.get(version))
            files |= dict.fromkeys(artifact.file_hashes, version)
        except StoreError as error:
            faults.append(str(error))
    return faults + [
        f"{file_key(digest)} in {store.address} is missing or altered. The totals and paths of "
        f"version {version}, and of any earlier one that names it, cannot be served."
        for digest, version in files.items()
        if read_file(store, digest) is None
    ]
