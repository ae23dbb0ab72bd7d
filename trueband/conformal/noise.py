"""How much one date's outcomes say, given that symbols move together and horizons overlap."""

from dataclasses import dataclass

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints

PRIOR_HORIZONS = 30  # the weight of the prior on the overlap


@dataclass(frozen=True)
class Noise:
    """Variances of a date's miss rate, as multiples of one independent row's."""

    of_a_date: float
    # With the overlap between dates: n dates say as much as n / effect independent rows.
    effects: list[float]  # of any miss, a miss below and a miss above


def measure_noise(outside: Bools, date: Ints, delay: int) -> Noise:
    """From a window's misses, rows by tails. Repeating every symbol changes nothing."""
    counts = np.bincount(date)
    below, above = (
        np.bincount(date[tail], minlength=len(counts))[counts > 0] / counts[counts > 0]
        for tail in outside.T
    )
    rates = [np.minimum(below + above, 1), below, above]
    return Noise(_share(rates[0]), [_share(rate) * _overlap(rate, delay) for rate in rates])


def _share(rates: Floats) -> float:
    single = rates.mean() * (1 - rates.mean())
    return max(float(rates.var() / single), 0.01) if single > 0 else 1.0


def _overlap(rates: Floats, delay: int) -> float:
    """The long-run variance over the variance, from the lags that share part of a horizon."""
    centred, expected = rates - rates.mean(), (1 + delay) / 2
    if not centred.any():
        return expected
    lags = range(1, min(delay, len(rates)))
    measured = 1 + 2 * sum(centred[lag:] @ centred[:-lag] for lag in lags) / (centred @ centred)
    weight = len(rates) / (len(rates) + PRIOR_HORIZONS * delay)
    return float(np.clip(weight * measured + (1 - weight) * expected, 1, delay))
