"""What an outcome can be, as far as the settings declare it."""

import math
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator


class Limits(NamedTuple):
    """The declared floor, cap and wholeness. None is left to the data, and infinity is no bound."""

    floor: float | None = None
    cap: float | None = None
    integer: bool | None = None


def _bound(given: object, unbounded: float) -> object:
    """Spell "no bound" as `none`, since JSON has no infinity."""
    if given is None or str(given).strip().lower() == "none":
        return None if given is None else "none"
    try:
        number = float(str(given))
    except ValueError:
        number = math.nan
    if number != unbounded and not math.isfinite(number):
        raise ValueError(f'{given!r} is not a bound. Give a number, or "none" for no bound.')
    return "none" if number == unbounded else number


Floor = Annotated[float | Literal["none"] | None, BeforeValidator(lambda it: _bound(it, -math.inf))]
Cap = Annotated[float | Literal["none"] | None, BeforeValidator(lambda it: _bound(it, math.inf))]
