"""CSV and its relatives, cut into cells of text by Arrow. Nothing here guesses a type."""

import csv
import itertools
import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from trueband.errors import InputError
from trueband.inputs.header import NO_HEADER, SEARCHED_ROWS, find_header
from trueband.inputs.names import COLUMNS, folded, spellings
from trueband.inputs.sheet import Fault, Numbers, Sheet

_SEPARATORS = ";\t|, "  # on a tie the first wins, since a comma may be a decimal mark
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_NEVER_LEFT_OUT = frozenset(
    name
    for ours in ("prediction", "lower", "upper", *COLUMNS["prices"])
    for name in spellings(ours)
)


def read_delimited(text: str, name: str, expected: Collection[str]) -> Sheet:
    """The sheet of a text file. `expected` are column names that the user told us of."""
    top = [line[0] for line in itertools.islice(_LINE.finditer(text), SEARCHED_ROWS)]
    headers = {
        separator: header
        for separator in _SEPARATORS
        if (header := find_header([_words(line, separator) for line in top], expected))
    }
    if not headers:
        raise InputError(f"{name} {NO_HEADER}" if text.strip() else f"{name} is empty.")
    # Titles and names hold spaces too, so a space separates only where nothing else does.
    separator = max(headers, key=lambda s: (s != " " and headers[s].fit[1] > 1, headers[s].fit))
    columns, above = headers[separator].columns, headers[separator].end
    # Where every row has just its share of spaces, two in a row are an empty cell.
    aligned = separator == " " and any(row.count(" ") != len(columns) - 1 for row in top[above:])
    body = _unpadded(text[sum(map(len, top[:above])) :], separator, aligned)
    try:
        cells, counts = _cut(body, separator, len(columns))
    except pa.ArrowInvalid as error:
        _refuse_open_quote(body, separator, name, above)
        raise InputError(f"{name} cannot be cut into cells: {error}") from None
    line = np.arange(len(cells)) + above + 1
    if '"' in body and (len(cells) != body.count("\n") or body.count('"') % 2):
        _refuse_open_quote(body, separator, name, above)
        breaks = sum(cells[at].str.count("\n").to_numpy() for at in cells)
        line += np.cumsum(breaks) - breaks
    faults = _misfits(cells.set_axis(line), counts, columns, separator, name)
    cells = cells.iloc[:, : len(columns)].set_axis(columns, axis=1)
    if faults:
        fits = ~np.isin(line, [at for _, at, _ in faults])
        cells, line = cells[fits].reset_index(drop=True), line[fits]
    return Sheet.of(cells, name, line, separator=separator, untyped=True, faults=faults)


def _words(line: str, separator: str) -> list[str]:
    """A line that may be the header, as it would read with this separator."""
    line = line[:100_000].rstrip(" \r\n")
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _unpadded(body: str, separator: str, aligned: bool) -> str:
    """Whole lines, without the spaces that line columns up or stand before a cell's quote."""
    if "\r" in body and (aligned or '"' in body):  # the patterns here know one line end
        body = body.replace("\r\n", "\n").replace("\r", "\n")
    if aligned:
        body = re.sub(r"(?m)^ +| +(?= |$)", "", body)
    elif separator != " " and '"' in body and ' "' in body:
        body = re.sub(rf' (?<![^{separator}\n] ) *"(?!"[^{separator}\n ])', '"', body)
    return body if body.endswith("\n") else f"{body}\n"


def _parsed(body: str, separator: str, width: int, on_ragged: Any = None) -> pa.Table:
    names = [str(at) for at in range(width)]
    return pyarrow.csv.read_csv(
        pa.BufferReader(body.encode()),
        # Arrow numbers the ragged rows only when it reads on one thread.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
        ),
    )


def _cut(body: str, separator: str, width: int) -> tuple[pd.DataFrame, Numbers]:
    """The cells, and how many each row has. Ragged rows are filled up with empty cells."""
    ragged = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "skip"

    cells = _parsed(body, separator, width, set_aside).to_pandas()
    counts = np.full(len(cells) + len(ragged), width)
    if not ragged:
        return cells, counts
    places = np.array([row.number - 1 for row in ragged])
    counts[places] = [row.actual_columns for row in ragged]
    widest = max(width, int(counts.max()))
    filled = "".join(f"{row.text}{separator * (widest - row.actual_columns)}\n" for row in ragged)
    order = np.argsort(np.append(np.flatnonzero(counts == width), places), kind="stable")
    cells = pd.concat([cells, _parsed(filled, separator, widest).to_pandas()]).iloc[order]
    return cells.fillna("").reset_index(drop=True), counts


def _refuse_open_quote(body: str, separator: str, name: str, above: int) -> None:
    """Arrow would let a stray quote swallow the rows up to the next one."""
    cell = rf'"(?:[^"]++|"")*+" *|(?!")[^{separator}\n]*+'
    sound = re.match(rf"(?:(?:{cell})[{separator}\n])*+", body)
    if sound and sound.end() < len(body):
        line = above + body.count("\n", 0, sound.end()) + 1
        raise InputError(
            f"{name}, line {line}: a quote is not closed where its cell ends. "
            "Close it, or double a quote that is part of the text."
        )


def _misfits(
    cells: pd.DataFrame, counts: Numbers, columns: pd.Index, separator: str, name: str
) -> list[Fault]:
    """The rows of data whose cells may stand under the wrong names. Notes may be of any length."""
    width = len(columns)
    if (regular := counts == width).all():
        return []
    cells, counts = cells[~regular], counts[~regular]
    figures = np.column_stack([cells[at].str.fullmatch(r"\W*\d[\W\dTZeE]*") for at in cells])
    data = (counts > 1) & figures.any(axis=1) & ~cells["0"].str.match(" *#").to_numpy()
    long, total = data & (counts > width), int(regular.sum() + data.sum())
    spills = any(cells[at][long].str.strip().ne("").any() for at in cells.columns[width:])
    # With commas, one more empty cell may be a decimal comma in a row that ends with a gap.
    long &= spills or (separator == "," and long.sum() != total)
    # Some programs leave out a row's last empty cells. Any other gap shifts the cells after it.
    needed = [at for at, column in enumerate(columns) if folded(column) in _NEVER_LEFT_OUT]
    # Between spaces, nothing shows which symbol of a wide table has the gap.
    last = width - 1 if separator == " " and len(needed) < 2 else max(needed, default=0)
    short = data & (counts <= last) & ((counts > 2) | figures[:, 0])
    wrong = long if (refused := 2 * long.sum() > total) else long | short
    faults = []
    for (line, *row), count in zip(cells[wrong].itertuples(), counts[wrong], strict=True):
        reason = f"{count} cells under {width} names"
        if separator == "," and count > width and re.search(r"\d,\d", ",".join(row)):
            reason += ": the comma seems to be both the separator and a decimal or thousands mark"
        if refused:
            raise InputError(
                f"{name}: {long.sum():,} of {total:,} rows do not fit the header (first: line "
                f"{line}, {reason}). Save it with semicolons between the cells, or with quotes "
                "around them."
            )
        faults.append((name, line, reason))
    return faults
