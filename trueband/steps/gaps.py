"""Gaps in the record: dates on which forecasts were issued while no run renewed the bands."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Times

SHORTEST_GAP = 2  # dates


class Gap(NamedTuple):
    """Dates in a row that had forecasts, and that no run went through."""

    first: datetime
    last: datetime
    dates: int


def find_gaps(issued: Times, checked: Times) -> list[Gap]:
    """Find the gaps since the first run, from the dates with forecasts and those with a run."""
    issued = np.unique(issued[issued > checked[0]]) if len(checked) else issued[:0]
    missed = np.flatnonzero(~np.isin(issued, checked))
    return [
        Gap(issued[it[0]].item(), issued[it[-1]].item(), len(it))
        for it in np.split(missed, np.flatnonzero(np.diff(missed) > 1) + 1)
        if len(it) >= SHORTEST_GAP
    ]
