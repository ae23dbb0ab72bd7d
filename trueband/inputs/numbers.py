"""Numbers as people write them: 1,234.5, 1.234,5, $12, (0.3) and 1.2%."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trueband.artifact.features import MISSING_MARKS
from trueband.errors import InputError

Floats = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]

_CURRENCY = r"(?:US|[ACR]|HK)?\p{Sc}|USD|EUR|GBP|JPY|CHF|CAD|AUD|HKD|CNY|INR|SEK|NOK|DKK"
# Units become exponents, so that 1.1% is the very same float as 0.011.
_REWRITES = (
    (r"^'|^=\"|\"$", ""),
    (rf"^([-+(\x{{2212}}]?)(?:{_CURRENCY})\pZ*|\pZ*(?:{_CURRENCY})(\)?)$", r"\1\2"),
    (r"[\x{2212}\x{2013}]", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([^-]+)-$", r"-\1"),
    (r"^\+", ""),
    (r"\pZ*%$", "e-2"),
    (r"(\d)K$", r"\1e3"),
    (r"(\d)M$", r"\1e6"),
    (r"(\d)B$", r"\1e9"),
    (r"[\pZ'\x{2019}]", " "),
    (r"\x{221e}", "inf"),
)
_THOUSANDS = {".": "[, ]", ",": "[. ]"}


@dataclass(frozen=True)
class Parsed:
    """A column's numbers, and which of its cells hold something else."""

    values: Floats
    bad: Mask


def parse_numbers(
    columns: Mapping[str, pd.Series], decimal: str | None, separator: str | None, origin: str
) -> dict[str, Parsed]:
    """Parse a sheet's numeric columns together, since one may settle 1,234 in another."""
    parsed, texts = {}, {}
    # A semicolon suggests a locale in which 1.234 is over a thousand.
    dots_are_decimal = decimal == "." or (decimal is None and separator != ";")
    for name, column in columns.items():
        values, text = _split(column)
        parsed[name] = Parsed(values, np.zeros(len(column), bool))
        if text is not None:
            texts[name] = text
    if dots_are_decimal:
        try:
            plain = {name: _cast(text) for name, text in texts.items()}
            return parsed | {name: _filled(parsed[name], plain[name]) for name in plain}
        except pa.ArrowInvalid:
            pass
    tidy = {name: _tidied(text) for name, text in texts.items()}
    readings = {name: {mark: _read(text, mark) for mark in ".,"} for name, text in tidy.items()}
    votes = {name: _votes(reading) for name, reading in readings.items()}
    overall = sum(votes.values(), Counter[str]())
    for name, reading in readings.items():
        evidence = votes[name] or overall
        mark = decimal or (evidence.most_common(1)[0][0] if evidence else None)
        if mark is None:
            _refuse_if_ambiguous(columns[name], reading, dots_are_decimal, origin)
        values = reading[mark or "."]
        bad = np.isnan(values) & tidy[name].is_valid().to_numpy(zero_copy_only=False)
        parsed[name] = Parsed(_filled(parsed[name], values).values, bad)
    return parsed


def is_numeric(column: pd.Series) -> bool:
    """Whether most of a column's first filled cells are numbers. An empty column may be."""
    sample = column[column.notna() & (column != "")] if column.dtype.kind == "O" else column
    values, text = _split(sample.head(200))
    if text is None:
        return True
    tidy = _tidied(text)
    numbers = ~(np.isnan(values) & np.isnan(_read(tidy, ".")) & np.isnan(_read(tidy, ",")))
    return bool(2 * numbers.sum() >= len(tidy) - tidy.null_count)


def _split(column: pd.Series) -> tuple[Floats, pa.Array | None]:
    """The cells that are numbers already, and the others as text."""
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float64, na_value=np.nan), None
    values = np.full(len(column), np.nan)
    if column.dtype == object:
        typed = np.array([not isinstance(cell, str) for cell in column], bool)
        values[typed] = pd.to_numeric(column[typed], errors="coerce").astype(float)
        column = column.where(np.isnan(values))
    text = pa.chunked_array(pa.array(column.astype("str"), pa.large_string()))
    return values, text


def _cast(text: pa.Array) -> Floats:
    filled = pc.if_else(pc.equal(text, ""), None, text)
    values: Floats = pc.cast(filled, pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _filled(parsed: Parsed, values: Floats) -> Parsed:
    return Parsed(np.where(np.isnan(values), parsed.values, values), parsed.bad)


def _tidied(text: pa.Array) -> pa.Array:
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING_MARKS)), None, text)
    if pc.any(pc.match_substring_regex(text, r"[^-\d.,eE]|-$")).as_py():
        text = pc.utf8_normalize(text, "NFKC")
        for pattern, replacement in _REWRITES:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _read(text: pa.Array, mark: str) -> Floats:
    """The numbers if `mark` is the decimal mark. NaN for a cell that is then not a number."""
    thousands = _THOUSANDS[mark]
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{thousands}\d{{2,3}})*{thousands}\d{{3}}"
    form = rf"(?i)^-?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)$"
    text = pc.if_else(pc.match_substring_regex(text, form), text, None)
    for old, new in ((" ", ""), ("," if mark == "." else ".", ""), (mark, ".")):
        text = pc.replace_substring(text, old, new)
    return _cast(text)


def _votes(reading: Mapping[str, Floats]) -> Counter[str]:
    """For each decimal mark, the cells that can be read only with it."""
    dot, comma = ~np.isnan(reading["."]), ~np.isnan(reading[","])
    return +Counter({".": int((dot & ~comma).sum()), ",": int((comma & ~dot).sum())})


def _refuse_if_ambiguous(
    column: pd.Series, reading: Mapping[str, Floats], dots: bool, origin: str
) -> None:
    differ = np.abs(reading["."]) > np.abs(reading[","])  # a comma; a dot makes it smaller
    if not dots:
        differ |= np.abs(reading["."]) < np.abs(reading[","])
    if differ.any():
        row = int(differ.argmax())
        raise InputError(
            f"{origin}: {column.iloc[row]!r} in `{column.name}` could be {reading['.'][row]:g} or "
            f"{reading[','][row]:g}, and no other number settles it. Name the decimal mark with "
            "`--decimal .` or `--decimal ,`, or as `decimal` in trueband.toml."
        )
