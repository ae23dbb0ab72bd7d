"""The cohort forecaster: percentiles of what followed the most similar moments of the past."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field
from threadpoolctl import threadpool_limits

from trueband.evaluation.folds import fold_of
from trueband.forecasters.neighbours import Cells
from trueband.forecasters.panel import Floats, Ints, Panel
from trueband.settings.section import Section

LEGS = (0, 2, 5, 10, 20)  # the path is the sums of the moves between these lags
VOLATILITY = 60  # moves in the volatility that normalises the path
REACH = 250  # dates; a move from before a longer halt is not recent
REFRESH = 63  # dates; the oldest that a library can be
FEWEST = 60  # analogs; a smaller library gives no forecast


class Options(Section):
    """Lengths count dates."""

    neighbours: Annotated[int, Field(ge=10, le=5000)] = 300
    span: Annotated[int, Field(ge=100)] = 1000
    folds: Annotated[int, Field(ge=1, le=20)] = 4
    embargo: Annotated[int, Field(ge=0)] | None = None


@dataclass(frozen=True)
class Search:
    """The anchors of one fold, and which rows of the library may be their analogs."""

    anchors: Ints
    allowed: NDArray[np.bool_]
    count: int


def lookback(options: Options) -> int:
    return REFRESH + options.span + REACH


def forecast(panel: Panel, horizon: int, first: int, options: Options) -> pd.DataFrame:
    """The 10th, 50th and 90th percentiles, for the rows from date `first` on."""
    points, unchanged = embed(panel), panel.unchanged()
    change = panel.outcome(horizon) - unchanged
    bands = np.full((len(points), 3), np.nan)
    # With more threads k-means sums in another order, and machines would disagree.
    with threadpool_limits(1):
        for library, searches in plan(panel, points, horizon, first, options):
            cells = Cells.around(points[library])
            for search in searches:
                analogs = cells.nearest(points[search.anchors], search.count, search.allowed)
                followed = np.sort(change[library][analogs], axis=1)
                bands[search.anchors] = np.quantile(followed, [0.5, 0.1, 0.9], axis=1).T
    columns = ["prediction", "lower", "upper"]
    return pd.DataFrame(bands + unchanged[:, None], columns=columns).dropna()


def embed(panel: Panel) -> Floats:
    """Each row's recent path and volatility, in whole numbers. NaN where history is short."""
    moves, rows = panel.moves(), np.arange(len(panel.age))
    key = panel.symbol * (len(panel.dates) + REACH) + panel.date
    recent = np.minimum(rows - np.searchsorted(key, key - REACH), VOLATILITY)

    def total(values: Floats, near: int, far: int) -> Floats:
        # A running sum would round differently when history starts elsewhere.
        summed = np.zeros(len(values))
        for lag in range(near, far):
            np.add(summed, np.roll(values, lag), out=summed, where=lag < recent)
        return summed

    slow = np.sqrt(total(moves**2, 0, VOLATILITY) / np.maximum(recent, 1)) + 1e-15
    fast = np.sqrt(total(moves**2, 0, 10) / 10)
    path = [total(moves, near, far) / slow / (far - near) ** 0.5 for near, far in pairwise(LEGS)]
    # Volatility counts most, since it says most about the width of what follows.
    level = 5 * np.log(np.minimum(slow, 1e15))
    surge = 3 * np.log(np.maximum(fast / slow, 0.1))
    points: Floats = np.round(32 * np.column_stack([*path, level, surge]))
    points[recent < LEGS[-1]] = np.nan
    return points


def plan(
    panel: Panel, points: Floats, horizon: int, first: int, options: Options
) -> Iterator[tuple[Ints, list[Search]]]:
    """Each library of past rows, with the searches that it serves."""
    embargo = max(10, 2 * horizon) if options.embargo is None else options.embargo
    fold = np.array([fold_of(name, options.folds) for name in panel.symbols])[panel.symbol]
    known_on, built_on = panel.known_on(horizon), _built_on(panel.dates)
    rows = np.flatnonzero(~np.isnan(points[:, 0]))
    rows = rows[np.argsort(panel.date[rows], kind="stable")]
    dates = panel.date[rows]
    for day in np.unique(built_on[first:]):
        served = np.searchsorted(built_on, [day, day + 1])
        start, stop = np.searchsorted(dates, np.maximum(served, first))
        anchors = rows[start:stop]
        start, stop = np.searchsorted(dates, [day - options.span, day])
        library = rows[start:stop][known_on[rows[start:stop]] <= day - embargo]
        if len(library) < FEWEST:
            continue
        searches = []
        for own in np.unique(fold[anchors]):
            allowed = fold[library] != own
            if allowed.sum() < options.neighbours:  # too few symbols: apart in time alone
                allowed[:] = True
            count = min(options.neighbours, len(library))
            searches.append(Search(anchors[fold[anchors] == own], allowed, count))
        yield library, searches


def _built_on(dates: pd.DatetimeIndex) -> Ints:
    """For each date, the date of its library: the one of least hash among the last REFRESH.

    That changes about every REFRESH / 2 dates at any frequency of data. Unlike a count of
    dates, it does not depend on where the history starts.
    """
    hashes = pd.util.hash_array(dates.to_numpy().view(np.int64))
    padded = np.pad(hashes, (REFRESH - 1, 0), mode="maximum")
    least: Ints = sliding_window_view(padded, REFRESH)[:, ::-1].argmin(axis=1)
    return np.arange(len(dates)) - least
