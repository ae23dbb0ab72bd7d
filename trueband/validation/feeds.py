"""Finds feeds that have died or broken: values that stop, echo the prediction or change sign.

A pause that a series has not shown before stays out of the fit from its start, because the bands
would have moved by the time that it is sure. It is named only if it lasts: it may be a holiday.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.validation.runs import COMMON, PANEL, SHORTEST_PAST, Panel, Runs
from trueband.validation.series import Series, quantile, window

ZERO = "an outcome of 0 in a feed that had been moving"
FROZEN = "an outcome that is frozen at the one before"
ECHO = "an outcome equal to the prediction"
NEGATED = "an outcome that looks negated"
NO_PREDICTION = "a prediction of 0 from a model that did not predict 0 before"
STALE_PRICE = "a stale price, which repeats the one before"

LARGEST_COUNT = 1000  # whole numbers under this are counts, which can fall to zero in earnest
_NONE = np.zeros(0, int)


@dataclass(frozen=True, eq=False)
class Fault:
    """What is wrong with some of a Series' positions."""

    reason: str
    out: Ints  # kept out of the fit
    named: Ints  # told to the user
    dead: Ints  # at which the feed counts as dead
    of_outcome: bool = True  # else it is the forecast's own numbers that are wrong

    def within(self, chosen: Bools) -> "Fault":
        """The fault at the chosen positions alone."""
        out, named, dead = (at[chosen[at]] for at in (self.out, self.named, self.dead))
        return Fault(self.reason, out, named, dead, self.of_outcome)


def feed_faults(
    series: Series, outcome: Floats, prediction: Floats, from_prices: Floats | None
) -> Iterator[Fault]:
    """The faults of each stream's outcomes and predictions, the more telling ones first."""
    panel, zero = Panel(series), outcome == 0
    yield from _zeros(panel, outcome, prediction)
    echo, frozen = outcome == prediction, series.repeats(outcome)
    yield from _pauses(ECHO, panel, echo & ~zero & ~frozen, echo & (zero | frozen))
    yield from _pauses(FROZEN, panel, _uncapped(series, frozen & ~zero, outcome), frozen & zero)
    mirrored = (outcome == -prediction) & ~zero
    if from_prices is not None:
        mirrored |= np.abs(outcome + from_prices) < 0.1 * np.abs(from_prices)
    runs = Runs.of(series, mirrored)
    yield _fault(NEGATED, runs, runs.unusual)
    yield _sign_flips(series, outcome, prediction)
    yield from _lost_predictions(panel, outcome, prediction)
    yield Fault(NEGATED, _NONE, _contradictions(series, outcome, prediction), _NONE)


def price_faults(series: Series, price: Floats) -> Iterator[Fault]:
    """The prices that repeat for longer than their market ever closes."""
    # A holiday's repeated price leaves the outcomes across it true, so one date always passes.
    return _pauses(STALE_PRICE, Panel(series), series.repeats(price), None, shortest=2)


def _fault(reason: str, runs: Runs, out: Bools, panel: Panel | None = None) -> Fault:
    parts = [runs.at[chosen] for chosen in (out, out & runs.dies, runs.dead)]
    return Fault(reason, *(parts if panel is None else map(panel.positions, parts)))


def _pauses(
    reason: str, panel: Panel, symptom: Bools, neutral: Bools | None, shortest: int = 1
) -> Iterator[Fault]:
    runs = panel.runs(symptom, neutral)
    yield _fault(reason, runs, _unheard_of(runs) & (runs.length >= shortest), panel)
    runs = Runs.of(panel.members, symptom)
    yield _fault(reason, runs, runs.unusual)


def _uncapped(series: Series, frozen: Bools, outcome: Floats) -> Bools:
    """Without the runs at a round number among fractions, such as 100%: that is a limit."""
    at = np.flatnonzero(frozen)
    opens = np.diff(at, prepend=-2) > 1
    value, before = outcome[at[opens]], series.previous(outcome)[at[opens] - 1]
    capped = ((value % 10 == 0) | (value == 1)) & (before % 1 > 0)
    frozen[at[capped[np.cumsum(opens) - 1]]] = False
    return frozen


