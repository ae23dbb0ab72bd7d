"""Tables that already hold bands: which columns are ours, and what a backtest noted of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from trueband.inputs.slices import slice_names
from trueband.settings.policy import Policy

NOTED = "trueband"  # the key in a frame's `attrs`
OURS = "calibrated"
_BAND = re.compile(r"band_(lower|upper|set)(?:_(\d+(?:\.\d+)?))?(?:_(.+))?")
_QUANTILE = re.compile(r"(quantile|shortfall)_(0\.\d+|[\d.]+e-\d+)(?:_(.+))?")


class Added(NamedTuple):
    """What a column that trueband added holds."""

    part: str  # lower, upper, set, quantile or shortfall
    level: float | None  # None for the first coverage, which a name does not give
    method: str


def added_columns(header: Iterable[Any]) -> dict[str, Added]:
    """Find the columns that a backtest or `apply` adds.

    >>> [*added_columns(["lower", "band_upper_95_split", "quantile_0.01"]).values()]
    [Added(part='upper', level=0.95, method='split'), \
Added(part='quantile', level=0.01, method='calibrated')]
    """
    found = {}
    for name in map(str, header):
        if match := _BAND.fullmatch(name):
            level = round(float(match[2]) / 100, 8) if match[2] else None
            found[name] = Added(match[1], level, match[3] or OURS)
        elif match := _QUANTILE.fullmatch(name):
            found[name] = Added(match[1], float(match[2]), match[3] or OURS)
    return found


def with_settings(
    frame: pd.DataFrame,
    policy: Policy,
    columns: Mapping[str, str] | None,
    by: str | Sequence[str] | None,
) -> pd.DataFrame:
    """Note in a backtest's `attrs` what its columns do not say, for `evaluate` to read."""
    frame.attrs[NOTED] = {
        "coverage": policy.recipe.coverage[0],
        "horizon": policy.horizon,
        "target": policy.target,
        "calendar": policy.calendar,
        "columns": dict(columns or {}),
        "by": list(dict.fromkeys([*policy.features, *slice_names(by)])),
    }
    return frame
