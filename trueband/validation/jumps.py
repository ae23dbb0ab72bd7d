"""Jumps in prices that come from bookkeeping, not from the market."""

import numpy as np
import pandas as pd

from trueband.validation.tables import numbers

SMALLEST_JUMP = 1.9
SPLIT_TOLERANCE = 0.05  # the day's own move, on top of the split
NEVER_A_MOVE = 4  # past this ratio a jump is suspect whether or not it is a whole number
TURBULENT = 0.06  # a mean daily move at which a halving is no surprise
UNIT_TOLERANCE = 1.5
_COLUMNS = ["symbol", "time", "price", "file", "line"]


def price_jumps(rows: pd.DataFrame, unit_switch: float = np.inf) -> pd.DataFrame:
    """The rows where a price about doubles or halves, or more, in time order.

    `unit_ratio` is the size of a jump that looks like a change of unit, `split_ratio` of one
    that looks like a split, and each is otherwise 1.
    """
    price = numbers(rows["price"])
    symbol, _ = pd.factorize(rows["symbol"])
    order = np.lexsort((rows["time"].to_numpy(), symbol))
    order = order[((price > 0) & np.isfinite(price) & (symbol >= 0))[order]]
    moves = np.abs(np.diff(np.log(price[order]), prepend=np.nan))
    moves[np.diff(symbol[order], prepend=-1) != 0] = np.nan
    at = np.flatnonzero(moves >= np.log(SMALLEST_JUMP))
    jumps = rows.iloc[order[at]].reindex(columns=_COLUMNS).assign(previous=price[order[at - 1]])
    ratio = np.exp(moves[at])

    # A failed bank can lose 99% at once, but alone, and not by a power of ten.
    large = pd.Series(ratio > unit_switch)
    together = large.groupby(jumps["time"].to_numpy()).transform("sum").to_numpy() >= 3
    decades = np.log10(ratio)
    round_number = np.abs(decades - decades.round()) <= np.log10(UNIT_TOLERANCE)
    unit = large.to_numpy() & (round_number | together)

    before = np.maximum(at[:, None] - np.arange(1, 6), 0)
    own = symbol[order[before]] == symbol[order[at]][:, None]
    calm = np.nan_to_num(moves[before] * own).mean(axis=1) < TURBULENT
    whole = np.abs(ratio / ratio.round() - 1) <= SPLIT_TOLERANCE
    split = ~unit & ((whole & calm) | (ratio >= NEVER_A_MOVE))
    jumps = jumps.assign(unit_ratio=np.where(unit, ratio, 1), split_ratio=np.where(split, ratio, 1))
    return jumps.sort_values("time", kind="stable").reset_index(drop=True)


def suspected_splits(rows: pd.DataFrame) -> pd.DataFrame:
    """Price rows that look like unadjusted splits, in time order.

    The columns are symbol, time, price, file, line, the `previous` price, and `ratio`, which is
    previous / price: about 2 for a 2-for-1 split and 0.1 for a 1-for-10 reverse split.
    """
    jumps = price_jumps(rows)
    found = jumps.loc[jumps["split_ratio"] > 1, [*_COLUMNS, "previous"]].reset_index(drop=True)
    return found.assign(ratio=found["previous"] / found["price"])
