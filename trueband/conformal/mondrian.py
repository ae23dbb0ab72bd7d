"""Mondrian conformal prediction: offsets from a calibration set, for the pool and for each group.

Scores have a column for each tail: how far the outcome fell below the lower anchor and above the
upper one, in units.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np

from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats, Ints, Rows
from trueband.conformal.bootstrap import block_length, date_counts
from trueband.conformal.quantile import (
    conformal_quantile,
    conformal_rank,
    weighted_quantile,
)
from trueband.conformal.wild import MOST, ceiling_among, tamed

MIN_GROUP_DATES = 20
BOOTSTRAP_BOUND = 0.95


def sides(scores: Floats, separate: bool) -> Floats:
    """The scores that offsets are ranked on: one a tail, or the larger of the two."""
    return scores if separate else np.maximum(scores[:, :1], scores[:, 1:])


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """The scored rows of one fit."""

    scores: Floats  # rows by sides
    group: Ints
    date: Ints
    groups: int

    @cached_property
    def _grouped(self) -> tuple[Ints, Ints]:
        """The rows of each group after the pool, and every group's count, the pool's included.

        A group with too few dates has none.
        """
        if self.groups == 1:
            return self.group[:0], np.array([len(self.group)])
        return _by_group(self.group, self.date, self.groups)

    @cached_property
    def members(self) -> list[Rows]:
        """The rows of each group, from the pool on."""
        rows, sizes = self._grouped
        return [slice(None), *np.split(rows, sizes[1:].cumsum())[:-1]]

    @cached_property
    def _ascending(self) -> Floats:
        """Rows by sides: each group's scores in rising order, group after group."""
        rows, sizes = self._grouped
        scores = np.concatenate([self.scores, self.scores.take(rows, axis=0)])
        for start, end in pairwise([0, *sizes[sizes > 0].cumsum().tolist()]):
            scores[start:end].sort(axis=0)
        return scores

    def offsets(self, probability: Fraction, weights: Floats | None = None) -> Floats:
        """Groups by sides. Infinite where a group has too few scores."""
        if weights is not None:
            return np.array(
                [
                    [
                        conformal_quantile(it, probability, weights[rows])
                        for it in self.scores[rows].T
                    ]
                    for rows in self.members
                ]
            )
        sizes = self._grouped[1]
        rank_of = {size: conformal_rank(size, probability) for size in set(sizes.tolist())}
        beyond = sizes - [rank_of[size] for size in sizes.tolist()]
        found = self._ascending.take(sizes.cumsum() - 1 - beyond, axis=0, mode="clip")
        return np.where(beyond[:, None] >= 0, found, np.inf)

    def upper_bounds(self, probability: Fraction, weights: Floats | None, delay: int) -> Floats:
        """Groups by sides: each offset's upper 95% bound under a block bootstrap of the dates."""
        date = np.unique(self.date, return_inverse=True)[1]
        by_date = np.bincount(date, tamed(self.scores.max(axis=1))) / np.bincount(date)
        counts = date_counts(len(by_date), block_length(by_date, delay))
        bounds = self.offsets(probability, weights)
        for group, side in zip(*np.nonzero(np.isfinite(bounds)), strict=True):
            rows = np.arange(len(date))[self.members[group]]
            rows = rows[np.argsort(self.scores[rows, side])]
            scores, dates = self.scores[rows, side], date[rows]
            mass = 1.0 if weights is None else weights[rows]
            drawn = [
                weighted_quantile(scores, count[dates] * mass, probability) for count in counts
            ]
            bound = np.quantile(np.minimum(drawn, scores[-1]), BOOTSTRAP_BOUND, method="higher")
            bounds[group, side] = max(bounds[group, side], bound)
        return bounds

    def sorted(self, offsets: Floats) -> "SortedScores":
        """Sort each group's scores. A saturated tracker serves the largest, so wild ones are tamed.

        None is brought within the group's own `offsets`, which are levels by groups by sides.
        """
        sizes, scores = self._grouped[1], self._ascending.copy()
        _tame(scores, sizes, offsets)
        return SortedScores(scores, sizes)


