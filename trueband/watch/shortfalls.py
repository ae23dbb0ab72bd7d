"""Tests every slice on every date for too many misses, allowing for the many tests."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.noise import broad_miss
from trueband.settings.policy import Monitor
from trueband.watch.dependence import Dependence, standard_errors
from trueband.watch.slices import ALL
from trueband.watch.tally import KINDS, Counts, Rows, Tally, between, ratio, running
from trueband.watch.windows import FEWEST_DATES

TAIL_MARGIN = 0.5  # a single tail must be this much more significant, for it is a second look
SHORT_MARGIN = 0.4  # and so must a slice's short window
BREADTH_CREDIT = 0.4  # capped miss rates average less than the target that they are tested against
# The whole model, and a column that the user named, get a larger share of the false alarms.
DECLARED_CREDIT = 0.25
# A shortfall this grave is told on less evidence: the whole model's, or that of a slice with rows
# on most dates of the window.
GRAVE, GRAVE_CREDIT, LASTING = 0.27, 0.5, 0.75
FREE_CUTS = 4  # further cuts share the false alarms of this many
MOST_ROWS = 0.75  # a slice with a larger share can hardly differ from the whole, so adds no test
ONE_LOOK = 0.9  # a verdict is one look, where alerts are daily ones: it needs this much less


class Finding(NamedTuple):
    """A slice that covers less than chance explains.

    Attributes:
        by: What the rows were sliced by: "horizon", "hour", "weekday", "forecast size", "regime"
            or a column's name. "all" is the whole model.
        value: Which slice.
        target: The coverage level.
        coverage: The share of its rows that were covered. `below` and `above` are the rest.
        dates: The dates on which it had those rows.
        breach: Whether it is significant enough to alert a person.
    """

    by: str
    value: str
    target: float
    coverage: float
    below: float
    above: float
    rows: int
    dates: int
    breach: bool

    @property
    def name(self) -> str:
        return "all rows" if self.by == ALL else f"{self.by} {self.value}"


class Shortfall(NamedTuple):
    """A test that one slice failed, or nearly, at one level on one date.

    Attributes:
        place, date: Their numbers, among `Rows.slices` and `Rows.dates`.
        span: The dates of the window that gave the margin.
        margin: Standard errors beyond the threshold of an alert. It is over -ONE_LOOK.
    """

    place: int
    date: int
    coverage: float
    span: int
    margin: float

    def window(self, rows: Rows) -> Ints:
        """Return the rows that were tested."""
        return rows.within(self.place, rows.recent(self.coverage, self.date, self.span))

    def finding(self, rows: Rows) -> Finding:
        """Describe it."""
        own, (cut, code) = self.window(rows), rows.slices[self.place]
        counts = Counts.of(np.bincount(rows.kind[own], minlength=KINDS) / len(own))
        below, above = float(counts.below), float(counts.above)
        return Finding(
            by=cut.by,
            value=cut.values[code],
            target=self.coverage,
            coverage=1 - below - above,
            below=below,
            above=above,
            rows=len(own),
            dates=len(np.unique(rows.date[own])),
            breach=self.margin > 0,
        )


Shortfalls = np.ndarray  # of records with the fields of `Shortfall`
_RECORD = np.dtype(list(Shortfall.__annotations__.items()))


def listed(shortfalls: Shortfalls) -> list[Shortfall]:
    return [Shortfall._make(it) for it in shortfalls.tolist()]


def tolerance(alpha: float, settings: Monitor) -> float:
    """Return how far coverage may be from target. Three points would be a lot for a 98% band."""
    return min(settings.tolerance, alpha * max(0.5, 5 * settings.tolerance))


class Search:
    """Tests one level's slices over each span of dates, the longest first, tally by tally.

    A slice falls short if its misses, in all or in a tail, are over the tolerance and significant.
    Among k tests the threshold is sqrt(significance^2 + 2 log k), at which all k together cross
    about as often as one would. Each cut's slices count as its k, times `levels` squared,
    for a level beyond the first is a second look.
    """

    def __init__(self, rows: Rows, settings: Monitor, spans: tuple[int, ...], levels: int) -> None:
        self._rows, self._settings, self._spans, self._levels = rows, settings, spans, levels
        self._tested = np.zeros((len(spans), len(rows.cuts), len(rows.dates)))  # how many slices
        self._found: list[list[Shortfalls]] = [[] for _ in spans]  # with no threshold taken off

    def add(self, tally: Tally, dependence: Dependence) -> None:
        """Test a tally's slices."""
        rows, settings, longest = self._rows, self._settings, self._spans[0]
        alpha, broad, cut = tally.alpha, broad_miss(tally.alpha), rows.cut[tally.place]
        allowed = np.array([alpha, alpha / 2, alpha / 2, alpha / broad])[:, None]
        sliced = cut > 1  # neither the whole model nor a horizon
        declared = np.array([it.declared or it.by == ALL for it in rows.cuts])[cut]
        # No method is exact in every slice, and a large panel would show it.
        least = tolerance(alpha, settings) * (1 + sliced)[:, None]
        # A slice's first few dates in a row may all show one surprise.
        fewest = np.maximum(
            np.minimum(2 * tally.delay, rows.windows.short // 2) * sliced[:, None], FEWEST_DATES
        )
        own, whole = (_windows(it, broad, self._spans) for it in (tally.live, tally.whole))
        for span, counted, kept, (count, dates, weight, rates), of_all in zip(
            self._spans, self._tested, self._found, own, whole, strict=True
        ):
            all_rows, all_rates = of_all.rows[:, tally.date], of_all.rates[:3, :, tally.date]
            # A slice that has all rows says nothing new.
            tested = (dates >= fewest) & ((count < all_rows) | (cut == 0)[:, None])
            counts = tested & (count <= MOST_ROWS * all_rows)
            for it in np.unique(cut):
                counted[it, tally.date] += counts[cut == it].sum(axis=0)
            over = (rates[:3] > allowed[:3, None] + least) & tested
            # When all rows fall short, so does every slice. Only one that is worse is news.
            over[:, sliced] &= rates[:3, sliced] > all_rates + tolerance(alpha, settings)
            place, date = at = np.nonzero(over.any(axis=0))
            independent = weight[at] / dependence.effect[:, place, date]
            errors = standard_errors(
                rates[:, place, date], allowed, independent, dependence.freedom[at]
            )
            errors[1:3] -= TAIL_MARGIN
            errors[3] += BREADTH_CREDIT
            counting = np.vstack([over[:, place, date], over[0][at] & ~sliced[place]])
            margin = np.where(counting, errors, -np.inf).max(axis=0)
            margin -= SHORT_MARGIN * (sliced[place] & (span < longest))
            margin += DECLARED_CREDIT * declared[place]
            lasting = (cut[place] == 0) | (dates[at] > LASTING * longest)
            margin += GRAVE_CREDIT * (lasting & (rates[0][at] > alpha + GRAVE))
            found = np.empty(len(margin), _RECORD)
            fields = tally.place[place], tally.date[date], tally.coverage, span, margin
            for name, values in zip(Shortfall._fields, fields, strict=True):
                found[name] = values
            kept.append(found[margin > settings.significance - ONE_LOOK])

    def shortfalls(self) -> Shortfalls:
        """Return each slice's on each date, over the span with the larger margin."""
        by_span = []
        for tested, parts in zip(self._tested, self._found, strict=True):
            own = np.concatenate(parts)
            tests = self._levels**2 * _tests(tested)[self._rows.cut[own["place"]], own["date"]]
            own["margin"] -= np.sqrt(self._settings.significance**2 + 2 * np.log(tests))
            by_span.append(own[own["margin"] > -ONE_LOOK])
        found = np.concatenate(by_span)
        found = found[np.argsort(-found["margin"], kind="stable")]
        cell = found["place"] * len(self._rows.dates) + found["date"]
        return found[np.unique(cell, return_index=True)[1]]


class _Window(NamedTuple):
    """Slices by dates, over the span up to each: rows, dates with any, their weight and rates."""

    rows: Floats
    dates: Floats
    weight: Floats
    rates: Floats


def _windows(counts: Counts, broad: float, spans: tuple[int, ...]) -> Iterator[_Window]:
    values = counts.rows, counts.rows > 0, counts.weight, counts.rates(broad) * counts.weight
    sums = [running(it) for it in values]
    for span in spans:
        rows, dates, weight, misses = (between(it, span) for it in sums)
        yield _Window(rows, dates, weight, misses * ratio(1, weight))


def _tests(slices: Floats) -> Floats:
    """How many tests a slice's is one of, cuts by dates, given how many slices were tested."""
    crowding = np.maximum(np.count_nonzero(slices[1:], axis=0) / FREE_CUTS, 1)
    return np.vstack([np.ones_like(crowding), np.maximum(slices[1:], 1) * crowding])
