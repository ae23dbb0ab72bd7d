"""A model's figures over its horizons, pooled so that any number of them fit one screen.

A backtest's text and both reports share these. Pooled figures weigh each row alike.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.codec import Json
from trueband.artifact.record import StreamRecord
from trueband.horizon import duration

MOST_RANGES = 12
_MEANS = ("coverage", "below", "above", "width", "interval_score")


@dataclass(frozen=True)
class Horizon:
    """One horizon's figures at one coverage, by method. The first method is the one reported on.

    `quantiles` is as `evaluation.pinball.quantile_card` makes it.
    """

    name: str
    methods: Mapping[str, Json]
    quantiles: Json | None = None
    provisional: bool = False
    live: float | None = None  # the recent coverage of what was served

    @classmethod
    def held_out(cls, stream: StreamRecord, health: Json | None) -> "Horizon":
        """Take a stream's evidence at its first coverage. A provisional stream may have none."""
        evidence = stream.evidence
        first = vars(evidence.levels[0]) if evidence else {}
        methods = {name: vars(first[name]) for name in ("calibrated", "raw") if first.get(name)}
        levels: dict[str, list[Json]] = {}
        for it in evidence.quantiles if evidence else ():
            for name, own in (("calibrated", it.calibrated), ("raw", it.raw)):
                if own and own.rows == it.calibrated.rows:  # so that both count the same rows
                    levels.setdefault(name, []).append({"level": it.level, **vars(own)})
        judged = [it["level"] for it in levels.get("raw", levels.get("calibrated", ()))]
        losses = {
            name: float(np.mean([it["pinball"] for it in own if it["level"] in judged]))
            for name, own in levels.items()
        }
        card = {"methods": levels, "pinball_levels": judged, "pinball": losses}
        live = health["coverage"] if health else None
        return cls(stream.horizon, methods, card if levels else None, stream.fit.provisional, live)


def in_order(horizons: Iterable[Horizon]) -> list[Horizon]:
    """Sort horizons by length: those in steps first, then durations."""

    def length(horizon: Horizon) -> tuple[bool, float]:
        span = duration(horizon.name)
        return bool(span), span.total_seconds() if span else int(horizon.name)

    return sorted(horizons, key=length)


def pooled(horizons: Sequence[Horizon], method: str) -> dict[str, Any] | None:
    """Pool one method's figures. None unless every scored horizon has that method."""
    scored = [it for it in horizons if it.methods]
    if not scored or not all(method in it.methods for it in scored):
        return None
    figures = [it.methods[method] for it in scored]
    rows = np.array([it["rows"] for it in figures])
    columns = {name: np.array([it[name] for it in figures], float) for name in _MEANS}
    return {name: float((it * rows).sum() / rows.sum()) for name, it in columns.items()} | {
        "rows": int(rows.sum()),
        "lowest": float(np.fmin.reduce(columns["coverage"])),
        "highest": float(np.fmax.reduce(columns["coverage"])),
        "coverage_interval": figures[0]["coverage_interval"] if len(scored) == 1 else None,
    }


def pinball(horizons: Sequence[Horizon]) -> dict[str, float]:
    """Pool each method's pinball loss, for those that every horizon with quantiles has."""
    cards = [it.quantiles for it in horizons if it.quantiles]
    rows = [next(iter(card["methods"].values()))[0]["rows"] for card in cards]
    return {
        name: float(np.average([card["pinball"][name] for card in cards], weights=rows))
        for name in (cards[0]["pinball"] if cards else ())
        if all(name in card["pinball"] for card in cards)
    }


def by_level(horizons: Sequence[Horizon]) -> dict[str, pd.DataFrame]:
    """Pool each method's `hit_rate` and `pinball` at each quantile level, which is the index."""
    found = {}
    for name in pinball(horizons):
        cards = (it.quantiles for it in horizons if it.quantiles)
        rows = pd.DataFrame([it for card in cards for it in card["methods"][name]]).set_index(
            "level"
        )
        totals = rows[["hit_rate", "pinball"]].mul(rows["rows"], axis=0).groupby("level").sum()
        found[name] = totals.div(rows["rows"].groupby("level").sum(), axis=0)
    return found


def line(horizons: Sequence[Horizon], method: str, label: str | None = None) -> dict[str, Any]:
    """Make a table's line for neighbouring horizons: `method` beside raw."""
    first, last, losses = horizons[0].name, horizons[-1].name, pinball(horizons)
    own, raw = losses.get(method), losses.get("raw")
    live = [it.live for it in horizons if it.live is not None]
    return {
        "live": float(np.mean(live)) if live else None,
        "label": label or (first if first == last else f"{first} to {last}"),
        "calibrated": pooled(horizons, method),
        "raw": pooled(horizons, "raw"),
        "pinball": own,
        "raw_pinball": raw,
        "against_raw": own / raw - 1 if own is not None and raw else None,
        "provisional": sum(it.provisional for it in horizons),
        "unscored": sum(not it.methods for it in horizons),
        "horizons": len(horizons),
    }


def table(horizons: Sequence[Horizon], method: str, most: int = MOST_RANGES) -> list[Json]:
    """Make at most `most` lines for these horizons, which are in order, and one for them all."""
    size = -(-len(horizons) // most)
    lines = [line(horizons[at : at + size], method) for at in range(0, len(horizons), size)]
    return [*lines, line(horizons, method, "All")]


def remark(of_line: Json) -> str:
    """Say how many of a line's horizons are provisional or have no figures."""
    counts = {"provisional": of_line["provisional"], "not scored": of_line["unscored"]}
    return ", ".join(
        what if count == of_line["horizons"] else f"{count} {what}"
        for what, count in counts.items()
        if count
    )
