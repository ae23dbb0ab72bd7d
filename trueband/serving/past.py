"""Bands the rows of a stream's history as a version did when each was issued."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.features import PREFIX
from trueband.artifact.record import Artifact, StreamRecord
from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.history import History
from trueband.inputs.quantiles import quantile_name
from trueband.registry.times import seconds
from trueband.serving.rules import Rules
from trueband.serving.tables import band_columns


def served_columns(
    artifact: Artifact,
    stream: StreamRecord,
    history: History,
    rows: Ints,
    moments: Times,
    coverage: float | None = None,
    **wanted: Any,
) -> pd.DataFrame:
    """Return `Calibration.band_columns` of these rows, in their order and each in its own unit.

    Args:
        moments: When each row was served, which decides whether a widening was in force.
        wanted: Further arguments of `band_columns`, such as `quantiles`.

    Raises:
        InputError: The version cannot band a row.
    """
    asked, rules = requests(history, rows), Rules(replace(artifact, streams=(stream,)))
    parts = []
    for chosen, now in _by_clock(artifact, stream, moments):
        own = _part(asked, chosen)
        columns = band_columns(rules, own, now, coverage, stream.model, stream.horizon, **wanted)
        parts.append(pd.DataFrame(columns, own.index, copy=False))
    return parts[0] if len(parts) == 1 else pd.concat(parts).sort_index()


def served_bounds(
    artifact: Artifact, stream: StreamRecord, history: History, rows: Ints, moments: Times
) -> Floats:
    """Return the `bounds` of these rows at each of the stream's coverages: levels by 2 by rows."""
    asked, found = requests(history, rows), np.empty((len(stream.fit.levels), 2, len(rows)))
    rules = Rules(replace(artifact, streams=(stream,)))
    for chosen, now in _by_clock(artifact, stream, moments):
        for own, level in zip(found, stream.fit.levels, strict=True):
            columns = band_columns(
                rules, _part(asked, chosen), now, level.coverage, stream.model, stream.horizon
            )
            own[:, chosen] = bounds(history, rows[chosen], columns)
    return found


def _by_clock(
    artifact: Artifact, stream: StreamRecord, moments: Times
) -> Iterator[tuple[Bools, float]]:
    """Part the rows into those served before the stream's widening ended, and those after."""
    widening = artifact.widening_of(stream.model)
    expiry = seconds(widening.until) if widening else -np.inf
    widened = moments.astype("datetime64[us]").astype(np.int64) / 1e6 < expiry
    return (it for it in ((widened, -np.inf), (~widened, np.inf)) if it[0].any())


def _part(asked: pd.DataFrame, chosen: Bools) -> pd.DataFrame:
    return asked if chosen.all() else asked[chosen]


def requests(history: History, rows: Ints) -> pd.DataFrame:
    """Make the requests that a caller made for these rows, with times on the local clock."""
    columns = {name: getattr(history, name) for name in ("prediction", "lower", "upper", "scale")}
    columns |= {quantile_name(level): values for level, values in history.quantiles.items()}
    numbers = {name: values[rows] * history.adjustment[rows] for name, values in columns.items()}
    features: dict[str, object] = {name: it[rows] for name, it in history.numbers.items()}
    for name, (codes, names) in history.categories.items():
        features[name] = pd.Categorical.from_codes(codes[rows], pd.Index(names))
    chances = () if history.probabilities is None else history.probabilities[rows].T
    stated = history.stated
    clocks = {
        "time": (history.time, stated.issue_offset),
        "target_time": (stated.target_time, stated.target_offset),
    }
    return pd.DataFrame(
        {
            "symbol": pd.Categorical.from_codes(history.symbol[rows], pd.Index(history.symbols)),
            "regime": np.array([None, *history.regimes[1:]])[history.regime[rows]],
            **{
                name: times[rows] if offset is None else times[rows] + offset[rows]
                for name, (times, offset) in clocks.items()
                if times is not None
            },
            **numbers,
            **{PREFIX + name: values for name, values in features.items()},
            **{f"p_{name}": it for name, it in zip(history.classes, chances, strict=True)},
        }
    )


def bounds(history: History, rows: Ints, columns: pd.DataFrame | dict[str, Any]) -> Floats:
    """Take the lower and upper bounds from `served_columns`.

    A set's are -2 and 2 if it held the true class, and -2 and -1 if not. So 0, or any class's
    score, lies within them just when the set covered.
    """
    if not history.classes:
        return np.array([columns["band_lower"], columns["band_upper"]])
    true = np.array([*history.classes, None])[
        np.nan_to_num(history.outcome[rows], nan=-1).astype(int)
    ]
    held = [name in members for name, members in zip(true, columns["band_set"], strict=True)]
    return np.array([np.full(len(rows), -2.0), np.where(held, 2.0, -1.0)])
