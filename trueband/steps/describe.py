"""A run's summary in words, for a terminal and for the Prefect run. It fits one screen."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from statistics import fmean
from typing import Any

from trueband.horizon import by_length
from trueband.steps.health import STATES

Stream = dict[str, Any]  # one of a summary's `streams`
MOST_IN_FULL = 2  # models. If there are more, each gets a line
MOST_MODELS = 12
MOST_ROWS = 5  # of a table by horizon
MOST_NOTES = 4  # of each kind
_WIDTHS = (17, 24, 8, 8, 11, 15)


def table_row(*cells: str) -> str:
    first, *others = zip(cells, _WIDTHS, strict=True)
    return f"  {first[0]:<{first[1]}}" + "".join(f"{cell:>{width}}" for cell, width in others)


HEADER = table_row("", "coverage (95% interval)", "below", "above", "width", "interval score")


def figures_row(name: str, figures: dict[str, Any]) -> str:
    interval = figures["coverage_interval"]
    spread = f" ({interval[0]:.1%} to {interval[1]:.1%})" if interval else ""
    return table_row(
        name,
        f"{figures['coverage']:.1%}{spread}",
        f"{figures['below']:.1%}",
        f"{figures['above']:.1%}",
        f"{figures['width']:.4g}",
        f"{figures['interval_score']:.4g}",
    )


def describe(summary: dict[str, Any]) -> str:
    """Tell what was published, how each model stands, and what a person should know."""
    models: dict[str, list[Stream]] = {}
    for stream in sorted(summary["streams"], key=lambda it: by_length(it["horizon"])):
        models.setdefault(stream["model"], []).append(stream)
    worst_first = sorted(models.values(), key=lambda own: -max(map(_gravity, own)))
    if len(models) <= MOST_IN_FULL:
        parts = [[*_standing(own), *_refits(own), *_held_out(own)] for own in worst_first]
    else:
        lines = [" ".join(map(str.strip, _standing(own))) for own in worst_first]
        parts = [_at_most(MOST_MODELS, lines, "models")]
    declared = sorted(summary["declared"], key=lambda it: -STATES.index(it["state"]))
    alerts = summary["alerts"]
    warnings = [text for text in summary["warnings"] if not any(text in it for it in alerts)]
    notes = [
        *_at_most(
            MOST_NOTES,
            [f"{it['stream']}: {it['state']}. {it['reason']}" for it in declared],
            "totals and paths",
        ),
        *_at_most(MOST_NOTES, [f"Warning: {it}" for it in _distinct(warnings)], "warnings"),
        *_at_most(MOST_NOTES, [f"Alert: {it}" for it in _distinct(alerts)], "alerts"),
        *([f"Report: {summary['report']}"] if summary.get("report") else []),
    ]
    return "\n\n".join("\n".join(it) for it in ([_headline(summary)], *parts, notes) if it)


def _headline(summary: dict[str, Any]) -> str:
    as_of = summary["as_of"].removesuffix("T00:00:00").replace("T", " ")
    if summary["published"]:
        return f"Published version {summary['version']}, as of {as_of}."
    if summary["held"]:
        live = f"Version {summary['live']} stays live." if summary["live"] else "None is live yet."
        return f"Version {summary['version']} was written and held. {summary['held']} {live}"
    return f"Nothing new as of {as_of}. Version {summary['live']} stays live."


def _gravity(stream: Stream) -> int:
    if stream["refused"]:
        return len(STATES)
    return STATES.index(stream["state"] or "no evidence")


def _standing(streams: list[Stream]) -> list[str]:
    """Give a model's state, and the reason of its worst horizon."""
    worst, several = max(streams, key=_gravity), len(streams) > 1
    name = f"Model {worst['model']}" if several else f"Stream {worst['model']}/{worst['horizon']}"
    if worst["refused"]:
        return [f"{name} was refused, and keeps the offsets it had. {worst['refused']}"]
    waiting = [it for it in streams if it["waiting"]]
    if len(waiting) == len(streams):
        return [f"{name} is waiting for history. {waiting[0]['waiting']}"]
    if not several:
        return [f"{name}, {worst['method']}: {worst['state']}. {worst['reason']}"]
    worst = max((it for it in streams if not it["waiting"]), key=_gravity)
    states = Counter("waiting for history" if it["waiting"] else it["state"] for it in streams)
    tally = ", ".join(f"{state} at {count}" for state, count in states.most_common())
    return [
        f"{name}, {worst['method']}, {len(streams)} horizons: {tally}.",
        f"  Horizon {worst['horizon']}: {worst['reason']}",
        *(f"  Horizon {it['horizon']}: {it['waiting']}" for it in waiting[:1]),
    ]


