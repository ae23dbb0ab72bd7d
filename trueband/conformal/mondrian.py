"""Mondrian conformal prediction: offsets from a calibration set, for the pool and for each group.

Scores have a column for each tail: how far the outcome fell below the lower anchor and above the
upper one, in units.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints, Rows
from trueband.conformal.bootstrap import block_length, date_counts
from trueband.conformal.quantile import (
    conformal_quantile,
    conformal_rank,
    group_order,
    weighted_quantile,
)
from trueband.conformal.wild import MOST, ceilings, tamed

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
        order, starts = group_order(self.group, self.groups)
        date = self.date - self.date.min()
        on_date = np.bincount(date)
        keys = np.sort((self.group * len(on_date) + date)[order], kind="stable")  # nearly sorted
        firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1])).searchsorted(starts)
        kept = firsts[1:] - firsts[:-1] >= min(MIN_GROUP_DATES, int(np.count_nonzero(on_date)))
        kept[0], counts = False, starts[1:] - starts[:-1]
        sizes = counts * kept
        sizes[0] = len(order)
        return order[kept.repeat(counts)], sizes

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
        used = np.flatnonzero(sizes)
        size, last = sizes[used], sizes.cumsum()[used, None] - 1
        inward = np.minimum(np.arange(MOST + 1), size[:, None] - 1)
        # Only the outermost can be wild. The lowest are the highest of the negated scores.
        places = np.concatenate([last - inward, last - size[:, None] + 1 + inward])
        sign = np.repeat([1.0, -1.0], len(used))[:, None]
        for side, fitted in enumerate(offsets.T[:, used]):
            outer = sign * scores[places, side]
            limit = ceilings(outer, np.concatenate([size, size]))
            if np.count_nonzero(limit < outer[:, 0]):
                limit = np.maximum(limit, (sign * np.concatenate([fitted, fitted])).max(axis=1))
                wild = outer > limit[:, None]
                scores[places[wild], side] = (sign * limit[:, None] * wild)[wild]
        return SortedScores(scores, sizes)


@dataclass(frozen=True, eq=False)
class SortedScores:
    """Each group's sorted scores, for the online methods that look up a moving miss rate."""

    scores: Floats  # rows by sides, group after group
    sizes: Ints

    def at(self, miss_rate: Floats) -> tuple[Floats, Bools]:
        """Offsets for miss rates that are groups by sides by experts, and where they are capped.

        A miss rate beyond the scores would need an infinite offset. It gets the largest score.
        """
        ranks, before, first, last, side = self._layout
        place = np.ceil(ranks * (1 - miss_rate) - 1e-9).astype(np.int64) + before
        return self.scores[np.minimum(np.maximum(place, first), last), side], place > last

    def miss_rate(self, group: Ints, scores: Floats) -> Floats:
        """Rows by sides: the highest miss rate whose offset would still have covered each score."""
        ranks, _, first, *_ = self._layout
        wanted = group[:, None] + 1j * scores
        below = [np.searchsorted(*pair) for pair in zip(self._keys, wanted.T, strict=True)]
        rate: Floats = 1 - (np.column_stack(below) - first[group, 0]) / ranks[group, 0]
        return rate

    @cached_property
    def _layout(self) -> tuple[Floats, Ints, Ints, Ints, Ints]:
        """By group: n + 1, and the places before, of the first and of the last score. The sides."""
        size = self.sizes[:, None, None]
        first, side = size.cumsum(axis=0) - size, np.arange(self.scores.shape[1])[:, None]
        return size.astype(np.float64) + 1, first - 1, first, first + size - 1, side

    @cached_property
    def _keys(self) -> "np.typing.NDArray[np.complex128]":
        # Complex numbers sort by real part first, so one search serves every group.
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return np.ascontiguousarray(group + 1j * self.scores.T)
