"""One file, of any format that we read, as sheets."""

import io
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from trueband.decoding import decode
from trueband.errors import InputError
from trueband.inputs.delimited import read_delimited
from trueband.inputs.header import NO_HEADER, SEARCHED_ROWS, find_header
from trueband.inputs.labels import as_text
from trueband.inputs.limits import LIMITS, check_limit
from trueband.inputs.names import listed, suggestion
from trueband.inputs.sheet import Fault, Sheet, from_table
from trueband.settings.source import Source

SUFFIX = re.compile(
    r"\.(csv|tsv|tab|txt|jsonl|ndjson|json|parquet|pq|xlsx|xlsm|xlsb|xls|ods)(\.gz)?$",
    re.IGNORECASE,
)
_COMMENT = r"(?:#|//|```)[^\r\n]*"


@dataclass(frozen=True)
class Cutoff:
    """Lets a source skip rows before `time`. The exact cut is made after times are parsed."""

    time: datetime
    column: Callable[[Sequence[str]], str | None]  # finds the time column in a header


def is_data_file(name: str) -> bool:
    """Whether a file in a folder is data, not a lock file, a marker or something hidden."""
    hidden = any(part.startswith((".", "_", "~$")) for part in PurePosixPath(name).parts)
    return bool(SUFFIX.search(name)) and not hidden and not name.lower().startswith("readme")


def read_file(file: pa.NativeFile, name: str, source: Source, cutoff: Cutoff | None) -> Sheet:
    """Read an open file. Its first bytes say what it is, whatever its name."""
    magic = file.read(4)
    file.seek(0)
    try:
        if magic == b"PAR1":
            return _parquet(file, name, cutoff)
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return _workbook(file, name, source)
        check_limit("bytes of text", file.size(), name)
        data = _unzipped(file, name) if magic.startswith(b"\x1f\x8b") else file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name} is damaged, or is still being written: {error}") from None
    text = decode(data, name, source.encoding)
    if re.match(rf'(?:\s*{_COMMENT}[\r\n])*\s*(\[\s*)?\{{\s*"', text):
        return _json(text, name)
    return read_delimited(text, name, _expected(source))


def _expected(source: Source) -> list[str]:
    """The names of columns that the user told us of. In a query, those such as column0 or c1."""
    parts = [part for name in source.columns.values() for part in {name, *name.split(",")}]
    return [*parts, *re.findall(r"\b[A-Za-z]+\d+\b", source.query or "")]


def _unzipped(file: pa.NativeFile, name: str) -> bytes:
    stream, data = pa.CompressedInputStream(file, "gzip"), bytearray()
    while len(data) <= LIMITS["bytes of text"] and (block := stream.read(1 << 22)):
        data += block
    check_limit("bytes of text", len(data), name)
    return bytes(data)


def _parquet(file: pa.NativeFile, name: str, cutoff: Cutoff | None) -> Sheet:
    parquet = pq.ParquetFile(file)
    groups = [parquet.metadata.row_group(at) for at in range(parquet.num_row_groups)]
    starts = np.cumsum([1] + [group.num_rows for group in groups])
    wanted = list(range(len(groups)))
    if cutoff and (column := cutoff.column(parquet.schema.names)):
        at = parquet.schema.names.index(column)
        wanted = [n for n in wanted if not _all_before(groups[n].column(at).statistics, cutoff)]
    check_limit("rows", sum(groups[at].num_rows for at in wanted), name)
    lines = [np.arange(starts[at], starts[at + 1]) for at in wanted]
    table = parquet.read_row_groups(wanted)
    return from_table(table, name, np.concatenate(lines) if lines else [])


def _all_before(statistics: Any, cutoff: Cutoff) -> bool:
    if statistics is None or not statistics.has_min_max or statistics.null_count:
        return False
    last = statistics.max
    return isinstance(last, date) and pd.Timestamp(last).tz_localize(None) < cutoff.time


def _json(text: str, name: str) -> Sheet:
    """JSON Lines, or one array of records."""
    records, faults = {}, list[Fault]()
    if text.lstrip().startswith("["):
        try:
            records = dict(enumerate(json.loads(text), 1))
        except ValueError as error:
            raise InputError(f"{name} is not valid JSON: {error}") from None
    else:
        for at, line in enumerate(io.StringIO(text, newline=None), 1):
            line = line.strip().removesuffix(",")
            try:
                records[at] = json.loads(line) if line and not re.match(_COMMENT, line) else None
            except ValueError:
                faults.append((name, at, "not valid JSON"))
    faults += [
        (name, at, "not a JSON object")
        for at, record in records.items()
        if not isinstance(record, dict | None)
    ]
    records = {at: record for at, record in records.items() if isinstance(record, dict)}
    if not records:
        raise InputError(f"{name} has no JSON records. Write one object on each line.")
    cells = pd.DataFrame(list(records.values()), dtype=object)
    cells = cells.map(lambda cell: json.dumps(cell) if isinstance(cell, list | dict) else cell)
    return Sheet.of(cells, name, list(records), faults=faults)


def _workbook(file: pa.NativeFile, name: str, source: Source) -> Sheet:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_filelike(file)
        if source.sheet is not None and source.sheet not in book.sheet_names:
            hint = suggestion(source.sheet, book.sheet_names)
            raise InputError(f"{name} has no sheet `{source.sheet}`. {hint}")
        pages = {
            title: book.get_sheet_by_name(title, load_merged_cells=True)
            for title in ([source.sheet] if source.sheet else book.sheet_names)
        }
    except python_calamine.CalamineError as error:
        raise InputError(f"{name} is not a workbook that can be opened: {error}") from None
    headers = {}
    grids = {title: page.to_python(skip_empty_area=False) for title, page in pages.items()}
    for title, grid in grids.items():
        top = [[as_text(cell) for cell in row] for row in grid[:SEARCHED_ROWS]]
        if header := find_header(top, _expected(source)):
            headers[title] = header
    tables = [title for title, header in headers.items() if header.fit[0] and header.fit[1] > 1]
    if len(tables := tables or list(headers)) != 1:
        raise InputError(
            f"{name} has tables on the sheets {listed(tables)}. Choose one with `--sheet`, or as "
            "`sheet` in trueband.toml."
            if tables
            else f"{name} {NO_HEADER}"
        )
    header, grid = headers[tables[0]], grids[tables[0]]
    with suppress(python_calamine.MergedCellsNotSupported):  # in OpenDocument
        # A cell that is merged down several rows, as pandas writes an index, counts for each.
        for (first, column), (last, _) in pages[tables[0]].merged_cell_ranges:
            if header.end <= first < len(grid) and column < len(header.columns):
                for row in grid[first + 1 : last + 1]:
                    row[column] = grid[first][column]
    cells = pd.DataFrame(grid[header.end :], columns=header.columns, dtype=object)
    return Sheet.of(cells, name, np.arange(len(cells)) + header.end + 1, untyped=True)
