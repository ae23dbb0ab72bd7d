"""The reader's rows as Arrow tables with every column of the warehouse."""

import pandas as pd
import pyarrow as pa

Columns = dict[str, pa.DataType]
_TEXT, _NUMBER, _TIME = pa.string(), pa.float64(), pa.timestamp("us")
_ORIGIN = {"file": _TEXT, "line": pa.int64()}
PRICES = {"symbol": _TEXT, "time": _TIME, "price": _NUMBER, **_ORIGIN}
FORECASTS = {
    **dict.fromkeys(("model", "horizon", "symbol", "regime", "label", "probabilities"), _TEXT),
    **dict.fromkeys(("time", "outcome_time"), _TIME),
    **dict.fromkeys(("prediction", "lower", "upper", "outcome", "scale"), _NUMBER),
    **_ORIGIN,
}


def staged(rows: pd.DataFrame | None, columns: Columns) -> pa.Table:
    """A column that the rows lack is null. Class probabilities become one column of JSON."""
    rows = pd.DataFrame() if rows is None else rows
    chances = rows[sorted(name for name in rows.columns if name.startswith("p_"))]
    if len(chances.columns) and len(rows):
        named = chances.rename(columns=lambda name: name.removeprefix("p_"))
        lines = named.to_json(orient="records", lines=True, double_precision=15).split("\n")
        given = chances.notna().any(axis=1)
        rows = rows.assign(probabilities=pd.Series(lines[: len(rows)], rows.index).where(given))
    return pa.table({name: _column(rows, name, kind) for name, kind in columns.items()})


def _column(rows: pd.DataFrame, name: str, kind: pa.DataType) -> pa.Array:
    if name not in rows or rows[name].isna().all():
        return pa.nulls(len(rows), kind)
    values = pa.array(rows[name], from_pandas=True)
    return values if pa.types.is_dictionary(values.type) else values.cast(kind)
