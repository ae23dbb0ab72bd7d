"""What aci, agaci, dtaci and pid share: a tracker for each level, which steps once a date."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats, Ints, State
from trueband.conformal.methods.ranked import ONLINE_SAMPLE, Quantiles, Scored, WithScoreOptions
from trueband.conformal.mondrian import SortedScores
from trueband.conformal.offsets import Offsets
from trueband.conformal.scale import Scales
from trueband.conformal.stream import Stream
from trueband.conformal.window import Outcomes, Window

Rate = Annotated[float, Field(ge=0, le=1)]
Tracked = dict[str, Floats]  # one level's; the first axis of each array is the groups
TIDY_EVERY = 64  # dates


@dataclass(frozen=True, eq=False)
class Basis:
    """What the last refit gives the tracker of one level."""

    alpha: float  # the target miss rate of the whole band
    separate: bool
    offsets: Floats  # groups by sides
    sorted: SortedScores
    delay: int

    @property
    def side_alpha(self) -> float:
        return self.alpha / 2 if self.separate else self.alpha


class Proposal(NamedTuple):
    """What the tracker of one level serves."""

    offsets: Floats  # groups by sides
    saturated: Bools  # groups by sides (or 1 for both) by 1
    experts: Floats  # groups by sides by experts: what each is judged on when outcomes arrive


class Feedback(NamedTuple):
    """The outcomes that matured on one date, sorted by group."""

    group: Ints
    scores: Floats  # rows by tails
    experts: Floats  # of each row's group, on the row's own date of issue
    groups: Ints  # those that have an outcome
    counts: Ints

    def mean(self, values: Floats) -> Floats:
        """Average values that are rows by sides by experts over each group: one step a date."""
        return _group_means(values, self.counts)

    def missed(self, like: Floats) -> Floats:
        """Return the share of each group's rows that each expert missed.

        `like` ends in the sides that are ranked apart, and the experts to judge.
        """
        return _misses(self.scores, self.experts, self.counts, like.shape[1], like.shape[2])


class PastExperts(NamedTuple):
    """The experts of one date of issue, kept until all of its outcomes have arrived."""

    groups: Ints
    values: Floats  # levels by `groups` by sides by experts


@dataclass(eq=False)
class TrackerState:
    quantiles: Quantiles
    bases: list[Basis]
    tracked: list[Tracked]
    past: dict[int, PastExperts] = field(default_factory=dict)  # by date of issue
    date: int = 0  # the last one served


class Tracker(WithScoreOptions):
    """An online method. A refit renews the scores that it ranks on, and keeps what it tracks."""

    online: ClassVar[bool] = True

    @abstractmethod
    def start(self, basis: Basis) -> Tracked:
        """Return one level's tracked values before any outcome."""

    @abstractmethod
    def propose(self, tracked: Tracked, basis: Basis) -> Proposal:
        """Return one level's offsets."""

    @abstractmethod
    def step(self, tracked: Tracked, basis: Basis, feedback: Feedback) -> None:
        """Move one level's tracked values by one date's outcomes, in place."""

    def fit(self, stream: Stream, window: Window, state: TrackerState | None) -> TrackerState:
        rows = window.matured
        if stream.design.group_by is None:
            rows = stream.history.sample(rows, ONLINE_SAMPLE)
        scored = Scored.of(stream, stream.derived(Scales), rows)
        quantiles = self.rank(stream, scored, keep_scores=True)
        if state is None:
            return self._fresh(stream, quantiles)
        state.quantiles, state.bases = quantiles, _bases(stream, quantiles)
        return state

    def serve(self, stream: Stream, date: int, state: TrackerState) -> Offsets:
        offsets = self.fitted_offsets(stream, stream.derived(Scales), date, state.quantiles)
        experts = []
        for level, basis in enumerate(state.bases):
            proposed, saturated, own = self.propose(state.tracked[level], basis)
            _write(offsets.values, offsets.saturated, level, proposed, saturated)
            experts.append(own)
        state.past[date], state.date = PastExperts(stream.derived(_groups), np.array(experts)), date
        if date % TIDY_EVERY == 0:
            state.past = _still_needed(stream, state)
        return self.limited(offsets)

    def update(self, stream: Stream, outcomes: Outcomes, state: TrackerState) -> None:
        issued, dates = stream.issued, stream.history.issued
        rows, group, groups, counts, unit, date = _by_group(
            outcomes.rows,
            outcomes.with_held_out,
            issued.group,
            issued.unit,
            dates,
            len(stream.groups),
        )
        scores = stream.scores(rows, unit)
        if date >= 0:
            experts = _served_to(group, *state.past[date])
        else:
            experts = _recall(state.past, dates[rows], group)
        for level, basis in enumerate(state.bases):
            feedback = Feedback(group, scores, experts[level], groups, counts)
            self.step(state.tracked[level], basis, feedback)

    def save(self, stream: Stream, state: TrackerState) -> State:
        past = _still_needed(stream, state)
        return {
            "quantiles": state.quantiles.save(),
            "tracked": state.tracked,
            "past_dates": stream.history.dates[np.array(list(past), np.int64)],
            "past_groups": [it.groups for it in past.values()],
            "past_experts": [it.values for it in past.values()],
        }

    def load(self, stream: Stream, saved: State) -> TrackerState:
        state = self._fresh(stream, Quantiles.load(stream, saved["quantiles"]))
        for fresh, tracked in zip(state.tracked, saved["tracked"], strict=True):
            for name, values in tracked.items():
                fresh[name][: len(values)] = values
        past = zip(saved["past_dates"], saved["past_groups"], saved["past_experts"], strict=True)
        state.past = {stream.history.date_at(time): PastExperts(*rest) for time, *rest in past}
        return state

    def _fresh(self, stream: Stream, quantiles: Quantiles) -> TrackerState:
        bases = _bases(stream, quantiles)
        return TrackerState(quantiles, bases, [self.start(basis) for basis in bases])


