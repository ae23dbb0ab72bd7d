"""The reader's rows as Arrow tables with every column of the warehouse."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trueband.artifact.features import PREFIX
from trueband.conformal.known import QUANTILE
from trueband.inputs.features import SLICE
from trueband.inputs.names import quantile_columns

_CHUNK = 1 << 17
Columns = dict[str, pa.DataType]
_TEXT, _NUMBER, _TIME, _OFFSET = pa.string(), pa.float64(), pa.timestamp("us"), pa.duration("us")
FEATURES = {
    "feature_numbers": pa.map_(_TEXT, _NUMBER),
    "feature_categories": pa.map_(_TEXT, _TEXT),
}
SLICES = {"slices": pa.map_(_TEXT, _TEXT)}
_PREFIXES = {**dict.fromkeys(FEATURES, PREFIX), "slices": SLICE, "quantiles": QUANTILE}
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
    "quantiles": pa.map_(_NUMBER, _NUMBER),
    **FEATURES,
    **SLICES,
}


def staged(rows: pd.DataFrame | None, columns: Columns) -> pa.Table:
    """The rows under the given columns, of which any that they lack is null.

    Class probabilities become one column of JSON, raw quantiles one map from level to value, and
    features two maps from name to value: one of numbers, and one of categories.
    """
    rows = pd.DataFrame() if rows is None else rows
    return pa.table({name: _column(rows, name, kind) for name, kind in columns.items()})


def is_derived(name: str, rows: pd.DataFrame) -> bool:
    """Whether the rows have what the column `probabilities` or `high_low` is made from."""
    if name == "probabilities":
        return any(it.startswith("p_") for it in rows.columns) and len(rows) > 0
    return name == "high_low" and "high" in rows and "low" in rows


def _column(rows: pd.DataFrame, name: str, kind: pa.DataType) -> pa.Array:
    if name == "probabilities" and is_derived(name, rows):
        chances = rows[sorted(it for it in rows.columns if it.startswith("p_"))]
        named = chances.rename(columns=lambda it: it.removeprefix("p_"))
        lines = named.to_json(orient="records", lines=True, double_precision=15).split("\n")
        return pa.array(lines[: len(rows)], kind, mask=chances.isna().all(axis=1).to_numpy())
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
    if name == "high_low" and is_derived(name, rows):
        ratio = rows["high"] / rows["low"].where(rows["low"] > 0)
        return pa.array(ratio.where((ratio > 1) & (ratio < np.inf)), kind, from_pandas=True)
    if name not in rows or rows[name].array.isna().all():
        return _nulls(len(rows), kind)
    values = pa.array(rows[name], from_pandas=True)
    return values if pa.types.is_dictionary(values.type) else values.cast(kind)


def _nulls(count: int, kind: pa.DataType) -> pa.ChunkedArray:
    """A column of nulls that takes next to no memory, since its chunks are all the same one."""
    chunk = pa.nulls(min(count, _CHUNK), kind)
    return pa.chunked_array([chunk] * (count // _CHUNK) + [chunk[: count % _CHUNK]])


def _maps(rows: pd.DataFrame, keys: Mapping[str, float | str], kind: pa.DataType) -> pa.Array:
    """Each row's values in these columns, under their keys, without gaps. Null for none."""
    cells = rows[list(keys)].to_numpy(float if kind.item_type == _NUMBER else object)
    given = pd.notna(cells)
    counts = given.sum(axis=1)
    column = np.broadcast_to(np.arange(len(keys), dtype=np.int32), given.shape)[given]
    return pa.MapArray.from_arrays(
        np.append(0, np.cumsum(counts)).astype(np.int32),
        pa.array(list(keys.values()), kind.key_type).take(column),
        pa.array(cells[given], kind.item_type),
        mask=pa.array(counts == 0),
    )


def with_feature_columns(table: pa.Table) -> pa.Table:
    """Turn the maps of features, slices and raw quantiles into a column for each key.

    A feature that was stored as both numbers and categories comes back as text.
    """
    columns: dict[str, pa.Array] = {}
    for name in _PREFIXES.keys() & set(table.column_names):
        maps, table = table[name].combine_chunks(), table.drop_columns(name)
        for key, values in _by_key(maps):
            column = f"{_PREFIXES[name]}{key}"
            if column in columns:
                values = pc.coalesce(columns[column].cast(_TEXT), values.cast(_TEXT))
            columns[column] = values
    for column in sorted(columns):
        table = table.append_column(column, columns[column])
    return table


def _by_key(maps: pa.MapArray) -> Iterator[tuple[str | float, pa.Array]]:
    """Each key of the maps, with every row's value under it."""
    pairs = maps.cast(pa.list_(maps.type.field(0)))
    (keys, values), row = pairs.flatten().flatten(), pc.list_parent_indices(pairs).to_numpy()
    coded = keys.dictionary_encode()
    places = np.full((len(coded.dictionary), len(maps)), -1)
    places[coded.indices.to_numpy(), row] = np.arange(len(row))
    for key, own in zip(coded.dictionary.to_pylist(), places, strict=True):
        yield key, values.take(pa.array(own, mask=own < 0))


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Convert to pandas, with text as categories."""
    rows: pd.DataFrame = table.to_pandas(strings_to_categorical=True, split_blocks=True)
    return rows
