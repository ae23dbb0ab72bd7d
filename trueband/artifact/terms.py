"""The default method's terms that read a row. The fit and the serving formula both use them.

m is the row's centre, w half of its raw 80% width, and u its unit. L(a, b) is log(a / b), within 4.
Standard library only.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from trueband.artifact.conditional import Conditional, Newcomer, Number
from trueband.artifact.grid import LEVELS, Value, interpolate, tails
from trueband.artifact.ops import Grid, Ops

LOW, MIDDLE, HIGH = map(LEVELS.index, (0.1, 0.5, 0.9))
LARGEST_RATIO = 4  # in logs
LARGEST_FEATURE = 3  # in standard deviations


class Row(NamedTuple):
    """What a forecast says, or many at once.

    Attributes:
        centre: The prediction, or without one the raw median.
        raw: From `raw_grid`. None if no row has any.
        has_raw: Whether this row has. Where not, `raw` may hold anything.
        scale: The row's `scale`, or 0.
        numbers: Numeric features by name. Any may be missing, or left out.
    """

    centre: Value
    raw: Grid | None = None
    has_raw: Value = False
    scale: Value = 0.0
    numbers: Mapping[str, Value] = {}


def raw_points(
    quantiles: Mapping[float, Value], band: tuple[Value, Value] | None, coverage: float
) -> dict[float, Value]:
    """Choose a row's raw quantiles: those that it gives, if two or more, or else its band."""
    if len(quantiles) > 1 or band is None:
        return dict(quantiles)
    return dict(zip(tails(coverage), band, strict=True)) | dict(quantiles)


def raw_grid(ops: Ops, points: Mapping[float, Value], prediction: Value | None) -> Grid | None:
    """Uncross a row's `raw_points` and carry them to the grid. None if there are under two.

    The prediction, if there is one, stands in for a median that is not given.
    """
    if prediction is not None:
        points = {0.5: prediction, **points}
    if len(points) < 2:
        return None
    levels = tuple(sorted(points))
    values: Sequence[Value] = ops.sort(ops.grid([points[level] for level in levels]))
    return ops.grid([interpolate(values, level, levels) for level in LEVELS])


def raw_spread(ops: Ops, row: Row) -> Value:
    """Return w, or 0 for a row with no raw quantiles."""
    return 0.0 if row.raw is None else ops.where(row.has_raw, (row.raw[HIGH] - row.raw[LOW]) / 2, 0)


def newcomer_unit(ops: Ops, newcomer: Newcomer, size: Value) -> Value:
    """Return the usual residual of a forecast of this size."""
    return newcomer.factor * ops.exp(newcomer.power * ops.log(ops.maximum(size, newcomer.least)))


def number_terms(ops: Ops, number: Number, value: Value) -> tuple[Value, Value]:
    """Return what a numeric feature's `slope` and `bend` multiply."""
    missing = ops.missing(value)
    score = ops.clip((value - number.mean) / number.deviation, -LARGEST_FEATURE, LARGEST_FEATURE)
    return ops.where(missing, 0, score), ops.where(missing, 0, ops.abs(score) - number.distance)


