"""Split conformal prediction, and its presets. Their offsets change only at a refit.

offset = the k-th smallest of the window's n scores, with k = ceil((n + 1) coverage)
"""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from trueband.conformal.arrays import Floats, Ints, State
from trueband.conformal.design import Design
from trueband.conformal.methods.ranked import Per, Quantiles, Scored, WithScoreOptions
from trueband.conformal.mondrian import CalibrationSet
from trueband.conformal.offsets import Offsets
from trueband.conformal.quantile import TooFewError, unbiased
from trueband.conformal.scale import Scales
from trueband.conformal.stream import Stream
from trueband.conformal.window import Drift, InSample, Window

RECENT_MISSES = 10  # a recent window grows until this many of its rows should miss


class BatchState(NamedTuple):
    quantiles: Quantiles
    recent: bool = False  # of the fit just made; not saved


class Batch(WithScoreOptions):
    """Split conformal prediction. With `bootstrap`, each offset is its own upper 95% bound."""

    bootstrap: bool = False

    def weights(self, date: Ints) -> Floats | None:
        """Return the weight of rows issued on these dates, or None for equal weights."""
        return None

    def fit(self, stream: Stream, window: Window, state: BatchState | None) -> BatchState:
        # Any refit soon after drift takes recent dates, or the next quarter's would undo the cure.
        if window.drift:
            with suppress(TooFewError):
                return BatchState(self._fit_recent(stream, window, window.drift), recent=True)
        return BatchState(self._fit(stream, window.matured))

    def serve(self, stream: Stream, date: int, state: BatchState) -> Offsets:
        scales = stream.derived(Scales)
        return self.limited(self.fitted_offsets(stream, scales, date, state.quantiles))

    def in_sample(self, stream: Stream, window: Window, state: BatchState) -> InSample:
        return replace(super().in_sample(stream, window, state), recent=state.recent)

    def moves_daily(self, design: Design) -> bool:
        return design.scaled or design.group_by == "regime"

    def uses_order(self, columns: Collection[str]) -> bool:
        # Without its column, a regime or a scale comes from the recent volatility.
        from_volatility = (self.per == "regime" and "regime" not in columns) or (
            self.scaled and "scale" not in columns
        )
        return bool(self.bootstrap or from_volatility or self.weights(np.arange(2)) is not None)

    def save(self, stream: Stream, state: BatchState) -> State:
        return state.quantiles.save()

    def load(self, stream: Stream, saved: State) -> BatchState:
        return BatchState(Quantiles.load(stream, saved))

    def _fit(
        self,
        stream: Stream,
        rows: Ints,
        stretch: Floats | None = None,
        effective_rows: float = math.inf,
    ) -> Quantiles:
        scored = Scored.of(stream, stream.derived(Scales), rows, stretch)
        targets = [
            unbiased(stream.design.probability(it), effective_rows) for it in stream.coverage
        ]

        def offsets_of(scores: CalibrationSet) -> Floats:
            weights = self.weights(scores.date)
            if self.bootstrap:
                return np.array([scores.upper_bounds(it, weights, scored.delay) for it in targets])
            return np.array([scores.offsets(it, weights) for it in targets])

        quantiles = self.rank(stream, scored, offsets_of=offsets_of)
        if not quantiles.active[0]:
            raise TooFewError(
                f"{max(stream.coverage):.4g} coverage needs the weight of {stream.rows_needed} "
                "rows, and the decayed weights sum to less. Raise `half_life`, or add history."
            )
        return quantiles

    def _fit_recent(self, stream: Stream, window: Window, drift: Drift) -> Quantiles:
        history, design, dates = stream.history, stream.design, drift.recent
        wanted = RECENT_MISSES * stream.rows_needed
        while dates < window.length and len(history.matured(window.date, dates)) < wanted:
            dates += dates // 2
        dates = min(dates, window.length)
        stretch = None
        if not self.moves_daily(design) and design.anchor in ("prediction", "midpoint"):
            # Outcomes lag, so bring each past date's scores to today's volatility.
            volatility = history.volatility.recent
            stretch = np.exp(volatility[window.date] - volatility)
        effect = max(drift.effects[1:3]) if design.separate else drift.effects[0]
        recent = self._fit(stream, history.matured(window.date, dates), stretch, dates / effect)
        every_symbol = design.group_by == "symbol" and recent.active.all()
        if design.group_by is None or every_symbol or len(recent.regime_edges):  # none is rare
            return recent
        # A group that has been rare of late, such as a wild regime, must not get the calm pool's.
        whole = self._fit(stream, window.matured, stretch)
        rare = whole.active & ~recent.active & (whole.scale.share == recent.scale.share)
        return replace(
            recent,
            offsets=np.where(rare[:, None], whole.offsets, recent.offsets),
            active=recent.active | rare,
            symbols=whole.symbols,
        )


class Split(Batch):
    """The score is abs(outcome - prediction)."""

    anchor: Literal["prediction", "band"] = "prediction"


class Normalized(Split):
    """The score is abs(outcome - prediction) / unit."""

    scaled: Literal[True] = True


class Cqr(Batch):
    """Romano, Patterson and Candès 2019: the score is max(lower - outcome, outcome - upper)."""

    anchor: Literal["band"] = "band"


class Regime(Batch):
    """Each regime has offsets of its own."""

    per: Per = "regime"


class Weighted(Batch):
    """Barber, Candès, Ramdas and Tibshirani 2023, with weights of 2 ** (-age / half_life)."""

    half_life: Annotated[float, Field(gt=0)] = 63

    def weights(self, date: Ints) -> Floats:
        age = np.unique(-date, return_inverse=True)[1]
        weights: Floats = 0.5 ** (age / self.half_life)
        return weights
