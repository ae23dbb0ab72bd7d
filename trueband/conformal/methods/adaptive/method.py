"""The adaptive method: conformal offsets on a learned scale, with trackers on their width.

For symbol s on date t, with the unit from scale.py and the bias from bias.py:

    score     z = (outcome - prediction) / unit - bias
    band        = prediction + unit * (bias + m + exp(w) * (q - m))
    log width w = fast + slow + own[s] + gain * (the excess that open forecasts foretell)

q is each tail's conformal quantile of z over the window, and m is their median. With e the share of
a date's outcomes that missed their own band, e[s] the symbol's, and alpha the target for it:

    fast    <- (1 - FADE) * fast + gain * (e - alpha)
    slow    <- slow + SLOW_GAIN * (e - alpha)
    own[s]  <- own[s] + OWN_GAIN * (e[s] - e)

The fast term answers the last weeks' misses and fades, so a crash does not leave the bands wide
after the scale has caught up. The slow term never fades, and so gives the long-run coverage.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np

from trueband.artifact.rule import unit
from trueband.conformal.arrays import Floats, State, padded
from trueband.conformal.base import Method
from trueband.conformal.design import Design, choose_design, has_band, has_scale
from trueband.conformal.history import History
from trueband.conformal.methods.aci import Aci
from trueband.conformal.methods.adaptive.bias import bias, fit_bias
from trueband.conformal.methods.adaptive.open_forecasts import expected_excess, outcome_per_return
from trueband.conformal.methods.adaptive.scale import LearnedScales
from trueband.conformal.methods.ranked import ONLINE_SAMPLE, Quantiles, Ranked, Scored, Tails
from trueband.conformal.methods.tracker import Rate
from trueband.conformal.mondrian import sides
from trueband.conformal.offsets import Offsets
from trueband.conformal.stream import Stream
from trueband.conformal.wild import tamed
from trueband.conformal.window import Outcomes, Window

FAST_GAIN = 0.25  # at most; less when outcomes are slow or a date says little
DELAY_GAIN = 1.0  # over the delay in dates
PANEL_NOISE = 0.3  # the noise of a date in a typical panel of markets; a lone series has 1
FADE = 0.03
SLOW_GAIN = 0.003
OWN_GAIN = 0.002
LIMIT = math.log(10)  # on each term


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptiveState:
    """The last refit, and the trackers' terms, which change in place."""

    quantiles: Quantiles
    bias: Floats  # coefficients; empty for none
    per_return: float  # see `outcome_per_return`
    gain: float
    inward: Floats  # levels by sides; see `_reach`
    outward: Floats
    panel: Floats  # levels by the fast and the slow term
    own: Floats  # levels by symbols

    @cached_property
    def least(self) -> list[float]:
        """Each level's lowest term. A band of no width must not wind down while it covers."""
        return [-LIMIT if inward.any() else 0.0 for inward in self.inward]


