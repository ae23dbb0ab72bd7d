"""The frame of every HTML page: one file that loads nothing and runs nothing.

A page is a template in this folder that extends `base.html` and may import `parts.html`.
"""

import math
import re
from collections.abc import Callable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from trueband.atomic import replacing
from trueband.errors import InputError

MISSING = "\N{EN DASH}"


def _shown(value: float | None, text: Callable[[float], str]) -> str:
    """Format a number, with a true minus sign and never a minus on zero."""
    if value is None or math.isnan(value):
        return MISSING
    shown = text(value) if math.isfinite(value) else f"{value}".replace("inf", "\N{INFINITY}")
    return "\N{MINUS SIGN}" + shown[1:] if shown.startswith("-") else shown


def percent(value: float | None, decimals: int = 1) -> str:
    """Format a fraction: 0.8 gives 80.0%."""
    return _shown(value, lambda v: f"{v:z,.{decimals}%}")


def level(value: float) -> str:
    """Format a coverage level, with no more digits than it has: 80%, 97.5%."""
    return f"{100 * value:.4g}%"


def fixed(value: float | None, decimals: int = 2) -> str:
    return _shown(value, lambda v: f"{v:z,.{decimals}f}")


def signed(value: float | None, decimals: int = 2) -> str:
    return _shown(value, lambda v: f"{v:+z,.{decimals}f}")


def change(value: float | None) -> str:
    """Format a relative change: -0.07 gives minus 7.0%."""
    return _shown(value, lambda v: f"{v:+z,.1%}")


def whole(value: float | None) -> str:
    return fixed(value, 0)


def number(value: float | None, digits: int = 3) -> str:
    """Format a value in unknown units to `digits` or more digits: 0.0123, 1.20, 12,346."""

    def text(v: float) -> str:
        if v and not 1e-6 <= abs(v) < 1e12:
            return f"{v:.{digits - 1}e}"
        decimals = max(digits - 1 - math.floor(math.log10(abs(v))), 0) if v else 0
        return f"{v:z,.{decimals}f}"

    return _shown(value, text)


def date(value: object) -> str:
    """Format a time or its ISO text: the date alone at midnight, else to the minute."""
    if value is None or str(value) == "NaT":
        return MISSING
    return str(value).replace("T", " ")[:16].removesuffix(" 00:00")


def along(time: str, first: str, last: str) -> float:
    """Measure how far an ISO time is from `first` to `last`, in percent."""
    at, start, end = map(datetime.fromisoformat, (time, first, last))
    return round(100 * ((at - start) / (end - start)), 2)


def cause(text: str) -> str:
    """Put a refit's stored cause or detail in words that suit any data, prices or not."""
    neutral = r"Recent moves are \1 times their usual size"
    text = re.sub(r"^Volatility is (\S+) times its usual level", neutral, text)
    return "spike" if text == "volatility" else text


def worded(message: str) -> Markup:
    """Escape a message written for a terminal, and set its `commands` as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(message))))


@cache
def environment() -> Environment:
    """Set up Jinja to escape every value, and to fail on a name that it was not given."""
    found = Environment(
        loader=PackageLoader("trueband.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (percent, level, fixed, signed, change, whole, number, date, along, cause, worded)
    found.filters.update({f.__name__: f for f in filters})
    return found


def render(template: str, /, **values: Any) -> str:
    return environment().get_template(template).render(values)


def check_page(path: Path) -> None:
    """Refuse a name that is not a page's, so that a slip never overwrites data or settings."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write a report to {path}. Give a name that ends in .html.")


def write_page(path: Path, template: str, /, **values: Any) -> Path:
    """Render `template` to `path`. A reader sees the old page or the new one, never a part."""
    text = render(template, **values)
    try:
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Choose another place for it."
        ) from None
    return path
