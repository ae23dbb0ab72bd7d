"""SQL expressions that the serving formula can be evaluated on, and their text."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isfinite, isnan
from typing import Any, NamedTuple

from trueband.artifact.grid import Value
from trueband.artifact.ops import SCALARS, Ops


def _operator(template: str) -> Callable[..., "Expression"]:
    return lambda *operands: Expression(template, *operands)


class Expression:
    """A template and its operands. Without operands it is a column, or other finished text."""

    def __init__(self, template: str, *operands: Value) -> None:
        self.template = template
        self.operands = [it if isinstance(it, Expression) else literal(it) for it in operands]

    __add__, __radd__ = _operator("({} + {})"), _operator("({1} + {0})")
    __sub__, __rsub__ = _operator("({} - {})"), _operator("({1} - {0})")
    __mul__, __rmul__ = _operator("({} * {})"), _operator("({1} * {0})")
    __truediv__, __rtruediv__ = _operator("({} / {})"), _operator("({1} / {0})")
    __lt__, __gt__ = _operator("({} < {})"), _operator("({} > {})")
    __and__, __or__ = _operator("({} and {})"), _operator("({} or {})")
    __neg__, __invert__ = _operator("(- {})"), _operator("(not {})")

    def __bool__(self) -> bool:
        raise TypeError("A SQL expression has no value yet. Use `where`.")


def literal(value: float | bool | str) -> Expression:
    """Write a constant. A number gets an exponent, without which SQL would read a decimal."""
    if isinstance(value, str):
        return Expression("'" + value.replace("'", "''") + "'")
    if isinstance(value, bool):
        return Expression(str(value).lower())
    if isnan(value):
        return Expression("cast(null as double precision)")
    assert isfinite(value), "not all SQL has infinity"
    text = repr(float(value)).removesuffix(".0")
    return Expression(text if "e" in text else f"{text}e0")


def _function(template: str, on_floats: Callable[..., Any]) -> Any:
    def apply(*operands: Value) -> Value:
        is_known = not any(isinstance(it, Expression) for it in operands)
        return on_floats(*operands) if is_known else Expression(template, *operands)

    return staticmethod(apply)


class Sql:
    """`Ops` on SQL expressions. Null is missing."""

    # The log of zero would fail the whole query, and not only the row that is at fault.
    log = _function("ln(greatest({}, 1e-300))", SCALARS.log)
    exp = _function("exp({})", SCALARS.exp)
    abs = _function("abs({})", SCALARS.abs)
    floor = _function("floor({})", SCALARS.floor)
    maximum = _function("greatest({}, {})", SCALARS.maximum)
    clip = _function("least(greatest({}, {}), {})", SCALARS.clip)
    missing = _function("({} is null)", SCALARS.missing)

    def where(self, condition: Value, then: Value, otherwise: Value) -> Value:
        if not isinstance(condition, Expression):
            return then if condition else otherwise
        return Expression("case when {} then {} else {} end", condition, then, otherwise)

    def grid(self, values: Sequence[Value]) -> Sequence[Value]:
        return values

    def each(self, function: Callable[..., Value], *grids: Sequence[Value]) -> list[Value]:
        return list(map(function, *grids))

    def sort(self, grid: Sequence[Value]) -> list[Value]:
        ordered = Expression(f"list_sort([{', '.join(['{}'] * len(grid))}])", *grid)
        return [Expression(f"{{}}[{place + 1}]", ordered) for place in range(len(grid))]


SQL: Ops = Sql()


class Written(NamedTuple):
    """Expressions as text. Each step names some results, from columns and earlier steps."""

    steps: list[dict[str, str]]
    outputs: dict[str, str]
    leaves: list[str]


def write(outputs: Mapping[str, Expression]) -> Written:
    """Write expressions out. A part that is used twice is named, so the text stays small."""
    parts, roots = _distinct_parts(outputs.values())
    uses = Counter([*roots, *(operand for _, operands in parts for operand in operands)])
    texts: list[str] = []
    depths: list[int] = []  # how many steps must come before each part's text
    steps: list[dict[str, str]] = []
    for number, (template, operands) in enumerate(parts):
        text = template.format(*(texts[it] for it in operands)) if operands else template
        depth = max((depths[it] for it in operands), default=0)
        if operands and uses[number] > 1:
            if depth == len(steps):
                steps.append({})
            name = f"tb_{depth + 1}_{len(steps[depth]) + 1}"
            steps[depth][name], text, depth = text, name, depth + 1
        texts.append(text)
        depths.append(depth)
    written = {name: texts[root] for name, root in zip(outputs, roots, strict=True)}
    return Written(steps, written, [template for template, operands in parts if not operands])


def _distinct_parts(
    expressions: Iterable[Expression],
) -> tuple[list[tuple[str, tuple[int, ...]]], list[int]]:
    """Number the parts, operands first and equal ones alike. Also gives each expression's."""
    parts: dict[tuple[str, tuple[int, ...]], int] = {}
    visited: dict[Expression, int] = {}

    def number(part: Expression) -> int:
        if part not in visited:
            key = part.template, tuple(map(number, part.operands))
            visited[part] = parts.setdefault(key, len(parts))
        return visited[part]

    roots = list(map(number, expressions))
    return list(parts), roots
