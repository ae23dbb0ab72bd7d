"""One version in words: its cause, its fits and their held-out evidence."""

import shlex

from trueband.artifact.evidence import Measures
from trueband.artifact.record import Fit, StreamRecord
from trueband.operations.actions import widening_text
from trueband.operations.layout import cell, minute, table
from trueband.operations.reply import Reply
from trueband.serving.quantiles import reads_raw
from trueband.serving.reader import load


def show(store: str, version: int | None = None, at: str | None = None) -> Reply:
    """Describe a version: by default the live one. The document is the artifact."""
    artifact = load(store, version, at).artifact
    trigger, parent = artifact.trigger, artifact.parent
    lines = [
        f"Version {artifact.version}, as of {minute(artifact.as_of)}, published "
        f"{minute(artifact.published_at)} UTC{f' after version {parent}' if parent else ''}",
        f"Cause: {trigger.cause}. {trigger.detail}".rstrip(),
        f"Hash: {artifact.hash}",
        *([widening_text(artifact.widening)] if artifact.widening else []),
        *(widening_text(it, model) for model, it in artifact.model_widenings.items()),
        *(f"Alias {cell(name)}: {cell(model)}" for name, model in artifact.aliases.items()),
        *(f"Model {cell(name)} is as in version {it}." for name, it in artifact.restored.items()),
        *(f"Alert: {alert}" for alert in artifact.alerts),
        *(f"Warning: {it.message}" for it in artifact.validation if not it.passed),
    ]
    if len(artifact.models) > 1:
        pair = " ".join(cell(shlex.quote(model)) for model in list(artifact.models)[:2])
        lines.append(
            "Each model was checked on its own dates, so these figures do not rank the models. "
            f"`trueband compare {pair}` does, on the rows that both have."
        )
    for stream in artifact.streams:
        lines += ["", *_stream_lines(stream, artifact.format)]
    return Reply("\n".join(lines), artifact.to_json())


def _stream_lines(stream: StreamRecord, form: int) -> list[str]:
    fit, refit = stream.fit, stream.refit
    lines = [*_fit_lines(fit), *_held_out(stream), *_levels(stream, form), *_quantiles(stream)]
    return [
        f"{stream.name}: {stream.method}, {len(fit.symbols):,} "
        f"symbol{'' if len(fit.symbols) == 1 else 's'}, refitted {minute(refit.as_of)} "
        f"({refit.cause}), stale after {minute(stream.stale_after)}",
        *(f"  {line}" for line in lines),
    ]


def _held_out(stream: StreamRecord) -> list[str]:
    if not (stream.splits and stream.evidence):
        return []
    first, last = minute(stream.splits.holdout_start), minute(stream.splits.holdout_end)
    return [f"Held out by {stream.splits.by}, from {first} to {last}."]


def _levels(stream: StreamRecord, form: int) -> list[str]:
    """Each target's offsets and held-out coverage, beside the raw band's at that very target."""
    levels = stream.fit.levels
    columns: dict[str, list[object]] = {"target": [f"{it.coverage * 100:g}%" for it in levels]}
    if not stream.fit.conditional:
        columns["lower offset"] = [it.pooled.lower for it in levels]
        columns["upper offset"] = [it.pooled.upper for it in levels]
        columns["groups"] = [len(it.groups) or None for it in levels]
    checks = [stream.evidence and stream.evidence.at(it.coverage) for it in levels]
    columns["held-out coverage"] = [_coverage(it.calibrated) if it else None for it in checks]
    raw, notes = [_coverage(it.raw) if it else None for it in checks], []
    if any(raw) and form == 1:  # it holds the log's one band under every target
        notes = [f"The log's raw band, at its own level, covered {next(filter(None, raw))}."]
    elif any(raw):
        columns["raw"] = [*raw]
    return [*table(list(columns), zip(*columns.values(), strict=True)), *notes]


def _fit_lines(fit: Fit) -> list[str]:
    lines = ["Provisional: it has few outcomes so far."] * fit.provisional
    if model := fit.conditional:
        reads = ["raw quantiles"] * reads_raw(model) + ["scale"] * ("scale" in model.scale)
        reads += [
            f"the target's {it}" for it in sorted({*model.calendar, model.season or ""}) if it
        ]
        reads += ["regime"] * bool(model.regimes) + sorted([*model.numbers, *model.categories])
        lines += [f"Besides the forecast, it reads {cell(', '.join(reads))}."] * bool(reads)
    floor, cap, integer = fit.bounds.floor, fit.bounds.cap, fit.bounds.integer
    sides = [("at least", floor), ("at most", cap)]
    bounds = ["whole"] * integer + [f"{side} {it:g}" for side, it in sides if it is not None]
    return lines + [f"Bands are {' and '.join(bounds)}."] * bool(bounds)


def _quantiles(stream: StreamRecord) -> list[str]:
    """The held-out check of each quantile that the log has a raw one to compare with.

    The loss is given as a share of the raw one's on the same rows. Its size follows the dates, so
    beside another model's it would mislead.
    """
    rows = [
        [
            f"{it.level * 100:g}%",
            *(f"{measures.hit_rate:.1%}" for measures in (it.calibrated, it.raw)),
            f"{it.against_raw.difference:+.1%}" if it.against_raw else None,
        ]
        for it in (stream.evidence.quantiles if stream.evidence else ())
        if it.raw
    ]
    header = ["quantile", "held-out hit rate", "raw", "pinball loss against raw"]
    return table(header, rows) if rows else []


def _coverage(measures: Measures | None) -> str | None:
    if measures is None or measures.coverage is None:
        return None
    interval = measures.coverage_interval
    spread = f" ({interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
    return f"{measures.coverage:.1%}{spread}"
