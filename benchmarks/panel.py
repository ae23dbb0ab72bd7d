"""A file of prices as a table of closes, and the forecast log that the benchmarks calibrate."""

from pathlib import Path

import pandas as pd

from trueband.inputs.read import read_prices


def read_closes(path: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Closes as dates by symbols, and as the rows that `trueband.backtest` takes."""
    rows = read_prices(Path(path)).accepted()[["time", "symbol", "price"]].astype({"symbol": str})
    closes = rows.pivot(index="time", columns="symbol", values="price")
    return closes, rows.rename(columns={"time": "date", "price": "close"})


def forward_returns(closes: pd.DataFrame, horizon: int) -> pd.DataFrame:
    """A forecast of zero for every return that has matured."""
    outcome = (closes.shift(-horizon) / closes - 1).stack().dropna()
    return outcome.rename("outcome").reset_index().assign(prediction=0.0)
