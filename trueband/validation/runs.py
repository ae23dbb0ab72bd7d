"""Measures runs of a symptom, such as an outcome of zero, against the runs before them.

Sundays, nights and slow sellers make runs all the time. A run counts only once it is longer than
the earlier ones, and too long for chance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.validation.series import LONGEST_RUN, PAST, Series

DEAD_AFTER = 6  # dates: longer than a week's closure
SHORTEST_PAST = 12  # dates, and sound values, that it takes to know a series' habits
CHANCE = 1e-4
COMMON = 1 / 3  # of values: more than weekends and holidays
PANEL = 3  # the fewest symbols whose stopping together says more than each one does


@dataclass(frozen=True, eq=False)
class Runs:
    """The positions that show a symptom in a series that is usually without it."""

    at: Ints
    start: Ints  # the position at which its run starts
    count: Ints  # the values in the run so far
    length: Ints  # the same in dates
    precedent: Ints  # the dates in the longest earlier run, outages aside
    share: Floats  # of earlier values that showed the symptom

    @classmethod
    def of(cls, series: Series, symptom: Bools) -> "Runs":
        at, clock = np.flatnonzero(symptom), series.clock
        if not len(at):
            return cls(at, at, at, at, at, np.zeros(0))
        opens = (np.diff(at, prepend=-2) > 1) | ~series.follows[at]
        run, start = np.cumsum(opens) - 1, at[opens]
        count = at - start[run] + 1
        length = np.minimum(count, clock[at] - clock[start][run] + 1)
        whole = length[np.append(opens[1:], True)]

        first = np.searchsorted(clock, clock[start] - PAST)
        first_run = np.searchsorted(start, first)

        def earlier(chosen: Bools) -> Ints:
            before: Ints = np.cumsum(chosen) - chosen
            return before - before[first_run]

        outage = whole >= DEAD_AFTER
        precedent = np.sum([earlier(~outage & (whole >= k)) > 0 for k in range(1, DEAD_AFTER)], 0)
        seen, shown = start - first, np.flatnonzero(opens) - np.searchsorted(at, first)
        known = np.minimum(seen - shown, clock[start] - clock[first]) >= SHORTEST_PAST
        # One outage does not excuse the next, but two make a habit.
        kept = (known & (earlier(outage) < 2))[run] & (clock[at] - clock[start][run] < LONGEST_RUN)
        run, share = run[kept], (shown + 0.5) / (seen + 1)
        return cls(at[kept], start[run], count[kept], length[kept], precedent[run], share[run])

    def __getitem__(self, chosen: Bools) -> "Runs":
        parts = self.at, self.start, self.count, self.length, self.precedent
        at, start, count, length, precedent = (part[chosen] for part in parts)
        return Runs(at, start, count, length, precedent, self.share[chosen])

    @cached_property
    def unusual(self) -> Bools:
        """Whether the run is longer by now than habit or chance explains."""
        # A common symptom comes in spells, as dry days do, so chance reaches much further.
        chance = np.where(self.share < COMMON, CHANCE, CHANCE**3)
        return (self.length > self.precedent) & (self.share**self.count < chance)

    @cached_property
    def dead(self) -> Bools:
        """Whether it is too long for a holiday as well."""
        return self.unusual & (self.length >= np.maximum(DEAD_AFTER, 2 * self.precedent + 1))

    @cached_property
    def dies(self) -> Bools:
        """Whether the run is dead at any point. This looks ahead, so it only decides on naming."""
        return np.isin(self.start, self.start[self.dead])


@dataclass(frozen=True, eq=False)
class Panel:
    """The moments at which the values of several symbols arrived together, as a series a stream."""

    members: Series

    @cached_property
    def _sizes(self) -> Ints:
        return np.bincount(self.members.arrival)

    @cached_property
    def moments(self) -> Series:
        arrival = self.members.arrival
        at = np.flatnonzero(self._sizes >= PANEL)
        date, stream = np.zeros((2, int(arrival.max(initial=0)) + 1), self.members.date.dtype)
        np.maximum.at(date, arrival, self.members.date)
        stream[arrival] = self.members.stream
        return Series(at, stream[at], stream[at], date[at], at, self.members.times)

    @cached_property
    def size(self) -> Ints:
        return self._sizes[self.moments.row]

    def total(self, values: Bools | Floats) -> Floats:
        """The sum over each moment's members."""
        at = np.flatnonzero(values)  # most often few
        sums = np.bincount(self.members.arrival[at], values[at], len(self._sizes))
        return sums[self.moments.row].astype(float)

    def runs(self, symptom: Bools, neutral: Bools | None = None) -> Runs:
        """The runs of moments at which all members show a symptom, leaving `neutral` ones aside."""
        if not symptom.any():
            return Runs.of(self.members, symptom)
        shown = self.total(symptom)
        aside = 0 if neutral is None else self.total(neutral)
        return Runs.of(self.moments, (shown >= PANEL) & (shown + aside == self.size))

    def positions(self, at: Ints) -> Ints:
        """The members of these moments."""
        if not len(at):
            return at
        return np.flatnonzero(np.isin(self.members.arrival, self.moments.row[at], kind="table"))
