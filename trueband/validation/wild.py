"""Finds single values that no process made: codes for a missing value, and absurd sizes.

A value is compared with its symbol's recent ones. A new symbol has none, so the rest of the row
and the other symbols speak for it. Real extremes pass because they build up, come back, or hit
several symbols at once, and at worst the first of them is lost.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.codes import narrow
from trueband.conformal.quantile import group_order
from trueband.validation.series import (
    LONGEST_GAP,
    LONGEST_RUN,
    PAST,
    Series,
    follows,
    quantile,
    window,
)

WINDOW = 60  # the most values that one is compared with
ESTABLISHED = 8  # the fewest that tell a symbol's usual size
SIMILAR = 5  # a value is no surprise within this factor of another
FAR_SIZE, FAR_SPREAD = 25, 60  # times the usual size, and the usual distance from the median
ABSURD = 1000  # times the usual size
SMALL_RETURN = 0.15  # values usually under this, of both signs, are taken for returns
FIRST_DATES = 10  # a value that a symbol starts with and keeps this long is meant, as a cap is

_NINES = [10.0**k - 10.0**-decimals for k in range(2, 16) for decimals in range(4)]
_LIMITS = [2.0**bits - less for bits in (15, 16, 31, 32, 63, 64) for less in (0, 1)]
# Single precision, since a code may have been stored in it.
_CODES = np.unique(np.array([*_NINES, *_LIMITS, 999.25, 1e20, 1e30], np.float32))


def is_code(values: Floats) -> Bools:
    """Whether each value is one that feeds write for "missing", such as -1, -999 or 2147483647."""
    code: Bools = (values == -1) | (values == -9)
    large = np.flatnonzero((values >= 99) | (values <= -99))
    size = np.minimum(np.abs(values[large]), _CODES[-1]).astype(np.float32)
    code[large] = _CODES[np.searchsorted(_CODES, size)] == size
    return code


@dataclass(frozen=True, eq=False)
class Column:
    """One column's values in a Series' order, and those that say something of their size."""

    series: Series
    values: Floats

    @cached_property
    def sized(self) -> Ints:
        """The positions of the finite values other than zero."""
        return narrow(np.flatnonzero(np.isfinite(self.values) & (self.values != 0)))

    @cached_property
    def changes(self) -> Ints:
        """Those of `sized` that differ from the one before. Repeats share their first's verdict."""
        values = self.values[self.sized]
        alike = np.flatnonzero(values[1:] == values[:-1]) + 1
        gap = self.series.clock[self.sized[alike]] - self.series.clock[self.sized[alike - 1]]
        return np.delete(self.sized, alike[gap <= LONGEST_GAP])

    @cached_property
    def clock(self) -> Ints:
        return self.series.clock[self.changes]

    def before(self, at: Ints) -> tuple[Ints, Floats]:
        """The positions of the symbol's changes before each of `at`, and their values or NaN."""
        if not len(self.changes):
            return np.zeros((len(at), 1), int), np.full((len(at), 1), np.nan)
        stop = np.searchsorted(self.changes, narrow(at))
        earlier, recent = window(self.clock, stop, self.series.clock[at], WINDOW)
        position = self.changes[earlier]
        return position, np.where(recent, self.values[position], np.nan)

    def peers(self, at: Ints) -> tuple[Ints, Floats, Floats]:
        """How many other sizes arrived with each of `at`, their median and the largest."""
        arrival = self.series.arrival
        needed = np.zeros(int(arrival.max(initial=0)) + 1, bool)
        needed[arrival[at]] = True
        others = self.sized[needed[arrival[self.sized]]]
        others = others[~is_code(self.values[others])]
        others = others[np.abs(self.values[others]).argsort()]
        others = others[group_order(arrival[others], len(needed))[0]]
        moment, size = arrival[others], np.abs(self.values[others])
        # Equal sizes count once: one code may fill a whole date.
        distinct = np.ones(len(others), bool)
        distinct[1:] = (moment[1:] != moment[:-1]) | (size[1:] != size[:-1])
        first, stop = (np.searchsorted(moment[distinct], arrival[at], side) for side in _SIDES)
        size, own = np.append(size[distinct], np.nan), np.abs(self.values[at])
        count = stop - first - ~is_code(self.values[at])

        def other(rank: Ints) -> Floats:
            skips_own = (count < stop - first) & (size[first + rank] >= own)
            return np.where(count > 0, size[first + rank + skips_own], np.nan)

        return count, other((count - 1) // 2), other(count - 1)


_SIDES: tuple[Literal["left"], Literal["right"]] = "left", "right"


@dataclass(frozen=True, eq=False)
class Wild:
    """The positions of one column's suspect values."""

    codes: Ints
    far: Ints
    impossible: Ints  # returns below -100%
    continued: Ints  # those of `far` that turned out to start a new level, or a new unit


def wild_values(
    column: Column, outcome: Column, counterpart: Floats, *, bound: bool, returns: bool
) -> Wild:
    """Judge a column. `counterpart` is what it should be near: the prediction, or the outcome.

    A raw `bound` may be -1 in earnest. With `returns`, a value below -1 may be impossible.
    """
    at = _surprises(column, counterpart, returns)
    if not len(at):
        return Wild(at, at, at, at)
    value = column.values[at]
    position, every = column.before(at)
    past = _genuine(every, value[:, None])
    case = _Case(
        value=value,
        past=past,
        errors=np.abs(every - counterpart[position]),
        counterpart=_genuine(counterpart[at], value),
        outcomes=past if column is outcome else _genuine(outcome.before(at)[1], value[:, None]),
    )
    coded, impossible, far = np.zeros((3, len(at)), bool)
    if len(some := np.flatnonzero(is_code(value))):
        own, large = case.take(some), np.abs(value[some]) >= 99
        # Outcomes of -1, 0 and 1 are directions.
        habit = (every[some] == own.value[:, None]).sum(axis=1) > 0.25 * WINDOW
        coded[some] = np.where(large, own.large_code(), own.small_code() & ~habit & (not bound))
    if len(some := np.flatnonzero((value <= -1) & returns & ~coded)):
        impossible[some] = case.take(some).impossible()
    if len(some := np.flatnonzero(~coded & ~impossible & case.beyond_own_past())):
        far[some] = case.take(some).beyond_peers(*column.peers(at[some]))
    longest = np.where(case.established | (column is outcome), LONGEST_RUN, FIRST_DATES)
    found = [_with_repeats(column, at[it], longest[it]) for it in (coded, far, impossible)]
    return Wild(found[0], found[1], found[2], _continued(column, at[far]))


def _surprises(column: Column, counterpart: Floats, returns: bool) -> Ints:
    """The changes that none of the three before them leads up to. Only these need a closer look."""
    value = column.values[column.changes]
    code, size = is_code(value), np.abs(value)
    loss = (value <= -1) & returns
    # Few values are SIMILAR times even the last one, so most are settled in one pass.
    settled = follows(column.clock) & ~code & ~loss
    settled[1:] &= ~code[:-1] & (size[1:] <= SIMILAR * size[:-1])
    index = np.flatnonzero(~settled)
    foreseen = size[index] <= SIMILAR * np.abs(
        _genuine(counterpart[column.changes[index]], value[index])
    )
    index = index[~foreseen | code[index] | loss[index]]
    value_at, size_at, clock = value[index], size[index], column.clock
    led_up, within, small, gain = np.zeros((4, len(index)), bool)
    for earlier in (index - 1, index - 2, index - 3):
        at = np.maximum(earlier, 0)
        counts = (earlier >= 0) & (clock[index] - clock[at] <= PAST) & (value[at] != value_at)
        before = size[at] * (counts & ~code[at])
        led_up |= size_at <= SIMILAR * before
        within |= (before >= size_at) & (value[at] * value_at > 0)
        small |= before < SMALL_RETURN
        gain |= (3 * before >= size_at) & ~loss[at]
    odd_code = code[index] & (~within | (size_at >= 999))
    return column.changes[index[~led_up | odd_code | (loss[index] & small & ~gain)]]


def _genuine(others: Floats, value: Floats) -> Floats:
    """Without codes and without the value itself, since junk does not vouch for junk."""
    code = is_code(others.ravel()).reshape(others.shape)
    return np.where(code | (others == value), np.nan, others)


def _largest(table: Floats) -> Floats:
    largest: Floats = np.fmax.reduce(table, axis=1)
    return largest


@dataclass(frozen=True, eq=False)
class _Case:
    """The evidence on some values, a row each. Tables run back in time, and NaN is no value."""

    value: Floats
    past: Floats  # the symbol's earlier values in the same column
    errors: Floats  # how far those were from their counterparts
    counterpart: Floats
    outcomes: Floats  # the symbol's earlier outcomes

    def take(self, rows: Ints) -> "_Case":
        parts = self.value, self.past, self.errors, self.counterpart, self.outcomes
        return _Case(*(part[rows] for part in parts))

    @cached_property
    def count(self) -> Ints:
        counts = [(~np.isnan(table)).sum(axis=1) for table in (self.past, self.outcomes)]
        count: Ints = np.maximum(counts[0], counts[1])
        return count

    @cached_property
    def established(self) -> Bools:
        return self.count >= ESTABLISHED

    @cached_property
    def usual(self) -> Floats:
        """The size that four in five of the symbol's values, and of its outcomes, stay under."""
        return np.fmax(quantile(np.abs(self.past), 0.8), quantile(np.abs(self.outcomes), 0.8))

    def large_code(self) -> Bools:
        """Whether a value such as 999 is out of place. It may be a count like any other."""
        value, long = self.value, np.abs(self.value) >= 999
        known = np.column_stack([self.past, self.outcomes, self.counterpart])
        near = np.where(long, 1.5, 3)[:, None]
        ratio = known / value[:, None]
        supported = ((ratio > 1 / near) & (ratio < near)).any(axis=1)
        outside = (value > _largest(self.past)) | (-value > _largest(-self.past))
        fractional = (self.past % 1 > 0).sum(axis=1) > self.count / 2
        expected = np.where(np.isnan(self.counterpart), quantile(self.past, 0.5), self.counterpart)
        usual_error = quantile(np.where(np.isnan(self.past), np.nan, self.errors), 0.8)
        missed = np.abs(value - expected) > np.where(long, 4, 8) * usual_error
        judged = self.established & ~np.isnan(usual_error)
        return np.where(judged, missed & (outside | (long & fractional)), ~supported)

    def small_code(self) -> Bools:
        """Whether -1 or -9 stands among values that are never negative, and not just 0 or 1."""
        known = np.column_stack([self.past, self.outcomes, self.counterpart])
        never_negative: Bools = (_largest(-known) <= 0) & (_largest(known) > 1)
        return never_negative

    def impossible(self) -> Bools:
        """Whether a value is -1 or less among small ones of both signs, which are returns."""
        losses = self.past <= -1
        others = np.where(losses, np.nan, self.past)
        small = (self.usual < SMALL_RETURN) & (3 * _largest(np.abs(others)) < -self.value)
        found: Bools = (self.value <= -1) & self.established & small & (_largest(-others) > 0)
        return found

    def beyond_own_past(self) -> Bools:
        """Whether a value is far from all that its own symbol and row suggest."""
        size, centre = np.abs(self.value), quantile(self.past, 0.5)
        spread = quantile(np.abs(self.past - centre[:, None]), 0.8)
        near = (size <= FAR_SIZE * self.usual) | (
            np.abs(self.value - centre) <= FAR_SPREAD * spread
        )
        seen = _largest(np.abs(np.column_stack([self.past, self.outcomes])))
        # One absurd value does not excuse the next, unless it follows at once.
        recurs = (size <= SIMILAR * seen) & ~(size > ABSURD * self.usual)
        follows = size <= SIMILAR * _largest(np.abs(self.past[:, :3]))
        foreseen = size <= SIMILAR * np.abs(self.counterpart)
        beyond: Bools = ~(near | recurs | follows | foreseen)
        return beyond

    def beyond_peers(self, count: Ints, median: Floats, largest: Floats) -> Bools:
        """Whether the values that arrived with it fail to explain it too."""
        size = np.abs(self.value)
        absurd = size > ABSURD * self.usual
        shared = np.where(absurd, (count >= 2) & (size <= 20 * median), size <= SIMILAR * largest)
        # A few values near zero are chance, so little evidence convicts only the grotesque.
        beside = np.where(self.counterpart == 0, np.nan, np.abs(self.counterpart))
        evidence = self.count + count + ~np.isnan(beside)
        limit = ABSURD * np.select([evidence >= 4, evidence >= 2], [1, 30], 1000)
        limit = limit * np.fmax(np.fmax(self.usual, median), beside)
        return np.where(self.established, ~shared, size > limit)


def _with_repeats(column: Column, at: Ints, longest: Ints) -> Ints:
    """These changes, and the repeats that follow each within its `longest` dates."""
    clock, sized = column.series.clock, column.sized
    if not len(at):
        return at
    ends = np.append(column.changes, len(clock))[np.searchsorted(column.changes, at) + 1]
    ends = np.minimum(ends, np.searchsorted(clock, clock[at] + longest))
    spans = zip(np.searchsorted(sized, at), np.searchsorted(sized, narrow(ends)), strict=True)
    return np.concatenate([at[:0], *(sized[first:stop] for first, stop in spans)])


def _continued(column: Column, at: Ints) -> Ints:
    """Those changes whose next is of a similar size. This looks ahead, so no fit may use it."""
    later = np.minimum(np.searchsorted(column.changes, at) + 1, len(column.changes) - 1)
    after, symbol = column.changes[later], column.series.symbol
    similar = FAR_SIZE * np.abs(column.values[after]) >= np.abs(column.values[at])
    continued: Ints = at[(after > at) & (symbol[after] == symbol[at]) & similar]
    return continued
