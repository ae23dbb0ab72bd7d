"""The result of one expectation, and the way messages point at a row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from trueband.errors import RefusedError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Finding:
    """One expectation's verdict. Only a critical one that did not pass stops a run."""

    suite: str
    expectation: str
    severity: Literal["critical", "warning"]
    passed: bool
    message: str


def refuse_critical(findings: Iterable[Finding]) -> None:
    """Raise a RefusedError with the message of each critical expectation that failed."""
    failed = [it.message for it in findings if not it.passed and it.severity == "critical"]
    if failed:
        raise RefusedError(" ".join(failed))


def day(time: datetime) -> str:
    """A time as a message shows it: the date alone at midnight."""
    return str(time).removesuffix(" 00:00:00")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def locate(row: Mapping[Any, Any]) -> str:
    """Where a row is, as in "forecasts.csv line 212, SPY 2024-03-04"."""
    known = {name: value for name, value in row.items() if str(value) not in _EMPTY}
    line = f"line {int(known['line'])}" if "line" in known else ""
    source = f"{known.get('file', '')} {line}".strip()
    key = f"{known.get('symbol', '')} {day(known['time']) if 'time' in known else ''}".strip()
    return ", ".join(part for part in (source, key) if part)


def first_row(rows: "pd.DataFrame") -> dict[Any, Any]:
    """The earliest of these rows, whatever order they are in."""
    order = [name for name in ("time", "line", "symbol") if name in rows]
    return rows.sort_values(order).iloc[0].to_dict()


_EMPTY = ("nan", "NaT", "None", "<NA>")
