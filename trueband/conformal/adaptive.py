"""The tracker of the adaptive method: it moves the log of the band's width.

A fast term answers the last weeks' misses and fades, so a crash does not leave the bands wide after
the scale has caught up. A slow term never fades, and so removes any lasting bias. Each symbol has a
slow term of its own, for missing more or less often than the panel.
"""

import math
from dataclasses import dataclass

import numpy as np

from trueband.conformal.tracker import Basis, Feedback, Served, State

FAST_GAIN = 0.25  # at most; less when outcomes are slow or a date says little
PANEL_NOISE = 0.3  # the date noise of a typical panel of markets; a lone series has 1
FADE = 0.03
SLOW_GAIN = 0.005
OWN_GAIN = 0.003
LIMIT = math.log(10)  # on each term


@dataclass(frozen=True)
class Adaptive:
    rate: float | None = None

    def gain(self, basis: Basis) -> float:
        """Feedback that is late or noisy must be followed gently, or the width oscillates."""
        if self.rate is not None:
            return self.rate
        return min(FAST_GAIN, 1 / basis.delay) * min(1, math.sqrt(PANEL_NOISE / basis.date_noise))

    def start(self, basis: Basis) -> State:
        """Row 0 of `terms` holds the fast and slow terms; a symbol's row holds its own."""
        return {"terms": np.zeros((len(basis.offsets), 2))}

    def serve(self, state: State, basis: Basis) -> Served:
        terms, pooled = state["terms"], basis.offsets[0]
        log_width = terms[:, 1] + terms[0].sum()
        log_width[0] -= terms[0, 1]
        half = (pooled[0] + pooled[-1]) / 2
        offsets = (half * np.expm1(log_width))[:, None] + pooled
        return Served(offsets, np.full(len(terms), terms[0].max() >= LIMIT), offsets)

    def update(self, state: State, basis: Basis, feedback: Feedback) -> None:
        terms = state["terms"]
        outside = feedback.scores > feedback.memos[feedback.issue, feedback.cell]
        missed = outside[:, 0] | outside[:, 1]
        panel = missed if feedback.shared is None else missed[feedback.shared]
        if not len(panel):
            return
        rate = np.count_nonzero(panel) / len(panel)
        terms[0, 0] += self.gain(basis) * (rate - basis.alpha) - FADE * terms[0, 0]
        terms[0, 1] += SLOW_GAIN * (rate - basis.alpha)
        counts = np.maximum(np.bincount(feedback.cell, minlength=len(terms)), 1)
        terms[1:, 1] += (
            OWN_GAIN * (np.bincount(feedback.cell, missed - rate, len(terms)) / counts)[1:]
        )
        np.minimum(np.maximum(terms, -LIMIT, out=terms), LIMIT, out=terms)