def _unheard_of(runs: Runs) -> Bools:
    """For a whole panel, which does not stop by chance unless it often does."""
    return runs.unusual | ((runs.length > runs.precedent) & (runs.share < COMMON))


def _zeros(panel: Panel, outcome: Floats, prediction: Floats) -> Iterator[Fault]:
    """Zeros throughout a panel, or in a series for which zero is no ordinary value."""
    zero, size = outcome == 0, np.abs(prediction)
    runs = panel.runs(zero)
    if len(runs.at):
        # Counts that dwindle to nothing have not stopped, and a closure may have been foreseen.
        runs = runs[(panel.size - panel.total(zero))[runs.start - 1] >= PANEL]
        expected = panel.total(size) / panel.size
        foreseen = expected[runs.start] < 0.1 * expected[runs.start - 1]
        yield from _closures(runs, _unheard_of(runs), foreseen, panel)
    runs = Runs.of(panel.members, zero)
    runs = runs[runs.unusual | (runs.precedent == 0)]
    past = _Past(panel.members, outcome, runs.start)
    foreseen = (past.sign != 0) & (size[runs.start] < 0.1 * past.size)
    out = runs.unusual | past.never_zero
    yield from _closures(runs[~past.counts], out[~past.counts], foreseen[~past.counts], None)


def _closures(runs: Runs, out: Bools, foreseen: Bools, panel: Panel | None) -> Iterator[Fault]:
    yield _fault(ZERO, runs[~foreseen], out[~foreseen], panel)
    yield Fault(ZERO, _fault(ZERO, runs[foreseen], out[foreseen], panel).out, _NONE, _NONE)


def _sign_flips(series: Series, outcome: Floats, prediction: Floats) -> Fault:
    """Outcomes of the usual size and the wrong sign, in a series that had only ever had one."""
    product = outcome * prediction
    wrong = product < 0
    # Returns change sign all the time, so most runs are ruled out before they are measured.
    at = np.flatnonzero(wrong)
    start = at[np.diff(at, prepend=-1) > SHORTEST_PAST]
    start = start[np.abs(outcome[start] + prediction[start]) < 0.75 * np.abs(prediction[start])]
    past, value, expected = _Past(series, outcome, start), outcome[start], prediction[start]
    error = past.usual(outcome, prediction)
    # A long return that drifts through zero is neither abrupt, nor a good forecast once turned.
    abrupt = np.abs(value - outcome[start - 1]) > 3 * past.usual(outcome, series.previous(outcome))
    mirrored = (np.abs(value - expected) > 3 * error) & (np.abs(value + expected) < 2 * error)
    start = start[abrupt & mirrored & (expected * past.sign > 2.5 * error)]
    if not len(start):
        return Fault(NEGATED, _NONE, _NONE, _NONE)
    signed = np.flatnonzero(product != 0)
    runs = Runs.of(series[signed], wrong[signed])
    runs = runs[(runs.precedent == 0) & np.isin(signed[runs.start], start)]
    return Fault(NEGATED, signed[runs.at], signed[runs.at], signed[runs.at[runs.dead]])


def _lost_predictions(panel: Panel, outcome: Floats, prediction: Floats) -> Iterator[Fault]:
    """Predictions of 0. That is a fair forecast of a return, but not of what is never 0."""
    series, zero = panel.members, prediction == 0
    if zero.all():
        return
    runs = Runs.of(series, zero)
    new = runs[runs.precedent == 0]
    past = _Past(series, outcome, new.start)
    foreign = past.never_zero & (np.abs(outcome[new.start]) > 3 * past.usual(outcome, prediction))
    # A model that drifts to 0 is following its outcomes.
    abrupt = np.abs(prediction[new.start - 1]) > past.size / 4
    sure = new.at[foreign & abrupt & (outcome[new.at] != 0)]
    yield Fault(NO_PREDICTION, sure, sure, _NONE, of_outcome=False)
    dying = runs.at[runs.dies]
    alone = dying[~np.isin(series.stream[dying], panel.moments.stream)]
    yield Fault(NO_PREDICTION, _NONE, alone, _NONE, of_outcome=False)
    runs = panel.runs(zero)
    named = panel.positions(runs.at[runs.dies])
    yield Fault(NO_PREDICTION, _NONE, named, _NONE, of_outcome=False)


