"""How much one date's outcomes say, given that symbols move together and horizons overlap."""

from dataclasses import dataclass

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints

PRIOR_HORIZONS = 30  # the weight of the prior on the overlap
BROAD = 2  # times the target miss rate


@dataclass(frozen=True)
class Noise:
    """Variances of a date's miss rate, as multiples of one independent row's."""

    of_a_date: float
    # With the overlap between dates: n dates say as much as n / effect independent rows.
    effects: list[float]  # of any miss, a miss below, a miss above, and the breadth of misses


# Only a refit on recent dates alone reads the noise, and an online method makes none.
UNMEASURED = Noise(1.0, [1.0] * 4)


def broad_miss(alpha: float) -> float:
    """The miss rate from which a date's misses count as broad. Its breadth is its share of that."""
    return min(BROAD * alpha, 1)


def dependence(marked: Bools, date: Ints) -> float:
    """Return the variance of a date's share of marked rows, over that of one row.

    It is 1 where all symbols move as one, and 1 / symbols where none move together. There must be
    two dates, and rows of both kinds.
    """
    counts, share = np.bincount(date), marked.mean()
    by_date = np.bincount(date, marked)[counts > 0] / counts[counts > 0]
    return float(by_date.var(ddof=1) / (share * (1 - share)))


def measure_noise(outside: Bools, date: Ints, delay: int, alpha: float) -> Noise:
    """From a window's misses, rows by tails. Repeating every symbol changes nothing."""
    date = date - date.min()
    counts = np.bincount(date)
    dated = counts.nonzero()[0]
    below, above = (
        np.bincount(date.compress(tail), minlength=len(counts))[dated] / counts[dated]
        for tail in outside.T
    )
    missed = np.minimum(below + above, 1)
    rates = np.array([missed, below, above, np.minimum(missed / broad_miss(alpha), 1)])
    mean = rates.sum(axis=1) / len(missed)
    centred, single = rates - mean[:, None], mean * (1 - mean)
    lagged = np.array(
        [
            np.vecdot(centred[:, lag:], centred[:, : len(missed) - lag])
            for lag in range(min(delay, len(missed)))
        ]
    )
    share = np.divide(lagged[0] / len(missed), single, out=np.ones(4), where=single > 0)
    share = np.maximum(share, 0.01)
    return Noise(float(share[0]), (share * _overlap(lagged, len(missed), delay)).tolist())


def _overlap(lagged: Floats, dates: int, delay: int) -> Floats:
    """The long-run variance over the variance, from the lags that share part of a horizon."""
    if delay == 1:
        return np.ones(lagged.shape[1])
    expected = np.full(lagged.shape[1], (1 + delay) / 2)
    long_run = 2 * lagged.sum(axis=0) - lagged[0]
    measured = np.divide(long_run, lagged[0], out=expected.copy(), where=lagged[0] > 1e-20)
    weight = dates / (dates + PRIOR_HORIZONS * delay)
    overlap: Floats = np.clip(weight * measured + (1 - weight) * expected, 1, delay)
    return overlap
