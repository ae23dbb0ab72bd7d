"""What the default method served each row, kept until its outcome has taught the trackers.

These are the loops that `walk.py` runs on each date.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from trueband.artifact import formula
from trueband.artifact.grid import LOGITS
from trueband.artifact.terms import HIGH, LOW, MIDDLE
from trueband.compiled import compiled
from trueband.conformal import compiled_ops
from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.methods.adaptive.open_forecasts import chance_of_miss, simple_return
from trueband.conformal.methods.adaptive.trackers import (
    GRID,
    Feedback,
    Watch,
    gain,
    gradient_at,
)
from trueband.conformal.tables import Table

_OPS: Any = compiled_ops
_blend, _track = compiled(formula.blend), compiled(formula.track)
_half_width = compiled(formula.half_width)


class Keys(NamedTuple):
    """Each row's symbol and horizon, its dates of issue and of outcome, and its place in `Served`.

    `tick` and `shared` are by date and by symbol, as in `ModelRows` and `Panel`.
    """

    symbol: Ints
    horizon: Ints
    date: Ints
    due: Ints
    slot: Ints
    tick: Ints
    shared: Bools


class Served(NamedTuple):
    """A slot for each row that may still be needed.

    Attributes:
        row: The row that has each slot, or -1.
        quantiles: Slots by levels, before `widen_only` and rounding.
        free: Which of them lay off the bounds. The others learn nothing.
        width: The row's W.
    """

    row: Ints
    quantiles: Floats
    free: Bools
    width: Floats


class Modelled(NamedTuple):
    """What a fit gives some rows. `quantiles` is levels by rows."""

    row: Ints
    slot: Ints
    floor: Floats
    cap: Floats
    quantiles: Floats


@compiled
def mix_in(quantiles: Floats, first: int, rows: Ints, raw: Floats, shares: Floats) -> None:
    """Blend, in place, the columns from `first` on with these rows' raw quantiles."""
    for place, row in enumerate(rows):
        for level in range(GRID):
            own, given = quantiles[level, first + place], raw[level, row]
            mixed = _blend(_OPS, not np.isnan(given), own, given, shares[place, level])
            quantiles[level, first + place] = mixed


@compiled
def serve(
    served: Served, modelled: Modelled, first: int, nudges: Floats, stretch: float
) -> tuple[Floats, bool]:
    """Bound and track the rows from `first` on that these nudges are for, as the formula does.

    Returns their quantiles, levels by rows, and whether all of those are finite.
    """
    found, own, finite = np.empty((GRID, len(nudges))), np.empty(GRID), True
    factor = math.exp(stretch)
    for place in range(len(nudges)):
        column = first + place
        slot, floor, cap = modelled.slot[column], modelled.floor[column], modelled.cap[column]
        for level in range(GRID):
            value = modelled.quantiles[level, column]
            own[level] = floor if value < floor else cap if value > cap else value
        _sort(own)
        median, width = own[MIDDLE], _half_width(_OPS, own)
        for level in range(GRID):
            value, nudge = own[level], nudges[place, level]
            served.free[slot, level] = floor < value < cap and width > 0
            own[level] = _track(_OPS, median, width, factor, floor, cap, value, nudge)
        _sort(own)
        for level in range(GRID):
            found[level, place] = served.quantiles[slot, level] = own[level]
            finite &= np.isfinite(own[level])
        served.row[slot] = -1 if np.isnan(width) else modelled.row[column]
        served.width[slot] = width
    return found, finite


@compiled
def _sort(values: Floats) -> None:
    """An insertion sort, which is quickest where few values are out of order."""
    for end in range(1, len(values)):
        value, place = values[end], end
        while place and values[place - 1] > value:
            values[place], place = values[place - 1], place - 1
        values[place] = value


@compiled
def judge(
    served: Served, keys: Keys, arrived: Ints, outcome: Floats, whole: Bools
) -> tuple[Ints, Feedback]:
    """Return those of the rows that were served, and what their outcomes say."""
    rows, count = np.empty(len(arrived), np.int64), 0
    for row in arrived:
        rows[count] = row
        count += served.row[keys.slot[row]] == row
    symbol, horizon = np.empty(count, np.int64), np.empty(count, np.int64)
    shared, missed = np.empty(count, np.bool_), np.empty(count, np.bool_)
    delay, gradient, quantiles = np.empty(count), np.empty((count, GRID)), served.quantiles
    for place, row in enumerate(rows[:count]):
        slot, value, slack = keys.slot[row], outcome[row], 0.5 * whole[row]
        symbol[place], horizon[place] = keys.symbol[row], keys.horizon[row]
        shared[place] = keys.shared[keys.symbol[row]]
        delay[place] = max(keys.tick[keys.due[row]] - keys.tick[keys.date[row]], 1)
        missed[place] = not quantiles[slot, LOW] - slack <= value <= quantiles[slot, HIGH] + slack
        below = np.inf
        for level in range(GRID):
            own = quantiles[slot, level]
            above = quantiles[slot, level + 1] - own if level + 1 < GRID else np.inf
            pull = gradient_at(level, own - value, below, above, slack)
            gradient[place, level], below = pull * served.free[slot, level], above
    return rows[:count], Feedback(symbol, horizon, shared, delay, gradient, missed)


@compiled
def open_excess(
    served: Served,
    keys: Keys,
    recent: Ints,
    date: int,
    delays: Floats,
    growth: Table,
    per_return: float,
    fast: float,
    noise: Floats,
    watch: Watch,
) -> float:
    """Return the step that `fast` will get from those `recent` rows that are still open.

    They come in the order of their dates, and `delays` is by horizon.
    """
    widths = np.zeros((len(delays), len(keys.shared)))  # of each series' newest open row
    per_width, gains = math.exp(fast) / LOGITS[HIGH], np.empty(len(delays))
    for horizon, delay in enumerate(delays):
        gains[horizon] = gain(noise, watch, delay, True)
    total, issued, count, most = 0.0, -1, 0, 1
    for place in range(len(recent) - 1, -1, -1):
        row = recent[place]
        slot, symbol, horizon = keys.slot[row], keys.symbol[row], keys.horizon[row]
        left = 1 - (keys.tick[date] - keys.tick[keys.date[row]]) / delays[horizon]
        counted = served.row[slot] == row and served.width[slot] > 0 and keys.shared[symbol]
        if not (counted and keys.due[row] > date and left > 0):
            continue
        count, issued = count * (keys.date[row] == issued) + 1, keys.date[row]
        most = max(most, count)
        if not widths[horizon, symbol]:
            widths[horizon, symbol] = served.width[slot]
        so_far = per_return * simple_return(growth, symbol, issued, date)
        lower, upper = served.quantiles[slot, watch.low], served.quantiles[slot, watch.high]
        miss = chance_of_miss(so_far, lower, upper, left, widths[horizon, symbol] * per_width)
        total += gains[horizon] * (miss - (1 - watch.coverage))
    return total / most  # as in a step, each date of issue counts as the mean of its rows
