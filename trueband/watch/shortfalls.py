"""Tests every slice on every date for too many misses, allowing for the many tests."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.noise import broad_miss
from trueband.settings.policy import Monitor
from trueband.watch.dependence import Dependence, standard_errors
from trueband.watch.slices import ALL
from trueband.watch.tally import Rows, Tally, between, ratio, running, trailing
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
NEARLY = 0.9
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


@dataclass(frozen=True, eq=False)
class Shortfalls:
    """One level's tests, slices by dates.

    Attributes:
        margin: Standard errors beyond the threshold of an alert. -inf where nothing falls short.
        span: The dates of the window that gave that margin.
    """

    tally: Tally
    margin: Floats
    span: Ints

    def breached_without(self, places: Ints, settings: Monitor) -> Bools:
        """Return whether all rows would still be about in breach on each date, less one slice.

        The standard errors are scaled by the share of the excess misses that the other rows have.
        """
        live, dates = self.tally.live, np.arange(len(places))
        excess = trailing(live.below + live.above - self.tally.alpha * live.rows, self.span[0])
        rows = trailing(live.rows, self.span[0])
        rest = ratio(excess[0] - excess[places, dates], rows[0] - rows[places, dates])
        share = ratio(rest * rows[0], excess[0], 1)
        errors = np.maximum(self.margin[0], 0) + settings.significance
        breached: Bools = (self.margin[0] > 0) & (share * errors > NEARLY * settings.significance)
        return breached

    def finding(self, rows: Rows, place: int, date: int) -> Finding:
        """Describe a slice on a date."""
        live, (cut, code) = self.tally.live, rows.slices[place]
        window = place, slice(max(date + 1 - self.span[place, date], 0), date + 1)
        count = live.rows[window].sum()
        below, above = (float(it[window].sum() / count) for it in (live.below, live.above))
        return Finding(
            by=cut.by,
            value=cut.values[code],
            target=self.tally.coverage,
            coverage=1 - below - above,
            below=below,
            above=above,
            rows=int(count),
            dates=int(np.count_nonzero(live.rows[window])),
            breach=bool(self.margin[place, date] > 0),
        )


def tolerance(alpha: float, settings: Monitor) -> float:
    """Return how far coverage may be from target. Three points would be a lot for a 98% band."""
    return min(settings.tolerance, alpha * max(0.5, 5 * settings.tolerance))


def find_shortfalls(
    rows: Rows,
    tally: Tally,
    dependence: Dependence,
    settings: Monitor,
    spans: tuple[int, ...],
    levels: int,
) -> Shortfalls:
    """Test each slice over each span of dates, the longest first.

    A slice falls short if its misses, in all or in a tail, are over the tolerance and significant.
    Among k tests the threshold is sqrt(significance^2 + 2 log k), at which all k together cross
    about as often as one would. Each cut's slices count as its k, times `levels` squared,
    for a level beyond the first is a second look.
    """
    live, alpha, broad = tally.live, tally.alpha, broad_miss(tally.alpha)
    allowed = np.array([alpha, alpha / 2, alpha / 2, alpha / broad])[:, None]
    sliced = rows.cut > 1  # neither the whole model nor a horizon
    declared = np.array([it.declared or it.by == ALL for it in rows.cuts])[rows.cut]
    # No method is exact in every slice, and a large panel would show it.
    least = tolerance(alpha, settings) * (1 + sliced)[:, None]
    weights, sums = running(live.weight), running(live.rates(broad) * live.weight)
    counts, actives = running(live.rows), running(live.rows > 0)
    # A slice's first few dates in a row may all show one surprise.
    fewest = np.maximum(
        np.minimum(2 * tally.delay, rows.windows.short // 2) * sliced[:, None], FEWEST_DATES
    )
    margin, best = np.full(live.rows.shape, -np.inf), np.full(live.rows.shape, spans[0])
    for span in spans:
        count, weight = between(counts, span), between(weights, span)
        tested = between(actives, span) >= fewest
        tested[1:] &= count[1:] < count[0]  # a slice that has all rows says nothing new
        tests = _tests(rows, tested & (count <= MOST_ROWS * count[0]))
        rates = between(sums, span) * ratio(1, weight)
        over = (rates[:3] > allowed[:3, None] + least) & tested
        # When all rows fall short, so does every slice. Only one that is worse is news.
        over[:, sliced] &= rates[:3, sliced] > rates[:3, :1] + tolerance(alpha, settings)
        at = np.nonzero(over.any(axis=0))
        independent = weight[at] / dependence.effect[:, at[0], at[1]]
        errors = standard_errors(
            rates[:, at[0], at[1]], allowed, independent, dependence.freedom[at]
        )
        errors[1:3] -= TAIL_MARGIN
        errors[3] += BREADTH_CREDIT
        counted = np.vstack([over[:, at[0], at[1]], over[0][at] & ~sliced[at[0]]])
        found = np.where(counted, errors, -np.inf).max(axis=0)
        found -= np.sqrt(settings.significance**2 + 2 * np.log(levels**2 * tests[at]))
        found -= SHORT_MARGIN * (sliced[at[0]] & (span < spans[0]))
        found += DECLARED_CREDIT * declared[at[0]]
        lasting = (at[0] == 0) | (between(actives, span)[at] > LASTING * spans[0])
        found += GRAVE_CREDIT * (lasting & (rates[0][at] > alpha + GRAVE))
        best[at] = np.where(found > margin[at], span, best[at])
        margin[at] = np.maximum(margin[at], found)
    return Shortfalls(tally, margin, best)


def _tests(rows: Rows, tested: np.ndarray) -> Floats:
    """How many tests each slice's is one of, on each date."""
    slices = np.array([tested[rows.cut == it].sum(axis=0) for it in range(len(rows.cuts))])
    crowding = np.maximum(np.count_nonzero(slices[1:], axis=0) / FREE_CUTS, 1)
    tests: Floats = np.vstack([np.ones_like(crowding), np.maximum(slices[1:], 1) * crowding])[
        rows.cut
    ]
    return tests


def lately(flags: np.ndarray, span: int) -> np.ndarray:
    """Return whether a flag was set on any of the `span` dates before each date."""
    return trailing(flags, span, 1) > 0.5