def _groups(stream: Stream) -> Ints:
    return np.arange(len(stream.groups))


def _bases(stream: Stream, fit: Quantiles) -> list[Basis]:
    return [
        Basis(1 - coverage, stream.design.separate, offsets, fit.sorted, fit.delay)
        for coverage, offsets in zip(stream.coverage, fit.offsets, strict=True)
    ]


@compiled
def _write(values: Floats, saturated: Bools, level: int, offsets: Floats, capped: Bools) -> None:
    """Put one level's `Proposal` into its `Offsets`."""
    for group in range(len(offsets)):
        values[level, group, 0], values[level, group, 1] = offsets[group, 0], offsets[group, -1]
        saturated[level, group] = capped[group, 0, 0] or capped[group, -1, 0]


@compiled
def _by_group(
    pooled: Ints, every: Ints, group: Ints, unit: Floats, date: Ints, count: int
) -> tuple[Ints, Ints, Ints, Ints, Floats, int]:
    """Sort rows by group, where each counts once for the pool and once for its own group.

    Returns the rows, their groups, the groups that have any, how many each of those has, the rows'
    units, and their date of issue, or -1 if they have several.
    """
    sizes = np.zeros(count, np.int64)
    for row in every:
        sizes[group[row]] += 1
    sizes[0] = len(pooled)
    places, groups, counts = np.empty_like(sizes), np.empty_like(sizes), np.empty_like(sizes)
    total = found = 0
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
    units, issued = np.empty(total), date[rows[0]]
    for place, row in enumerate(rows):
        units[place], issued = unit[row], issued if date[row] == issued else -1
    return rows, row_groups, groups[:found], counts[:found], units, issued


@compiled
def _misses(scores: Floats, experts: Floats, counts: Ints, sides: int, count: int) -> Floats:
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


def _recall(past: dict[int, PastExperts], issued: Ints, group: Ints) -> Floats:
    """Return `_served_to` for rows of several dates of issue."""
    levels, _, *shape = past[int(issued[0])].values.shape
    experts = np.empty((levels, len(issued), *shape))
    for date in np.unique(issued).tolist():
        experts[:, issued == date] = _served_to(group[issued == date], *past[date])
    return experts


def _still_needed(stream: Stream, state: TrackerState) -> dict[int, PastExperts]:
    """The experts of the last date, and of the dates and symbols that still await an outcome."""
    history, needed = stream.history, {}
    last_due = stream.derived(_last_due)
    for date, past in state.past.items():
        if date == state.date or (
            last_due[date] > state.date and stream.design.group_by != "symbol"
        ):
            needed[date] = past
        elif last_due[date] > state.date:
            rows = history.issued_on(date)
            pending = history.symbol[rows][history.arrivals.date[rows] > state.date]
            waiting = np.isin(past.groups, np.append(pending, 0))
            needed[date] = PastExperts(past.groups[waiting], past.values[:, waiting])
    return needed


def _last_due(stream: Stream) -> Ints:
    """For each date of issue, the date on which its last outcome arrives. -1 with no forecasts."""
    history = stream.history
    due = np.full(len(history.dates), -1, history.arrivals.date.dtype)
    np.maximum.at(due, history.issued, history.arrivals.date)
    return due
