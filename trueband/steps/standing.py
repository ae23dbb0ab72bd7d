"""Where a model's record stands: the verdict on what was served, its gaps and its new alerts."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trueband.steps.gaps import Gap, find_gaps
from trueband.steps.validate import Validated
from trueband.validation.finding import day
from trueband.warehouse import checkpoints, scores
from trueband.warehouse.connection import Connection
from trueband.watch.judge import Judgement, Verdict, judge
from trueband.watch.windows import needed_since

NOTABLE = 0.01  # the least difference from the policy's coverage that a verdict mentions
Entry = dict[str, Any]  # part of a stream's entry in status.json
Sums = NDArray[np.void]  # a horizon's rows of `_tally`, with a field for each column


@dataclass(frozen=True, eq=False)
class Standing:
    """A model's judgement, each horizon's entry, and the last date that was judged."""

    judgement: Judgement
    entries: dict[str, Entry]
    through: datetime | None


def standing(
    connection: Connection, validated: Validated, judged: datetime | None, by: Sequence[str]
) -> Standing:
    """Judge what a model was served.

    Args:
        judged: The last date that an earlier run judged. The alerts after it are all found.
        by: The setting of that name.
    """
    model, policy = validated.model.name, validated.policy
    dates, target = scores.dates(connection, model, validated.as_of), policy.recipe.coverage[0]
    judgement, served = Judgement(), {}
    if len(dates):
        since = pd.Timestamp(needed_since(dates, judged or dates[-1], policy.monitor))
        rows = scores.read(connection, model=model, since=since, served=False)
        rows = rows[rows["scored_at"] <= validated.as_of]  # a date is judged once it is whole
        if "symbol" in by:
            rows["by:symbol"] = rows["symbol"]
        sets = [name for name, it in validated.issued.items() if it.history.classes]
        judgement, served = judge(rows, policy.monitor, target, sets), _tally(rows, target)
    gaps = _gaps(connection, validated)
    entries = {it: _entry(judgement.of(it), served.get(it), gaps) for it in validated.issued}
    return Standing(judgement, entries, dates[-1].item() if len(dates) else None)


def _gaps(connection: Connection, validated: Validated) -> list[Gap]:
    histories = [it.history for it in validated.issued.values()]
    issued = np.concatenate([it.dates[np.diff(it.starts) > 0] for it in histories])
    if not len(issued):
        return []
    return find_gaps(
        issued, checkpoints.dates(connection, validated.model.name, issued.min().item())
    )


def _tally(rows: pd.DataFrame, target: float) -> dict[str, Sums]:
    """For each horizon, the shares that were covered, by time of issue and date of scoring."""
    rows = rows[rows["live"] & (rows["coverage"] == target)]
    policy = rows["policy_outcome"].between(rows["policy_lower"], rows["policy_upper"])
    hits = rows[["horizon", "time", "scored_at"]].assign(
        rows=1,
        covered=rows["outcome"].between(rows["band_lower"], rows["band_upper"]),
        replayed=rows["policy_lower"].notna(),
        policy=policy,
    )
    sums = hits.groupby(["horizon", "time", "scored_at"], observed=True).sum().reset_index()
    records, places = sums.to_records(), sums.groupby("horizon", observed=True).indices
    return {str(horizon): np.asarray(records)[own] for horizon, own in places.items()}


def _shares(sums: Sums) -> tuple[float | None, float | None]:
    """The coverage of what was served, and of the policy's own bands. Dates count alike."""
    date = np.unique(sums["scored_at"], return_inverse=True)[1]

    def share(hits: str, rows: str) -> float | None:
        covered, counted = (np.bincount(date, sums[it]) for it in (hits, rows))
        some = counted > 0
        return float((covered[some] / counted[some]).mean()) if some.any() else None

    return share("covered", "rows"), share("policy", "replayed")


def verdict_entry(verdict: Verdict) -> Entry:
    """Put a verdict as status.json has it."""
    named = ("state", "reason", "coverage", "dates", "below", "above")
    return {
        **{it: getattr(verdict, it) for it in named},
        "worst": verdict.worst and verdict.worst._asdict(),
        "policy_coverage": None,
        "gap": None,
    }


def _entry(verdict: Verdict, sums: Sums | None, gaps: Sequence[Gap]) -> Entry:
    """Word a verdict, with the longest gap in its window and what the policy would have done."""
    entry, reason = verdict_entry(verdict), [verdict.reason]
    if sums is not None and verdict.coverage is not None:
        recent = sums[sums["scored_at"] >= np.unique(sums["scored_at"])[-verdict.dates :][0]]
        entry["policy_coverage"] = _shares(recent)[1]
        gaps = [it for it in gaps if np.datetime64(it.last) >= recent["time"].min()]
    if gap := max(gaps, key=lambda it: it.dates, default=None):
        entry["gap"], sentence = _told(gap, sums)
        reason.append(sentence)
    elif (own := entry["policy_coverage"]) and abs(own - entry["coverage"]) >= NOTABLE:
        reason.append(
            f"The policy's own bands, had each been served, would have covered {own:.1%}."
        )
    return entry | {"reason": " ".join(reason)}


def _told(gap: Gap, sums: Sums | None) -> tuple[Entry, str]:
    served = policy = None
    if sums is not None:
        first, last = np.datetime64(gap.first), np.datetime64(gap.last)
        served, policy = _shares(sums[(sums["time"] >= first) & (sums["time"] <= last)])
    sentence = (
        f"There was a gap: no run went through {gap.dates} dates, from {day(gap.first)} to "
        f"{day(gap.last)}."
    )
    if served is not None:
        sentence += f" The bands that went on being served covered {served:.1%} of those forecasts."
    if policy is not None:
        sentence += f" With a run on each date they would have covered {policy:.1%}."
    ends = {"first": gap.first.isoformat(), "last": gap.last.isoformat()}
    return ends | {"dates": gap.dates, "coverage": served, "policy_coverage": policy}, sentence
