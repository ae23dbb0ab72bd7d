"""Jumps in prices that come from bookkeeping, not from the market."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.validation.series import Series, window
from trueband.validation.wild import is_code

SMALLEST_JUMP = 1.9
SPLIT_TOLERANCE = 0.05  # the day's own move, on top of the split
NEVER_A_MOVE = 4  # past this ratio a jump is suspect whether or not it is a whole number
TURBULENT = 0.06  # a mean daily move at which a halving is no surprise
UNIT_TOLERANCE = 1.5
LONGEST_SPIKE = 5  # prices
_COLUMNS = ["symbol", "time", "price", "file", "line"]


@dataclass(frozen=True, eq=False)
class Jumps:
    """The positions in a Series where a price about doubles or halves, or more."""

    at: Ints
    ratio: Floats  # of the larger price to the smaller
    suspect: Bools  # a split, a code, or the way back from a spike, as known when it arrived
    passing: Bools  # a code, or either side of a spike. This looks ahead, so no fit may use it

    @classmethod
    def of(cls, series: Series, price: Floats) -> "Jumps":
        change = np.ones_like(price)
        change[1:] = np.where(np.diff(series.symbol) == 0, price[1:] / price[:-1], 1)
        # The way back from a spike may fall a little short of the way there.
        at = np.flatnonzero((change >= 1.5) | (change <= 1 / 1.5))
        ratio = np.maximum(change[at], 1 / change[at])
        large, recent = ratio >= SMALLEST_JUMP, series.follows[at]

        before, own = window(series.clock, at, series.clock[at], 5)
        moves = np.abs(np.log(change[before])) * own * series.follows[before]
        calm = moves.mean(axis=1) < TURBULENT
        whole = np.abs(ratio / ratio.round() - 1) <= SPLIT_TOLERANCE
        calm[calm & whole] = [not _market_turbulent(series, change, it) for it in at[calm & whole]]
        sides = np.concatenate([price[at], price[at - 1]])
        code = (is_code(sides) & (sides >= 999)).reshape(2, -1).any(axis=0)
        split = large & recent & ((whole & calm) | (ratio >= NEVER_A_MOVE) | code)

        origin = np.maximum(np.arange(len(at)) - 1, 0)
        back = (split | (large & recent & calm))[origin] & recent & own[:, 0]
        back &= (at - at[origin] > 0) & (at - at[origin] <= LONGEST_SPIKE)
        back &= series.symbol[at] == series.symbol[at[origin]]
        back &= np.abs(np.log(price[at] / price[at[origin] - 1])) < 0.15
        passing = code | back | np.append(back[1:], False)[: len(at)]
        kept = large | back
        return cls(at[kept], ratio[kept], (split | back)[kept], passing[kept])


def _market_turbulent(series: Series, change: Floats, at: int) -> bool:
    """Whether most other symbols moved sharply at the same moment, without jumping themselves."""
    moves = np.abs(np.log(change[(series.arrival == series.arrival[at]) & series.follows]))
    moves = moves[moves < np.log(1.5)]
    return len(moves) > 0 and bool(np.median(moves) >= TURBULENT)


def price_jumps(rows: pd.DataFrame, unit_switch: float = np.inf) -> pd.DataFrame:
    """The rows where a price about doubles or halves, or more, in time order.

    `unit_ratio` is the size of a jump that looks like a change of unit, `split_ratio` of any other
    that is suspect, and each is otherwise 1.
    """
    series = Series.of_prices(rows)
    price = series.values(rows["price"])
    found = Jumps.of(series, price)
    jumps = rows.iloc[series.row[found.at]].reindex(columns=_COLUMNS)

    # A failed bank can lose 99% at once, but alone, and not by a power of ten.
    large = pd.Series((found.ratio > unit_switch) & ~found.passing)
    together = large.groupby(jumps["time"].to_numpy()).transform("sum").to_numpy() >= 3
    decades = np.log10(found.ratio)
    round_number = np.abs(decades - decades.round()) <= np.log10(UNIT_TOLERANCE)
    unit = large.to_numpy() & (round_number | together)
    jumps = jumps.assign(
        previous=price[found.at - 1],
        unit_ratio=np.where(unit, found.ratio, 1),
        split_ratio=np.where(found.suspect & ~unit, found.ratio, 1),
    )
    return jumps.sort_values(["time", "line"], kind="stable").reset_index(drop=True)


def suspected_splits(rows: pd.DataFrame) -> pd.DataFrame:
    """Price rows that look like unadjusted splits or spikes, in time order.

    The columns are symbol, time, price, file, line, the `previous` price, and `ratio`, which is
    previous / price: about 2 for a 2-for-1 split and 0.1 for a 1-for-10 reverse split.
    """
    jumps = price_jumps(rows)
    found = jumps.loc[jumps["split_ratio"] > 1, [*_COLUMNS, "previous"]].reset_index(drop=True)
    return found.assign(ratio=found["previous"] / found["price"])
