"""What a method serves on one date: all that an artifact holds of a stream."""

from dataclasses import dataclass

from trueband.conformal.arrays import Bools, Floats, Ints


@dataclass(eq=False, kw_only=True)
class Offsets:
    """The offsets in effect from one date on, with symbols and groups as numbers.

    A row's band is [low - unit * values[level, group, 0], high + unit * values[level, group, 1]],
    where low and high are its anchor, and its unit comes from its symbol's `scale` and its spread.
    """

    values: Floats  # levels by groups by tails
    active: Bools  # the groups with offsets of their own; any other gets the pool's
    saturated: Bools  # levels by groups: the method wanted more than its scores could give
    scale: Floats  # for each symbol
    seen: Bools  # the symbols that the artifact lists; any other must have symbol 0's values
    spread: Floats | None = None  # for each symbol's rows that give none
    regime: Ints | None = None  # likewise
    spread_weight: float = 0.0
    floor: float = 0.0
