"""The unit that a row's offsets are measured in. Fitting and serving must agree on it."""

from typing import TYPE_CHECKING, Any, TypeAlias, overload

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Floats: TypeAlias = "NDArray[np.float64]"
Values: TypeAlias = "float | Floats"


@overload
def unit(scale: float, spread: float, spread_weight: float, floor: float) -> float: ...
@overload
def unit(scale: Floats, spread: Values, spread_weight: Values, floor: Values) -> Floats: ...
@overload
def unit(scale: Values, spread: Floats, spread_weight: Values, floor: Values) -> Floats: ...
def unit(scale: Any, spread: Any, spread_weight: Any, floor: Any) -> Any:
    """Return max(scale + spread_weight * spread, floor), of floats or of arrays. NaN stays NaN.

    Args:
        scale: The symbol's typical error.
        spread: The row's own measure of uncertainty, such as half of its raw band.
        spread_weight: How much of the spread counts.
        floor: The least unit.

    >>> unit(1.0, 4.0, 0.5, 0.1), unit(0.0, 0.0, 0.5, 0.1)
    (3.0, 0.1)
    """
    total = scale + spread_weight * spread
    if isinstance(total, (float, int)):
        return floor if total < floor else total
    return total.clip(floor, None)
