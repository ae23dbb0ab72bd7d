"""Splits the width of one band into named parts, by following the steps that serve it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import exp, log
from typing import Any, NamedTuple

from trueband.artifact import formula
from trueband.artifact.conditional import NUDGES, RAW_SHARES, Conditional, Effect
from trueband.artifact.features import PREFIX
from trueband.artifact.grid import finish, interpolate
from trueband.artifact.ops import SCALARS
from trueband.artifact.rule import unit
from trueband.artifact.terms import Row
from trueband.inputs.names import quantile_columns
from trueband.serving import row as one_row
from trueband.serving.compiled import Formula
from trueband.serving.rules import Rule

Step = tuple[str, float]  # a part's name, and the width once it has been applied
_NO_CHANGE = 1e-11  # as a share of the width


class Part(NamedTuple):
    """One part of a width. The width is the product of the factors, and the sum of what they add.

    The first part's factor is its own size. A part that widens a band of no width has no factor.
    """

    name: str
    factor: float | None
    adds: float


def width_steps(rule: Rule, request: Mapping[str, Any], widened: bool) -> list[Step]:
    """Follow a band's width from the stream's fit to what a caller gets.

    Args:
        rule: Of the forecast's stream, symbol, regime and coverage.
        request: The forecast's fields that have a value, under the reader's names.
        widened: Whether the version's widening was in force.
    """
    forecast = one_row.Forecast(
        prediction=request.get("prediction"),
        lower=request.get("lower"),
        upper=request.get("upper"),
        quantiles={level: request[name] for name, level in quantile_columns(request).items()},
        features={name: request.get(PREFIX + name) for name in rule.features},
    )
    scale, times = request.get("scale"), (request.get("time"), request.get("target_time"))
    if model := rule.stream.fit.conditional:
        traced = _Traced(model, rule.tails)
        grid = one_row.conditional_quantiles(rule, traced, forecast, scale, *times).values
        steps, (low, high) = traced.steps, (interpolate(grid, level) for level in rule.tails)
    else:
        steps, low, high = _offset_steps(rule, forecast, scale)
    if low > high:
        low = high = (low + high) / 2
        steps.append(("crossed bounds", 0.0))
    if widened:
        extra = (rule.widen_by - 1) * (high - low) / 2
        low, high = low - extra, high + extra
        steps.append(("widening", high - low))
    floor, cap, integer = rule.limits
    for name, whole in (("bounds", False), ("rounding", integer)):
        low, high = (finish(SCALARS, it, floor, cap, whole) for it in (low, high))
        steps.append((name, high - low))
    return steps


def parts_of(steps: Sequence[Step]) -> list[Part]:
    """Turn steps into parts. Those that change nothing go, and those of one name are joined."""
    (first, width), parts = steps[0], dict[str, Part]()
    parts[first] = Part(first, width, width)
    for name, after in steps[1:]:
        if abs(after - width) > _NO_CHANGE * abs(width):
            _, factor, adds = parts.get(name, Part(name, 1.0, 0.0))
            joined = factor * after / width if width and factor is not None else None
            parts[name], width = Part(name, joined, adds + after - width), after
    return list(parts.values())


def multiplies(parts: Sequence[Part]) -> bool:
    """Whether parts are best read as factors. Offsets from a raw band are read as a sum."""
    return parts[0].name != "raw band" and all((it.factor or 0) > 0 for it in parts)


def largest_change(now: Sequence[Part], before: Sequence[Part]) -> str | None:
    """Name the part that moved the width most, if any moved. It moved the way the width did."""
    as_factors, moves = multiplies(now) and multiplies(before), dict[str, float]()
    for sign, parts in ((1, now), (-1, before)):
        for part in parts:
            size = log(part.factor or 1) if as_factors else part.adds
            moves[part.name] = moves.get(part.name, 0.0) + sign * size
    way = 1 if sum(moves.values()) >= 0 else -1
    name = max(moves, key=lambda it: way * moves[it])
    least = _NO_CHANGE * (1 if as_factors else sum(abs(it.adds) for it in now))
    return name if abs(moves[name]) > least else None


def _offset_steps(
    rule: Rule, forecast: one_row.Forecast, scale: float | None
) -> tuple[list[Step], float, float]:
    """The steps of a method that serves offsets, and the bounds that they lead to."""
    prediction, lower, upper, _, _ = forecast
    own, fit = one_row.row_unit(rule, lower, upper, scale), rule.stream.fit
    low = high = prediction or 0.0
    if rule.anchor != "prediction":
        low, high = one_row.raw_anchors(rule, lower, upper)
    steps = [("raw band", high - low)]
    if rule.anchor != "band":
        usual = unit(rule.scale, rule.spread, rule.spread_weight, rule.floor)
        steps = [("unit", usual), ("scale" if rule.spread_from == "scale" else "raw spread", own)]
    coverage = rule.tails[1] - rule.tails[0]
    pooled = min(fit.levels, key=lambda it: abs(it.coverage - coverage)).pooled
    steps.append(("offset", high - low + own * (pooled.lower + pooled.upper)))
    low, high = low - own * rule.lower, high + own * rule.upper
    return [*steps, ("group", high - low)], low, high


class _Traced(Formula):
    """The default method's formula, which also keeps the steps of the last band's width."""

    def __init__(self, model: Conditional, tails: tuple[float, float]) -> None:
        super().__init__(model)
        self.tails, self.steps = tails, list[Step]()

    def quantiles(
        self,
        row: Row,
        state: Mapping[str, float],
        effects: Sequence[tuple[str, Effect]],
        floor: float,
        cap: float,
    ) -> list[float]:
        model = self.model
        plain = formula.modelled(SCALARS, replace(model, odds=None), row, state, effects)
        self.steps = list(self._scale_steps(plain))
        grid = formula.modelled(SCALARS, model, row, state, effects).quantiles
        self._step("chance of a zero", grid)
        if model.blends and row.raw is not None:
            shares = [state[name] for name in RAW_SHARES]
            grid = self._step("raw quantiles", formula.blended(SCALARS, grid, row, shares))
        grid = self._step("bounds", formula.bounded(SCALARS, grid, floor, cap))
        nudges = [state[name] for name in NUDGES]
        for name, moves in (("stream's misses", [0.0] * len(nudges)), ("tails' misses", nudges)):
            self._step(name, formula.tracked(SCALARS, grid, model.stretch, moves, floor, cap))
        whole = formula.distribution(SCALARS, model, row, state, effects, floor, cap)
        return list(self._step("widen only", whole.quantiles))

    def _scale_steps(self, plain: formula.Distribution) -> Iterator[Step]:
        yield "unit" if plain.known else "newcomer's unit", plain.unit
        if plain.known:
            width = plain.unit * self._width(self.model.shape)
            yield "shape", width
            for name, part in plain.parts.items():
                yield name, (width := width * exp(part))
        yield "scale limit" if plain.known else "shape", self._width(plain.quantiles)

    def _step(self, name: str, grid: Sequence[float]) -> Sequence[float]:
        self.steps.append((name, self._width(grid)))
        return grid

    def _width(self, grid: Sequence[float]) -> float:
        return float(interpolate(grid, self.tails[1]) - interpolate(grid, self.tails[0]))
