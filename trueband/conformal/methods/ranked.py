"""What the built-in methods share: a refit that scales a window's scores and ranks them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints, State, padded
from trueband.conformal.band import place
from trueband.conformal.base import Method
from trueband.conformal.design import Design, choose_design
from trueband.conformal.history import History
from trueband.conformal.mondrian import CalibrationSet, SortedScores, sides
from trueband.conformal.noise import UNMEASURED, measure_noise
from trueband.conformal.offsets import Offsets
from trueband.conformal.scale import ScaleFit, Scales
from trueband.conformal.stream import Stream
from trueband.conformal.window import InSample, Window, usable

ONLINE_SAMPLE = 16_000  # a tracker corrects more error than further rows would remove
Per = Literal["stream", "regime", "symbol", "class"]
Tails = Literal["symmetric", "separate"]


@dataclass(frozen=True, eq=False)
class Scored:
    """A window's usable rows, with the scale fitted to them and their conformity scores."""

    rows: Ints
    unit: Floats
    scores: Floats  # rows by tails
    scale: ScaleFit
    delay: int

    @classmethod
    def of(cls, stream: Stream, scales: Scales, rows: Ints, stretch: Floats | None = None) -> Self:
        """Fit the scale and score the rows. `stretch` multiplies each date of issue's scores."""
        rows, sizes = usable(stream, rows, np.abs(stream.residuals(rows)))
        delay = stream.history.delay(rows)
        scale, unit = scales.fit(rows, sizes)
        rows, unit = usable(stream, rows, unit)
        divisor = unit if stretch is None else unit / stretch[stream.history.issued[rows]]
        return cls(rows, unit, stream.scores(rows, divisor), scale, delay)


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantiles:
    """What a refit decides. It holds until the next one."""

    scale: ScaleFit
    regime_edges: Floats
    offsets: Floats  # levels by groups by sides; a thin group repeats the pool's
    active: Bools  # the groups with offsets of their own
    symbols: Bools  # those in the window
    sorted: SortedScores  # empty unless the method looks up other quantiles later
    delay: int
    in_sample: InSample | None = field(default=None, repr=False)  # not saved

    def save(self) -> State:
        return {
            "scale": asdict(self.scale),
            "regime_edges": self.regime_edges,
            "offsets": self.offsets,
            "active": self.active,
            "symbols": self.symbols,
            "scores": self.sorted.scores,
            "sizes": self.sorted.sizes,
            "delay": self.delay,
        }

    @classmethod
    def load(cls, stream: Stream, saved: State) -> "Quantiles":
        return cls(
            scale=ScaleFit(**saved["scale"]),
            regime_edges=saved["regime_edges"],
            offsets=saved["offsets"],
            active=saved["active"],
            symbols=saved["symbols"],
            sorted=SortedScores(saved["scores"], saved["sizes"]),
            delay=saved["delay"],
        ).for_all_of(stream)

    def for_all_of(self, stream: Stream) -> "Quantiles":
        """Add the stream's other groups and symbols, which the fit did not tell apart."""
        groups, sizes = len(stream.groups), self.sorted.sizes
        if len(self.active) == groups and len(self.symbols) == len(stream.history.symbols):
            return self
        return replace(
            self,
            offsets=padded(self.offsets.swapaxes(0, 1), groups).swapaxes(0, 1),
            active=np.pad(self.active, (0, groups - len(self.active))),
            symbols=padded(self.symbols, len(stream.history.symbols)),
            sorted=SortedScores(self.sorted.scores, np.pad(sizes, (0, groups - len(sizes)))),
        )


class Ranked(Method):
    """A method whose offsets start from the conformal quantiles of its window.

    Its state has a field `quantiles`. With `widen_only`, no bound is moved inward of its anchor.
    """

    widen_only: bool = False

    def in_sample(self, stream: Stream, window: Window, state: Any) -> InSample:
        in_sample: InSample = state.quantiles.in_sample
        return in_sample

    def rank(
        self,
        stream: Stream,
        scored: Scored,
        *,
        pooled: bool = False,
        keep_scores: bool = False,
        offsets_of: Callable[[CalibrationSet], Floats] | None = None,
    ) -> Quantiles:
        """Take each group's offsets, or only the pool's. By default, the plain quantiles."""
        history, design, rows = stream.history, stream.design, scored.rows
        grouped, date = design.group_by is not None and not pooled, history.issued[rows]
        edges = stream.regimes.edges(rows) if design.group_by == "regime" else np.zeros(0)
        group = stream.group_of(rows, edges) if grouped else np.zeros_like(rows)
        scores = CalibrationSet(
            sides(scored.scores, design.separate), group, date, len(stream.groups) if grouped else 1
        )
        if offsets_of is None:
            offsets = np.array([scores.offsets(design.probability(it)) for it in stream.coverage])
        else:
            offsets = offsets_of(scores)
        active = np.isfinite(offsets).all(axis=(0, 2))
        offsets = np.where(active[:, None], offsets, offsets[:, :1])

        def bounds() -> tuple[Floats, Floats]:
            own = offsets.take(group, axis=1)
            anchor = stream.low[rows], stream.high[rows]
            return place(np, *anchor, scored.unit, own[..., 0], own[..., -1])[:2]

        noise = UNMEASURED
        if not self.online:
            missed = scored.scores > (offsets[0].take(group, axis=0) if grouped else offsets[0])
            noise = measure_noise(missed, date, scored.delay, 1 - stream.coverage[0])
        none = SortedScores(np.zeros((0, 1)), np.zeros(len(active), np.int64))
        return Quantiles(
            scale=scored.scale,
            regime_edges=edges,
            offsets=offsets,
            active=active,
            symbols=np.bincount(history.symbol[rows], minlength=len(history.symbols)) > 0,
            sorted=scores.sorted(offsets) if keep_scores else none,
            delay=scored.delay,
            in_sample=InSample(
                rows=rows,
                noise=noise,
                bounds=bounds,
                regime_edges=edges,
                unit=scored.unit,
                group=group,
            ),
        ).for_all_of(stream)

    def fitted_offsets(self, stream: Stream, scales: Scales, date: int, fit: Quantiles) -> Offsets:
        """Return the refit's own offsets, with the scales and regimes of `date`."""
        values = np.empty((*fit.offsets.shape[:2], 2))
        values[:] = fit.offsets
        by_regime = stream.design.group_by == "regime"
        regime = stream.regimes.of_symbols(date, fit.regime_edges) if by_regime else None
        seen, spread = scales.seen(date), scales.latest_spread(date, fit.scale)
        if seen is None:
            seen = fit.symbols if regime is None else fit.symbols | (regime > 0)
        return Offsets(
            values=values,
            active=fit.active,
            saturated=np.zeros(values.shape[:2], bool),
            scale=scales.on(date, fit.scale),
            seen=seen,
            spread=None if spread is None else np.where(seen, spread, spread[0]),
            regime=None if regime is None else regime * seen,
            spread_weight=fit.scale.spread_weight,
            floor=fit.scale.floor,
        )

    def limited(self, offsets: Offsets) -> Offsets:
        """Apply `widen_only`."""
        if self.widen_only:
            offsets.values = np.maximum(offsets.values, 0)
        return offsets


class WithScoreOptions(Ranked):
    """A method whose conformity score and groups are options: see `choose_design`."""

    tails: Tails = "symmetric"
    anchor: Literal["prediction", "band"] | None = None
    scaled: bool = False
    per: Per = "stream"

    def design(self, history: History) -> Design:
        separate = self.tails == "separate"
        return choose_design(
            history, anchor=self.anchor, scaled=self.scaled, per=self.per, separate=separate
        )