class Inputs:
    """A row beside its symbol's state: all that a term may read.

    With `known`, the caller vouches that the symbol is no newcomer.
    """

    def __init__(
        self,
        ops: Ops,
        model: Conditional,
        row: Row,
        state: Mapping[str, Value],
        known: bool = False,
    ) -> None:
        self.ops, self.model, self.row, self.state = ops, model, row, state
        self.size, self.spread = ops.abs(row.centre), raw_spread(ops, row)
        self.first_unit = newcomer_unit(ops, model.by_size, self.size)
        if model.by_spread is not None:
            by_spread = newcomer_unit(ops, model.by_spread, self.spread)
            self.first_unit = ops.where(self.spread > 0, by_spread, self.first_unit)
        self.known = known or state["unit"] > 0
        self.unit = ops.where(self.known, state["unit"], self.first_unit)
        self.pad = 0.3 * self.unit  # keeps a ratio of sizes steady where forecasts are near 0

    def log_ratio(self, above: Value, below: Value) -> Value:
        """Return L(above, below), of two positive values."""
        return self.ops.clip(self.ops.log(above / below), -LARGEST_RATIO, LARGEST_RATIO)

    def size_over(self, usual: Value) -> Value:
        return self.log_ratio(self.size + self.pad, usual + self.pad)

    def spread_over(self, usual: Value) -> Value:
        """Return L(w + 0.1 u, usual). A row with no w is taken to have its series' usual one."""
        spread = self.ops.where(self.row.has_raw, self.spread, self.state["medium spread"])
        return self.log_ratio(spread + 0.1 * self.unit, usual)

    def given_scale(self) -> Value:
        usual, given = self.unit * self.model.scale_unit, self.row.scale
        return self.log_ratio(self.ops.where(given > 0, given, usual), usual)

    def lead_error(self, speed: str) -> Value:
        """Return the error of the symbol's shortest horizon, carried to this forecast's size."""
        error, size = self.state[f"lead {speed} error"], self.state[f"lead {speed} size"]
        return error * (self.size + self.pad) / (size + self.pad)

    def gap_to(self, name: str) -> Value:
        return self.state[name] - self.row.centre

    def skew(self) -> Value:
        raw, centre = self.row.raw, self.row.centre
        if raw is None:
            return 0.0
        return self.ops.where(self.row.has_raw, raw[HIGH] + raw[LOW] - 2 * centre, 0)


Term = Callable[[Inputs], Value]

# Terms of the log scale and of the odds of a zero, under the part of the width that they make.
SCALE_PARTS: dict[str, dict[str, Term]] = {
    "short history": {"newcomer": lambda x: x.state["youth"] * x.log_ratio(x.first_unit, x.unit)},
    "forecast size": {
        "size": lambda x: x.size_over(0),
        "size over slow": lambda x: x.size_over(x.state["slow size"]),
        "size over medium": lambda x: x.size_over(x.state["medium size"]),
    },
    "raw spread": {
        "spread": lambda x: x.spread_over(x.unit),
        "spread over medium": lambda x: x.spread_over(x.state["medium spread"] + 0.1 * x.unit),
        "no spread": lambda x: x.ops.where(x.row.has_raw, 0.0, 1.0),
    },
    "scale": {"scale": Inputs.given_scale},
}
SCALE_TERMS = {name: term for terms in SCALE_PARTS.values() for name, term in terms.items()}

# Terms of the shift, in the outcome's unit: guesses at the next residual.
ERROR_TERMS: dict[str, Term] = {
    "fast error": lambda x: x.state["fast error"],
    "medium error": lambda x: x.state["medium error"],
    "slow error": lambda x: x.state["slow error"],
    "lead newest error": lambda x: x.lead_error("newest"),
    "lead fast error": lambda x: x.lead_error("fast"),
    "lead medium error": lambda x: x.lead_error("medium"),
    "season error": lambda x: x.state["season weight"] * x.state["season error"],
}
FORECAST_TERMS: dict[str, Term] = {
    "forecast": lambda x: x.row.centre,
    "newest outcome": lambda x: x.gap_to("lead newest outcome"),
    "fast outcome": lambda x: x.gap_to("lead fast outcome"),
    "medium outcome": lambda x: x.gap_to("medium outcome"),
    "slow outcome": lambda x: x.gap_to("slow outcome"),
    "season outcome": lambda x: x.state["season weight"] * x.gap_to("season outcome"),
    "trend": lambda x: x.state["lead newest outcome"] - x.state["lead fast outcome"],
    "panel growth": lambda x: x.state["panel growth"] * x.size,
    "panel newest miss": lambda x: x.state["panel newest miss"] * x.size,
    "panel fast miss": lambda x: x.state["panel fast miss"] * x.size,
}
SHIFT_TERMS: dict[str, Term] = ERROR_TERMS | FORECAST_TERMS | {"raw skew": Inputs.skew}
