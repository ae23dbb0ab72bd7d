"""The user's SQL, run by DuckDB on the rows of a source's files."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa

from trueband.errors import InputError
from trueband.inputs.labels import as_text
from trueband.inputs.limits import LIMITS, check_limit
from trueband.inputs.names import listed
from trueband.inputs.progress_bar import without_progress_bar
from trueband.inputs.sheet import Sheet, from_table

_ORIGIN = ["_file", "_line"]
# A select from `source` alone, each of whose rows comes from one line.
_ROW_BY_ROW = re.compile(
    r"(?is)(?!.*(?:\b(?:distinct|group|union|except|intersect|from\b.*\bfrom)\b|--))"
    r"(\s*select\b.*?),?(\s+from\s+source(?:\s+(?:where|qualify|order|limit)\b.*)?[\s;]*)"
)


def run_query(query: str, sheets: Sequence[Sheet], name: str) -> tuple[Sheet, bool]:
    """The result of a query on the table `source`, and whether its rows kept file and line."""
    import duckdb

    rows = pd.concat([_for_sql(sheet) for sheet in sheets], ignore_index=True)
    names = [it for it in rows.columns if it not in _ORIGIN]
    rows = pd.DataFrame({it: _one_type(rows[it]) for it in names}).join(rows[_ORIGIN])
    if plain := _ROW_BY_ROW.fullmatch(query):
        query = f"{plain[1]}, _file, _line{plain[2]}"
    try:
        # Other files are out of reach: a change in one would never be noticed.
        with duckdb.connect(config={"enable_external_access": False}) as connection:
            without_progress_bar(connection).execute("set timezone = 'UTC'")
            connection.register("source", pa.table(rows))
            result = connection.sql(query).limit(LIMITS["rows"] + 1).to_arrow_table()
    except duckdb.Error as error:
        cause = str(error).split("\n")[0].rstrip(".!")
        raise InputError(
            f"`query` failed on {name}: {cause}. On files it selects from the table `source`, "
            f"with the columns {listed(names)}. Cast text "
            "to compute with it. A prefix such as `forecasts.` ties `--query` to one source."
        ) from None
    check_limit("rows", len(result), name)
    sheet = from_table(result, f"the query on {name}")
    cells = sheet.cells.loc[:, ~sheet.cells.columns.str.match(r"_(?:file|line)(?:_\d+| *)$")]
    if traced := set(_ORIGIN) <= set(sheet.cells) and sheet.cells[_ORIGIN].notna().all(axis=None):
        file, line = sheet.cells["_file"].astype("str"), sheet.cells["_line"].to_numpy("int64")
        sheet = replace(sheet, file=pd.Categorical(file), line=line) if len(cells) else sheet
    # Columns that pass through get their own names back, which may be blank or have two levels.
    header = sheets[0].cells.columns
    if (places := pd.Index(_sql_names(header)).get_indexer(cells.columns)).min(initial=0) >= 0:
        cells = cells.set_axis(header[places], axis=1)
    separators = {sheet.separator for sheet in sheets}
    return replace(
        sheet,
        cells=cells,
        own=None,
        separator=";" if ";" in separators else sheets[0].separator,
        untyped=any(sheet.untyped for sheet in sheets),
        faults=[fault for sheet in sheets for fault in sheet.faults],
    ), bool(traced)


def _sql_names(header: pd.Index) -> list[str]:
    """Names that SQL can tell apart: a second `Date` is Date_1, and a blank one is as column0."""
    names: dict[str, str] = {}
    for at, name in enumerate(header):
        parts = name if isinstance(name, tuple) else [name]
        name = stem = "_".join(str(part).strip() for part in parts if part) or f"column{at}"
        count = 0
        while name.lower() in names or not name:
            name = f"{stem}_{(count := count + 1)}"
        names[name.lower()] = name
    return list(names.values())


def _for_sql(sheet: Sheet) -> pd.DataFrame:
    cells = sheet.cells.set_axis(_sql_names(sheet.cells.columns), axis=1)
    return cells.assign(_file=sheet.file, _line=sheet.line)


def _one_type(column: pd.Series) -> pd.Series:
    """Text is trimmed, and null where it is empty. Cells of mixed types become text."""
    if column.dtype == object:
        column = column.mask(column.eq("")).infer_objects()
    if column.dtype == object:
        column = column.map(as_text, na_action="ignore").astype("str")
    return column.str.strip().replace("", None) if column.dtype == "str" else column
