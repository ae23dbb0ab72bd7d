"""Finds a switch between percent and decimals, and tells it from a crash.

Sizes are compared as logarithms of absolute values, zeros aside, each symbol against its own
past. A switch multiplies everything at once. A crash is smaller across a panel, and in one symbol
it builds up or is over in a day.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, groupby, pairwise

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints, median
from trueband.conformal.codes import narrow
from trueband.conformal.known import KnownModel
from trueband.validation.finding import first_row, locate
from trueband.validation.mismatch import Switch, mismatches
from trueband.validation.series import apart, by_symbol_and_time, symbol_codes, time_codes
from trueband.validation.suites import Columns
from trueband.validation.tables import numbers

PAST = 120  # values that set a symbol's usual size
SHORTEST_PAST = 10
SPANS = (4, 12, 40)  # lengths of a run in one symbol
WIDE = 8  # symbols on one date that make a panel
MANY = 30  # symbols among which a freak is to be expected
MOST_CANDIDATES = 200
_NO_SWITCH: Columns = {"ratio": [1.0], "what": [""]}
_NO_SCALE: Columns = {"ratio": []}


@dataclass(frozen=True)
class Sizes:
    """The finite, non-zero values of one column, symbol after symbol, each in time order."""

    name: str
    row: Ints  # position in the frame
    rank: Ints  # position among all rows, symbol after symbol
    value: Floats
    start: Ints  # where the value's symbol starts, and ends, in these arrays
    end: Ints
    streams: Ints  # where each stream starts in these arrays, and where the last one ends

    @cached_property
    def log(self) -> Floats:
        return np.log(np.abs(self.value))

    @cached_property
    def sums(self) -> Floats:
        sums = np.zeros(len(self.log) + 1)
        np.cumsum(self.log, out=sums[1:])
        return sums

    def mean(self, first: Ints, stop: Ints) -> Floats:
        means: Floats = (self.sums[stop] - self.sums[first]) / np.maximum(stop - first, 1)
        return means

    @cached_property
    def usual(self) -> Floats:
        """The mean log size before each value. NaN while the symbol is new."""
        at = np.arange(len(self.row), dtype=np.int32)
        count = np.minimum(at - self.start, PAST).astype(np.int8)
        at -= count
        usual = self.sums[at]
        np.subtract(self.sums[:-1], usual, out=usual)
        usual /= np.maximum(count, 1)
        usual[count < SHORTEST_PAST] = np.nan
        return usual

    def before(self, at: int) -> slice:
        return slice(max(at - PAST, self.start[at]), at)

    def stream(self, at: int) -> int:
        return int(self.streams.searchsorted(at, "right")) - 1


@dataclass(frozen=True)
class Step:
    """A change of `size`, a logarithm, that starts at the positions `at` and lasts `span`."""

    size: float
    at: Ints
    span: int = 1


def unit_switches(known: KnownModel, ratio: float, junk: Bools | None = None) -> list[Columns]:
    """A row for each stream: the `ratio` of a switch over the given one, else 1, and `what` it is.

    A stream's rows may be in any order. Those that are `junk` neither make a switch nor hide one.
    """
    rows = known.rows
    outcome, prediction = numbers(rows["outcome"]), numbers(rows["prediction"])
    # Unlike the width, the outer bound does not pass through zero when bounds cross.
    band = numbers(rows["lower"])
    if not np.isnan(band).all():
        band = np.maximum(np.abs(band), np.abs(numbers(rows["upper"])))
    sound = np.ones(len(rows), bool) if junk is None else ~junk
    columns = {"outcomes": outcome, "bands": band, "predictions": prediction}
    switches = chain(
        _switches(known, columns, sound, ratio), mismatches(known, outcome, band, sound, ratio)
    )
    return _firsts(switches, [_NO_SWITCH] * len(known))


def scale_switches(known: KnownModel, ratio: float) -> list[Columns]:
    """The same for the user's `scale`, with no row for a stream that has none."""
    scale = numbers(known.rows["scale"])
    sound = ~np.isnan(scale)
    scaled = known.holds(sound)
    switches = _switches(known, {"scales": scale}, sound, ratio) if scaled.any() else ()
    return _firsts(switches, [_NO_SWITCH if it else _NO_SCALE for it in scaled])


