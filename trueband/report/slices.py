"""A backtest's slices and alerts, for its summary and its page."""

from collections.abc import Mapping, Sequence

import pandas as pd

from trueband.replay.watched import Watched
from trueband.report.page import level
from trueband.report.verdict import Verdict
from trueband.validation.finding import counted
from trueband.watch import sentences
from trueband.watch.figures import worst_of
from trueband.watch.slices import ALL, HORIZON

PRINTED_SLICES = 8


def shown(slices: pd.DataFrame, by: Sequence[str], most: int) -> pd.DataFrame:
    """Choose the slices that fall short, then those of `by`, then others: the lowest first."""
    own = slices[slices["by"] != ALL].assign(
        asked=slices["by"].isin(by),
        short=(slices["target"] - slices["coverage"]) / (1 - slices["target"]),
    )
    own = own[own["significant"] | own["asked"] | (own["by"] != HORIZON)]
    chosen = own.sort_values(["worst", "significant", "asked", "short"], ascending=False)[:most]
    return chosen.sort_values("short", ascending=False)


def slice_lines(model: str, watched: Watched, by: Sequence[str]) -> list[str]:
    """Name a model's worst slice, count its alerts, and list the slices that were asked for."""
    slices, alerts = watched.slices, watched.judgement.alerts
    worst, count = worst_of(slices), int((slices["by"] != ALL).sum())
    verdict = (
        sentences.worst_slice(worst)
        if worst
        else f"Of {counted(count, 'slice')}, none is significantly worse."
    )
    last = (
        f", the last on {alerts[-1].as_of:%Y-%m-%d} for {alerts[-1].finding.name}" if alerts else ""
    )
    lines = [f"Model {model}: {counted(len(alerts), 'alert')}{last}.", f"  {verdict}"]
    asked = slices[slices["by"].isin(by)]
    if len(asked):
        listed = shown(asked, by, PRINTED_SLICES).to_dict("records")
        names = [f"{it['by']} {it['value']}"[:40] for it in listed]
        lines += [
            f"    {name:<{max(map(len, names))}}  {it['coverage']:6.1%} "
            f"({it['coverage_low']:.1%} to {it['coverage_high']:.1%}) of {it['rows']:,} at "
            f"{level(it['target'])}{', falls short' if it['significant'] else ''}"
            for name, it in zip(names, listed, strict=True)
        ]
        if len(asked) > len(listed):
            lines.append(f"    And {len(asked) - len(listed)} more: --json has every slice.")
    return lines


def with_worst_slices(verdict: Verdict, watched: Mapping[str, Watched]) -> Verdict:
    """Add each model's worst slice to a backtest's verdict, which is then no longer good."""
    found = {model: it for model, own in watched.items() if (it := worst_of(own.slices))}
    if not found:
        return verdict
    notes = [
        f"Model {model}: " * (len(watched) > 1) + sentences.worst_slice(it)
        for model, it in found.items()
    ]
    worst = max(found.values(), key=lambda it: (it.target - it.coverage) / (1 - it.target))
    headline = f"{verdict.headline}. For {worst.name}, coverage was {worst.coverage:.1%}"
    return Verdict(headline, "bad", [*notes, *verdict.notes])
