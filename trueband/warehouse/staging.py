"""The reader's rows as Arrow tables with every column of the warehouse."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trueband.artifact.features import PREFIX
from trueband.inputs.features import SLICE
from trueband.inputs.names import quantile_columns

_CHUNK = 1 << 17
Columns = dict[str, pa.DataType]
_TEXT, _NUMBER, _TIME, _OFFSET = pa.string(), pa.float64(), pa.timestamp("us"), pa.duration("us")
QUANTILES = pa.map_(_NUMBER, _NUMBER)
FEATURES = {
    "feature_numbers": pa.map_(_TEXT, _NUMBER),
    "feature_categories": pa.map_(_TEXT, _TEXT),
}
SLICES = {"slices": pa.map_(_TEXT, _TEXT)}
_EVERY_ROW = {
    "symbol": _TEXT,
    "time": _TIME,
    "utc_offset": _OFFSET,
    "file": _TEXT,
    "line": pa.int64(),
}
PRICES = {**_EVERY_ROW, "price": _NUMBER, "close": _NUMBER, "high_low": _NUMBER}
ACTUALS = {**_EVERY_ROW, "value": _NUMBER, "known_at": _TIME}
FORECASTS = {
    **_EVERY_ROW,
    **dict.fromkeys(("model", "horizon", "regime", "label", "probabilities"), _TEXT),
    "band_version": _TEXT,
    **dict.fromkeys(("target_time", "outcome_time"), _TIME),
    **dict.fromkeys(("prediction", "lower", "upper", "outcome", "scale"), _NUMBER),
    "target_offset": _OFFSET,
    "quantiles": QUANTILES,
    **FEATURES,
    **SLICES,
}


def staged(rows: pd.DataFrame | None, columns: Columns) -> pa.Table:
    """The rows under the given columns, of which any that they lack is null.

    Class probabilities become one column of JSON, raw quantiles one map from level to value, and
    features two maps from name to value: one of numbers, and one of categories.
    """
    rows = pd.DataFrame() if rows is None else rows
    chances = rows[sorted(name for name in rows.columns if name.startswith("p_"))]
    if len(chances.columns) and len(rows):
        named = chances.rename(columns=lambda name: name.removeprefix("p_"))
        lines = named.to_json(orient="records", lines=True, double_precision=15).split("\n")
        given = chances.notna().any(axis=1)
        rows = rows.assign(probabilities=pd.Series(lines[: len(rows)], rows.index).where(given))
    return pa.table({name: _column(rows, name, kind) for name, kind in columns.items()})


def _column(rows: pd.DataFrame, name: str, kind: pa.DataType) -> pa.Array:
    if name == "quantiles" and (levels := quantile_columns(rows.columns)):
        return _maps(rows, levels, kind)
    if name in FEATURES:
        features = {
            column: column.removeprefix(PREFIX)
            for column in sorted(rows.columns)
            if column.startswith(PREFIX)
            and (rows[column].dtype.kind == "f") == (kind.item_type == _NUMBER)
        }
        return _maps(rows, features, kind) if features else _nulls(len(rows), kind)
    if name in SLICES:
        own = {it: it.removeprefix(SLICE) for it in sorted(rows.columns) if it.startswith(SLICE)}
        return _maps(rows, own, kind) if own else _nulls(len(rows), kind)
    if name == "high_low" and {"high", "low"} <= set(rows.columns):
        ratio = rows["high"] / rows["low"].where(rows["low"] > 0)
        return pa.array(ratio.where((ratio > 1) & (ratio < np.inf)), kind, from_pandas=True)
    if name not in rows or rows[name].isna().all():
        return _nulls(len(rows), kind)
    values = pa.array(rows[name], from_pandas=True)
    return values if pa.types.is_dictionary(values.type) else values.cast(kind)


def _nulls(count: int, kind: pa.DataType) -> pa.ChunkedArray:
    """A column of nulls that takes next to no memory, since its chunks are all the same one."""
    chunk = pa.nulls(min(count, _CHUNK), kind)
    return pa.chunked_array([chunk] * (count // _CHUNK) + [chunk[: count % _CHUNK]])


def _maps(rows: pd.DataFrame, keys: Mapping[str, float | str], kind: pa.DataType) -> pa.Array:
    """Each row's values in these columns, under their keys, without gaps. Null for none."""
    given = rows[list(keys)].notna().to_numpy()
    row, column = np.nonzero(given)
    counts = given.sum(axis=1)
    values = pa.chunked_array(
        [pa.array(rows[name].to_numpy(), kind.item_type, from_pandas=True) for name in keys]
    )
    return pa.MapArray.from_arrays(
        np.append(0, np.cumsum(counts)).astype(np.int32),
        pa.array(list(keys.values()), kind.key_type).take(column),
        values.combine_chunks().take(column * len(rows) + row),
        mask=pa.array(counts == 0),
    )


def with_feature_columns(table: pa.Table) -> pa.Table:
    """Turn the maps of features and slices back into the reader's columns.

    A feature that was stored as both numbers and categories comes back as text.
    """
    columns: dict[str, pa.Array] = {}
    for name in {*FEATURES, *SLICES} & set(table.column_names):
        maps, table = table[name].combine_chunks(), table.drop_columns(name)
        for key in maps.keys.unique().to_pylist():
            values = pc.map_lookup(maps, key, "first")
            column = (SLICE if name in SLICES else PREFIX) + key
            if column in columns:
                values = pc.coalesce(columns[column].cast(_TEXT), values.cast(_TEXT))
            columns[column] = values
    for column in sorted(columns):
        table = table.append_column(column, columns[column])
    return table


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Text becomes categories. Maps stay in Arrow, since a Python list a row would be slow."""
    rows: pd.DataFrame = table.to_pandas(
        strings_to_categorical=True,
        split_blocks=True,
        types_mapper=lambda kind: pd.ArrowDtype(QUANTILES) if pa.types.is_map(kind) else None,
    )
    return rows
