"""The serving formula's operations on one number, for compiled loops. This module is an `ops`."""

from trueband.compiled import compiled


@compiled
def maximum(first: float, second: float) -> float:
    return max(first, second)


@compiled
def where(condition: bool, then: float, otherwise: float) -> float:
    return then if condition else otherwise
