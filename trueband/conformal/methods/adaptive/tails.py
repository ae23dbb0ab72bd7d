"""What moves the tails of returns apart from their middle.

A quantile's distance from the median is multiplied by

    exp(LOWER[a] * tilt - DAMPING * outer[a] * stretch)

`tilt` is `motion.tilt`. `stretch` is the fast tracker's, which follows a central band: a run of
quiet days inside that band says little of a crash, so the tails beyond it take only a part.
The factor is served as a nudge, like a tracker's.
"""

import numpy as np

from trueband.artifact.formula import half_width
from trueband.artifact.grid import LEVELS, LOGITS, logit
from trueband.artifact.terms import MIDDLE
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Floats
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.trackers import Watch

DAMPING = 0.8
RAMP = logit(0.1) - logit(0.025)  # in logits: from where an effect starts to where it is whole
_LOGITS = np.array(LOGITS)[:, None]
LOWER = np.clip((logit(0.1) - _LOGITS) / RAMP, 0, 1)


class Tails:
    """The nudges of one fit."""

    def __init__(self, fit: Fitted, watch: Watch) -> None:
        shape = ARRAYS.grid(fit.model.shape)
        width = float(half_width(ARRAYS, shape)[0])
        self._reach = (shape - shape[MIDDLE]) / width if fit.of_returns and width else None
        self._outer = np.clip((np.abs(_LOGITS) - LOGITS[watch.high]) / RAMP, 0, 1)

    def nudges(self, tilt: Floats, stretch: float) -> Floats:
        """Return, levels by rows, how many half-widths to move each quantile."""
        if self._reach is None:
            return np.zeros((len(LEVELS), 1))
        nudges: Floats = self._reach * np.expm1(LOWER * tilt - DAMPING * stretch * self._outer)
        return nudges