def _contradictions(series: Series, outcome: Floats, prediction: Floats) -> Ints:
    """The outcomes of dates on which a model that knew their sign is wrong both ways.

    A fall that a hopeful model misses is wrong one way only. Still this is never sure.
    """
    recent_dates, past_dates = 8, 60
    up, product = prediction > 0, outcome * prediction
    if not (up.any() and (prediction < 0).any()):
        return _NONE
    right, wrong = product > 0, product < 0
    lengths = np.zeros(series.stream[-1] + 1, series.date.dtype)
    np.maximum.at(lengths, series.stream, series.date + 1)
    first, dates = np.cumsum(lengths) - lengths, int(lengths.sum())
    date = first[series.stream] + series.date
    tally = np.bincount(date * 4 + (up * np.int8(2) + right), right | wrong, 4 * dates)
    sums = np.cumsum(np.append(np.zeros(4), tally).reshape(dates + 1, 4), axis=0)
    # Each date's recent ones end with it, and its past ones end where those start.
    earliest, stop = np.repeat(first, lengths), np.arange(1, dates + 1)
    middle = np.maximum(stop - recent_dates, earliest)
    start = np.maximum(middle - past_dates, earliest)
    recent, past = sums[stop] - sums[middle], sums[middle] - sums[start]

    def accuracy(counts: Floats) -> Floats:
        """The mean of the hit rates on falls and on rises, if both were often predicted."""
        sides = counts.reshape(dates, 2, 2)
        total = sides.sum(axis=2)
        often = (total >= np.maximum(0.2 * total.sum(axis=1, keepdims=True), 1)).all(axis=1)
        return np.where(often, (sides[..., 1] / np.maximum(total, 1)).mean(axis=1), np.nan)

    before, now = accuracy(past), accuracy(recent)
    # Symbols move together, so a date counts as three outcomes at most.
    evidence = np.minimum(recent.sum(axis=1), 3 * recent_dates)
    surprise = (before - now) ** 2 * evidence / np.maximum(before * (1 - before), 0.05)
    flipped = (before >= 0.65) & (now <= 0.3) & (surprise > 5**2)
    flipped &= middle - start >= past_dates / 2
    return np.flatnonzero(flipped[date] & wrong)


class _Past:
    """What a symbol's outcomes were like before each of some positions."""

    def __init__(self, series: Series, outcome: Floats, starts: Ints) -> None:
        start, run = np.unique(starts, return_inverse=True)
        before, recent = window(series.clock, start, series.clock[start], 40)
        past = np.where(recent, outcome[before], np.nan)
        sizes = np.where(past == 0, np.nan, np.abs(past))
        size, seen = quantile(sizes, 0.5), (~np.isnan(sizes)).sum(axis=1)
        sign = (past > 0).any(axis=1).astype(int) - (past < 0).any(axis=1)
        one_signed = sign != 0
        # Counts times a price are not whole, but they too take the same few values.
        tied = (np.diff(np.sort(sizes, axis=1), axis=1) == 0).sum(axis=1) > seen / 4
        whole = ~(past % 1 > 0).any(axis=1) & (size < LARGEST_COUNT)
        self.size: Floats = size[run]
        self.sign: Ints = sign[run]  # 0 if they had both
        self.never_zero: Bools = (one_signed & ~(past == 0).any(axis=1))[run]
        self.counts: Bools = (one_signed & (whole | tied))[run]
        self._window = before, recent, run

    def usual(self, values: Floats, others: Floats) -> Floats:
        """The distance between two columns that four in five of those rows stayed within."""
        before, recent, run = self._window
        distance = np.where(recent, np.abs(values[before] - others[before]), np.nan)
        return quantile(distance, 0.8)[run]
