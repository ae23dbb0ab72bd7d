"""Write an output table, whole or not at all."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from trueband.atomic import replacing
from trueband.errors import InputError

# A spreadsheet would run such text as a formula. A signed number is only a number.
_FORMULA = r"[=@\t\r]|[-+][\d\s.,%]*[^\d\s.,%eE+-]"
_SEPARATORS = {".csv": ",", ".csv.gz": ",", ".tsv": "\t", ".tsv.gz": "\t"}


def check_output(path: str | Path) -> None:
    """Refuse a name that cannot be written, so that a command can do so before its work."""
    if not str(path).lower().endswith((".parquet", ".pq", *_SEPARATORS)):
        raise InputError(f"Cannot write {path}. Give a name that ends in .parquet, .csv or .tsv.")


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    """Write Parquet or CSV, as the name says. An index of names or dates becomes columns."""
    check_output(path)
    path = Path(path)
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    if levels or isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(levels or None)
    separator = next((s for end, s in _SEPARATORS.items() if path.name.lower().endswith(end)), None)
    with replacing(path) as draft:
        if separator:
            _inert(frame).to_csv(draft, sep=separator, index=False)
        else:
            pq.write_table(pa.table({str(name): _arrow(frame[name]) for name in frame}), draft)


def _arrow(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # a worksheet's column of both numbers and text
        return pa.array(column.astype("str"))
    return array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array


def _inert(frame: pd.DataFrame) -> pd.DataFrame:
    def quoted(column: pd.Series) -> pd.Series:
        if column.dtype.kind != "O":
            return column
        text = column.astype("str")
        return text.mask(text.str.match(_FORMULA), "'" + text)

    header = quoted(pd.Series(frame.columns, dtype="str"))
    return pd.DataFrame({name: quoted(frame[old]) for name, old in zip(header, frame, strict=True)})
