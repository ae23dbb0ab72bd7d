"""The default method's formula for one stream, as one Python function with no calls in it.

Evaluated step by step, the formula makes some 500 calls for a row, which take most of the time.
So it is evaluated once on expressions, as for SQL, and their text is compiled. That text holds
only the formula's own names and the stream's numbers: no name from an artifact or a request.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trueband.artifact import formula
from trueband.artifact.conditional import Conditional, Effect
from trueband.artifact.grid import LEVELS
from trueband.artifact.terms import Row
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
_ARGUMENTS = "centre, raw, scale, numbers, state, effect, floor, cap"


class Formula:
    """Gives what `trueband.artifact.formula.distribution` does on floats, several times as fast."""

    def __init__(self, model: Conditional) -> None:
        self.model = model
        self._functions: dict[bool, Callable[..., list[float]]] = {}  # by whether a row has `raw`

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
        if row.has_raw not in self._functions:
            self._functions[row.has_raw] = _compiled(self.model, row.has_raw)
        scale = shift = odds = 0.0
        for _, effect in effects:
            scale, shift, odds = scale + effect.scale, shift + effect.shift, odds + effect.odds
        numbers, total = tuple(row.numbers.values()), (scale, shift, odds)
        function = self._functions[row.has_raw]
        return function(row.centre, row.raw, row.scale, numbers, state, total, floor, cap)


def _compiled(model: Conditional, has_raw: bool) -> Callable[..., list[float]]:
    def items(name: str, count: int) -> list[Expression]:
        return [Expression(f"{name}[{place}]") for place in range(count)]

    row = Row(
        centre=Expression("centre"),
        raw=items("raw", len(LEVELS)) if has_raw else None,
        has_raw=has_raw,
        scale=Expression("scale"),
        numbers=dict(zip(model.numbers, items("numbers", len(model.numbers)), strict=True)),
    )
    state = Named(lambda name: Expression(f"state[{name!r}]"))
    effects, bounds = [("all", Effect(*items("effect", 3)))], map(Expression, ("floor", "cap"))
    quantiles = formula.distribution(_PYTHON, model, row, state, effects, *bounds).quantiles
    written = write(dict(zip(map(str, LEVELS), quantiles, strict=True)))
    lines = [f"{name} = {text}" for step in written.steps for name, text in step.items()]
    lines.append(f"return [{', '.join(written.outputs.values())}]")
    names: dict[str, Any] = {"log": math.log, "exp": math.exp}
    exec("\n    ".join([f"def quantiles({_ARGUMENTS}):", *lines]), names)
    function: Callable[..., list[float]] = names["quantiles"]
    return function
