"""What a forecast is answered with: a band, a whole distribution, or a set of classes."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import exp, floor, inf
from typing import Any, NamedTuple

from trueband.artifact.grid import finish, interpolate, is_extrapolated, logit, tails
from trueband.artifact.ops import SCALARS
from trueband.artifact.shortfall import shortfall
from trueband.errors import InputError
from trueband.serving.fields import OVERFLOW, fraction, number


class Band(NamedTuple):
    """One calibrated band, the version that made it, and its flags.

    Attributes:
        fallback: The symbol or group was unseen, or the row lacks a time, regime or feature that
            the stream reads. Pooled values were used, so the band holds on average.
        stale: The stream is past the time by which it should have been replaced.
        collapsed: The bounds would have crossed, so both are their midpoint.
        saturated: The method asked for more than its past scores could give.
        widened: A manual widening is in force.
        confidence: The size of the prediction over the band's half-width.
        selected: Whether that is among the `top_share` highest. None without that setting.
        out_of_range: The prediction or a raw bound is far beyond the stream's past forecasts
            and outcomes, as a price sent for a return would be.
        provisional: The stream or the symbol has few outcomes so far.
    """

    lower: float
    upper: float
    version: int | None
    fallback: bool
    stale: bool
    collapsed: bool
    saturated: bool
    widened: bool
    confidence: float
    selected: bool | None
    out_of_range: bool
    provisional: bool


class PathBands(list[Band]):
    """A band for each horizon, shortest first, such that the outcomes stay inside all of them.

    Attributes:
        horizons: The horizon of each band.
        coverage: The chance that the whole path stays inside.
        band_coverage: The chance for each band by itself.
    """

    def __init__(
        self, bands: Sequence[Band], horizons: Sequence[str], coverage: float, band_coverage: float
    ) -> None:
        super().__init__(bands)
        self.horizons, self.coverage, self.band_coverage = horizons, coverage, band_coverage

    @property
    def lower(self) -> list[float]:
        """Each band's lower bound."""
        return [band.lower for band in self]

    @property
    def upper(self) -> list[float]:
        """Each band's upper bound."""
        return [band.upper for band in self]


class ClassSet(NamedTuple):
    """The classes that cannot be ruled out at the coverage. There may be none."""

    classes: tuple[str, ...]
    version: int | None
    fallback: bool
    stale: bool
    saturated: bool


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """One forecast's calibrated distribution. Its flags mean what they do on a `Band`.

    Its quantiles never cross, lie inside the outcome's bounds, and are whole if outcomes are.
    """

    version: int | None
    fallback: bool
    stale: bool
    saturated: bool
    widened: bool
    out_of_range: bool
    provisional: bool
    # The quantile at each level, before it is bounded and rounded. See `trueband.artifact.grid`.
    _levels: tuple[float, ...] = field(repr=False)
    _values: Sequence[float] = field(repr=False)
    _limits: tuple[float, float, bool] = field(repr=False)
    _centre: float = field(repr=False)
    _thresholds: Mapping[float, float | None] = field(repr=False)  # by target coverage
    _rows: float = field(default=inf, repr=False)  # that it was fitted on

    def quantile(self, level: float) -> float:
        """Return the value that the outcome stays at or below with probability `level`."""
        value = interpolate(self._values, fraction(level, "level"), self._levels)
        if not abs(value) < inf:
            raise InputError(OVERFLOW)
        return float(finish(SCALARS, value, *self._limits))

    def shortfall(self, level: float) -> float:
        """Return the expected shortfall: the mean outcome beyond the quantile at `level`.

        That is the mean of the lowest 2.5% for 0.025, and of the highest 2.5% for 0.975. A level of
        0.5 gives the lower half's. It need not be whole where outcomes are.
        """
        level = fraction(level, "level")
        value = shortfall(SCALARS, self._values, level, self._levels, self._limits)
        if not abs(value) < inf:
            raise InputError(OVERFLOW)
        return float(value)

    def extrapolated(self, level: float) -> bool:
        """Whether the quantile and the shortfall at `level` rest on the assumed, exponential tail.

        They do beyond 0.1% and 99.9%, and where the fit had under three outcomes beyond the level.
        """
        return bool(is_extrapolated(fraction(level, "level"), self._rows))

    def cdf(self, value: float) -> float:
        """Return the probability that the outcome is at most `value`, with any tie included."""
        value = value if value in (-inf, inf) else number(value, "value")
        low, high, integer = self._limits
        if value >= high or value < low or value == -inf:
            return float(value >= high)
        values = self._values
        if integer:  # a quantile rounds to at most `value` while it is under the next half
            value = floor(value) + 0.5
        below = (bisect_left if integer else bisect_right)(values, value)
        right = min(max(below, 1), len(values) - 1)
        rise = values[right] - values[right - 1]
        if not rise:  # beyond a flat end
            return float(below > 0)
        start, end = logit(self._levels[right - 1]), logit(self._levels[right])
        odds = start + (value - values[right - 1]) / rise * (end - start)
        return 1 / (1 + exp(-odds)) if odds > -700 else 0.0

    def band(self, coverage: float | None = None) -> Band:
        """Return the band with equal tails at any coverage. By default, the stream's first."""
        wanted = fraction(
            next(iter(self._thresholds)) if coverage is None else coverage, "coverage"
        )
        lower, upper = map(self.quantile, tails(wanted))
        confidence = abs(self._centre) / ((upper - lower) / 2) if upper > lower else 0.0
        threshold = self._thresholds.get(wanted)
        flags: dict[str, Any] = {it: getattr(self, it) for it in Band._fields if hasattr(self, it)}
        selected = None if threshold is None else confidence >= threshold
        return Band(
            lower, upper, collapsed=False, confidence=confidence, selected=selected, **flags
        )

    def lower_bound(self, coverage: float) -> float:
        """Return the one-sided bound that the outcome stays at or above, as a value at risk."""
        return self.quantile(1 - fraction(coverage, "coverage"))

    def upper_bound(self, coverage: float) -> float:
        """Return the one-sided bound that the outcome stays at or below, as a stock level."""
        return self.quantile(fraction(coverage, "coverage"))
