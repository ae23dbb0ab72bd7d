"""Values and tables as plain text. Standard library only."""

from collections.abc import Iterable, Sequence
from typing import Any


def minute(time: str | None) -> str:
    """Shorten an ISO time to its minute, and a midnight to its date."""
    return time[:16].replace("T", " ").removesuffix(" 00:00") if time else "-"


def cell(value: Any) -> str:
    """Write a value for a person, on one line."""
    if isinstance(value, float):
        return f"{value:.5g}"
    if isinstance(value, list):
        return f"[{', '.join(map(cell, value))}]"
    text = "-" if value is None else str(value)
    return text if text.isprintable() else repr(text)  # a reason cannot pose as another line


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Set rows under a header, in aligned columns."""
    cells = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
