"""How good quantiles were, level by level: pinball loss and hit rate, beside the raw ones."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from trueband.conformal.arrays import Bools, Floats
from trueband.evaluation.metrics import Scored, loss_difference

# Those of a reliability diagram and a fan chart. A log's own raw levels are judged too.
LEVELS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 0.99)


def judged_levels(more: Iterable[float]) -> tuple[float, ...]:
    """Return the usual levels and `more`, in rising order."""
    return tuple(sorted({*LEVELS, *more}))


def pinball(outcome: Floats, quantile: Floats, level: float) -> Floats:
    """Koenker and Bassett 1978: (y - q) level above the quantile, (q - y) (1 - level) below."""
    loss: Floats = (outcome - quantile) * (level - (outcome < quantile))
    return loss


def measure_quantile(outcome: Floats, quantile: Floats, level: float) -> dict[str, Any]:
    """The fields of the artifact's `QuantileMeasures`."""
    below, at_most = (outcome < quantile).mean(), (outcome <= quantile).mean()
    return {
        "rows": len(outcome),
        "pinball": float(pinball(outcome, quantile, level).mean()),
        "hit_rate": float(np.clip(level, below, at_most)),
    }


def beside_raw(rows: Scored, level: float, quantile: Floats, raw: Floats | None) -> dict[str, Any]:
    """The fields of `QuantileEvidence`. Raw is judged on the rows that have it, or not at all."""
    found = {"level": level, "calibrated": measure_quantile(rows.outcome, quantile, level)}
    if raw is None or not (given := np.isfinite(raw)).any():
        return found | {"raw": None, "against_raw": None}
    rows = rows.where(given)
    ours, theirs = (pinball(rows.outcome, it[given], level) for it in (quantile, raw))
    against = loss_difference(rows, ours, theirs)
    interval = against["interval"] and list(against["interval"])
    return found | {
        "raw": measure_quantile(rows.outcome, raw[given], level),
        "against_raw": {"method": "raw", **against, "interval": interval},
    }


def quantile_card(
    rows: Scored,
    kept: Bools,
    methods: Mapping[str, Mapping[float, Floats]],
    raw: Mapping[float, Floats],
) -> dict[str, Any]:
    """Score each method's quantiles on the same rows, and the raw ones that all those rows have.

    `kept` picks the quantiles that belong to `rows`.

    Returns:
        `methods`: For each, and "raw" if there is any, a list of `level`, `rows`, `pinball` and
            `hit_rate`, in rising order of level.
        `pinball`: Each one's mean over `pinball_levels`: the raw levels, or without any, all.
        `against_raw`: For each method, `difference` and `interval` of that loss from raw's.
    """
    outcome = rows.outcome
    raw = {level: values for level, values in raw.items() if np.isfinite(values[kept]).all()}
    entries = {**methods, "raw": raw} if raw else methods
    first, *_ = methods.values()
    levels = list(raw or first)
    measures: dict[str, list[dict[str, Any]]] = {name: [] for name in entries}
    losses = {name: np.zeros(len(outcome)) for name in entries}
    for name, own in entries.items():
        for level, values in own.items():
            quantile = values[kept]
            measures[name].append({"level": level, **measure_quantile(outcome, quantile, level)})
            if level in levels:
                losses[name] += pinball(outcome, quantile, level)
        losses[name] /= len(levels)
    return {
        "methods": measures,
        "pinball_levels": levels,
        "pinball": {name: float(loss.mean()) for name, loss in losses.items()},
        "against_raw": {
            name: loss_difference(rows, losses[name], losses["raw"]) for name in methods if raw
        },
    }
