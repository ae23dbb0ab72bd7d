"""Reads what `trueband serve --log` served, and finds the forecast that each request was for."""

import re
from datetime import datetime
from glob import escape
from pathlib import Path

import numpy as np
import pandas as pd

from trueband.conformal.history import History
from trueband.warehouse.connection import Connection, sql
from trueband.warehouse.known import Stream

ServerLog = dict[Stream, pd.DataFrame]
SAME_FORECAST = ["symbol", "prediction"]
_SERVERS_OWN = re.compile(r"(\d{4}-\d\d-\d\d)-[0-9a-f]{8}-\d+")  # as `ServedLog` names its files


def read_server_log(connection: Connection, folder: Path, since: datetime) -> ServerLog:
    """Read each stream's requests that were served from a time on, oldest first."""
    files = [
        escape(str(path))
        for path in folder.glob("*.jsonl")
        if not _is_before(path, since) and path.stat().st_size
    ]
    if not files:
        return {}
    requests = connection.sql(sql("server_log"), params={"files": files, "since": since}).df()
    return {Stream(*map(str, key)): own for key, own in requests.groupby(["model", "horizon"])}


def _is_before(path: Path, since: datetime) -> bool:
    """Whether the server named a file for an earlier day. Any other file may hold any days."""
    named = _SERVERS_OWN.fullmatch(path.stem)
    return named is not None and named[1] < since.date().isoformat()


def with_rows(requests: pd.DataFrame, history: History, bare: bool) -> pd.DataFrame:
    """Keep a stream's requests that are for one of its forecasts, and add that forecast's `row`.

    A request with no time is for the symbol's latest forecast that has the same prediction.

    Args:
        requests: At least one.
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
        requests[chosen].merge(forecasts[["row", "symbol", time]])
        for chosen, time in ((zoned, "utc"), (~zoned & ~timeless, "local"))
        if chosen.any()
    ]
    if timeless.any():
        latest = pd.merge_asof(
            requests[timeless].drop(columns="utc"),
            forecasts[["row", "utc", *SAME_FORECAST]],
            left_on="served_at",
            right_on="utc",
            by=SAME_FORECAST,
        )
        matched.append(latest.dropna(subset="row").astype({"row": int}))
    return pd.concat(matched).sort_values("served_at", kind="stable")


def _comparable(predictions: np.ndarray) -> np.ndarray:
    """Round as a file may have, and let missing values equal each other."""
    return np.nan_to_num(predictions.astype(np.float32), nan=np.inf).view(np.int32)
