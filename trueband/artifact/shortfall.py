"""Expected shortfall: the mean of a distribution's quantiles beyond a level.

With Q the quantile function and F the CDF, for a level p of at most a half:

    shortfall(p) = (1 / p) * integral of Q from 0 to p = Q(p) - (1 / p) * integral of F up to Q(p)

Between two kept levels Q is linear in the logit, so F is a logistic curve, whose integral is
log(1 + exp(logit)). For whole numbers the integral is a sum over the halves between them.
A value is a float, an array or a SQL expression. Standard library only.
"""

from collections.abc import Sequence
from itertools import pairwise

from trueband.artifact.grid import Value, finish, interpolate, logit
from trueband.artifact.ops import Ops

NEGLIGIBLE = 1e-14  # the share of a tail that is left out, so that its last piece has an end
TERMS = 5  # of a sum that are added one by one. The rest then err by under 1e-7 of the first


def shortfall(
    ops: Ops,
    quantiles: Sequence[Value],
    level: float,
    levels: tuple[float, ...],
    limits: tuple[Value, Value, Value],
) -> Value:
    """Return the mean below the quantile at `level`, or above it if `level` is over a half.

    Args:
        ops: The arithmetic.
        quantiles, levels: The distribution, as `grid.interpolate` reads it.
        limits: The outcome's floor, its cap, and whether it is whole, as in `grid.finish`.

    >>> from trueband.artifact.ops import SCALARS
    >>> round(shortfall(SCALARS, [-1.0, 1.0], 0.9, (0.1, 0.9), (-9e9, 9e9, False)), 4)
    1.4795
    """
    side = 1 if level <= 0.5 else -1
    if side < 0:  # an upper tail is the lower tail of the negated outcome
        level, levels = round(1 - level, 15), tuple(round(1 - it, 15) for it in reversed(levels))
        quantiles = [-quantiles[place] for place in reversed(range(len(levels)))]
    start = NEGLIGIBLE * min(level, levels[0])
    knots = [start, *(it for it in levels if it < level), level]
    values = [interpolate(quantiles, it, levels) for it in knots]
    served = [side * finish(ops, side * it, *limits) for it in values]
    area = 0.0
    for ends, free, bounded in zip(*map(pairwise, (knots, values, served)), strict=True):
        area = area + _area(ops, ends, free, bounded, limits[2])
    return side * (served[-1] - area / level)


def _area(
    ops: Ops,
    levels: tuple[float, float],
    values: tuple[Value, Value],
    served: tuple[Value, Value],
    integer: Value,
) -> Value:
    """Integrate F between two served quantiles, whose `values` are before bounds and rounding."""
    first, last = map(logit, levels)
    rise, (low, high) = values[1] - values[0], served
    slope = ops.where(rise > 0, rise, 1.0) / (last - first)  # of Q, in the logit

    def chance(value: Value) -> Value:
        odds = ops.exp(ops.clip(last + (value - values[1]) / slope, -700, 30))
        return odds / (1 + odds)

    def integral(chance: Value) -> Value:
        # The series is for where 1 - chance would lose the digits.
        return slope * ops.where(chance < 1e-5, chance * (1 + chance / 2), -ops.log(1 - chance))

    area = integral(chance(high)) - integral(chance(low))
    if integer is not False:

        def summed(chance: Value) -> Value:
            """Euler and Maclaurin's sum of F at all the halves below a whole number."""
            step, density = 1 / slope, chance * (1 - chance)
            third = density * (1 - 6 * density) * step * step * step
            return integral(chance) - density * step / 24 + third * (7 / 5760)

        rest = summed(chance(high - TERMS)) - summed(chance(low))
        total = ops.where(high - low > TERMS, rest, 0.0)
        for term in range(TERMS):
            total = total + ops.where(high - low > term, chance(high - term - 0.5), 0.0)
        area = ops.where(integer, total, area)
    return ops.where(high > low, area, 0.0)