class Adaptive(Ranked):
    """The default method. Sets have no scale, so for them it is aci, and only they take `per`."""

    online: ClassVar[bool] = True
    default_window: ClassVar[int] = 1008  # four years, for the scale's regression

    tails: Tails | None = None  # separate, but for sets
    rate: Rate | None = None  # the fast term's gain
    per: Literal["class"] | None = None

    def design(self, history: History) -> Design:
        anchor = choose_design(history, anchor="prediction", per=self.per or "stream").anchor
        return Design(
            anchor=anchor,
            by_volatility=True,
            spread="scale" if has_scale(history) else "band" if has_band(history) else None,
            group_by="symbol",
            separate=self.tails != "symmetric",
        )

    def for_classes(self) -> Method:
        return Aci(**self.model_dump(exclude_none=True))

    def fit(self, stream: Stream, window: Window, state: AdaptiveState | None) -> AdaptiveState:
        history, levels, separate = stream.history, len(stream.coverage), stream.design.separate
        rows = history.sample(window.matured, ONLINE_SAMPLE)
        scored = Scored.of(stream, stream.derived(LearnedScales), rows)
        rows, coefficients = scored.rows, np.zeros(0)
        if separate:
            coefficients = fit_bias(history, rows, scored.scores[:, 1], scored.delay)
        if len(coefficients):
            shift = bias(history, history.issued[rows], history.symbol[rows], coefficients)
            scored = replace(scored, scores=scored.scores + shift[:, None] * [1, -1])
        quantiles = self.rank(stream, scored, pooled=True)
        assert quantiles.in_sample
        # Feedback that is late or noisy must be followed gently, or the width oscillates.
        quiet = min(1, math.sqrt(PANEL_NOISE / quantiles.in_sample.noise.of_a_date))
        gain = min(FAST_GAIN, DELAY_GAIN / scored.delay) * quiet
        panel, own = np.zeros((levels, 2)), np.zeros((levels, len(history.symbols)))
        if state is not None:
            # The fast term absorbs the refit's change in width, or recent misses would count twice.
            panel, own = state.panel.copy(), state.own
            before, after = (
                _log_widths(stream, window.date, it) for it in (state.quantiles, quantiles)
            )
            panel[:, 0] = np.clip(panel[:, 0] - np.nan_to_num(after - before), -LIMIT, LIMIT)
        inward, outward = _reach(quantiles.offsets[:, 0], sides(scored.scores, separate))
        return AdaptiveState(
            quantiles=quantiles,
            inward=inward,
            outward=outward,
            bias=coefficients,
            per_return=outcome_per_return(history, rows),
            gain=gain if self.rate is None else self.rate,
            panel=panel,
            own=own,
        )

    def update(self, stream: Stream, outcomes: Outcomes, state: AdaptiveState) -> None:
        rows = outcomes.with_held_out
        symbol, misses = stream.issued.group[rows], stream.missed(rows)
        shared = misses if len(outcomes.rows) == len(rows) else stream.missed(outcomes.rows)
        counts = np.maximum(np.bincount(symbol, minlength=state.own.shape[1]), 1)
        for level, missed in enumerate(misses):
            rate = np.count_nonzero(shared[level]) / len(outcomes.rows)
            excess = rate - (1 - stream.coverage[level])
            fast, slow = state.panel[level].tolist()
            moved = (1 - FADE) * fast + state.gain * excess, slow + SLOW_GAIN * excess
            state.panel[level] = [min(max(term, state.least[level]), LIMIT) for term in moved]
            own = state.own[level]
            moved_own = own + OWN_GAIN * np.bincount(symbol, missed - rate, len(counts)) / counts
            own[1:] = np.minimum(np.maximum(moved_own[1:], -LIMIT), LIMIT)

    def serve(self, stream: Stream, date: int, state: AdaptiveState) -> Offsets:
        fit = state.quantiles
        offsets = self.fitted_offsets(stream, stream.derived(LearnedScales), date, fit)
        for level, (inward, outward) in enumerate(zip(state.inward, state.outward, strict=True)):
            (fast, slow), own = state.panel[level].tolist(), state.own[level]
            log_width, half = fast + slow, sum(inward.tolist()) / len(inward)
            if state.per_return and half > 0:
                halves = half * _units(stream, date, fit, offsets.scale) * np.exp(own)
                excess = expected_excess(stream, date, level, halves, state.per_return, fit.delay)
                log_width += state.gain * excess
            stretch = np.expm1(log_width + own)[:, None]
            offsets.values[level] += stretch * np.where(stretch > 0, outward, inward)
            offsets.saturated[level] = max(fast, slow) >= LIMIT
        if len(state.bias):
            shift = bias(stream.history, date, slice(None), state.bias)
            offsets.values[..., 0] -= shift
            offsets.values[..., 1] += shift
        offsets.active = offsets.seen
        return self.limited(offsets)

    def save(self, stream: Stream, state: AdaptiveState) -> State:
        return {
            "quantiles": state.quantiles.save(),
            "bias": state.bias,
            "per_return": state.per_return,
            "gain": state.gain,
            "inward": state.inward,
            "outward": state.outward,
            "panel": state.panel,
            "own": state.own,
        }

    def load(self, stream: Stream, saved: State) -> AdaptiveState:
        return AdaptiveState(
            quantiles=Quantiles.load(stream, saved["quantiles"]),
            bias=saved["bias"],
            per_return=saved["per_return"],
            gain=saved["gain"],
            inward=saved["inward"],
            outward=saved["outward"],
            panel=saved["panel"],
            own=padded(saved["own"].T, len(stream.history.symbols)).T.copy(),
        )


def _reach(offsets: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """q - m, levels by sides, for a band that shrinks and for one that widens.

    A bound that rests on the median, such as a count of zero, stays there as the band shrinks. It
    can still widen, toward the scores that lie beyond it.
    """
    middle, median = len(scores) // 2, np.zeros(1)
    if scores.shape[1] == 2:
        median = np.partition(scores, middle, axis=0)[middle]
    inward = np.maximum(offsets - median, 0)
    if inward.all():
        return inward, inward
    beyond = np.apply_along_axis(tamed, 0, np.maximum(scores - median, 0))
    typical = beyond.sum(axis=0) / np.maximum(np.count_nonzero(beyond, axis=0), 1)
    return inward, np.where(inward > 0, inward, typical)


def _units(stream: Stream, date: int, fit: Quantiles, scale: Floats) -> Floats:
    """Each symbol's unit, for a row with its latest spread."""
    spread = stream.derived(LearnedScales).latest_spread(date, fit.scale)
    return unit(scale, 0.0 if spread is None else spread, fit.scale.spread_weight, fit.scale.floor)


def _log_widths(stream: Stream, date: int, fit: Quantiles) -> Floats:
    """The log of each level's typical width under a fit, before any tracker. NaN for none."""
    scales = stream.derived(LearnedScales)
    units, seen = _units(stream, date, fit, scales.on(date, fit.scale)), scales.seen(date)
    with np.errstate(divide="ignore"):
        typical = np.log(units if seen is None or not seen.any() else units[seen]).mean()
        widths: Floats = np.log(fit.offsets[:, 0].mean(axis=1)) + typical
    return np.where(np.isfinite(widths), widths, np.nan)
