"""Quantiles for any method that serves offsets: split conformal at each level.

For level p, with the method's own unit and groups:

    score     = (outcome - start_p) / unit
    quantile  = start_p + unit * (the score of rank p (n + 1), rounded outward, + extra_p)
    extra_p   = extra * logit(p) / logit((1 + coverage) / 2)

start_p is the row's raw quantile at p, or its prediction. `extra` is how far the method's first
band lies beyond plain split conformal's on that side, so quantiles follow a tracker, weights or a
bootstrap. It is 0 for `split` and `cqr`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trueband.artifact.grid import LEVELS, logit, tails
from trueband.artifact.record import QuantileOffsets
from trueband.conformal.arrays import Floats, Ints, State, padded
from trueband.conformal.mondrian import CalibrationSet, sides
from trueband.conformal.offsets import Offsets
from trueband.conformal.raw import raw_quantiles
from trueband.conformal.stream import Stream
from trueband.conformal.window import InSample


@dataclass(frozen=True, eq=False)
class RankedQuantiles:
    """One refit's quantile offsets. A group with too few rows repeats the pool's."""

    levels: tuple[float, ...]
    starts: tuple[str, ...]  # see `QuantileOffsets.starts`
    offsets: Floats  # groups by levels
    plain: Floats  # groups by tails: split conformal's offsets for the first band

    @classmethod
    def fit(cls, stream: Stream, fit: InSample) -> Self:
        """Rank the scores of a fit's own rows."""
        rows, design = fit.rows, stream.design
        unit, group = fit.unit, fit.group
        assert unit is not None and group is not None
        if (unit > 0).any():  # a method of one's own may give a symbol no width
            rows, group, unit = rows[unit > 0], group[unit > 0], unit[unit > 0]
        else:
            unit = unit + 1
        band = CalibrationSet(
            sides(stream.scores(rows, unit), design.separate),
            group,
            stream.history.issued[rows],
            len(stream.groups) if group.any() else 1,
        )
        plain = band.offsets(design.probability(stream.coverage[0]))
        own = np.isfinite(plain.sum(axis=1))
        starts = _starts(stream, rows)
        levels = np.array(list(starts))
        offsets = np.empty((len(plain), len(levels)))
        together: dict[str | float, list[int]] = {}  # levels with one start share a sort
        for place, (level, start) in enumerate(starts.items()):
            together.setdefault(level if start == "quantile" else start, []).append(place)
        for places in together.values():
            level = float(levels[places[0]])
            scores = (stream.outcome[rows] - _start(stream, rows, level, starts[level])) / unit
            offsets[:, places] = _ranked(np.sort(scores), levels[places])
            for code in np.flatnonzero(own[1:]) + 1:
                offsets[code, places] = _ranked(np.sort(scores[band.members[code]]), levels[places])
        plain = np.where(own[:, None], plain, plain[0] if own[0] else 0.0) * np.ones(2)
        count = len(stream.groups)
        return cls(
            tuple(starts), tuple(starts.values()), padded(offsets, count), padded(plain, count)
        )

    def of_rows(self, stream: Stream, rows: Ints) -> Floats:
        """Return, `levels` by rows, the quantiles of rows that were issued under this refit."""
        issued = stream.issued
        offsets = self._moved(stream, issued.group[rows], issued.offsets[rows])
        starts = [_start(stream, rows, *it) for it in zip(self.levels, self.starts, strict=True)]
        return np.sort(np.column_stack(starts) + issued.unit[rows, None] * offsets, axis=1).T

    def record(self, stream: Stream, served: Offsets) -> QuantileOffsets:
        """Return what the artifact holds, while these offsets are served."""
        moved = self._moved(stream, np.arange(len(self.offsets)), served.values[0]).tolist()
        codes = np.flatnonzero(served.active[1:]) + 1
        return QuantileOffsets(
            levels=self.levels,
            starts=self.starts,
            pooled=tuple(moved[0]),
            groups=dict(sorted((stream.groups[code], moved[code]) for code in codes)),
        )

    def save(self) -> State:
        return dict(vars(self))

    @classmethod
    def load(cls, stream: Stream, saved: State) -> Self:
        offsets, plain = (padded(saved[it], len(stream.groups)) for it in ("offsets", "plain"))
        return cls(tuple(saved["levels"]), tuple(saved["starts"]), offsets, plain)

    def _moved(self, stream: Stream, group: Ints, served: Floats) -> Floats:
        """Each of these groups' offsets, moved as its first band's `served` offsets have been."""
        reach = np.array([logit(it) for it in self.levels]) / logit(tails(stream.coverage[0])[1])
        extra = served - self.plain[group]
        moved: Floats = self.offsets[group] + reach * extra[:, (reach > 0).astype(np.int64)]
        return moved


def _starts(stream: Stream, rows: Ints) -> dict[float, str]:
    """Choose the levels to rank, in rising order, and name what each starts from.

    Levels between two raw ones are interpolated instead. Started from the prediction, they would
    cross the raw ones on every row whose spread is unusual, and sorting would spoil both.
    """
    history = stream.history
    raw = {level: it[rows] for level, it in raw_quantiles(history, stream.coverage).items()}
    raw = {level: it for level, it in raw.items() if np.isnan(it).mean() <= 0.5}
    has_prediction = not np.isnan(history.prediction[rows]).all()
    starts = {0.5: "prediction" if has_prediction else "midpoint"} | dict.fromkeys(raw, "quantile")

    def is_column(level: float, name: str) -> bool:
        column = getattr(history, name)[rows]
        return level in raw and np.array_equal(raw[level], column, equal_nan=True)

    if is_column(0.5, "prediction"):
        starts[0.5] = "prediction"
    # On sparse counts several pairs may equal the band, which is then the one nearest to 80%.
    for low in sorted((it for it in raw if it < 0.5), key=lambda it: abs(it - 0.1)):
        if is_column(low, "lower") and is_column(high := round(1 - low, 8), "upper"):
            starts |= {low: "lower", high: "upper"}
            break
    lowest, highest = min(starts), max(starts)
    for level in LEVELS:
        start = starts[lowest if level < lowest else highest]
        if not lowest <= level <= highest and start != "quantile":
            starts[level] = start
    return dict(sorted(starts.items()))


def _start(stream: Stream, rows: Ints, level: float, start: str) -> Floats:
    """Each row's start for one level. A row that lacks it starts from its centre."""
    history = stream.history
    values: Floats
    if start == "quantile":
        values = history.quantiles.get(level, history.centre)[rows]
    elif start == "midpoint":
        values = (history.lower[rows] + history.upper[rows]) / 2
    else:
        values = getattr(history, start)[rows]
    return np.where(np.isnan(values), history.centre[rows], values)


def _ranked(ascending: Floats, levels: Floats) -> Floats:
    """The scores of rank level (n + 1), rounded outward. Past the ends, an exponential tail."""
    count = len(ascending)
    exact = np.round(levels * (count + 1), 9)
    rank = np.where(levels < 0.5, np.floor(exact), np.ceil(exact)).clip(1, count).astype(np.int64)
    scores = ascending[rank - 1]
    # The outermost of n scores lies at a logit of log(n).
    beyond = np.maximum(np.abs(np.log(levels / (1 - levels))) / np.log(max(count, 2)) - 1, 0)
    ranked: Floats = scores + beyond * (scores - ascending[count // 2])
    return ranked
