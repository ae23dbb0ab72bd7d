"""What moves the tails of returns apart from their middle.

A quantile's distance from the median is multiplied by

    exp(LOWER[a] * tilt - DAMPING * outer[a] * stretch)

`tilt` is `motion.tilt`. `stretch` is the fast tracker's, which follows a central band: a run of
quiet days inside that band says little of a crash, so the tails beyond it take only a part.
The factor is served as a nudge, like a tracker's.
"""

import math
from typing import NamedTuple

import numpy as np

from trueband.artifact.formula import half_width
from trueband.artifact.grid import LOGITS, logit
from trueband.artifact.terms import MIDDLE
from trueband.compiled import compiled
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Floats
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.trackers import Watch

DAMPING = 0.8
RAMP = logit(0.1) - logit(0.025)  # in logits: from where an effect starts to where it is whole
LOWER = np.clip((logit(0.1) - np.array(LOGITS)) / RAMP, 0, 1)


class Tails(NamedTuple):
    """By level: a fit's distances from the median in half-widths, or zeros, and `outer`."""

    reach: Floats
    outer: Floats

    @classmethod
    def of(cls, fit: Fitted, watch: Watch) -> "Tails":
        shape = np.array(fit.model.shape)
        width = float(half_width(ARRAYS, shape))
        reach = (shape - shape[MIDDLE]) / width if fit.of_returns and width else 0 * shape
        return cls(reach, np.clip((np.abs(LOGITS) - LOGITS[watch.high]) / RAMP, 0, 1))


@compiled
def add_tails(nudges: Floats, tails: Tails, tilt: Floats, stretch: float) -> None:
    """Add the factor to these nudges, which are rows by levels."""
    damped = np.empty(len(LOWER))
    for level, outer in enumerate(tails.outer):
        damped[level] = math.exp(-DAMPING * stretch * outer)
    for row in range(len(tilt)):
        lower, tilted = 0.0, 1.0
        for level, reach in enumerate(tails.reach):
            if LOWER[level] != lower:  # most levels share one of two values
                lower = LOWER[level]
                tilted = math.exp(lower * tilt[row])
            nudges[row, level] += reach * (tilted * damped[level] - 1)
