"""The record of the bands that a stream's rows were issued."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trueband.compiled import compiled
from trueband.conformal import compiled_ops
from trueband.conformal.arrays import Bools, Floats, Ints, Rows, State
from trueband.conformal.band import place
from trueband.conformal.offsets import Offsets

if TYPE_CHECKING:
    from trueband.conformal.ranked_quantiles import RankedQuantiles
    from trueband.conformal.stream import Stream

_OPS: Any = compiled_ops
_place = compiled(place)


class Issued:
    """Each row's bounds (levels by rows, NaN until it is issued), its unit and its group.

    For a classification, `limits` is levels by rows by classes: a set holds each class whose score
    is within its limit. `upper` is then the true class's limit.

    Attributes:
        served: The offsets that were last recorded.
        ranked: The quantile offsets of each refit, by its date.
        fitted_on: How many rows each refit had, by its date.
    """

    served: Offsets

    def __init__(self, stream: "Stream") -> None:
        history = self._history = stream.history
        shape = len(stream.coverage), len(history.time)
        self.lower, self.upper = np.full(shape, np.nan), np.full(shape, np.nan)
        self.limits = np.full((*shape, len(history.classes)), np.nan)
        self._by_class = stream.design.group_by == "class"
        self._class_group = np.zeros(self.limits.shape[1:], np.int64)  # 0 for a pooled class
        self.ranked: dict[int, RankedQuantiles] = {}
        self.fitted_on: dict[int, int] = {}

    @cached_property
    def unit(self) -> Floats:
        return np.ones(len(self._history.time))

    @cached_property
    def group(self) -> Ints:
        return np.zeros(len(self._history.time), np.int64)

    @cached_property
    def offsets(self) -> Floats:
        """Rows by tails: the offsets of each row's first band, where quantiles are wanted."""
        return np.zeros((len(self.unit), 2))

    @cached_property
    def threshold(self) -> Floats:
        """Levels by rows: the confidence that `top_share` asked of each row. NaN for none."""
        return np.full(self.lower.shape, np.nan)

    def record(self, stream: "Stream", offsets: Offsets, date: int) -> None:
        """Band the forecasts that are issued under the offsets of `date`."""
        rows = self._history.issued_on(date)
        unit, group = stream.units_and_groups(offsets, rows)
        served = unit, group, offsets.values, offsets.active, stream.low, stream.high
        _band(rows.start, *served, self.lower, self.upper, self.unit, self.group)
        self.served = offsets
        if stream.bounds.binding[date]:
            for side in (self.lower, self.upper):
                side[:, rows] = stream.bounds.finish(side[:, rows], rows)
        if stream.gives_quantiles:
            self.offsets[rows] = offsets.values[0].take(self.group[rows], axis=0)
        if self._by_class:
            groups = np.arange(1, len(offsets.active)) * offsets.active[1:]
            self._class_group[rows] = groups
            self.limits[:, rows] = offsets.values[:, None, groups, 1] * unit[:, None]
        elif self._history.classes:
            self.limits[:, rows] = self.upper[:, rows, None]

    def matured(self, first: int, last: int) -> Ints:
        """Return the rows with a band that matured from one date to another, both included."""
        arrivals = self._history.arrivals
        return _banded(arrivals.order, arrivals.starts, first, last, self.lower)

    def pending(self, date: int) -> Ints:
        """Return the rows with a band whose outcome is not known by `date`."""
        return self.matured(date + 1, len(self._history.dates))

    def fitted_rows(self) -> Ints:
        """Return, for each row, how many rows the last refit before its issue had."""
        refit = np.searchsorted(list(self.fitted_on), self._history.issued, side="right")
        return np.array([0, *self.fitted_on.values()])[refit]

    def clear(self, rows: Rows) -> None:
        self.lower[:, rows] = self.upper[:, rows] = np.nan

    def save(self, date: int) -> State:
        """Write out the bands of the rows that are pending on `date`."""
        rows = self.pending(date)
        return {
            "symbol": self._history.symbol[rows],
            "time": self._history.time[rows],
            "lower": self.lower[:, rows],
            "upper": self.upper[:, rows],
            "unit": self.unit[rows],
            "group": self.group[rows],
            "limits": self.limits[:, rows],
            "class_group": self._class_group[rows],
        }

    def load(self, saved: State) -> None:
        """Give the saved rows that the history still has their bands again."""
        history = self._history
        if not len(saved["time"]):
            return
        first = int(np.searchsorted(history.time, saved["time"].min()))
        times, count = history.time[first:], len(history.symbols)
        start = times.searchsorted(saved["time"])
        keys = pd.Index(times.searchsorted(times) * count + history.symbol[first:])
        found = keys.get_indexer(pd.Index(start * count + saved["symbol"]))
        found[start == times.searchsorted(saved["time"], "right")] = -1  # no row has that time
        present, rows = found >= 0, first + found[found >= 0]
        self.lower[:, rows] = saved["lower"][:, present]
        self.upper[:, rows] = saved["upper"][:, present]
        self.unit[rows], self.group[rows] = saved["unit"][present], saved["group"][present]
        self.limits[:, rows] = saved["limits"][:, present]
        self._class_group[rows] = saved["class_group"][present]
        if self._by_class:  # their true classes, and so their groups, were not known then
            rows = rows[~np.isnan(history.outcome[rows])]
            true = history.outcome[rows].astype(np.int64)
            self.upper[:, rows] = self.limits[:, rows, true]
            self.lower[:, rows], self.group[rows] = (
                -self.upper[:, rows],
                self._class_group[rows, true],
            )


@compiled
def _band(
    first: int,
    unit: Floats,
    group: Ints,
    offsets: Floats,
    active: Bools,
    low: Floats,
    high: Floats,
    lower: Floats,
    upper: Floats,
    units: Floats,
    groups: Ints,
) -> None:
    """Fill in the last four arrays for the rows from `first` on, which have these units."""
    for row in range(first, first + len(unit)):
        units[row], groups[row] = unit[row - first], group[row - first] * active[group[row - first]]
        for level in range(len(offsets)):
            below, above = offsets[level, groups[row], 0], offsets[level, groups[row], 1]
            band = _place(_OPS, low[row], high[row], units[row], below, above)
            lower[level, row], upper[level, row] = band[0], band[1]


@compiled
def _banded(order: Ints, starts: Ints, first: int, last: int, lower: Floats) -> Ints:
    arrived = order[starts[first] : starts[last + 1]]
    rows, count = np.empty(len(arrived), np.int64), 0
    for row in arrived:
        if not np.isnan(lower[0, row]):
            rows[count], count = row, count + 1
    return rows[:count]
