"""What a store holds: its versions, its history, and how two versions differ."""

from collections import Counter
from pathlib import Path

from trueband.artifact.codec import Json
from trueband.errors import InputError
from trueband.operations.layout import cell, minute, table
from trueband.operations.reply import Reply
from trueband.registry.diff import compare
from trueband.registry.versions import Registry
from trueband.serving.reader import load


def store_of(project: Path, store: str | None = None) -> str:
    """Find the store that a command works on. --project may also name an artifact folder."""
    location = store or str(project)
    marks = ("trueband.toml", "live.json", "versions")
    if "://" not in location and not any(Path(location, name).exists() for name in marks):
        raise InputError(
            f"{Path(location).absolute()} has no trueband.toml and no artifacts. "
            "Name a project with --project, or make one with `trueband init`."
        )
    return location


def versions(store: str, last: int | None = None, *, history: bool = False) -> Reply:
    """List the `last` versions, or all. The text is of the pointer's `history` on request."""
    registry = Registry(store)
    pointer = registry.pointer()
    listed, entries = registry.versions(last or None), registry.history(last or None)
    if history:
        names = ("at", "who", "action", "version", "live", "reason")
        rows = [[minute(it["at"]), *(it[name] for name in names[1:])] for it in entries]
        lines = table(["time (UTC)", *names[1:]], rows)
    else:
        header = ["version", "status", "as of", "published (UTC)", "method", "cause"]
        lines = table(header, [_version_row(it) for it in listed])
    if last and len(lines) > last:
        lines.append(f"These are the last {last}. `--last 0` lists all.")
    if pointer.pinned:
        lines.append(f"Version {pointer.version} is pinned. `trueband release` lifts the pin.")
    lines += [
        f"Model {cell(model)} is pinned as in version {version}. `trueband release` lifts the pin."
        for model, version in pointer.pinned_models.items()
    ]
    lines = lines if listed else ["No versions yet. `trueband run` publishes one."]
    document: Json = {"live": pointer.version, "pinned": pointer.pinned, "fault": pointer.fault}
    document |= {"pinned_models": dict(pointer.pinned_models)} if pointer.pinned_models else {}
    text = "\n".join([*lines, *filter(None, [pointer.fault])])
    return Reply(text, document | {"versions": listed, "history": entries})


def _version_row(summary: Json) -> list[object]:
    row = [summary["version"], summary["status"]]
    if "as_of" not in summary:
        return [*row, None, None, None, None]
    times = [minute(summary["as_of"]), minute(summary["published_at"])]
    methods = ", ".join(summary["methods"]) + " (provisional)" * summary.get("provisional", False)
    return [*row, *times, methods, summary["trigger"]["cause"]]


def diff(store: str, old: int | None = None, new: int | None = None) -> Reply:
    """Compare two versions. `new` defaults to the live one, and `old` to its parent."""
    after = load(store, new).artifact
    if not (old := old or after.parent):
        raise InputError(f"Version {after.version} has no parent. Name two versions to compare.")
    found = compare(load(store, old).artifact, after)
    lines = _change_lines(found["changes"])
    for verb in ("added", "removed"):
        lines += [f"  stream {name} {verb}" for name in found[f"streams_{verb}"]]
    for stream in found["streams"]:
        if changed := _change_lines(stream["changes"]) + _symbol_lines(stream["symbols"]):
            lines += [stream["stream"], *changed]
    title = f"Version {old} -> {after.version}"
    return Reply("\n".join([title, *(lines or ["  No difference."])]), found)


def _change_lines(changes: list[Json]) -> list[str]:
    # Offsets by symbol, or a model's coefficients, would bury everything else.
    counts = Counter(map(_bulk, changes))
    many = {kind: count for kind, count in counts.items() if kind and count > 18}
    lines = [
        f"  {it['field']}: {cell(it['old'])} -> {cell(it['new'])}"
        for it in changes
        if _bulk(it) not in many
    ]
    return lines + [
        f"  {n:,} values of {kind} changed; --json has them" for kind, n in many.items()
    ]


def _bulk(change: Json) -> str | None:
    field = change["field"]
    if field.startswith("conditional.") and field != "conditional.stretch":
        return "the model"
    return "groups" if ".groups." in field else None


def _symbol_lines(symbols: Json) -> list[str]:
    lines = [
        f"  symbols {verb}: {', '.join(names[:10])}{' and more' if len(names) > 10 else ''}"
        for verb in ("added", "removed")
        if (names := symbols[verb])
    ]
    if symbols["changed"]:
        ratio = cell(symbols["median_scale_ratio"])
        lines.append(f"  symbols changed: {symbols['changed']} (median ratio of scales {ratio})")
    return lines
