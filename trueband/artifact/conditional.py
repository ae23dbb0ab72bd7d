"""What the default method publishes for one stream, and how a row's parameters are looked up.

`trueband.artifact.formula` turns them into quantiles. Standard library only.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from trueband.artifact.codec import Record
from trueband.artifact.grid import LEVELS, Value

NUDGES = tuple(f"nudge {level}" for level in LEVELS)
RAW_SHARES = tuple(f"raw share {level}" for level in LEVELS)
SEASON = ("season error", "season outcome", "season weight")


class Effect(NamedTuple):
    """What a term adds to the log scale, to the shift, and to the log odds of a zero."""

    scale: Value = 0.0
    shift: Value = 0.0
    odds: Value = 0.0


@dataclass(frozen=True, kw_only=True)
class Newcomer(Record):
    """The residuals of a series that has none yet, from a size that its forecast gives.

    Its unit is `factor * max(size, least) ** power`, and `shape` is in that unit, on the grid.
    """

    least: float
    power: float
    factor: float
    shape: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Number(Record):
    """A numeric feature. With v = clip((value - mean) / deviation, -3, 3), its effect is
    `slope * v + bend * (abs(v) - distance)`, and nothing where the value is missing.

    `slope` and `bend` are each an `Effect`.
    """

    mean: float
    deviation: float
    distance: float
    slope: tuple[float, ...] = (0.0, 0.0, 0.0)
    bend: tuple[float, ...] = (0.0, 0.0, 0.0)


@dataclass(frozen=True, kw_only=True)
class Conditional(Record):
    """A stream's distribution as a function of each row. docs/adaptive.md has the equations.

    In each table of effects, a value that is missing or not listed has none: that is the average.

    Attributes:
        band_coverage: The coverage that a row's `lower` and `upper` are taken to claim.
        shape: The quantiles of the scaled residual, on the grid.
        by_size, by_spread: For a series with no unit. The second is for rows with a raw spread.
        scale, shift, odds: The coefficients of the terms that read the row, by name. The others
            are summed in the symbol's state. `odds` is None unless zeros are modelled apart.
        scale_unit: The usual ratio of a row's `scale` to its unit.
        calendar: For "hour" (0 to 23), "weekday" (0 is Monday) or "month" (1 to 12) of the
            target's local clock, each value's `Effect`.
        regimes, categories, numbers: The effects of `regime` and of the features.
        blends: Whether a row's raw quantiles are mixed in, by its symbol's RAW_SHARES.
        widen_only: No quantile is served nearer to the middle than the raw one.
        stretch: The log of the factor on every width.
        columns, symbols, unseen: The names in a symbol's state, their values for each known
            symbol, and those for any other. A `unit` of 0 marks a newcomer.
        season, seasons: The part of the clock that symbols remember, and by symbol and value of
            it, the three numbers of SEASON. They are 0 where not listed.
    """

    band_coverage: float
    shape: tuple[float, ...]
    by_size: Newcomer
    by_spread: Newcomer | None = None
    scale: dict[str, float] = field(default_factory=dict)
    shift: dict[str, float] = field(default_factory=dict)
    odds: dict[str, float] | None = None
    scale_unit: float | None = None
    calendar: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    regimes: dict[str, list[float]] = field(default_factory=dict)
    categories: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    numbers: Mapping[str, Number] = field(default_factory=dict)
    blends: bool = False
    widen_only: bool = False
    stretch: float = 0.0
    columns: tuple[str, ...] = ()
    symbols: dict[str, list[float]] = field(default_factory=dict)
    unseen: tuple[float, ...] = ()
    season: str | None = None
    seasons: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    @property
    def reads_clock(self) -> bool:
        """Whether a row's quantiles depend on the time that it is for."""
        return bool(self.calendar or self.season)

    def state(self, symbol: str | None, clock: datetime | None) -> dict[str, float]:
        """Look up a symbol's state by name, with its season at the target's local time."""
        name = symbol or ""
        state = dict(zip(self.columns, self.symbols.get(name, self.unseen), strict=True))
        season = None
        if self.season and clock is not None:
            season = self.seasons.get(name, {}).get(_slot(self.season, clock))
        return state | dict(zip(SEASON, season or (0.0, 0.0, 0.0), strict=True))

    def effects(
        self, clock: datetime | None, regime: str | None, features: Mapping[str, object]
    ) -> list[tuple[str, Effect]]:
        """Look up a row's effects, each with the part of the width that it belongs to."""
        found = [("regime", self.regimes.get(regime or ""))]
        for name, table in self.categories.items():
            value = features.get(name)
            found.append((f"feature {name}", table.get(value) if isinstance(value, str) else None))
        if clock is not None:
            found += [
                ("calendar", it.get(_slot(name, clock))) for name, it in self.calendar.items()
            ]
        return [(part, Effect(*effect)) for part, effect in found if effect]


def _slot(name: str, clock: datetime) -> str:
    return str(clock.weekday() if name == "weekday" else getattr(clock, name))
