"""A run's summary in words, for a terminal and for the Prefect run."""

from typing import Any

MOST_STREAMS = 12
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
    lines = [_headline(summary)]
    streams = sorted(summary["streams"], key=lambda stream: not stream["refused"])
    for stream in streams[:MOST_STREAMS]:
        lines += ["", *_stream(stream)]
    if len(streams) > MOST_STREAMS:
        lines += ["", f"And {len(streams) - MOST_STREAMS} more streams: --json lists them all."]
    notes = [f"{it['stream']}: {it['state']}. {it['reason']}" for it in summary["declared"]]
    notes += [f"Warning: {text}" for text in dict.fromkeys(summary["warnings"])]
    notes += [f"Alert: {text}" for text in summary["alerts"]]
    notes += [f"Report: {summary['report']}"] if summary.get("report") else []
    return "\n".join([*lines, "", *notes] if notes else lines)


def _headline(summary: dict[str, Any]) -> str:
    as_of = summary["as_of"].removesuffix("T00:00:00").replace("T", " ")
    if summary["published"]:
        return f"Published version {summary['version']}, as of {as_of}."
    if summary["held"]:
        live = f"Version {summary['live']} stays live." if summary["live"] else "None is live yet."
        return f"Version {summary['version']} was written and held. {summary['held']} {live}"
    return f"Nothing new as of {as_of}. Version {summary['live']} stays live."


def _stream(stream: dict[str, Any]) -> list[str]:
    name = f"Stream {stream['model']}/{stream['horizon']}"
    if stream["refused"]:
        return [f"{name} was refused, and keeps the offsets it had. {stream['refused']}"]
    if stream["waiting"]:
        return [f"{name} is waiting for history. {stream['waiting']}"]
    lines = [f"{name}, {stream['method']}: {stream['state']}. {stream['reason']}"]
    refits = stream["refits"]
    if len(refits) > 3:
        lines.append(f"  {len(refits)} refits, of which the last three:")
    lines += [f"  Refit on {it['as_of'][:10]}: {it['detail']}" for it in refits[-3:]]
    evidence = stream["evidence"]
    if stream["provisional"]:
        checked = "the held-out check is thin" if evidence else "allows no held-out check yet"
        lines.append(f"  Provisional: the history is short, and {checked}.")
    if refits and evidence:
        splits = stream["splits"]
        span = f"{splits['holdout_start'][:10]} to {splits['holdout_end'][:10]}"
        lines += [f"  Held out by {splits['by']}, on {evidence['dates']} dates ({span}):", HEADER]
        for level in evidence["levels"]:
            for name in ("raw", "calibrated"):
                if level[name]:
                    lines.append(figures_row(f"{name} {100 * level['coverage']:.4g}%", level[name]))
    return lines
