"""A warehouse in memory, filled as a run fills it."""

from datetime import datetime
from importlib.resources import files

import duckdb

from trueband.warehouse.connection import set_variables, sql
from trueband.warehouse.staging import ACTUALS, FORECASTS, PRICES, staged

COLUMNS = {"forecasts": FORECASTS, "prices": PRICES, "actuals": ACTUALS}
EARLY = datetime(1990, 1, 1)


def warehouse():
    connection = duckdb.connect().execute(sql("time_macros")).execute(sql("join_macros"))
    for script in sorted(files("trueband.sql").joinpath("schema").iterdir(), key=str):
        connection.execute(script.read_text())
    return connection


def merge(connection, kind, rows, batch=1):
    """Merge the reader's rows as a batch, and count the revisions that it adds."""
    connection.register("staged", staged(rows, COLUMNS[kind]))
    set_variables(connection, batch=batch, since=EARLY)
    connection.execute(sql(f"merge_{kind}"))
    return len(connection.sql(f"from {kind[:-1]}_revisions where batch = {batch}"))
