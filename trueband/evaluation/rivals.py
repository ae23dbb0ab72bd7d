"""Two models side by side, on the rows that both have."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Floats, iso
from trueband.evaluation.metrics import Scored, measure, score_difference

SAME_ROW = ["horizon", "coverage", "symbol", "time"]
_COMPARED = ["scored_at", "prediction", "outcome", "band_lower", "band_upper"]


def common_rows(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Pair two models' scores by horizon, level, symbol and time. Columns end in _0 and _1."""
    one, other = (
        it[[*SAME_ROW, *_COMPARED]].dropna(subset=_COMPARED[2:]) for it in (first, second)
    )
    return one.merge(other, on=SAME_ROW, suffixes=("_0", "_1"))


def side_by_side(
    paired: pd.DataFrame, names: tuple[str, str], sets: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Measure `common_rows` at each level: over all horizons, then at each of several."""
    found = []
    for _, level in paired.groupby("coverage", sort=False):
        found.append(measured(level, names, None, sets))
        if len(horizons := level["horizon"].unique().tolist()) > 1:
            groups = level.groupby("horizon", observed=True)
            for horizon in sorted(horizons, key=lambda it: (len(it), it)):
                found.append(measured(groups.get_group(horizon), names, horizon, sets))
    return found


def measured(
    rows: pd.DataFrame, names: tuple[str, str], horizon: str | None, sets: Collection[str]
) -> dict[str, Any]:
    """Measure the `common_rows` of one level. Horizons among `sets` have only coverage.

    Returns:
        JSON, with `coverage`, `horizon` (None for all), `rows`, `dates`, `first` and `last`.
        `models` has each one's figures, with the prediction's mean absolute `error`.
        `interval_score` and `covered` have the second's `difference` from the first and its 95%
        block-bootstrap `interval`: as a share with symbols alike, and in coverage.
        `other_outcomes` counts the rows whose outcome is not the same for both.
    """
    classes = rows["horizon"].isin(sets).any()
    time = rows["time"].to_numpy("datetime64[us]")
    # Blocks are of the dates on which outcomes came, where all that one surprise touches meets.
    known = rows["scored_at_0"].to_numpy("datetime64[us]")
    dates, date = np.unique(known, return_inverse=True)
    waits = date + 1 - np.searchsorted(dates, time, side="right")
    delay = max(int(np.quantile(waits, 0.9)), 1)
    series = rows.groupby(["horizon", "symbol"], observed=True).ngroup().to_numpy().astype(np.int64)
    coverage = float(rows["coverage"].iloc[0])

    def column(name: str, place: int) -> Floats:
        return rows[f"{name}_{place}"].to_numpy(np.float64)

    one, other = (
        Scored(
            column("outcome", it),
            column("band_lower", it),
            column("band_upper", it),
            series,
            date,
            coverage,
            delay,
        )
        for it in (0, 1)
    )
    errors = np.array([np.abs(column("prediction", it) - column("outcome", it)) for it in (0, 1)])
    models = {}
    for name, scored, error in zip(names, (one, other), errors.mean(axis=1), strict=True):
        models[name] = measure(scored) | {"error": float(error) if np.isfinite(error) else None}
        if classes:
            models[name] |= dict.fromkeys(("width", "interval_score", "error"))
    gain = other.covered.astype(np.float64) - one.covered
    return {
        "coverage": coverage,
        "horizon": horizon,
        "rows": len(rows),
        "dates": len(dates),
        "first": iso(time.min()),
        "last": iso(time.max()),
        "models": models,
        "interval_score": None if classes else score_difference(other, one),
        "covered": {"difference": float(gain.mean()), "interval": one.interval(gain)},
        "other_outcomes": 0
        if classes
        else int((~np.isclose(one.outcome, other.outcome, atol=0)).sum()),
    }
