"""What one date's outcomes tell a tracker: their scores, beside what their groups were served."""

from typing import NamedTuple

import numpy as np

from trueband.compiled import compiled
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.stream import Stream, conformity_scores
from trueband.conformal.window import Outcomes


class Feedback(NamedTuple):
    """The outcomes that matured on one date, sorted by group."""

    scores: Floats  # rows by tails
    experts: Floats  # of each row's group, on the row's own date of issue
    groups: Ints  # those that have an outcome
    counts: Ints

    @property
    def group(self) -> Ints:
        """Each row's group."""
        return self.groups.repeat(self.counts)

    def mean(self, values: Floats) -> Floats:
        """Average values that are rows by sides by experts over each group: one step a date."""
        return _group_means(values, self.counts)


class PastExperts(NamedTuple):
    """The experts of one date of issue, kept until all of its outcomes have arrived."""

    groups: Ints
    values: Floats  # levels by `groups` by sides by experts


def gather(
    stream: Stream, outcomes: Outcomes, past: dict[int, PastExperts]
) -> tuple[Floats, Floats, Ints, Ints]:
    """Return `Feedback`'s fields, with the experts of every level.

    A row counts once for the pool and once for its own group.
    """
    issued, dates, every = stream.issued, stream.history.issued, outcomes.with_held_out
    grouped = outcomes.rows, every, issued.group, len(stream.groups)
    scored = stream.outcome, stream.low, stream.high, issued.unit, dates
    scores, experts, groups, counts, one_date = _gather(
        *grouped + scored + past[dates.item(every.item(0))]
    )
    if not one_date:
        rows, group, *_ = _by_group(*grouped)
        dates = dates[rows]
        for date in np.unique(dates).tolist():
            experts[:, dates == date] = _served_to(group[dates == date], *past[date])
    return scores, experts, groups, counts


@compiled
def _gather(
    pooled: Ints,
    every: Ints,
    groups: Ints,
    count: int,
    outcome: Floats,
    low: Floats,
    high: Floats,
    unit: Floats,
    date: Ints,
    past_groups: Ints,
    past_experts: Floats,
) -> tuple[Floats, Floats, Ints, Ints, bool]:
    """`Feedback`'s fields, if all rows are of this past date of issue, and whether they are."""
    rows, group, found, counts = _by_group(pooled, every, groups, count)
    units, one_date = np.empty(len(rows)), True
    for place, row in enumerate(rows):
        units[place], one_date = unit[row], one_date and date[row] == date[every[0]]
    scores = conformity_scores(outcome, low, high, rows, units)
    return scores, _served_to(group, past_groups, past_experts), found, counts, one_date


@compiled
def _by_group(pooled: Ints, every: Ints, group: Ints, count: int) -> tuple[Ints, Ints, Ints, Ints]:
    """The rows by group, their groups, the groups that have any, and how many each of those has."""
    sizes = np.zeros(count, np.int64)
    for row in every:
        sizes[group[row]] += 1
    sizes[0] = len(pooled)
    places, groups, counts = np.empty_like(sizes), np.empty_like(sizes), np.empty_like(sizes)
    total = found = np.int64(0)
    for own, size in enumerate(sizes):
        places[own], groups[found], counts[found] = total, own, size
        total, found = total + size, found + (size > 0)
    rows, row_groups = np.empty(total, np.int64), np.zeros(total, np.int64)
    for place, row in enumerate(pooled):
        rows[place] = row
    for row in every:
        own = group[row]
        if own:
            rows[places[own]], row_groups[places[own]] = row, own
            places[own] += 1
    return rows, row_groups, groups[:found], counts[:found]


@compiled
def _served_to(group: Ints, groups: Ints, values: Floats) -> Floats:
    """Levels by rows by sides by experts, from one date's `PastExperts`. Both lists are rising."""
    experts, place = np.empty((len(values), len(group), values.shape[2], values.shape[3])), 0
    for row, own in enumerate(group):
        while groups[place] < own and place + 1 < len(groups):
            place += 1
        for level in range(len(values)):
            for side in range(values.shape[2]):
                for expert in range(values.shape[3]):
                    experts[level, row, side, expert] = values[level, place, side, expert]
    return experts


@compiled
def missed_shares(scores: Floats, experts: Floats, counts: Ints, like: Floats) -> Floats:
    """Return the share of each group's rows that each expert missed, from a `Feedback`'s fields.

    The last axes of `like` are the sides that are ranked apart, and the experts to judge.
    """
    _, sides, count = like.shape
    missed = np.empty((len(scores), sides, count))
    for row in range(len(scores)):
        for side in range(sides):
            score = scores[row, side] if sides > 1 else max(scores[row, 0], scores[row, 1])
            for expert in range(count):
                missed[row, side, expert] = score > experts[row, side, expert]
    return _group_means(missed, counts)


@compiled
def _group_means(values: Floats, counts: Ints) -> Floats:
    means, first = np.empty((len(counts), values.shape[1], values.shape[2])), 0
    for group, count in enumerate(counts):
        for side in range(values.shape[1]):
            for expert in range(values.shape[2]):
                total = 0.0
                for row in range(first, first + count):
                    total += values[row, side, expert]
                means[group, side, expert] = total / count
        first += count
    return means


def still_needed(stream: Stream, kept: dict[int, PastExperts], now: int) -> dict[int, PastExperts]:
    """Return the experts of `now`, and of the dates and symbols that still await an outcome."""
    history, needed = stream.history, {}
    last_due = stream.derived(_last_due)
    for date, past in kept.items():
        if date == now or (last_due[date] > now and stream.design.group_by != "symbol"):
            needed[date] = past
        elif last_due[date] > now:
            rows = history.issued_on(date)
            pending = history.symbol[rows][history.arrivals.date[rows] > now]
            waiting = np.isin(past.groups, np.append(pending, 0))
            needed[date] = PastExperts(past.groups[waiting], past.values[:, waiting])
    return needed


def _last_due(stream: Stream) -> Ints:
    """For each date of issue, the date on which its last outcome arrives. -1 with no forecasts."""
    history = stream.history
    due = np.full(len(history.dates), -1, history.arrivals.date.dtype)
    np.maximum.at(due, history.issued, history.arrivals.date)
    return due
