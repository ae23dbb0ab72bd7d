"""Counts the outcomes of each slice on each date. All that the judge does starts from these."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.quantile import group_order
from trueband.settings.policy import Monitor
from trueband.watch.blocks import blocks
from trueband.watch.slices import HORIZON, Cut, cuts
from trueband.watch.windows import DAY, FEWEST_DATES, Windows

INSIDE, BELOW, ABOVE, TIED, MISSED_SET = range(5)
KINDS = 5
FEW_CELLS = 100_000  # slices times dates, of a cut that needs no blocks
BLUR = 0.27  # holidays and late outcomes add less than this to a whole number of dates
CORRELATION = 0.2  # of two misses on one date. It only sets weights, so it need not be right


def trailing(values: Any, span: Any, skip: Any = 0) -> Floats:
    """Sum each date's value and those before it, `span` in all, along the last axis.

    With `skip`, the span ends that many dates earlier. Either may be an array, slices by dates.
    """
    return between(running(values), span, skip)


def running(values: Any) -> Floats:
    """Return the running sums along the last axis, after a zero."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def between(sums: Floats, span: Any, skip: Any = 0) -> Floats:
    """As `trailing`, from running sums."""
    ends = np.arange(1, sums.shape[-1]) - skip

    def at(places: Ints) -> Floats:
        places = np.maximum(places, 0)
        if places.ndim == 1:
            return sums.take(places, axis=-1)
        flat = places + sums.shape[-1] * np.arange(len(places))[:, None]
        taken: Floats = sums.reshape(*sums.shape[:-2], -1).take(flat, axis=-1)
        return taken

    totals: Floats = at(ends) - at(ends - span)
    return totals


def ratio(top: Any, bottom: Any, otherwise: Any = 0.0) -> Floats:
    """Divide, giving `otherwise` where the divisor is zero but for rounding."""
    quotient: Floats = np.where(bottom > 1e-9, top / np.maximum(bottom, 1e-9), otherwise)
    return quotient


def _lead(time: Times, date: Ints, dates: Times, windows: Windows) -> Floats:
    """Count the dates after each forecast, up to its score. Beyond a window, go by their pace."""
    first = np.maximum(date - windows.long, 0)
    seen = np.maximum(np.searchsorted(dates, time, side="right"), first)
    # A pause in the feed is not a sign of slower data.
    gaps = np.minimum(np.diff(dates, prepend=dates[0]) / DAY, 4 * windows.gap)
    pace = ratio(trailing(gaps, windows.long), trailing(gaps > 0, windows.long), windows.gap)
    unseen = np.maximum((dates[first] - time) / DAY / pace[date] - 1, 0)
    return np.asarray(date + 1 - seen + unseen, np.float64)


@dataclass(frozen=True, eq=False)
class Counts:
    """Numbers of rows, slices by dates. A set has no tails, so its misses are half in each."""

    rows: Floats
    below: Floats
    above: Floats
    tied: Floats  # just on a bound, as counts often are

    @classmethod
    def of(cls, kinds: Floats) -> Self:
        half = kinds[MISSED_SET] / 2
        return cls(kinds.sum(axis=0), kinds[BELOW] + half, kinds[ABOVE] + half, kinds[TIED])

    @cached_property
    def weight(self) -> Floats:
        """How much each date counts: more with more rows, up to a point, as they move together."""
        return self.rows / (1 + CORRELATION * (self.rows - 1))

    def rates(self, broad: float) -> Floats:
        """Each date's rates of any miss, a miss below and a miss above, and its misses' breadth.

        Breadth is the miss rate as a share of `broad`, up to 1.
        """
        below, above = ratio(self.below, self.rows), ratio(self.above, self.rows)
        return np.array([below + above, below, above, np.minimum((below + above) / broad, 1)])