@compiled
def _by_group(group: Ints, date: Ints, groups: int) -> tuple[Ints, Ints]:
    """See `CalibrationSet._grouped`. A group's dates are listed only until it has enough."""
    sizes, dates = np.zeros(groups, np.int64), np.zeros(groups, np.int64)
    seen = np.empty((groups, MIN_GROUP_DATES), np.int64)
    for row in range(len(group)):
        sizes[group[row]] += 1
        for own in (0, np.int64(group[row])):
            count = dates[own]
            if count < MIN_GROUP_DATES and date[row] not in seen[own, :count]:
                seen[own, count], dates[own] = date[row], count + 1
    places, total, sizes[0] = np.empty(groups, np.int64), 0, 0
    for own in range(groups):
        sizes[own] *= dates[own] >= dates[0]
        places[own], total = total, total + sizes[own]
    rows = np.empty(total, np.int64)
    for row, own in enumerate(group):
        if sizes[own]:
            rows[places[own]] = row
            places[own] += 1
    sizes[0] = len(group)
    return rows, sizes


@compiled
def _tame(scores: Floats, sizes: Ints, offsets: Floats) -> None:
    """Bring in each group's wild scores, in place. Only its outermost can be wild."""
    top, first = np.empty(MOST + 1), 0
    for group, size in enumerate(sizes):
        for side in range(scores.shape[1] if size else 0):
            # The lowest are the highest of the negated scores.
            for sign, outermost in ((1, first + size - 1), (-1, first)):
                outer = min(size, MOST + 1)
                for place in range(outer):
                    top[place] = sign * scores[outermost - sign * place, side]
                limit = ceiling_among(top, size)
                for level in range(len(offsets)):
                    limit = max(limit, sign * offsets[level, group, side])
                for place in range(outer):
                    scores[outermost - sign * place, side] = sign * min(top[place], limit)
        first += size


@dataclass(frozen=True, eq=False)
class SortedScores:
    """Each group's sorted scores, for the online methods that look up a moving miss rate."""

    scores: Floats  # rows by sides, group after group
    sizes: Ints

    def at(self, miss_rate: Floats) -> tuple[Floats, Bools]:
        """Offsets for miss rates that are groups by sides by experts, and where they are capped.

        A miss rate beyond the scores would need an infinite offset. It gets the largest score.
        """
        # Made here, since Numba is slow to hand an array back, and this runs on every date.
        offsets, capped = np.empty(miss_rate.shape), np.empty(miss_rate.shape, bool)
        _look_up(self.scores, self.sizes, miss_rate, offsets, capped)
        return offsets, capped

    def miss_rate(self, group: Ints, scores: Floats) -> Floats:
        """Rows by sides: the highest miss rate whose offset would still have covered each score."""
        return _miss_rates(self.scores, self.sizes.cumsum(), self.sizes, group, scores)


@compiled
def _look_up(
    scores: Floats, sizes: Ints, miss_rate: Floats, offsets: Floats, capped: Bools
) -> None:
    first = 0
    for group, size in enumerate(sizes):
        for side in range(miss_rate.shape[1]):
            for expert in range(miss_rate.shape[2]):
                rank = math.ceil((size + 1) * (1 - miss_rate[group, side, expert]) - 1e-9)
                offsets[group, side, expert] = scores[first + min(max(rank, 1), size) - 1, side]
                capped[group, side, expert] = rank > size
        first += size


@compiled
def _miss_rates(ranked: Floats, ends: Ints, sizes: Ints, group: Ints, scores: Floats) -> Floats:
    rates = np.empty(scores.shape)
    for row, own in enumerate(group):
        for side in range(scores.shape[1]):
            ascending = ranked[ends[own] - sizes[own] : ends[own], side]
            rates[row, side] = 1 - np.searchsorted(ascending, scores[row, side]) / (sizes[own] + 1)
    return rates
