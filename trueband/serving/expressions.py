"""Expressions that the serving formula can be evaluated on, to write it as SQL or as Python."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partialmethod
from math import isnan
from typing import NamedTuple

from trueband.artifact.grid import Value
from trueband.artifact.ops import SCALARS, Ops, read_by_pieces


def _operator(template: str) -> Callable[..., "Expression"]:
    return lambda *operands: Expression(template, *operands)


class Expression:
    """A template and its operands. Without operands it is a column, or other finished text."""

    def __init__(self, template: str, *operands: Value) -> None:
        self.template = template
        self.operands = [it if isinstance(it, Expression) else _constant(it) for it in operands]

    __add__, __radd__ = _operator("({} + {})"), _operator("({1} + {0})")
    __sub__, __rsub__ = _operator("({} - {})"), _operator("({1} - {0})")
    __mul__, __rmul__ = _operator("({} * {})"), _operator("({1} * {0})")
    __truediv__, __rtruediv__ = _operator("({} / {})"), _operator("({1} / {0})")
    __lt__, __gt__ = _operator("({} < {})"), _operator("({} > {})")
    __and__, __or__ = _operator("({} and {})"), _operator("({} or {})")
    __neg__, __invert__ = _operator("(- {})"), _operator("(not {})")

    def __bool__(self) -> bool:
        raise TypeError("An expression has no value yet. Use `where`.")


def _constant(value: float) -> Expression:
    """Write a number with an exponent, without which SQL would read a decimal."""
    if isinstance(value, bool):
        return Expression(str(value))
    if isnan(value):
        return Expression("cast(null as double precision)")
    text = repr(float(value)).removesuffix(".0")
    return Expression(text if "e" in text else f"{text}e0")


def sql_text(value: str) -> str:
    """Write any text as a SQL constant."""
    return "'" + value.replace("'", "''") + "'"


class Named(dict[str, Value]):
    """Values by name, where `refer` gives the expression of any that is not listed."""

    def __init__(self, refer: Callable[[str], Expression], /, **listed: Value) -> None:
        super().__init__(listed)
        self._refer = refer

    def __missing__(self, name: str) -> Expression:
        return self._refer(name)


class Symbolic:
    """`Ops` on expressions, given a language's template for each. Constants are worked out."""

    def __init__(self, **templates: str) -> None:
        self._templates = templates

    def _call(self, *operands: Value, name: str) -> Value:
        if any(isinstance(it, Expression) for it in operands):
            return Expression(self._templates[name], *operands)
        return getattr(SCALARS, name)(*operands)

    log, exp = partialmethod(_call, name="log"), partialmethod(_call, name="exp")
    abs, floor = partialmethod(_call, name="abs"), partialmethod(_call, name="floor")
    maximum, clip = partialmethod(_call, name="maximum"), partialmethod(_call, name="clip")
    missing, read = partialmethod(_call, name="missing"), read_by_pieces

    def where(self, condition: Value, then: Value, otherwise: Value) -> Value:
        if not isinstance(condition, Expression):
            return then if condition else otherwise
        return self._call(condition, then, otherwise, name="where")

    def grid(self, values: Sequence[Value]) -> Sequence[Value]:
        return values

    def each(self, function: Callable[..., Value], *grids: Sequence[Value]) -> list[Value]:
        return list(map(function, *grids))

    def sort(self, grid: Sequence[Value]) -> list[Value]:
        if "sort" not in self._templates:
            return _exchange_sort(grid)
        ordered = Expression(self._templates["sort"].format(", ".join(["{}"] * len(grid))), *grid)
        return [Expression(f"{{}}[{place}]", ordered) for place in range(len(grid))]


def _exchange_sort(grid: Sequence[Value]) -> list[Value]:
    """Sort by Batcher's odd-even merges, since SQL engines share no way to sort a list."""
    values, run = list(grid), 1
    while run < len(values):  # merge the sorted runs of this length in pairs
        gap = run
        while gap:
            for low in range(gap % run, len(values) - gap):
                high = low + gap
                if (low - gap % run) // gap % 2 == 0 and low // (2 * run) == high // (2 * run):
                    pair = values[low], values[high]
                    values[low] = Expression("least({}, {})", *pair)
                    values[high] = Expression("greatest({}, {})", *pair)
            gap //= 2
        run *= 2
    return values


SQL: Ops = Symbolic(
    # The log of zero would fail the whole query, and not only the row that is at fault. On
    # PostgreSQL, so would a result that overflows or underflows, or a division by zero.
    log="ln(greatest({}, 1e-300))",
    exp="exp(least(greatest({}, -400), 400))",
    abs="abs({})",
    floor="floor({})",
    maximum="greatest({}, {})",
    clip="least(greatest({}, {}), {})",
    missing="({} is null)",
    where="case when {} then {} else {} end",
)
SQL_DIVISIONS = {"({} / {})": "({} / nullif({}, 0))", "({1} / {0})": "({1} / nullif({0}, 0))"}


class Written(NamedTuple):
    """Expressions as text. Each step names some results, from columns and earlier steps."""

    steps: list[dict[str, str]]
    outputs: dict[str, str]
    leaves: list[str]


def write(outputs: Mapping[str, Expression], respelled: Mapping[str, str] | None = None) -> Written:
    """Write expressions out. A part that is used twice is named, so the text stays small.

    `respelled` has the templates that the language writes in another way.
    """
    parts, roots = _distinct_parts(outputs.values())
    uses = Counter(roots)
    for template, operands in parts:
        for place, operand in enumerate(operands):
            uses[operand] += template.count(f"{{{place}}}") or 1
    texts: list[str] = []
    depths: list[int] = []  # how many steps must come before each part's text
    steps: list[dict[str, str]] = []
    for number, (template, operands) in enumerate(parts):
        spelling = (respelled or {}).get(template, template)
        text = spelling.format(*(texts[it] for it in operands)) if operands else template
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
