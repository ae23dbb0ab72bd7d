"""One version in words: its cause, its fits and their held-out evidence."""

from trueband.artifact.evidence import Measures
from trueband.artifact.record import Fit, StreamRecord
from trueband.operations.layout import cell, minute, table
from trueband.operations.reply import Reply
from trueband.operations.versions import widening_text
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
        *(f"Alert: {alert}" for alert in artifact.alerts),
        *(f"Warning: {it.message}" for it in artifact.validation if not it.passed),
    ]
    for stream in artifact.streams:
        lines += ["", *_stream_lines(stream)]
    return Reply("\n".join(lines), artifact.to_json())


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
        f"symbol{'' if len(fit.symbols) == 1 else 's'}, refitted {minute(refit.as_of)} "
        f"({refit.cause}), stale after {minute(stream.stale_after)}",
        *(f"  {line}" for line in (*_fit_lines(fit), *table(header, rows), *_quantiles(stream))),
    ]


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
    return table(header, rows) if rows else []


def _coverage(measures: Measures | None) -> str | None:
    if measures is None or measures.coverage is None:
        return None
    interval = measures.coverage_interval
    spread = f" ({interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
    return f"{measures.coverage:.1%}{spread}"
