"""The default method's formula for one stream, as one Python function with no calls in it.

Evaluated step by step, the formula makes some 500 calls for a row, which take most of the time.
So it is evaluated once on expressions, as for SQL, and their text is compiled. That text holds
only the formula's own names and the stream's numbers: no name from an artifact or a request.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trueband.artifact import formula
from trueband.artifact.conditional import NUDGES, Conditional, Effect
from trueband.artifact.grid import LEVELS, Value, interpolate
from trueband.artifact.ops import SCALARS, Ops
from trueband.artifact.terms import Inputs, Row
from trueband.serving.expressions import Expression, Named, Symbolic, write

_PYTHON = Symbolic(
    log="log({})",
    exp="exp({})",
    abs="abs({})",
    floor="({} // 1)",
    maximum="({1} if {1} > {0} else {0})",
    clip="({1} if {0} < {1} else {2} if {0} > {2} else {0})",
    missing="({0} != {0})",
    where="({1} if {0} else {2})",
    sort="sorted([{}])",
)
# Compiling takes as long as some 40 rows do without it, and a path asks each stream for only one.
UNCOMPILED = 20  # rows
_ARGUMENTS = "centre, raw, scale, numbers, state, effect, floor, cap"
_STATE = Named(lambda name: Expression(f"state[{name!r}]"))


class Formula:
    """Gives what `trueband.artifact.formula.distribution` does on floats, several times as fast."""

    def __init__(self, model: Conditional) -> None:
        self.model = model
        self._functions: dict[bool, Callable[..., list[float]]] = {}  # by whether a row has `raw`
        self._uses = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, (self.model,)

    def quantiles(
        self,
        row: Row,
        state: Mapping[str, float],
        effects: Sequence[tuple[str, Effect]],
        floor: float,
        cap: float,
    ) -> list[float]:
        """Return a row's quantiles on the grid. It has each of the model's `numbers`, in order."""
        scale = shift = odds = 0.0
        for _, effect in effects:
            scale, shift, odds = scale + effect.scale, shift + effect.shift, odds + effect.odds
        numbers, total = tuple(row.numbers.values()), (scale, shift, odds)
        if (function := self._functions.get(row.has_raw)) is None:
            self._uses += 1
            if self._uses <= UNCOMPILED:
                # Only the compiled text skips a branch that is not taken, where this may overflow.
                with suppress(ArithmeticError, ValueError):
                    return _evaluated(SCALARS, self.model, row, state, total, floor, cap)
            function = self._functions[row.has_raw] = _compiled(self.model, row.has_raw)
        return function(row.centre, row.raw, row.scale, numbers, state, total, floor, cap)

    def shortcut(
        self,
        symbol: str | None,
        regime: str | None,
        levels: Sequence[float],
        limits: Sequence[float],
    ) -> "Shortcut | None":
        """Prepare a symbol's bands between two `levels`, if a prediction is all that they need."""
        model, state = self.model, self.model.state(symbol, None)
        reads_more = model.reads_clock or model.numbers or model.categories
        if reads_more or model.odds is not None or model.widen_only or not state["unit"] > 0:
            return None
        shape = formula.bounded(SCALARS, model.shape, -math.inf, math.inf)
        nudges = [state[name] for name in NUDGES]
        tracked = formula.tracked(SCALARS, shape, model.stretch, nudges, -math.inf, math.inf)
        effect = next((it for _, it in model.effects(None, regime, {})), Effect())
        place, reads_centre = self._placement
        ends = shape[0], shape[-1], *(interpolate(tracked, level) for level in levels)
        fixed = None if reads_centre else place(0.0, state, effect)
        return Shortcut(place, state, effect, fixed, (*ends, *limits[:2]))

    @cached_property
    def _placement(self) -> tuple[Callable[..., list[float]], bool]:
        """The scale and shift of a known symbol's prediction, and whether they depend on it."""
        inputs = Inputs(_PYTHON, self.model, Row(centre=Expression("centre")), _STATE, known=True)
        if not self.model.by_size.power:
            inputs.first_unit = self.model.by_size.factor
        placed = formula.placement(inputs, [("all", Effect(*_items("effect", 3)))])
        return _function("centre, state, effect", [placed.scale, placed.shift])


@dataclass(slots=True)
class Shortcut:
    """One symbol's bands, for rows that give only a prediction.

    Off the outcome's bounds, the trackers move with the scale and the shift. So they are applied
    to the shape once, and a row needs only its own scale and shift, if even those.
    """

    place: Callable[..., list[float]]
    state: Mapping[str, float]
    effect: Effect
    fixed: list[float] | None  # the scale and the shift, where no prediction moves them
    numbers: tuple[float, ...]  # the shape's two ends, the band's in the same unit, floor and cap

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy makes its own, as compiled code does not pickle

    def band(self, centre: float) -> tuple[float, float] | None:
        """Return the two bounds, or None if some quantile would reach the outcome's own."""
        scale, shift = self.fixed or self.place(centre, self.state, self.effect)
        least, most, lower, upper, floor, cap = self.numbers
        if floor < centre + scale * (shift + least) and centre + scale * (shift + most) < cap:
            return centre + scale * (shift + lower), centre + scale * (shift + upper)
        return None


def _items(name: str, count: int) -> list[Expression]:
    return [Expression(f"{name}[{place}]") for place in range(count)]


def _compiled(model: Conditional, has_raw: bool) -> Callable[..., list[float]]:
    row = Row(
        centre=Expression("centre"),
        raw=_items("raw", len(LEVELS)) if has_raw else None,
        has_raw=has_raw,
        scale=Expression("scale"),
        numbers=dict(zip(model.numbers, _items("numbers", len(model.numbers)), strict=True)),
    )
    bounds = map(Expression, ("floor", "cap"))
    quantiles = _evaluated(_PYTHON, model, row, _STATE, _items("effect", 3), *bounds)
    return _function(_ARGUMENTS, quantiles)[0]


def _evaluated(
    ops: Ops,
    model: Conditional,
    row: Row,
    state: Mapping[str, Value],
    effect: Sequence[Value],
    *bounds: Value,
) -> list[Value]:
    found = formula.distribution(ops, model, row, state, [("all", Effect(*effect))], *bounds)
    return list(found.quantiles)


def _function(
    arguments: str, values: Sequence[Expression]
) -> tuple[Callable[..., list[float]], bool]:
    """Compile a function that lists these values. Also say whether any reads the centre."""
    written = write({str(place): value for place, value in enumerate(values)})
    lines = [f"{name} = {text}" for step in written.steps for name, text in step.items()]
    lines.append(f"return [{', '.join(written.outputs.values())}]")
    names: dict[str, Any] = {"log": math.log, "exp": math.exp}
    exec("\n    ".join([f"def values({arguments}):", *lines]), names)
    return names["values"], "centre" in written.leaves
