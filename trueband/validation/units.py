"""Finds a switch between percent and decimals, and tells it from a crash.

Sizes are compared as logarithms of absolute values, zeros aside, each symbol against its own
past. A switch multiplies everything at once. A crash is smaller across a panel, and in one symbol
it builds up or is over in a day.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trueband.validation.finding import counted, locate
from trueband.validation.tables import numbers

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

PAST = 120  # values that set a symbol's usual size
SHORTEST_PAST = 10
SPANS = (4, 12, 40)  # lengths of a run in one symbol
WIDE = 8  # symbols on one date that make a panel
MOST_CANDIDATES = 200


@dataclass(frozen=True)
class Sizes:
    """The finite, non-zero values of one column, symbol after symbol, each in time order."""

    name: str
    row: Ints  # position in the frame
    rank: Ints  # position among all rows, symbol after symbol
    value: Floats
    start: Ints  # where the value's symbol starts, and ends, in these arrays
    end: Ints

    @cached_property
    def log(self) -> Floats:
        return np.log(np.abs(self.value))

    @cached_property
    def _sums(self) -> Floats:
        return np.concatenate([[0.0], np.cumsum(self.log)])

    def mean(self, first: Ints, stop: Ints) -> Floats:
        return (self._sums[stop] - self._sums[first]) / np.maximum(stop - first, 1)

    @cached_property
    def usual(self) -> Floats:
        """The mean log size before each value. NaN while the symbol is new."""
        at = np.arange(len(self.row))
        past = self.mean(np.maximum(at - PAST, self.start), at)
        return np.where(at - self.start >= SHORTEST_PAST, past, np.nan)

    def before(self, at: int) -> slice:
        return slice(max(at - PAST, self.start[at]), at)


@dataclass(frozen=True)
class Step:
    """A change of `size`, a logarithm, that starts at the positions `at` and lasts `span`."""

    size: float
    at: Ints
    span: int = 1


def unit_switch(rows: pd.DataFrame, ratio: float) -> pd.DataFrame:
    """One row: the `ratio` of a switch that is over the given one, else 1, and `what` it is."""
    found = next(_switches(rows, ratio), (1.0, "")) if len(rows) else (1.0, "")
    return pd.DataFrame([found], columns=["ratio", "what"])


def _switches(rows: pd.DataFrame, ratio: float) -> Iterator[tuple[float, str]]:
    symbol, _ = pd.factorize(rows["symbol"])
    date, _ = pd.factorize(rows["time"], sort=True)
    order = np.argsort(symbol, kind="stable")
    outcome = numbers(rows["outcome"])
    # Unlike the width, the outer bound does not pass through zero when bounds cross.
    band = np.maximum(np.abs(numbers(rows["lower"])), np.abs(numbers(rows["upper"])))
    columns = {"outcomes": outcome, "bands": band, "predictions": numbers(rows["prediction"])}
    ranked, limit = outcome[order], float(np.log(ratio))
    for name, values in columns.items():
        sizes = _sizes(name, values, symbol, order)
        for steps in (_date_steps(sizes, date[sizes.row], limit), _symbol_steps(sizes, limit)):
            for step in steps:
                if _is_switch(sizes, step, ranked):
                    yield float(np.exp(abs(step.size))), _describe(rows, sizes, step)
    yield from _mismatch(rows, symbol, outcome, band, ratio)


def _sizes(name: str, values: Floats, symbol: Ints, order: Ints) -> Sizes:
    rank = np.flatnonzero((np.isfinite(values) & (values != 0))[order])
    row = order[rank]
    counts = np.bincount(symbol[row])
    end = np.repeat(np.cumsum(counts), counts)
    return Sizes(name, row, rank, values[row], end - np.repeat(counts, counts), end)


def _date_steps(sizes: Sizes, date: Ints, limit: float) -> Iterator[Step]:
    """Dates on which the whole panel changes size, or a part of it leaves the rest behind."""
    known = np.flatnonzero(~np.isnan(sizes.usual))
    change, date = (sizes.log - sizes.usual)[known], date[known]
    count = np.bincount(date)
    level = np.bincount(date, change) / np.maximum(count, 1)
    far = np.bincount(date, change > limit + np.log(2))
    whole, part = np.abs(level) > limit, far >= np.maximum(3, 0.05 * count)
    for day in np.flatnonzero((count >= WIDE) & (whole | part))[:MOST_CANDIDATES]:
        today = np.flatnonzero(date == day)
        past = level[:day][count[:day] >= WIDE][-PAST:]
        # Symbols that move as one are often all near zero together, like a single symbol.
        noise = past.std() if len(past) >= SHORTEST_PAST else 0.0
        if whole[day] and abs(level[day]) > (7 if level[day] < 0 else 3) * noise:
            yield Step(level[day], known[today])
        ahead = today[change[today] - max(np.median(change[today]), 0) > limit + np.log(2)]
        if len(ahead) >= max(3, 0.05 * count[day]):
            yield Step(float(np.median(change[ahead])), known[ahead])


def _symbol_steps(sizes: Sizes, limit: float) -> Iterator[Step]:
    """Runs in which one symbol changes size abruptly and stays there."""
    at = np.arange(len(sizes.row))
    for span in SPANS[::-1]:
        stop = np.minimum(at + span, sizes.end)
        size = sizes.mean(at, stop) - sizes.usual
        # A few values near zero are chance; a few that are a hundred times too large are not.
        enough = stop - at >= np.where(size > 0, SPANS[0], SPANS[1] - 4)
        over = np.flatnonzero(enough & (np.abs(size) > limit))
        # Neighbouring positions see the same step. It starts where the contrast is sharpest.
        near = sizes.mean(np.maximum(over - span, sizes.start[over]), over)
        contrast = np.abs(size[over] + sizes.usual[over] - near)
        runs = np.split(np.arange(len(over)), np.flatnonzero(np.diff(over) > 1) + 1)
        best = [run[contrast[run].argmax()] for run in runs if len(run)]
        for i in sorted(best, key=lambda i: -contrast[i])[:MOST_CANDIDATES]:
            first = int(over[i])
            step = Step(size[first], over[i : i + 1], int(stop[first]) - first)
            if _is_clean(sizes, step, limit):
                yield step


def _is_clean(sizes: Sizes, step: Step, limit: float) -> bool:
    """Whether one symbol's run looks like its past in another unit."""
    at, sign = int(step.at[0]), np.sign(step.size)
    before, after = sizes.before(at), slice(at, at + step.span)
    old, new = sizes.log[before], sizes.log[after]
    if sign * (np.median(new[:5]) - np.median(old[-5:])) < limit - 1:
        return False  # it built up, as a squeeze does
    if sign * (np.median(new) - np.median(old)) < limit - 0.5:
        return False
    if sizes.name != "outcomes":
        return True
    if sign < 0 and old[-3:].max() - np.median(old) > np.log(6):
        return False  # a jump and then stillness: a takeover at a fixed price
    # One real jump inflates every outcome that overlaps it, but not the changes between them.
    old_moves, new_moves = (np.abs(np.diff(sizes.value[part])) for part in (before, after))
    old_move, new_move = np.median(old_moves), np.median(new_moves)
    if old_move == 0 or new_move == 0:
        return bool(old_move == new_move)
    return bool(sign * np.log(new_move / old_move) > limit - 0.5)


