"""The conformal quantile, which every method is built on."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from trueband.conformal.arrays import Floats, Ints
from trueband.errors import InputError, RefusedError


class TooFewError(RefusedError):
    """There is not yet enough history to fit or to validate."""

    def as_result(self) -> "TooFewError":
        """Return the error without its traceback, which would keep every caller's arrays alive."""
        return self.with_traceback(None)


def exact(coverage: float | Fraction) -> Fraction:
    """The decimal value of `coverage`: 0.9 is nine tenths, not the nearest binary fraction."""
    if not 0 < coverage < 1:
        raise InputError(f"coverage is {coverage}. Give a fraction between 0 and 1, such as 0.8.")
    return Fraction(str(coverage))


@lru_cache
def side_probability(coverage: float, separate: bool) -> Fraction:
    """The probability that one side is ranked at. Each of two may take half of the misses."""
    return (1 + exact(coverage)) / 2 if separate else exact(coverage)


def rows_needed(probability: Fraction) -> int:
    """The fewest scores whose quantile at `probability` is finite."""
    return math.ceil(probability / (1 - probability))


def unbiased(probability: Fraction, effective_rows: float) -> Fraction:
    """Raise `probability`, for a sample that says only as much as this many independent rows.

    The quantile at c of n independent scores covers (c n + 1/2) / (n + 1) on average. The conformal
    rank makes up for that by counting rows, which says too little when they move together.
    """
    if effective_rows == math.inf:
        return probability
    raised = probability + (probability - Fraction(1, 2)) / Fraction(max(effective_rows, 2))
    return min(raised, (1 + probability) / 2)


def conformal_rank(count: int, probability: Fraction) -> int:
    """Return k = ceil((n + 1) probability), exactly."""
    return -((count + 1) * probability.numerator // -probability.denominator)


def conformal_quantile(
    scores: ArrayLike, coverage: float | Fraction, weights: ArrayLike | None = None
) -> float:
    """The k-th smallest of n scores, k = ceil((n + 1) coverage), or infinity if k > n.

    Missing scores are left out. With `weights`, the new point has weight 1 and sits at infinity
    (Barber, Candès, Ramdas and Tibshirani 2023).

    Examples:
        >>> conformal_quantile(range(1, 20), 0.9)
        18.0
    """
    probability, values = exact(coverage), _vector(scores, "scores")
    if weights is None:
        return _ranked(values.copy(), probability)
    mass = _vector(weights, "weights")
    if mass.shape != values.shape or not (np.isfinite(mass) & (mass >= 0)).all():
        raise InputError("weights must be finite and not negative, one for each score.")
    order = np.argsort(values)[: np.count_nonzero(values == values)]
    return weighted_quantile(values[order], mass[order], probability)


def weighted_quantile(ascending: Floats, weights: Floats, probability: Fraction) -> float:
    """The conformal quantile of sorted scores with weights."""
    reached = np.cumsum(weights)
    # The margin only undoes rounding in the product, so that weights of 1 give the plain rank.
    needed = float(probability) * (weights.sum() + 1) * (1 - 1e-13)
    position = np.searchsorted(reached, needed)
    return float(ascending[position]) if position < len(ascending) else math.inf


def group_quantiles(scores: ArrayLike, groups: ArrayLike, coverage: float | Fraction) -> Floats:
    """The conformal quantile of each group, for groups numbered from 0. Thin ones are infinite.

    Examples:
        >>> group_quantiles([1, 2, 3, 4, 9], [0, 0, 0, 0, 1], 0.8).tolist()
        [4.0, inf]
    """
    probability, values, numbers = exact(coverage), _vector(scores, "scores"), np.asarray(groups)
    if numbers.shape != values.shape or numbers.dtype.kind not in "iu" or (numbers < 0).any():
        raise InputError("groups must be whole numbers from 0, one for each score.")
    order, starts = group_order(numbers, int(numbers.max(initial=0)) + 1)
    return np.array([_ranked(part, probability) for part in np.split(values[order], starts[1:-1])])


def group_order(groups: Ints, count: int) -> tuple[Ints, Ints]:
    """The stable order that brings each group together, and where each starts and the last ends."""
    # NumPy sorts 16-bit keys by radix, several times faster than wider ones.
    order = np.argsort(groups.astype(np.min_scalar_type(count)), kind="stable")
    return order, np.concatenate([[0], np.cumsum(np.bincount(groups, minlength=count))])


def _ranked(values: Floats, probability: Fraction) -> float:
    """Reorders `values`."""
    count = int(np.count_nonzero(values == values))
    rank = conformal_rank(count, probability)
    if rank > count:
        return math.inf
    values.partition(rank - 1)
    return float(values[rank - 1])


def _vector(given: ArrayLike, name: str) -> Floats:
    try:
        values = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from None
    if values.ndim != 1:
        raise InputError(f"{name} must be one-dimensional, but its shape is {values.shape}.")
    return values
