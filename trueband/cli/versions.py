"""`trueband versions`, `show` and `diff`: what the store holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from trueband.artifact.codec import Json
from trueband.artifact.evidence import Measures
from trueband.artifact.record import Fit, StreamRecord, Widening
from trueband.cli.command import Reply, command
from trueband.errors import InputError
from trueband.registry.diff import compare
from trueband.registry.versions import Registry
from trueband.serving.quantiles import reads_raw
from trueband.serving.reader import load

VERSION = click.IntRange(min=1)
store_option = click.option(
    "--store", metavar="STORE", help="An artifact folder or s3:// address, in place of a project."
)
at_option = click.option("--at", metavar="TIME", help="The version that was live then (UTC).")


def store_of(project: Path, store: str | None) -> str:
    """Find the store that a command works on. --project may also name an artifact folder."""
    location = store or str(project)
    marks = ("trueband.toml", "live.json", "versions")
    if "://" not in location and not any(Path(location, name).exists() for name in marks):
        raise InputError(
            f"{Path(location).absolute()} has no trueband.toml and no artifacts. "
            "Name a project with --project, or make one with `trueband init`."
        )
    return location


@command
@click.option("--last", default=100, type=click.IntRange(min=0), help="How many (100; 0 for all).")
@click.option("--history", is_flag=True, help="Print who did what, when and why instead.")
@store_option
def versions(project: Path, last: int, history: bool, store: str | None) -> Reply:
    """List the versions, or the history of the pointer."""
    registry = Registry(store_of(project, store))
    pointer = registry.pointer()
    listed, entries = registry.versions(last or None), registry.history(last or None)
    if history:
        names = ("at", "who", "action", "version", "live", "reason")
        rows = [[_minute(it["at"]), *(it[name] for name in names[1:])] for it in entries]
        lines = _table(["time (UTC)", *names[1:]], rows)
    else:
        header = ["version", "status", "as of", "published (UTC)", "method", "cause"]
        lines = _table(header, [_version_row(it) for it in listed])
    if len(lines) > last > 0:
        lines.append(f"These are the last {last}. `--last 0` lists all.")
    if pointer.pinned:
        lines.append(f"Version {pointer.version} is pinned. `trueband release` lifts the pin.")
    lines = lines if listed else ["No versions yet. `trueband run` publishes one."]
    document = {"live": pointer.version, "pinned": pointer.pinned, "fault": pointer.fault}
    text = "\n".join([*lines, *filter(None, [pointer.fault])])
    return Reply(text, document | {"versions": listed, "history": entries})


def _version_row(summary: Json) -> list[object]:
    row = [summary["version"], summary["status"]]
    if "as_of" not in summary:
        return [*row, None, None, None, None]
    times = [_minute(summary["as_of"]), _minute(summary["published_at"])]
    methods = ", ".join(summary["methods"]) + " (provisional)" * summary.get("provisional", False)
    return [*row, *times, methods, summary["trigger"]["cause"]]


@command
@click.argument("version", required=False, type=VERSION)
@at_option
@store_option
def show(project: Path, version: int | None, at: str | None, store: str | None) -> Reply:
    """Describe a version (default: the live one). --json prints the artifact."""
    artifact = load(store_of(project, store), version, at).artifact
    trigger, parent = artifact.trigger, artifact.parent
    lines = [
        f"Version {artifact.version}, as of {_minute(artifact.as_of)}, published "
        f"{_minute(artifact.published_at)} UTC{f' after version {parent}' if parent else ''}",
        f"Cause: {trigger.cause}. {trigger.detail}".rstrip(),
        f"Hash: {artifact.hash}",
        *([widening_text(artifact.widening)] if artifact.widening else []),
        *(f"Alert: {alert}" for alert in artifact.alerts),
        *(f"Warning: {it.message}" for it in artifact.validation if not it.passed),
    ]
    for stream in artifact.streams:
        lines += ["", *_stream_lines(stream)]
    return Reply("\n".join(lines), artifact.to_json())


def widening_text(widening: Widening) -> str:
    """Describe a widening in one line."""
    until = _minute(widening.until)
    return f"Widened {widening.factor:g} times until {until} UTC: {_cell(widening.reason)}"


def _stream_lines(stream: StreamRecord) -> list[str]:
    fit, refit = stream.fit, stream.refit
    rows = []
    for level in fit.levels:
        held_out = stream.evidence.at(level.coverage) if stream.evidence else None
        measured = (held_out.calibrated, held_out.raw) if held_out else (None, None)
        offsets = [level.pooled.lower, level.pooled.upper, len(level.groups) or None]
        shown = [] if fit.conditional else offsets
        rows.append([f"{level.coverage * 100:g}%", *shown, *map(_coverage, measured)])
    of_offsets = [] if fit.conditional else ["lower offset", "upper offset", "groups"]
    header = ["target", *of_offsets, "held-out coverage", "raw"]
    return [
        f"{stream.name}: {stream.method}, {len(fit.symbols):,} "
        f"symbol{'' if len(fit.symbols) == 1 else 's'}, refitted {_minute(refit.as_of)} "
        f"({refit.cause}), stale after {_minute(stream.stale_after)}",
        *(f"  {line}" for line in (*_fit_lines(fit), *_table(header, rows), *_quantiles(stream))),
    ]


def _fit_lines(fit: Fit) -> list[str]:
    lines = ["Provisional: it has few outcomes so far."] * fit.provisional
    if model := fit.conditional:
        reads = ["raw quantiles"] * reads_raw(model) + ["scale"] * ("scale" in model.scale)
        reads += [
            f"the target's {it}" for it in sorted({*model.calendar, model.season or ""}) if it
        ]
        reads += ["regime"] * bool(model.regimes) + sorted([*model.numbers, *model.categories])
        lines += [f"Besides the forecast, it reads {_cell(', '.join(reads))}."] * bool(reads)
    floor, cap, integer = fit.bounds.floor, fit.bounds.cap, fit.bounds.integer
    sides = [("at least", floor), ("at most", cap)]
    bounds = ["whole"] * integer + [f"{side} {it:g}" for side, it in sides if it is not None]
    return lines + [f"Bands are {' and '.join(bounds)}."] * bool(bounds)


def _quantiles(stream: StreamRecord) -> list[str]:
    """The held-out check of each quantile that the log has a raw one to compare with."""
    rows = [
        [
            f"{it.level * 100:g}%",
            *(f"{measures.hit_rate:.1%}" for measures in (it.calibrated, it.raw)),
            *(measures.pinball for measures in (it.calibrated, it.raw)),
        ]
        for it in (stream.evidence.quantiles if stream.evidence else ())
        if it.raw
    ]
    header = ["quantile", "held-out hit rate", "raw", "pinball loss", "raw"]
    return _table(header, rows) if rows else []


def _coverage(measures: Measures | None) -> str | None:
    if measures is None or measures.coverage is None:
        return None
    interval = measures.coverage_interval
    spread = f" ({interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
    return f"{measures.coverage:.1%}{spread}"


@command
@click.argument("old", required=False, type=VERSION)
@click.argument("new", required=False, type=VERSION)
@store_option
def diff(project: Path, old: int | None, new: int | None, store: str | None) -> Reply:
    """Compare two versions. NEW defaults to the live one, and OLD to its parent."""
    location = store_of(project, store)
    after = load(location, new).artifact
    if not (old := old or after.parent):
        raise InputError(f"Version {after.version} has no parent. Name two versions to compare.")
    found = compare(load(location, old).artifact, after)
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
        f"  {it['field']}: {_cell(it['old'])} -> {_cell(it['new'])}"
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
        ratio = _cell(symbols["median_scale_ratio"])
        lines.append(f"  symbols changed: {symbols['changed']} (median ratio of scales {ratio})")
    return lines


def _minute(time: str | None) -> str:
    return time[:16].replace("T", " ").removesuffix(" 00:00") if time else "-"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, list):
        return f"[{', '.join(map(_cell, value))}]"
    text = "-" if value is None else str(value)
    return text if text.isprintable() else repr(text)  # a reason cannot pose as another line


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
