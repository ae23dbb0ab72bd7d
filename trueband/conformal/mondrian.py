"""Mondrian conformal prediction: offsets from a calibration set, for the pool and for each group.

Scores have a column for each tail: how far the outcome fell below the lower anchor and above the
upper one, in units.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.bootstrap import block_length, date_counts
from trueband.conformal.quantile import conformal_quantile, group_order, weighted_quantile
from trueband.conformal.wild import ceiling, tamed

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
    def members(self) -> list[Ints | slice]:
        """The rows of each group. A group with too few dates has none."""
        if self.groups == 1:
            return [slice(None)]
        order, starts = group_order(self.group, self.groups)
        needed = min(MIN_GROUP_DATES, len(np.unique(self.date)))
        parts = np.split(order, starts[1:-1])[1:]
        return [slice(None)] + [
            rows if len(np.unique(self.date[rows])) >= needed else rows[:0] for rows in parts
        ]

    def offsets(self, probability: Fraction, weights: Floats | None = None) -> Floats:
        """Groups by sides. Infinite where a group has too few scores."""
        return np.array(
            [
                [
                    conformal_quantile(
                        side, probability, None if weights is None else weights[rows]
                    )
                    for side in self.scores[rows].T
                ]
                for rows in self.members
            ]
        )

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
        parts = [np.sort(self.scores[rows], axis=0) for rows in self.members]
        for part, own in zip(parts, offsets.swapaxes(0, 1), strict=True):
            for side, fitted in zip(part.T if len(part) else (), own.T, strict=False):
                lowest, highest = -ceiling(-side), ceiling(side)
                side.clip(min(lowest, fitted.min()), max(highest, fitted.max()), out=side)
        return SortedScores(np.concatenate(parts), np.array([len(part) for part in parts]))


@dataclass(frozen=True, eq=False)
class SortedScores:
    """Each group's sorted scores, for the online methods that look up a moving miss rate."""

    scores: Floats  # rows by sides, group after group
    sizes: Ints

    def at(self, miss_rate: Floats) -> tuple[Floats, Bools]:
        """Offsets for miss rates that are groups by sides by experts, and where they are capped.

        A miss rate beyond the scores would need an infinite offset. It gets the largest score.
        """
        size, start, side = self._layout
        rank = np.ceil((size + 1) * (1 - miss_rate) - 1e-9).astype(np.int64)
        return self.scores[start + np.minimum(np.maximum(rank, 1), size) - 1, side], rank > size

    def miss_rate(self, group: Ints, scores: Floats) -> Floats:
        """Rows by sides: the highest miss rate whose offset would still have covered each score."""
        size, start, _ = self._layout
        wanted = group[:, None] + 1j * scores
        below = [np.searchsorted(*pair) for pair in zip(self._keys, wanted.T, strict=True)]
        rate: Floats = 1 - (np.column_stack(below) - start[group, 0]) / (size[group, 0] + 1)
        return rate

    @cached_property
    def _layout(self) -> tuple[Ints, Ints, Ints]:
        size = self.sizes[:, None, None]
        return size, np.cumsum(size, axis=0) - size, np.arange(self.scores.shape[1])[:, None]

    @cached_property
    def _keys(self) -> "np.typing.NDArray[np.complex128]":
        # Complex numbers sort by real part first, so one search serves every group.
        group = np.repeat(np.arange(len(self.sizes)), self.sizes)
        return np.ascontiguousarray(group + 1j * self.scores.T)