def _refits(streams: list[Stream]) -> list[str]:
    """List the last refits of the horizon that had most, and say if the fit is provisional."""
    fitted = [it for it in streams if not (it["refused"] or it["waiting"])]
    refits: list[Any] = max((it["refits"] for it in fitted), key=len, default=[])
    lines = [f"  {len(refits)} refits, of which the last three:"] if len(refits) > 3 else []
    lines += [f"  Refit on {it['as_of'][:10]}: {it['detail']}" for it in refits[-3:]]
    if thin := [it for it in fitted if it["provisional"]]:
        unchecked = not all(it["evidence"] for it in thin)
        check = "allows no held-out check yet" if unchecked else "the held-out check is thin"
        where = f" at {len(thin)} of {len(streams)} horizons" if len(streams) > 1 else ""
        lines.append(f"  Provisional{where}: the history is short, and {check}.")
    return lines


def _held_out(streams: list[Stream]) -> list[str]:
    """Give the evidence of a refit: every level of one horizon, or the first level of several."""
    checked = [it for it in streams if it["refits"] and it["evidence"] and not it["refused"]]
    if not checked:
        return []
    splits, evidence = checked[0]["splits"], checked[0]["evidence"]
    span = f"{splits['holdout_start'][:10]} to {splits['holdout_end'][:10]}"
    title = f"  Held out by {splits['by']}, on {evidence['dates']} dates ({span}):"
    if len(streams) > 1:
        return [title, *_by_horizon(checked)]
    rows = [
        figures_row(f"{name} {_percent(level)}", level[name])
        for level in evidence["levels"]
        for name in ("raw", "calibrated")
        if level[name]
    ]
    return [title, HEADER, *rows]


def _by_horizon(streams: list[Stream]) -> list[str]:
    """Make a table in which neighbours share a line, with the means of their figures."""
    first = {it["horizon"]: it["evidence"]["levels"][0] for it in streams}
    horizons, size = list(first), math.ceil(len(first) / MOST_ROWS)
    raw = all(level["raw"] for level in first.values())
    band = f"{_percent(first[horizons[0]])} covers"
    rows = [["horizon", band, "lowest", "width", *(["raw covers", "raw width"] if raw else [])]]
    for group in (horizons[at : at + size] for at in range(0, len(horizons), size)):
        row = [" to ".join(dict.fromkeys((group[0], group[-1])))]
        for name in ("calibrated", "raw") if raw else ("calibrated",):
            covered = [first[it][name]["coverage"] for it in group]
            row += [f"{fmean(covered):.1%}", *([] if name == "raw" else [f"{min(covered):.1%}"])]
            row.append(f"{fmean(first[it][name]['width'] for it in group):.4g}")
        rows.append(row)
    return ["".join(f"{cell:>12}" for cell in row) for row in rows]


def _percent(level: dict[str, Any]) -> str:
    return f"{100 * level['coverage']:.4g}%"


def _distinct(texts: Iterable[str]) -> list[str]:
    """Keep one of the texts that differ only in their figures, as each horizon's do."""
    alike: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        alike.setdefault(re.sub(r"\(first[^)]*\)|\b\d[\d,.%]*", "", text), []).append(text)
    return [
        f"{first} ({len(others)} more like this.)" if others else first
        for first, *others in alike.values()
    ]


def _at_most(most: int, lines: list[str], things: str) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], f"And {len(lines) - most + 1} more {things}: --json has them all."]