@dataclass(frozen=True, eq=False)
class Rows:
    """A model's scored rows as arrays, with the ways to slice them."""

    dates: Times
    windows: Windows
    cuts: list[Cut]
    date: Ints
    coverage: Floats
    kind: Ints
    live: Bools
    lead: Floats  # dates from the forecast to its score

    @classmethod
    def of(cls, scores: pd.DataFrame, settings: Monitor, sets: Collection[str] = ()) -> Self:
        """Read rows that each have an outcome and a band. There must be at least one."""
        scored = scores["scored_at"].to_numpy("datetime64[us]")
        date, dates = pd.factorize(scored, sort=True)
        windows = Windows.of(np.asarray(dates), settings)
        outcome, lower, upper = (
            scores[name].to_numpy(np.float64) for name in ("outcome", "band_lower", "band_upper")
        )
        kind = np.select(
            [outcome < lower, outcome > upper, (outcome == lower) | (outcome == upper)],
            [BELOW, ABOVE, TIED],
        )
        if sets:
            kind[scores[HORIZON].isin(sets).to_numpy() & np.isin(kind, (BELOW, ABOVE))] = MISSED_SET
        return cls(
            dates=np.asarray(dates),
            windows=windows,
            cuts=cuts(scores, date, windows.long),
            date=date,
            coverage=scores["coverage"].to_numpy(np.float64),
            kind=kind,
            live=scores["live"].to_numpy(np.bool_),
            lead=_lead(scores["time"].to_numpy("datetime64[us]"), date, np.asarray(dates), windows),
        )

    @cached_property
    def missed(self) -> Bools:
        return np.isin(self.kind, (BELOW, ABOVE, MISSED_SET))

    @cached_property
    def _kept(self) -> list[Ints]:
        """Each cut's values, less those with too few rows for any test, as ids in a `by` have."""
        sizes = [np.bincount(it.codes + 1, minlength=len(it.values) + 1)[1:] for it in self.cuts]
        return [np.flatnonzero(it >= (FEWEST_DATES if n > 1 else 0)) for n, it in enumerate(sizes)]

    @cached_property
    def slices(self) -> list[tuple[Cut, int]]:
        """The cut and the code of each slice. All rows come first, then the horizons."""
        return [
            (cut, code) for cut, kept in zip(self.cuts, self._kept, strict=True) for code in kept
        ]

    @cached_property
    def cut(self) -> Ints:
        """The number of each slice's cut."""
        return np.repeat(np.arange(len(self.cuts)), [len(it) for it in self._kept])

    def places(self, chosen: Bools) -> Iterator[tuple[int, Ints]]:
        """Yield each cut's number of slices, and each chosen row's slice from 1, or 0 for none."""
        for cut, kept in zip(self.cuts, self._kept, strict=True):
            place = np.zeros(len(cut.values) + 1, np.int64)
            place[kept] = np.arange(1, len(kept) + 1)
            yield len(kept), place[cut.codes[chosen]]

    def recent(self, coverage: float, date: int, span: int) -> Ints:
        """Return the live rows of one coverage level in the `span` dates up to `date`."""
        order, starts = self._by_date
        rows = order[starts[max(date + 1 - span, 0)] : starts[date + 1]]
        return rows.compress(self.live[rows] & (self.coverage[rows] == coverage))

    def within(self, place: int, rows: Ints) -> Ints:
        """Return those of these rows that are in one of `slices`."""
        cut, code = self.slices[place]
        return rows.compress(cut.codes[rows] == code)

    @cached_property
    def _by_date(self) -> tuple[Ints, Ints]:
        return group_order(self.date, len(self.dates))

    def tallies(self, coverage: float) -> Iterator["Tally"]:
        """Count the rows of one coverage level.

        The first tally has every date. Its slices are all rows, the horizons, and those of each
        small cut. The other cuts follow in blocks.
        """
        chosen, dates = self.coverage == coverage, len(self.dates)
        date, lead = self.date[chosen], self.lead[chosen]
        kind = (self.kind + KINDS * self.live)[chosen]
        places, tables, wide = [], [], []
        for cut, (count, place) in enumerate(self.places(chosen)):
            own = np.flatnonzero(self.cut == cut)
            if cut > 1 and count * dates > FEW_CELLS:
                wide.append((own, place))
            else:
                places.append(own)
                tables.append(_table(place * dates + date, kind, lead, count + 1, dates)[:, 1:])
        table = np.concatenate(tables, axis=1)
        whole = Counts.of(table[KINDS : 2 * KINDS, :1])
        tally = partial(Tally.of, coverage, whole, self.windows)
        yield tally(np.concatenate(places), np.arange(dates), table)
        for own, place in wide:
            for it in blocks(place, date, dates, self.windows.long):
                cell = it.place * len(it.dates) + date[it.rows] - it.dates[0]
                table = _table(cell, kind[it.rows], lead[it.rows], len(it.slices), len(it.dates))
                yield tally(own[it.slices - 1], it.dates, table)


def _table(cell: Ints, kind: Ints, lead: Floats, slices: int, dates: int) -> Floats:
    """Sum up, by slices and dates: each kind of row that is not live, each that is, and leads."""
    size = slices * dates
    kinds = np.bincount(kind * size + cell, minlength=2 * KINDS * size)
    leads = [np.bincount(cell, it, size) for it in (lead, lead**2)]
    return np.concatenate([kinds, *leads], dtype=np.float64).reshape(-1, slices, dates)


@dataclass(frozen=True, eq=False)
class Tally:
    """One coverage level's counts, for some slices on some dates.

    Attributes:
        place, date: Their numbers, among `Rows.slices` and `Rows.dates`.
        whole: The live counts of all rows, on every date.
        live: Of the rows that are judged.
        every: Of all rows, which show how misses move together.
        delay: How many dates an outcome has lately taken, and so how many dates overlap.
    """

    coverage: float
    place: Ints
    date: Ints
    whole: Counts
    live: Counts
    every: Counts
    delay: Ints

    @classmethod
    def of(
        cls,
        coverage: float,
        whole: Counts,
        windows: Windows,
        place: Ints,
        date: Ints,
        table: Floats,
    ) -> Self:
        others, live, leads = np.split(table, [KINDS, 2 * KINDS])
        # Among several horizons the long ones make the overlap, so each lead is weighted by itself.
        lead = ratio(*trailing(leads, windows.long)[::-1])
        delay = np.maximum(np.ceil(lead - BLUR), 1).astype(np.int64)
        return cls(coverage, place, date, whole, Counts.of(live), Counts.of(others + live), delay)

    @property
    def alpha(self) -> float:
        return 1 - self.coverage