def _firsts(switches: Iterable[Switch], otherwise: list[Columns]) -> list[Columns]:
    found: dict[int, Columns] = {}
    for stream, ratio, what in switches:
        found.setdefault(stream, {"ratio": [ratio], "what": [what]})
    return [found.get(stream, it) for stream, it in enumerate(otherwise)]


def _switches(
    known: KnownModel, columns: dict[str, Floats], sound: Bools, ratio: float
) -> Iterator[Switch]:
    """The first switch in each stream that has one, among the `sound` rows."""
    rows, found = known.rows, set[int]()
    symbol, date = (
        apart(known.stream, it) for it in (symbol_codes(rows), time_codes(rows["time"])[0])
    )
    order = narrow(by_symbol_and_time(symbol, date))
    logged, limit = numbers(rows["outcome"]), float(np.log(ratio))

    @cache
    def outcomes() -> Floats:
        return np.where(sound, logged, np.nan)[order] if "outcomes" in columns else logged[order]

    @cache
    def is_panel(stream: int) -> bool:
        return len(pd.unique(symbol[known.spans[stream]])) >= WIDE

    for name, values in columns.items():
        if not (sized := np.isfinite(values) & (values != 0) & sound).any():
            continue
        sizes = _sizes(name, values, sized, known, symbol, order)
        for step in chain(_date_steps(sizes, date[sizes.row], limit), _symbol_steps(sizes, limit)):
            if (stream := sizes.stream(int(step.at[0]))) in found:
                continue
            alone = len(step.at) == 1 and name in ("predictions", "bands")
            if alone and _is_the_model(
                sizes, step, logged[order[_around(sizes, step)]], is_panel(stream)
            ):
                continue
            # Some two dozen symbols speak for a whole panel.
            sample = step.at[:: max(len(step.at) // 25, 1)]
            if np.mean([_unexplained(sizes, step, int(at), outcomes()) for at in sample]) > 0.5:
                found.add(stream)
                yield stream, float(np.exp(abs(step.size))), _describe(rows, sizes, step)
            if len(found) == len(known):
                return


def _sizes(
    name: str, values: Floats, sized: Bools, known: KnownModel, symbol: Ints, order: Ints
) -> Sizes:
    rank = narrow(np.flatnonzero(sized[order]))
    row = order[rank]
    counts = narrow(np.bincount(symbol[row]))
    end = np.repeat(narrow(np.cumsum(counts)), counts)
    streams = known.stream[row].searchsorted(np.arange(len(known) + 1, dtype=known.stream.dtype))
    return Sizes(name, row, rank, values[row], end - np.repeat(counts, counts), end, streams)


def _date_steps(sizes: Sizes, date: Ints, limit: float) -> Iterator[Step]:
    """Dates on which the whole panel changes size, or a part of it leaves the rest behind."""
    known = narrow(np.flatnonzero(~np.isnan(sizes.usual)))
    change, date = sizes.log[known], date[known]
    change -= sizes.usual[known]
    count = np.bincount(date)
    level = np.bincount(date, change) / np.maximum(count, 1)
    far = np.bincount(date[change > limit + np.log(2)], minlength=len(count))
    whole, part = np.abs(level) > limit, far >= np.maximum(3, 0.05 * count)
    odd = (count >= WIDE) & (whole | part)
    if not odd.any():
        return
    for first, stop in pairwise(known.searchsorted(sizes.streams)):
        own = date[first:stop]
        days = np.arange(own.min(), int(own.max()) + 1) if len(own) else own
        wide = days[count[days] >= WIDE]
        for day in wide[odd[wide]][-MOST_CANDIDATES:]:
            today = first + np.flatnonzero(own == day)
            # Symbols that move as one are often all near zero together, like a single symbol.
            others = level[wide[(wide < day) | (wide > day + PAST)]]
            noise = others.std() if len(others) >= SHORTEST_PAST else 0.0
            if whole[day] and (noise < 0.75 if level[day] < 0 else level[day] > 3 * noise):
                yield Step(level[day], known[today])
            ahead = today[change[today] - max(np.median(change[today]), 0) > limit + np.log(2)]
            if len(ahead) >= max(3, 0.05 * count[day]):
                yield Step(float(np.median(change[ahead])), known[ahead])


def _symbol_steps(sizes: Sizes, limit: float) -> Iterator[Step]:
    """Runs in which one symbol changes size abruptly and stays there."""
    # A few outcomes or predictions near zero are chance. A band does not pass through zero.
    fewest_small = 2 if sizes.name == "bands" else 8
    ending = np.flatnonzero(sizes.end - np.arange(len(sizes.row), dtype=np.int32) < SPANS[-1])
    size = np.empty(len(sizes.row))
    for span in SPANS[::-1]:
        whole = size[: len(sizes.sums[span:])]
        np.subtract(sizes.sums[span:], sizes.sums[:-span], out=whole)
        whole /= span
        size[ending] = sizes.mean(ending, np.minimum(ending + span, sizes.end[ending]))
        size -= sizes.usual
        over = np.flatnonzero((size > limit) | (size < -limit))
        length = np.minimum(span, sizes.end[over] - over)
        over = over[length >= np.where(size[over] > 0, SPANS[0], fewest_small)]
        # Neighbouring positions see the same step. It starts where the contrast is sharpest.
        near = sizes.mean(np.maximum(over - span, sizes.start[over]), over)
        contrast = np.abs(size[over] + sizes.usual[over] - near)
        runs = np.split(np.arange(len(over)), np.flatnonzero(np.diff(over) > 1) + 1)
        best = [run[contrast[run].argmax()] for run in runs if len(run)]
        for _, own in groupby(best, key=lambda i: sizes.stream(over[i])):
            for i in sorted(own, key=lambda i: -contrast[i])[:MOST_CANDIDATES]:
                first = int(over[i])
                step = Step(size[first], over[i : i + 1], min(span, int(sizes.end[first]) - first))
                if _is_clean(sizes, step, limit):
                    yield step


def _is_clean(sizes: Sizes, step: Step, limit: float) -> bool:
    """Whether one symbol's run looks like its past in another unit."""
    at, sign = int(step.at[0]), np.sign(step.size)
    before, after = sizes.before(at), slice(at, at + step.span)
    old, new = sizes.log[before], sizes.log[after]
    if sign * (median(new[:5]) - median(old[-5:])) < limit - 1:
        return False  # it built up, as a squeeze does
    if sign * (median(new) - median(old)) < limit - 0.5:
        return False
    outcomes = sizes.name == "outcomes"
    if outcomes and sign < 0 and _follows_jump(sizes, at):
        return False  # stillness after a takeover at a fixed price
    if outcomes and sign > 0 and _may_be_squeeze(sizes, at, after):
        return False
    # One real jump inflates every value that overlaps it, but not the changes between them.
    old_move, new_move = (median(np.abs(np.diff(sizes.value[part]))) for part in (before, after))
    if old_move == 0 or new_move == 0:
        return not outcomes or bool(old_move == new_move)
    return bool(sign * np.log(new_move / old_move) > limit - 0.5)


def _may_be_squeeze(sizes: Sizes, at: int, after: slice) -> bool:
    """Among many stocks, one can multiply in days. Unlike percentages, returns stay above -1."""
    own = sizes.value[sizes.start[at] : sizes.end[at]]
    returns = -1 < own.min() < 0
    in_stream = np.diff(sizes.streams)[sizes.stream(at)]
    return bool(returns and in_stream > MANY * len(own) and sizes.value[after].max() > 0.5)


def _follows_jump(sizes: Sizes, at: int) -> bool:
    """Whether the outcomes next to `at` are large, because of a single day."""
    before = sizes.before(at)
    old, peak = sizes.value[before], np.abs(sizes.value[at - 3 : at + 3]).max()
    rise = np.diff(np.abs(sizes.value[before.start : at + 3])).max()
    sudden = rise > 0.7 * peak and peak > 8 * np.median(np.abs(np.diff(old)))
    return bool(sudden or peak > 6 * np.median(np.abs(old)))


def _around(sizes: Sizes, step: Step) -> slice:
    """The rows of a step's symbol, from the start of its usual size to the end of the step."""
    at = int(step.at[0])
    return slice(sizes.rank[sizes.before(at).start], sizes.rank[at + step.span - 1] + 1)


def _is_the_model(sizes: Sizes, step: Step, outcome: Floats, panel: bool) -> bool:
    """Whether a step in one symbol's forecasts is the model's own doing, given its outcomes."""
    if not len(known := _known(outcome)):
        return False
    # Counts have no second unit, and a model of many symbols goes astray in one now and then.
    if panel and not (known % 1).any():
        return True
    at = int(step.at[0])
    issued = sizes.rank[at] - _around(sizes, step).start
    burst = _known(outcome[max(issued - SPANS[-1], 0) : issued]).max(initial=0)
    # A smoother passes a burst on to its forecasts, whether the burst was real or a code.
    return bool(
        step.size > 0
        and burst >= np.median(np.abs(sizes.value[at : at + step.span])) > 5 * np.median(known)
    )


def _unexplained(sizes: Sizes, step: Step, at: int, outcome: Floats) -> bool:
    """Whether a change of unit is the only reading of the step in the symbol at `at`."""
    before, after = sizes.before(at), slice(at, at + step.span)
    large = after if step.size > 0 else before
    low, high = np.quantile(sizes.log[before], [0.1, 0.9])
    if high - low > 4.5 or _recurs(sizes, step, at):
        return False  # sizes are always this uneven, as solar power is by day and night
    if sizes.name == "outcomes":
        counts = not (sizes.value[before.start : after.stop] % 1).any()
        return not (counts and (sizes.value[large] % 10).any())
    if sizes.name == "scales":
        return True

    # Forecasts may change size at a refit. They are in another unit only if they stop fitting.
    first, last = sizes.rank[before.start], sizes.rank[min(at + PAST, sizes.end[at] - 1)]
    past, future = (_known(outcome[a:b]) for a, b in pairwise([first, sizes.rank[at], last]))
    if not past.any():
        return False
    # Sparse outcomes are judged by those that are not zero, and a short past by what followed.
    around = np.concatenate([past, future[: PAST - min(len(past), PAST)]])
    excess = np.median(sizes.log[large]) - np.log(around[around > 0].mean())
    if sizes.name == "bands":
        return bool(excess > np.log(8)) or _too_narrow(sizes, step, at, past, future)
    if excess > np.log(0.7 if len(step.at) >= WIDE else 5):
        return True
    misses = _known(outcome[sizes.rank[large]] / sizes.value[large] - 1)
    return len(misses) >= 30 and bool(np.quantile(misses, 0.75) < 1 / 3)  # they had been accurate


def _recurs(sizes: Sizes, step: Step, at: int) -> bool:
    """Whether the symbol goes back and forth between the two sizes several times."""
    every = np.arange(sizes.start[at], sizes.end[at] - SPANS[0])
    progress = (sizes.mean(every, every + SPANS[0]) - sizes.usual[at]) / step.size
    side = progress[np.abs(progress - 0.5) > 0.3] > 0.5
    return bool(np.count_nonzero(np.diff(side)) >= 8)


def _too_narrow(sizes: Sizes, step: Step, at: int, past: Floats, future: Floats) -> bool:
    """Whether the bands on the small side of a step are a tenth of their outcomes, or less."""
    old, new = sizes.value[sizes.before(at)], sizes.value[at : at + step.span]
    if step.size > 0:
        return bool(np.median(old) < np.median(past) / 10)
    if len(future) >= SHORTEST_PAST and np.median(new) < np.median(future[: step.span]) / 10:
        return True
    # After a takeover, a band swells with the jump and then rightly collapses.
    swollen = len(step.at) == 1 and old[-1] > 1.5 * np.median(old)
    lately = min(np.median(past), np.median(past[-SHORTEST_PAST:]))
    return bool(not swollen and np.median(new) < lately / 10)


def _known(values: Floats) -> Floats:
    return np.abs(values[np.isfinite(values)])


def _describe(rows: pd.DataFrame, sizes: Sizes, step: Step) -> str:
    first = locate(first_row(rows.iloc[sizes.row[step.at]]))
    symbols = f" of {len(step.at):,} symbols" if len(step.at) > 1 else ""
    return (
        f"The {sizes.name}{symbols} become about {np.exp(abs(step.size)):,.0f} times "
        f"{'larger' if step.size > 0 else 'smaller'} (first: {first})"
    )
