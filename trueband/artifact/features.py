"""How a feature's value is read, alike for a fit and for serving. Standard library only."""

import math
import re

PREFIX = "feature:"  # of a feature's column among the reader's rows
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?")
_FLAGS = {"true": 1.0, "false": 0.0}
MISSING_MARKS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "<na>", "\\n"}
    | {"#n/a", "#n/a n/a", "#na", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?"}
)
_MISSING_NAMES = MISSING_MARKS - {"na", "none"}  # NA may be North America


def feature_number(value: object) -> float | None:
    """Read a numeric feature's value: NaN if it is missing, and None if it is no finite number.

    >>> [feature_number(value) for value in (1, "1.0", True, "TRUE", "NA", None, "high")]
    [1.0, 1.0, 1.0, 1.0, nan, nan, None]
    """
    text = "" if value is None else str(value).strip().lower()
    if text in MISSING_MARKS:
        return math.nan
    is_number = isinstance(value, float) or _NUMBER.fullmatch(text)
    number = float(text) if is_number else _FLAGS.get(text)
    return number if number is not None and math.isfinite(number) else None


def category_name(value: object) -> str | None:
    """Read a categorical feature's value: its one spelling, or None if it is missing.

    >>> [category_name(value) for value in (1, "1.0", True, " north ", "NA", "", None)]
    ['1', '1', '1', 'north', 'NA', None, None]
    """
    text = "" if value is None else str(value).strip()
    if text.lower() in _MISSING_NAMES:
        return None
    if re.fullmatch(r"-?\d+", text):  # exactly, since a long code does not fit a float
        return re.sub(r"^(-?)0+(?=\d)", r"\1", text)
    number = feature_number(value)
    if number is None or math.isnan(number):
        return text
    return str(int(number)) if number.is_integer() else repr(number)