def _is_switch(sizes: Sizes, step: Step, outcome: Floats) -> bool:
    """Whether most of the step's symbols, of a sample, have no better explanation for it."""
    sample = step.at[:: max(len(step.at) // 25, 1)]
    return bool(np.mean([_unexplained(sizes, step, int(at), outcome) for at in sample]) > 0.5)


def _unexplained(sizes: Sizes, step: Step, at: int, outcome: Floats) -> bool:
    before, after = sizes.before(at), slice(at, at + step.span)
    small, large = (before, after) if step.size > 0 else (after, before)
    low, high = np.quantile(sizes.log[before], [0.1, 0.9])
    if high - low > 4.5:
        return False  # sizes were always this uneven, as solar power is by day and night
    if sizes.name == "outcomes":
        counts = not (sizes.value[before.start : after.stop] % 1).any()
        return not (counts and (sizes.value[large] % 10).any())
    past = np.abs(outcome[sizes.rank[before.start] : sizes.rank[at]])
    past = past[np.isfinite(past)]
    if not past.any():
        return False
    # Forecasts may change size at a refit. They are in another unit only if they stop fitting.
    typical = np.log(past.mean())
    excess = np.median(sizes.log[large]) - typical
    if sizes.name == "bands":
        dense = np.mean(past > 0) > 0.5
        return bool(excess > np.log(8) or (dense and np.median(sizes.log[small]) < typical - 2.3))
    if excess > np.log(0.7 if len(step.at) >= WIDE else 4):
        return True
    errors = np.abs(outcome[sizes.rank[large]] - sizes.value[large])
    close = errors[np.isfinite(errors)] < np.abs(sizes.value[large])[np.isfinite(errors)] / 2
    return len(close) >= SHORTEST_PAST and bool(close.mean() > 0.75)


def _describe(rows: pd.DataFrame, sizes: Sizes, step: Step) -> str:
    first = locate(rows.iloc[int(sizes.row[step.at].min())].to_dict())
    return (
        f"The {sizes.name} of at least {counted(len(step.at), 'symbol')} become about "
        f"{np.exp(abs(step.size)):,.0f} times {'larger' if step.size > 0 else 'smaller'} "
        f"(first: {first})"
    )


def _mismatch(
    rows: pd.DataFrame, symbol: Ints, outcome: Floats, band: Floats, ratio: float
) -> Iterator[tuple[float, str]]:
    """Outcomes that are in another unit than their raw bands, throughout."""
    both = np.flatnonzero(np.isfinite(outcome) & np.isfinite(band) & (band > 0))
    relative, symbol = np.abs(outcome[both]) / band[both], symbol[both]
    count, over = np.bincount(symbol), relative > ratio
    outgrown = (count >= 20) & (np.bincount(symbol, over) > 0.4 * count)
    if len(both) >= 20 and over.mean() > 0.4:
        outgrown[:] = True
    # One quiet symbol can be far inside a band that all share, so this side needs the stream.
    under = (relative > 0) & (relative < 1 / ratio)
    if outgrown.any():
        wrong, word = over & outgrown[symbol], "larger"
    elif len(both) >= 20 and under.sum() > 0.9 * max((relative > 0).sum(), len(both) / 2):
        wrong, word = under, "smaller"
    else:
        return
    size = float(np.exp(abs(np.median(np.log(relative[wrong])))))
    first = locate(rows.iloc[int(both[wrong.argmax()])].to_dict())
    count_text = counted(int(wrong.sum()), "row")
    what = f"{count_text} have outcomes about {size:,.0f} times {word} than their raw bands"
    yield size, f"{what} (first: {first})"
