"""The reader's rows as Arrow tables with every column of the warehouse."""

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.inputs.names import quantile_columns

Columns = dict[str, pa.DataType]
_TEXT, _NUMBER, _TIME, _OFFSET = pa.string(), pa.float64(), pa.timestamp("us"), pa.duration("us")
QUANTILES = pa.map_(_NUMBER, _NUMBER)
_EVERY_ROW = {
    "symbol": _TEXT,
    "time": _TIME,
    "utc_offset": _OFFSET,
    "file": _TEXT,
    "line": pa.int64(),
}
PRICES = {**_EVERY_ROW, "price": _NUMBER, "close": _NUMBER}
ACTUALS = {**_EVERY_ROW, "value": _NUMBER, "known_at": _TIME}
FORECASTS = {
    **_EVERY_ROW,
    **dict.fromkeys(("model", "horizon", "regime", "label", "probabilities"), _TEXT),
    **dict.fromkeys(("target_time", "outcome_time"), _TIME),
    **dict.fromkeys(("prediction", "lower", "upper", "outcome", "scale"), _NUMBER),
    "target_offset": _OFFSET,
    "quantiles": QUANTILES,
}


def staged(rows: pd.DataFrame | None, columns: Columns) -> pa.Table:
    """The rows under the given columns, of which any that they lack is null.

    Class probabilities become one column of JSON, and raw quantiles one map from level to value.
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
        return _quantile_maps(rows, levels)
    if name not in rows or rows[name].isna().all():
        return pa.nulls(len(rows), kind)
    values = pa.array(rows[name], from_pandas=True)
    return values if pa.types.is_dictionary(values.type) else values.cast(kind)


def _quantile_maps(rows: pd.DataFrame, levels: dict[str, float]) -> pa.Array:
    """Each row's quantiles by rising level, without the empty ones. Null for a row with none."""
    values = rows[list(levels)].to_numpy(np.float64)
    given = ~np.isnan(values)
    counts = given.sum(axis=1)
    keys = np.broadcast_to(list(levels.values()), values.shape)
    starts = np.append(0, np.cumsum(counts)).astype(np.int32)
    return pa.MapArray.from_arrays(starts, keys[given], values[given], mask=pa.array(counts == 0))
