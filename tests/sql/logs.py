"""Small logs, prices and actuals, and what was known of them."""

import numpy as np
import pandas as pd

from trueband.inputs.read import read_actuals, read_forecasts, read_prices
from trueband.inputs.together import with_lag
from trueband.warehouse.known import known_in_memory

DAYS = pd.bdate_range("2024-01-01", periods=40, unit="us")


def forecasts(times=DAYS, symbol="A", **columns):
    return pd.DataFrame({"symbol": symbol, "time": times, "prediction": 0.0, **columns})


def closes(times=DAYS, symbol="A"):
    return pd.DataFrame({"symbol": symbol, "date": times, "close": 100.0 + np.arange(len(times))})


def reports(times=DAYS, symbol="A", **columns):
    """Actuals that count their own rows, so that an outcome names the row that it came from."""
    values = np.arange(len(times), dtype=float)
    return pd.DataFrame({"symbol": symbol, "date": times, "value": values, **columns})


def known(log, prices=None, as_of=None, horizon="5", target="return", actuals=None, calendar=None):
    """The rows of the log's one stream, in its order, and the prices."""
    rows = read_forecasts(log, horizon=horizon).accepted()
    quotes = None if prices is None else read_prices(prices).accepted()
    values = None if actuals is None else with_lag(read_actuals(actuals).accepted(), actuals)
    moment = as_of.to_pydatetime() if isinstance(as_of, pd.Timestamp) else as_of
    ((_, found),) = known_in_memory(rows, quotes, target, moment, values, calendar=calendar)
    (stream,) = found.values()
    return stream.rows.sort_values("row", ignore_index=True), stream.prices
