"""The user's own forecast at each level: what quantiles start from, and are compared with."""

from collections.abc import Sequence

import numpy as np

from trueband.artifact.grid import tails
from trueband.conformal.arrays import Floats
from trueband.conformal.design import has_band
from trueband.conformal.history import History

USUAL_COVERAGE = 0.8
NEAR_USUAL = 0.15 + 1e-9


def raw_quantiles(history: History, targets: tuple[float, ...]) -> dict[float, Floats]:
    """Return the raw quantiles by level, in rising order. NaN on a row that lacks one.

    A band whose columns name no level is taken for the target coverage nearest to 80%, from 65% to
    95%, and otherwise for 80%.
    """
    if history.quantiles or not has_band(history):
        return history.quantiles
    low, high = tails(unnamed_coverage(targets))
    return {round(low, 8): history.lower, round(high, 8): history.upper}


def unnamed_coverage(targets: Sequence[float]) -> float:
    """Return the coverage that a raw band is taken for, if its columns name no level."""
    nearest = min(targets, key=lambda coverage: abs(coverage - USUAL_COVERAGE))
    return nearest if abs(nearest - USUAL_COVERAGE) <= NEAR_USUAL else USUAL_COVERAGE


def raw_band(raw: dict[float, Floats], coverage: float) -> tuple[Floats, Floats] | None:
    """Return the bounds of the raw band at this coverage, if `raw` has both of its levels."""
    low, high = (raw.get(round(level, 8)) for level in tails(coverage))
    return None if low is None or high is None else (np.minimum(low, high), np.maximum(low, high))
