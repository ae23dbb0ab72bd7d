"""Columns of raw quantiles: the level that a name stands for, and the raw band among them."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs.names import USUAL_COVERAGE, quantile_columns

MEDIAN = "q0.5"
_GAP = r"[-_. ]*"
_NUMBER = r"(?P<number>\d+(?:\.\d+)?|(?<=[pq])\.\d+)\s*(?P<percent>%?)"
_SIDE = r"(?P<side>lo|lower|lwr|hi|upper|upr)(?:[-_. ]*(?:bound|ci|pi))?"
_CI = rf"(?:{_GAP}(?:ci|pi))?"
# A name may start with that of the model or the variable, as in TimeGPT-q-10.
_OWNER = r"(?:(?P<owner>.*?)[-_. ]+)??"
_FORMS = [
    re.compile(rf"{_OWNER}\.?{form}", re.IGNORECASE)
    for form in (
        rf"{_SIDE}{_GAP}{_NUMBER}{_CI}",  # lo-80, Lo 80, lower_95
        rf"{_NUMBER}{_CI}{_GAP}{_SIDE}",  # 80%_lower, 0.8_lower
        rf"(?:quantile|percentile|pct|ql|q|p)[-_ ]?{_NUMBER}",  # p10, q0.1, q-10
        r"x?(?P<number>0\.\d+|[\d.]*\d(?=%))(?P<percent>%?)(?P<bare>)",  # 0.1, R's X0.1, 10%
    )
]


def quantile_name(level: float) -> str:
    """Our name for the column of a level, such as q0.025."""
    return f"q{np.format_float_positional(round(level, 8))}"


def quantile_of(name: str) -> tuple[str, float] | None:
    """Whose quantile a name stands for, "" if it does not say, and the level.

    >>> [quantile_of(name) for name in ("p10", "0.9", "Hi 95", "NHITS_ql0.1", "p_value")]
    [('', 0.1), ('', 0.9), ('', 0.975), ('NHITS', 0.1), None]
    """
    match = next(filter(None, (form.fullmatch(name.strip()) for form in _FORMS)), None)
    # p_0, p_1, p_2 are classes: a quantile after an underscore has two digits or more.
    if match is None or re.fullmatch(r"p_\d", name.strip().lower()):
        return None
    number, side = match["number"], match.groupdict().get("side")
    level = float(number)
    if match["percent"] or not number.startswith(("0.", ".")):
        level /= 1000 if re.fullmatch(r"0\d\d|9[79]\d", number) else 100  # q025, q975
    if not 0 < level < 1:
        return None
    if side:
        level = (1 - level) / 2 if side[0] in "lL" else (1 + level) / 2
    return match["owner"] or "", round(level, 8)


def header_of_levels(rows: Sequence[Sequence[str]]) -> tuple[pd.Index, int] | None:
    """A text file's header of variables above their levels, as sktime's, and the rows it takes."""
    for depth in (3, 2):
        top = rows[:depth]
        if len(rows) <= depth or len({len(row) for row in top}) > 1:
            continue
        columns = list(zip(*top, strict=True))
        start = next((at for at, column in enumerate(columns) if any(column)), 0)
        levels = ["_".join(column[1:]) for column in columns[start:] if any(column[1:])]
        if start and levels and all(map(quantile_of, levels)):
            is_named = not any(rows[depth][start:])  # pandas names the index in a row of its own
            index = rows[depth][:start] if is_named else [""] * start
            named = [(name, *[""] * (depth - 1)) for name in index]
            return pd.MultiIndex.from_tuples([*named, *columns[start:]]), depth + is_named
    return None


def is_bare(name: str) -> bool:
    """Whether only a number marks this name as a quantile's, as it might mark a model's setting."""
    return not any(form.fullmatch(name.strip()) for form in _FORMS[:-1])


def quantile_sets(header: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each owner, our name -> theirs for its quantiles.

    Q1 to Q4 may be quarters and p1 a feature, so levels in whole percent count only in a set that
    reaches the median from below or above.
    """
    sets: dict[str, dict[str, str]] = {}
    for name in header:
        if found := quantile_of(name):
            sets.setdefault(found[0], {}).setdefault(quantile_name(found[1]), name)

    def is_meant(columns: Mapping[str, str]) -> bool:
        levels = quantile_columns(columns).values()
        return min(levels) <= 0.5 <= max(levels) or all(
            re.search(r"q[a-z_-]*0?\.\d", name, re.IGNORECASE) for name in columns.values()
        )

    return {owner: columns for owner, columns in sets.items() if is_meant(columns)}


def raw_band(quantiles: Mapping[str, str], coverage: float | None, origin: str) -> dict[str, str]:
    """The columns of the raw band: the central pair at `coverage`, or else the nearest to 80%."""
    bands = {
        round(1 - 2 * level, 6): {"lower": quantiles[name], "upper": quantiles[upper]}
        for name, level in quantile_columns(quantiles).items()
        if level < 0.5 and (upper := quantile_name(1 - level)) in quantiles
    }
    if not bands:
        return {}
    if coverage is None:
        coverage = min(bands, key=lambda level: round(abs(level - USUAL_COVERAGE), 6))
    if coverage not in bands:
        raise InputError(
            f"{origin} has raw bands at {', '.join(f'{level:g}' for level in sorted(bands))}. "
            "Choose one with `--raw-coverage`, or as `raw_coverage` in trueband.toml."
        )
    return bands[coverage]
