"""A sheet: cells as a source gave them, each row with its file and line."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa

from trueband.errors import InputError

Numbers = npt.NDArray[np.int64]
Fault = tuple[str, int, str]  # file, line, reason


@dataclass(frozen=True)
class Sheet:
    """Rows that share a header. In a source with no lines, `line` counts rows from 1."""

    cells: pd.DataFrame
    file: "pd.Categorical[str]"
    line: Numbers
    separator: str | None = None  # of delimited text
    untyped: bool = False  # cells are as someone typed them, so notes may stand among the rows
    own: pd.DataFrame | None = None  # the caller's frame, where `cells` had to differ from it
    faults: Sequence[Fault] = field(default=())  # lines that could not be cut into cells

    @classmethod
    def of(cls, cells: pd.DataFrame, name: str, line: Any = None, **traits: Any) -> Self:
        line = np.arange(1, len(cells) + 1) if line is None else np.asarray(line, np.int64)
        return cls(cells, constant(name, len(cells)), line, **traits)

    @property
    def name(self) -> str:
        """The file, or the first of several, for messages."""
        return str(self.file.categories[0])

    def rebuilt(self, cells: pd.DataFrame, rows: Numbers) -> Self:
        """This sheet in another shape: `rows` gives the old row of each new one."""
        return replace(self, cells=cells, file=self.file[rows], line=self.line[rows], own=None)


def constant(text: str, length: int) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(np.zeros(length, np.int8), pd.Index([text]), validate=False)


def from_table(table: Any, name: str, line: Any = None) -> Sheet:
    """The sheet of a pandas, Polars or Arrow table. An index that has a meaning becomes columns."""
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not isinstance(table, pd.DataFrame):
        table = _from_arrow(table)
    cells, index = table, table.index
    if index.names == [None] and index.dtype.kind in "MO":
        cells = cells.rename_axis("")  # as in the CSV file that pandas would write
    levels = [level for level in cells.index.names if level is not None and level not in cells]
    if levels:
        cells = cells.reset_index(levels)
    cells = cells.reset_index(drop=True)
    if cells.columns.nlevels == 1:
        cells.columns = pd.Index(distinct_names([str(column) for column in cells.columns]))
    return Sheet.of(cells, name, line, own=table)


def _from_arrow(table: Any) -> pd.DataFrame:
    if hasattr(table, "collect_schema"):  # Polars, perhaps lazy
        table = table.lazy().collect()
    if hasattr(table, "to_arrow"):
        table = table.to_arrow()
    elif not hasattr(table, "__arrow_c_stream__"):
        raise InputError(
            f"Cannot read a {type(table).__name__}. Give a path or a pandas, Polars or Arrow table."
        )
    if not isinstance(table, pa.Table):
        table = pa.table(table)
    # By default dates would become Python objects, and whole numbers with gaps would be rounded.
    kept = {pa.date32()} | {
        column.type
        for column in table.columns
        if pa.types.is_integer(column.type) and column.null_count
    }
    frame: pd.DataFrame = table.to_pandas(
        types_mapper=lambda kind: pd.ArrowDtype(kind) if kind in kept else None, split_blocks=True
    )
    return frame


def distinct_names(header: Sequence[str]) -> list[str]:
    """Pad a repeated name with spaces: it then matches as before, and is seen to be repeated."""
    names: dict[str, None] = {}
    for name in header:
        while name in names:
            name += " "
        names[name] = None
    return list(names)


def merge_alike(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Join files with the same header, so that one can settle what another leaves ambiguous."""
    groups: dict[object, list[Sheet]] = {}
    for sheet in sheets:
        form = tuple(sheet.cells.columns), tuple(map(str, sheet.cells.dtypes)), sheet.separator
        groups.setdefault(form, []).append(sheet)
    return [group[0] if len(group) == 1 else _joined(group) for group in groups.values()]


def _joined(sheets: Sequence[Sheet]) -> Sheet:
    return replace(
        sheets[0],
        cells=pd.concat([sheet.cells for sheet in sheets], ignore_index=True),
        file=pd.api.types.union_categoricals([sheet.file for sheet in sheets]),
        line=np.concatenate([sheet.line for sheet in sheets]),
        own=None,
        faults=[fault for sheet in sheets for fault in sheet.faults],
    )
