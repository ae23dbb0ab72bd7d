"""Keeps DuckDB's progress bar, which prints to standard output, out of sight."""

from contextlib import suppress

import duckdb


def without_progress_bar(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """Turn a connection's progress bar off, and return the connection."""
    # In Jupyter without ipywidgets it is off already, and DuckDB refuses even to turn it off.
    with suppress(duckdb.InvalidInputException):
        connection.execute("set enable_progress_bar = false")
    return connection
