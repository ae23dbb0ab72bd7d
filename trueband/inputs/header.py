"""Find the header of a text file or a worksheet, below any title."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import mode

import pandas as pd

from trueband.inputs.names import KNOWN, folded, spellings
from trueband.inputs.quantiles import header_of_levels
from trueband.inputs.sheet import distinct_names

Rows = Sequence[Sequence[str]]
SEARCHED_ROWS = 100
NO_HEADER = (
    "has no header row. Add one, or name the columns by their place, counted from 0, as in "
    "`--column time=column0 --column symbol=column1` or in `--query`."
)
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}")


@dataclass(frozen=True)
class Header:
    """The column names, the row where data starts, and how well the names fit."""

    columns: pd.Index
    end: int
    fit: tuple[int, int]  # the names that we know, and all names


def find_header(rows: Rows, expected: Collection[str]) -> Header | None:
    """The row with the most names that we know or were told. Failing that, the first full row.

    A user who expects names such as column0 gets those, and every row is data.
    """
    if levels := header_of_levels(rows):
        return Header(*levels, (1, len(levels[0])))
    told = {folded(name) for name in expected if name}
    places = {name for name in told if re.fullmatch(r"column\d+", name)}
    if places and any(rows) and places.isdisjoint(folded(cell) for row in rows for cell in row):
        width = mode(len(row) for row in reversed(rows) if row)
        return Header(pd.Index([f"column{at}" for at in range(width)]), 0, (0, width))
    known = KNOWN | told
    fits = {
        at: (len({folded(cell) for cell in row} & known), sum(map(bool, row)))
        for at, row in enumerate(rows)
        if any(row) and not any(_DATE.search(cell) for cell in row)
    }
    if not fits:
        return None
    at = max(fits, key=lambda at: fits[at])
    if fits[at][0] == 0:
        at = next(row for row in fits if fits[row][1] >= max(fits[at][1] - 1, min(fits[at][1], 2)))
        if not _may_be_names(rows[at], next(filter(any, rows[at + 1 :]), rows[at])):
            return None
    for top in (at, at - 1, at - 2):
        if top >= 0 and (stacked := _two_rows(rows[top : top + 3])):
            return Header(stacked[0], top + stacked[1], fits[at])
    blocks = _side_by_side(rows[:at], _dates_named(rows[at : at + 2]), known)
    return Header(
        pd.Index(distinct_names(rows[at])) if blocks is None else blocks, at + 1, fits[at]
    )


def _may_be_names(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a row is neither a title nor data, which has digits where the next row has them."""
    pairs = [pair for at, pair in enumerate(zip(row, below, strict=False)) if all(pair) or not at]
    own, next_ = ([bool(re.search(r"\d", pair[side])) for pair in pairs] for side in (0, 1))
    return min(len(row), len(below)) > 1 and not (any(own) and own == next_)


def _two_rows(rows: Rows) -> tuple[pd.Index, int] | None:
    """Two levels of columns as pandas and yfinance write them, and the rows that they take.

    One row has the fields and one the symbols. A third may name the index.
    """
    if len(rows) < 3 or len(rows[0]) != len(rows[1]) or len(rows[0]) < 2:
        return None
    first, second, third = rows
    index = list(third[: sum(map(bool, third))])
    if not all(index) or len(index) >= len(first) or not any(map(_is_time, index)):
        index = []
    start = len(index) or 1
    corner = {folded(first[start - 1]), folded(second[start - 1])}
    labelled = corner in ({"price", "ticker"}, {"attributes", "symbols"})
    # Where nothing is named, a symbol that returns for each field tells this from a row of units.
    grid = {len(set(row[start:]) - {""}) for row in (first, second)}
    crossed = corner == {""} and min(grid) > 1 and min(grid) * max(grid) == len(first) - start
    repeats = not first[0] and _is_time(second[0]) and len(set(second)) < len(second)
    if not (first[start] and all(second[start:])) or second[0] in second[1:]:
        return None
    spread = pd.Series(first[start:]).replace("", None).ffill()  # a merged cell covers several
    pairs = [(name, "") for name in index or ["Date"]]
    columns = pd.MultiIndex.from_tuples([*pairs, *zip(spread, second[start:], strict=True)])
    found = index or labelled or crossed or (repeats and columns.is_unique)
    return (columns, 2 + bool(index)) if found else None


def _is_time(name: str) -> bool:
    return folded(name) in spellings("time")


def _dates_named(rows: Rows) -> list[str]:
    """A header with `Date` over each column of dates that has no name, or the next one's."""
    names = [re.sub(r"(?<=\D)\.\d+$", "", name) for name in rows[0]]  # pandas writes Date.1
    for at, cell in enumerate(rows[-1][: len(names) - 1]):
        if _DATE.search(cell) and not _is_time(names[at]) and not all(names[at : at + 2]):
            names[at : at + 2] = "Date", names[at] or names[at + 1]
    return names


def _side_by_side(above: Rows, names: Sequence[str], known: Collection[str]) -> pd.Index | None:
    """Pairs of a field and a symbol, where each symbol has a date column of its own.

    The symbol stands in a row above its columns, or is the name of its one other column.
    """
    dates = [at for at, name in enumerate(names) if _is_time(name)]
    if len(dates) < 2 or len({folded(names[at]) for at in dates}) > 1:
        return None
    blocks = [range(*ends) for ends in pairwise([0, *dates[1:], len(names)])]
    unknown = ["" if folded(name) in known else name for name in names]
    found = _labels(unknown, blocks) or [it for row in above for it in _labels(row, blocks)]
    if len(found) != len(blocks):  # no row has the symbols, or several may
        return None
    pairs = [
        (field, symbol)
        for symbol, block in zip(found, blocks, strict=True)
        for field in distinct_names(
            ["value" if names[at] == symbol else names[at] or "unnamed0" for at in block]
        )
    ]
    return pd.MultiIndex.from_tuples(pairs)


def _labels(row: Sequence[str], blocks: Sequence[range]) -> list[str]:
    """Each block's label, if this row gives every block of columns one of its own."""
    cells = [[cell for cell in row[block.start : block.stop] if cell] for block in blocks]
    labels = list(dict.fromkeys(own[0] for own in cells if len(own) == 1))
    return labels if len(labels) == len(blocks) else []
