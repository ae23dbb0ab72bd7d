"""Reads what `trueband serve --log` served, and finds the forecast that each request was for."""

from datetime import datetime
from glob import escape
from pathlib import Path

import numpy as np
import pandas as pd

from trueband.conformal.history import History
from trueband.warehouse.connection import Connection, sql

SAME_FORECAST = ["symbol", "prediction"]


def read_server_log(connection: Connection, folder: Path, since: datetime) -> pd.DataFrame | None:
    """Read the requests that were served from a time on, oldest first. None if there is no log."""
    files = [escape(str(path)) for path in folder.glob("*.jsonl") if path.stat().st_size]
    if not files:
        return None
    chosen = {"files": files, "since": since}
    requests: pd.DataFrame = connection.sql(sql("server_log"), params=chosen).df()
    return requests


def with_rows(requests: pd.DataFrame, history: History, bare: bool) -> pd.DataFrame:
    """Keep a stream's requests that are for one of its forecasts, and add that forecast's `row`.

    A request with no time is for the symbol's latest forecast that has the same prediction.

    Args:
        bare: The stream's times are dates, with no time of day.
    """
    offset, symbols = history.stated.issue_offset, np.array(history.symbols)
    forecasts = pd.DataFrame(
        {
            "symbol": symbols[history.symbol],
            "utc": history.time,
            "local": history.time if offset is None else history.time + offset,
            "prediction": _comparable(history.prediction * history.adjustment),
        }
    ).reset_index(names="row")
    only = symbols[1] if len(symbols) == 2 else ""
    requests = requests.assign(
        symbol=requests["symbol"].fillna(only).astype("str"),
        prediction=_comparable(requests["prediction"].to_numpy(np.float64, na_value=np.nan)),
        local=requests["local"].dt.floor("D") if bare else requests["local"],
    )
    zoned, timeless = requests["utc"].notna() & (not bare), requests["local"].isna()
    matched = [
        requests[zoned].merge(forecasts[["row", "symbol", "utc"]]),
        requests[~zoned & ~timeless].merge(forecasts[["row", "symbol", "local"]]),
        pd.merge_asof(
            requests[timeless].drop(columns="utc"),
            forecasts[["row", "utc", *SAME_FORECAST]],
            left_on="served_at",
            right_on="utc",
            by=SAME_FORECAST,
        ).dropna(subset="row"),
    ]
    return pd.concat(matched).astype({"row": int}).sort_values("served_at", kind="stable")


def _comparable(predictions: np.ndarray) -> np.ndarray:
    """Round as a file may have, and let missing values equal each other."""
    return np.nan_to_num(predictions.astype(np.float32), nan=np.inf).view(np.int32)
