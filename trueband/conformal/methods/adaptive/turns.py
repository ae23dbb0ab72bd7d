"""Fits the scale and the shift, each of which depends on the other, in two turns."""

from typing import NamedTuple

import numpy as np

from trueband.artifact.formula import LARGEST_SCALE
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.methods.adaptive.regressions import Prior, fit_scale, fit_shift
from trueband.conformal.methods.adaptive.terms import Terms

FIRMNESS, GIVEN_FIRMNESS = 30, 3  # a prior's weight in rows: less for what the user gave
PRIOR = {
    **{"own fast": 0.15, "own medium": 0.4, "newcomer": 0.7, "scale": 0.5},
    **{"size over medium": 0.3, "spread over medium": 0.3},
    "price apart": 0.5,
}
# Markets are alike, and a window holds few storms to learn from. These are rounded from decades of
# funds, stocks, indices and currencies, so they are firmer.
MARKET_FIRMNESS = 200
MARKET_PRIOR = {
    **{"price fast": 0.22, "price medium": 0.47, "price trend": -0.15, "price slow_trend": 0.0},
    **{"market fast": 0.27, "market medium": 0.05, "market trend": -0.22, "market slow_trend": 0.0},
    **{"range fast": 0.35, "range medium": -0.2, "price jumps": 0.3},
}


class Sample(NamedTuple):
    """Rows that have a unit, fold by fold.

    Attributes:
        block: Each row's block of dates. Outcomes of different blocks hardly overlap.
        folds: Where each fold starts, and where the last one ends.
    """

    terms: Terms
    residual: Floats
    unit: Floats
    weight: Floats
    block: Ints
    folds: Ints

    def only(self, places: Ints) -> "Sample":
        """Keep the rows at these rising places."""
        if len(places) == len(self.unit):
            return self
        by_row = self.residual[places], self.unit[places], self.weight[places], self.block[places]
        return Sample(self.terms.only(places), *by_row, places.searchsorted(self.folds))

    def scale(self, gamma: Floats) -> Floats:
        """Return each row's scale under these coefficients."""
        factor = np.exp((gamma @ self.terms.scale).clip(-LARGEST_SCALE, LARGEST_SCALE))
        scale: Floats = self.unit * factor
        return scale


class Turn(NamedTuple):
    """The coefficients of the scale and of the shift, and each row's scale and held-out shift."""

    gamma: Floats
    slopes: Floats
    scale: Floats
    shift: Floats


def fit_in_turns(sample: Sample, rough: Ints, symmetric: bool) -> Turn:
    """Take a first turn on the rows at the places `rough`, and from there a second on all."""
    prior, offset = _prior(sample.terms), np.zeros(len(sample.unit))
    first = _turn(sample.only(rough), prior, None, offset[rough], symmetric)
    if first.slopes.any() and len(rough) < len(offset):
        scale = sample.scale(first.gamma)
        offset = first.slopes @ sample.terms.shift(scale) * scale
    offset[rough] = first.shift * first.scale
    return _turn(sample, prior, first.gamma, offset, symmetric)


def _turn(
    sample: Sample, prior: Prior, gamma: Floats | None, offset: Floats, symmetric: bool
) -> Turn:
    """Go on from the last turn's `gamma`, and from its shift in the outcome's unit."""
    terms, residual, unit, weight, block, folds = sample
    gamma = fit_scale(terms.scale, np.abs(residual - offset) / unit, weight, prior, block, gamma)
    scale = sample.scale(gamma)
    if symmetric:
        return Turn(gamma, np.zeros(terms.shift_count), scale, np.zeros(len(scale)))
    stake = weight * np.minimum(scale / unit, 10)  # pinball loss is in the outcome's unit
    shift = fit_shift(terms.shift(scale), residual / scale, stake, folds, offset / scale)
    return Turn(gamma, shift.coefficients, scale, shift.held_out)


def _prior(terms: Terms) -> Prior:
    """The prior of the scale's coefficients."""
    means = [(PRIOR | MARKET_PRIOR).get(name, 0.0) for name in terms.names]
    given = [name == "scale" for name in terms.names] + terms.effects.given
    firmness = np.where(given, GIVEN_FIRMNESS, 1.0 * FIRMNESS)
    firmness[np.flatnonzero([name in MARKET_PRIOR for name in terms.names])] = MARKET_FIRMNESS
    firmness[0], effects = 1e-9, np.arange(len(given)) >= len(means)
    return Prior(np.array(means + [0.0] * len(terms.both)), firmness, effects)
