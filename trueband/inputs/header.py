"""Find the header of a text file or a worksheet, below any title."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from trueband.inputs.names import KNOWN, folded, spellings
from trueband.inputs.sheet import distinct_names

SEARCHED_ROWS = 100
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}")


@dataclass(frozen=True)
class Header:
    """The column names, the row where data starts, and how well the names fit."""

    columns: pd.Index
    end: int
    fit: tuple[int, int]


def find_header(rows: Sequence[Sequence[str]], expected: Collection[str]) -> Header | None:
    """The row with the most names that we know or were told. Failing that, the first full row."""
    known = KNOWN | {folded(name) for name in expected if name}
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
    for top in (at, at - 1, at - 2):
        if top >= 0 and (stacked := _two_rows(rows, top)):
            return Header(*stacked, fits[at])
    return Header(pd.Index(distinct_names(rows[at])), at + 1, fits[at])


def _two_rows(rows: Sequence[Sequence[str]], top: int) -> tuple[pd.Index, int] | None:
    """yfinance's header: a row of fields and a row of tickers, then the name of the index."""
    if len(rows) < top + 3 or len(rows[top]) != len(rows[top + 1]) or len(rows[top]) < 2:
        return None
    first, second, third = rows[top : top + 3]
    corner = {folded(first[0]), folded(second[0])}
    names_index = bool(third) and folded(third[0]) in spellings("time") and not any(third[1:])
    labelled = corner in ({"price", "ticker"}, {"attributes", "symbols"})
    if not (labelled or (names_index and corner == {""})) or not (first[1] and second[1]):
        return None
    spread = pd.Series(first[1:]).replace("", None).ffill()  # a merged cell covers several columns
    index = third[0] if names_index else "Date"
    pairs = [(index, ""), *zip(spread, second[1:], strict=True)]
    return pd.MultiIndex.from_tuples(pairs), top + 2 + names_index
