"""CSV and its relatives, cut into cells of text. Nothing here guesses a type."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from trueband.errors import InputError
from trueband.inputs.header import SEARCHED_ROWS, Header, find_header
from trueband.inputs.names import COLUMNS, folded, spellings
from trueband.inputs.sheet import Fault, Sheet

_SEPARATORS = ",;\t| "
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
        if (header := find_header([_cells(line, separator) for line in top], expected))
    }
    if not headers:
        fault = "has no header row. Add one that names the columns" if text.strip() else "is empty"
        raise InputError(f"{name} {fault}.")
    # Titles and names hold spaces too, so a space separates only where nothing else does.
    separator = max(headers, key=lambda s: (s != " " and headers[s].fit[1] > 1, headers[s].fit))
    header = headers[separator]
    body = text[sum(map(len, top[: header.end])) :]
    return _regular(body, name, separator, header) or _irregular(body, name, separator, header)


def _cells(line: str, separator: str) -> list[str]:
    row = next(
        csv.reader([line[:100_000].rstrip()], delimiter=separator, skipinitialspace=True), []
    )
    if separator == "\t":  # stripping the line took its empty cells
        row += [""] * (line.count("\t") + 1 - len(row))
    return [cell.strip() for cell in row]


def _regular(body: str, name: str, separator: str, header: Header) -> Sheet | None:
    """The fast way, for a file with one full row on every line."""
    data = body.encode()
    if separator == " " or (b'"' in data and (b' "' in data or data.count(b'"') % 2)):
        return None
    names = [str(at) for at in range(len(header.columns))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if b'"' in data and len(table) != data.count(b"\n") + (not data.endswith(b"\n")):
        return None
    cells = table.to_pandas().set_axis(header.columns, axis=1)
    line = np.arange(len(cells)) + header.end + 1
    return Sheet.of(cells, name, line, separator=separator, untyped=True)


def _irregular(body: str, name: str, separator: str, header: Header) -> Sheet:
    """Read a file with notes, ragged rows or line breaks in cells, keeping true line numbers."""
    width = len(header.columns)
    if separator != " ":
        body = re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', body)
    reader = csv.reader(
        io.StringIO(body, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, line = {}, header.end + 1
    try:
        for row in reader:
            rows[line] = tuple(row)
            line = header.end + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a quote is not closed where its cell ends ({error}). "
            "Close it, or double a quote that is part of the text."
        ) from None
    ragged = {at: row for at, row in rows.items() if len(row) != width}
    faults = _misfits(ragged, len(rows) - len(ragged), name, separator, header)
    rows |= {at: (row + ("",) * width)[:width] for at, row in ragged.items()}
    for _, at, _ in faults:
        del rows[at]
    cells = pd.DataFrame(list(rows.values()), columns=header.columns, dtype="str")
    return Sheet.of(cells, name, list(rows), separator=separator, untyped=True, faults=faults)


def _misfits(
    ragged: Mapping[int, Sequence[str]], regular: int, name: str, separator: str, header: Header
) -> list[Fault]:
    """The rows of data whose cells may stand under the wrong names. Notes may be of any length."""
    width = len(header.columns)
    data = {at: row for at, row in ragged.items() if len(row) > 1 and _has_figures(row)}
    long = {at: row for at, row in data.items() if len(row) > width}
    total = regular + len(data)
    # With commas, one more empty cell may be a decimal comma in a row that ends with a gap.
    if not any(any(row[width:]) for row in long.values()) and (
        separator != "," or len(long) == total
    ):
        long = {}
    faults = [(name, at, _misfit(row, width, separator)) for at, row in long.items()]
    if 2 * len(long) > total:
        raise InputError(
            f"{name}: {len(long):,} of {total:,} rows do not fit the header (first: line "
            f"{faults[0][1]}, {faults[0][2]}). Save it with semicolons between the cells, or with "
            "quotes around them."
        )
    # Some programs leave out a row's last empty cells. Any other gap shifts the cells after it.
    needed = [at for at, column in enumerate(header.columns) if folded(column) in _NEVER_LEFT_OUT]
    return faults + [
        (name, at, _misfit(row, width, separator))
        for at, row in data.items()
        if len(row) <= max(needed, default=0) and (len(row) > 2 or _has_figures(row[:1]))
    ]


def _has_figures(row: Sequence[str]) -> bool:
    return not row[0].startswith("#") and any(
        re.fullmatch(r"\W*\d[\W\dTZeE]*", cell) for cell in row
    )


def _misfit(row: Sequence[str], width: int, separator: str) -> str:
    reason = f"{len(row)} cells under {width} names"
    if separator == "," and len(row) > width and re.search(r"\d,\d", ",".join(row)):
        reason += ": the comma seems to be both the separator and a decimal or thousands mark"
    return reason
