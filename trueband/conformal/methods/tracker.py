"""What aci, agaci, dtaci and pid share: a tracker for each level, which steps once a date."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats, Ints, State
from trueband.conformal.methods.feedback import Feedback, PastExperts, gather, still_needed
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


@dataclass(eq=False)
class TrackerState:
    quantiles: Quantiles
    bases: list[Basis]
    tracked: list[Tracked]
    past: dict[int, PastExperts] = field(default_factory=dict)  # by date of issue
    date: int = 0  # the last one served
    offsets: Offsets | None = None  # as last served under this fit, where no scale or regime moves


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
        state.offsets = None
        return state

    def serve(self, stream: Stream, date: int, state: TrackerState) -> Offsets:
        if (offsets := state.offsets) is None:
            offsets = self.fitted_offsets(stream, stream.derived(Scales), date, state.quantiles)
            if not stream.design.scaled and stream.design.group_by != "regime":
                state.offsets = offsets
        experts = []
        for level, basis in enumerate(state.bases):
            proposed, saturated, own = self.propose(state.tracked[level], basis)
            _write(offsets.values, offsets.saturated, level, proposed, saturated)
            experts.append(own)
        state.past[date], state.date = PastExperts(stream.derived(_groups), np.array(experts)), date
        if date % TIDY_EVERY == 0:
            state.past = still_needed(stream, state.past, date)
        return self.limited(offsets)

    def update(self, stream: Stream, outcomes: Outcomes, state: TrackerState) -> None:
        scores, experts, groups, counts = gather(stream, outcomes, state.past)
        for level, basis in enumerate(state.bases):
            self.step(state.tracked[level], basis, Feedback(scores, experts[level], groups, counts))

    def save(self, stream: Stream, state: TrackerState) -> State:
        past = still_needed(stream, state.past, state.date)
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
