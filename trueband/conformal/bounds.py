"""The outcome's floor, cap and whole numbers on each date: as declared, or from what was known.

Over the model's last `MEMORY` outcome dates, at all of its horizons:

    floor    0 while no outcome is negative; else -1 while they look like simple returns
    cap      1 or 100 while that is the largest outcome, it recurs, and none is negative
    integer  while every outcome is a whole number

An outcome that crosses a bound, inferred or declared, lifts it from the date when it became known.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from trueband.artifact.grid import finish
from trueband.artifact.record import Bounds
from trueband.artifact.shortfall import shortfall
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Bools, Floats, Rows, Times
from trueband.conformal.history import History
from trueband.conformal.volatility import MEMORY

CAPS = (1.0, 100.0)  # of shares and of percentages
CAP_DATES = 3  # an index that starts at 100 and falls has no cap
RALLY = 60  # dates on which returns may all be positive, by chance
TRIPLED = 2.0  # outcomes that have passed +200% and never -100% are returns, even without prices


@dataclass(frozen=True, eq=False)
class DatedBounds:
    """The bounds on each of a history's dates. No floor is -inf, and no cap is inf."""

    history: History
    floor: Floats
    cap: Floats
    integer: Bools

    @cached_property
    def binding(self) -> Bools:
        """Whether each date has any bound."""
        bound: Bools = np.isfinite(self.floor) | np.isfinite(self.cap) | self.integer
        return bound

    def on(self, date: int) -> tuple[float, float, bool]:
        """Return one date's floor, cap and whether outcomes are whole."""
        return float(self.floor[date]), float(self.cap[date]), bool(self.integer[date])

    def record(self, date: int) -> Bounds:
        """Return one date's bounds as the artifact holds them."""
        floor, cap, integer = self.on(date)
        return Bounds(
            floor=floor if np.isfinite(floor) else None,
            cap=cap if np.isfinite(cap) else None,
            integer=integer,
        )

    def finish(self, values: Floats, rows: Rows) -> Floats:
        """Bound and round values whose last axis is `rows`, each by its date of issue."""
        date, own = self.history.issued[rows], self.history.adjustment[rows]
        # Serving bounds a row in the unit that it came in.
        bounded: Floats = finish(
            np, values * own, self.floor[date], self.cap[date], self.integer[date]
        )
        return bounded / own

    def shortfall(
        self, grid: Floats, level: float, levels: tuple[float, ...], rows: Rows
    ) -> Floats:
        """Return each row's mean beyond `level`, of a grid that is yet to be `finish`ed."""
        date, own = self.history.issued[rows], self.history.adjustment[rows]
        whole = self.integer[date]
        limits = self.floor[date], self.cap[date], whole if whole.any() else False
        mean: Floats = shortfall(ARRAYS, list(grid * own), level, levels, limits)
        return mean / own


class ModelBounds:
    """What a model's outcomes show of their bounds.

    Args:
        histories: Its horizons.
        shared: In a held-out check, the symbols whose outcomes count.
    """

    def __init__(self, histories: Collection[History], shared: Bools | None = None) -> None:
        self._histories, self._shared = [it for it in histories if not it.classes], shared

    def of(self, history: History, inferred: bool) -> DatedBounds:
        """Return one horizon's bounds. Unless `inferred`, only returns get one undeclared."""
        count = len(history.dates)
        floor, cap, integer = np.full(count, -np.inf), np.full(count, np.inf), np.zeros(count, bool)
        if history.classes:
            return DatedBounds(history, floor, cap, integer)
        times, floors, caps, whole, lowest, highest = self._inferred
        latest = np.searchsorted(times, history.dates, side="right")
        floor = np.where(inferred | (floors == -1), floors, -np.inf)[latest]
        if inferred:
            cap, integer = caps[latest], whole[latest]
        limits = history.limits
        if limits.floor is not None:
            floor = np.where(lowest[latest] >= limits.floor, limits.floor, floor)
            cap = np.where(cap > floor, cap, np.inf)
        if limits.cap is not None:
            cap = np.where(highest[latest] <= limits.cap, limits.cap, cap)
            floor = np.where(floor < cap, floor, -np.inf)
        if limits.integer is not None:
            integer = limits.integer & (whole[latest] | (latest == 0))
        whole_floor, whole_cap = np.ceil(floor), np.floor(cap)
        return DatedBounds(
            history,
            np.where(integer, whole_floor, floor),
            np.where(integer, whole_cap, cap),
            integer,
        )

    @cached_property
    def _inferred(self) -> tuple[Times, Floats, Floats, Bools, Floats, Floats]:
        """The outcome dates, and what stood before the first and after each of them.

        That is the floor, the cap, wholeness, and the lowest and the highest recent outcome.
        """
        times, *extremes = map(
            np.concatenate, zip(*map(self._extremes, self._histories), strict=True)
        )
        columns = dict(zip(("depth", "largest", "fraction"), extremes, strict=True))
        by_date = pd.DataFrame(columns, times).groupby(level=0).max()
        recent = by_date.rolling(MEMORY, min_periods=1)
        depth, largest, fraction = recent.max().to_numpy().T
        priced = any(it.returns is not None for it in self._histories)
        simple = not any(it.logarithm.any() for it in self._histories)
        returns = simple & (depth <= 1) & (priced | (largest > TRIPLED))
        rally = priced & (largest < 1) & (np.arange(len(depth)) < RALLY)
        floor = np.select([(depth <= 0) & ~rally, returns], [0.0, -1.0], -np.inf)
        cap = np.full(len(floor), np.inf)
        for value in np.intersect1d(CAPS, largest):
            reached = (by_date["largest"] == value).rolling(MEMORY, min_periods=1).sum().to_numpy()
            cap[(floor == 0) & (largest == value) & (reached >= CAP_DATES)] = value
        return (
            by_date.index.to_numpy("datetime64[us]"),
            np.append(-np.inf, floor),
            np.append(np.inf, cap),
            np.append(False, fraction == 0),
            np.append(np.inf, -depth),
            np.append(-np.inf, largest),
        )

    def _extremes(self, history: History) -> tuple[Times, Floats, Floats, Floats]:
        """Each outcome date, its lowest outcome negated, its highest, and its most fraction."""
        rows = history.arrivals.between(0, len(history.dates) - 1)
        if self._shared is not None:
            rows = rows[self._shared[history.symbol[rows]]]
        date, outcome = history.arrivals.date[rows], history.outcome[rows]
        starts = np.flatnonzero(np.diff(date, prepend=date[:1] - 1))
        depth, largest = -np.minimum.reduceat(outcome, starts), np.maximum.reduceat(outcome, starts)
        outcome -= np.floor(outcome)
        return history.dates[date[starts]], depth, largest, np.maximum.reduceat(outcome, starts)
