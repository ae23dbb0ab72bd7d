"""A stream, and a candidate, as the artifact holds them. docs/artifact-format.md has the format."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from trueband.conformal.arrays import Times, iso
from trueband.conformal.history import History
from trueband.conformal.table import Table
from trueband.policy.replay import Replay, Trigger
from trueband.settings.policy import Monitor, Policy

Document = dict[str, Any]
TIES = "Too many past rows share the confidence at the threshold, so rounding would pick the share."


def patience(dates: Times, monitor: Monitor) -> np.timedelta64:
    """How long without news is too long: a week, or three of the usual gaps between `dates`."""
    if monitor.stale_days is not None:
        return np.timedelta64(round(monitor.stale_days * 86_400), "s")
    week, gaps = np.timedelta64(7, "D"), np.diff(dates[-monitor.window :])
    return max(week, 3 * np.sort(gaps)[len(gaps) // 2]) if len(gaps) else week


def window_fingerprint(history: History, step: int, policy: Policy) -> str:
    return history.fingerprint(history.time[history.matured(step, policy.window).min()])


def stream_document(model: str, horizon: str, replay: Replay, table: Table) -> Document:
    """The final fit of a stream. Its splits and evidence are added by whoever validated it."""
    history, policy = replay.history, replay.policy
    as_of = history.steps[replay.step]
    wait = patience(history.steps[history.dates_by(replay.step)], policy.monitor)
    design = replay.fitter.design
    if not design.online and design.scale is None and design.group_by != "regime":
        # Nothing in it moves daily, so it holds until the next scheduled refit.
        months = policy.monitor.every_months
        due = (as_of.astype("datetime64[M]").astype(np.int64) // months + 1) * months
        stale_after = np.datetime64(int(due), "M") + wait
    else:
        stale_after = as_of + wait
    return {
        "model": model,
        "horizon": horizon,
        "method": design.method,
        "recipe": policy.recipe.model_dump(mode="json"),
        "as_of": iso(as_of),
        "stale_after": iso(stale_after),
        "fit": _fit(replay, table),
        "refit": replay.progress.refit,
        "splits": None,
        "evidence": None,
        "data": {"fingerprint": window_fingerprint(history, replay.step, policy)},
    }


def candidate(streams: Sequence[Document], policy: Policy, trigger: Trigger) -> Document:
    fingerprints = "".join(stream["data"]["fingerprint"] for stream in streams)
    return {
        "as_of": max(stream["as_of"] for stream in streams),
        "stale_after": min(stream["stale_after"] for stream in streams),
        "trigger": {"cause": trigger.cause, "detail": trigger.detail},
        "code_version": version("trueband"),
        "config": policy.model_dump(mode="json"),
        "data": {
            "fingerprint": hashlib.sha256(fingerprints.encode()).hexdigest(),
            "batch": max(stream["data"].get("batch", 0) for stream in streams),
        },
        "validation": [],
        "alerts": [],
        "streams": list(streams),
    }


def _fit(replay: Replay, table: Table) -> Document:
    fitter, history = replay.fitter, replay.history
    design, recipe = fitter.design, fitter.recipe
    spread = np.zeros(len(table.scale)) if table.spread is None else table.spread
    regime = np.zeros(len(table.scale), int) if table.regime is None else table.regime

    def symbol(code: int) -> Document:
        return {"scale": float(table.scale[code]), "spread": float(spread[code])}

    def offsets(level: int, cell: int) -> Document:
        lower, upper = table.offsets[level, cell].tolist()
        return {"lower": lower, "upper": upper, "saturated": bool(table.saturated[level, cell])}

    def confidence(threshold: float) -> Document | None:
        if recipe.top_share is None or history.classes:
            return None
        tied = np.isnan(threshold)
        return {
            "top_share": recipe.top_share,
            "threshold": None if tied else threshold,
            "note": TIES if tied else None,
        }

    groups = sorted(
        (fitter.cell_names[cell], cell) for cell in np.flatnonzero(table.active).tolist() if cell
    )
    symbols = sorted((history.symbols[code], code) for code in np.flatnonzero(table.seen).tolist())
    return {
        "anchor": design.anchor,
        "spread": design.spread,
        "spread_weight": table.spread_weight,
        "floor": table.floor,
        "group_by": design.group_by,
        "symbols": {
            name: symbol(code) | {"regime": fitter.regimes.names[regime[code]] or None}
            for name, code in symbols
        },
        "unseen": symbol(0),
        "classes": list(history.classes) or None,
        "class_score": recipe.class_score if history.classes else None,
        "levels": [
            {
                "coverage": coverage,
                "pooled": offsets(level, 0),
                "groups": {name: offsets(level, cell) for name, cell in groups},
                "confidence": confidence(float(table.thresholds[level])),
            }
            for level, coverage in enumerate(recipe.coverage)
        ],
    }
