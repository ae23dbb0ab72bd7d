"""Reads a log with its prices and actuals, the same way for every command."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from trueband.horizon import duration
from trueband.inputs.features import NO_FEATURES, Features
from trueband.inputs.read import Columns, read_actuals, read_forecasts, read_prices
from trueband.inputs.table import Table
from trueband.settings.source import Source


def read_tables(
    sources: Mapping[str, Any],
    horizon: str | None,
    calendar: str | None,
    *,
    folder: Path,
    since: Mapping[str, datetime] | None = None,
    columns: Columns = None,
    features: Features = NO_FEATURES,
) -> dict[str, Table]:
    """Read each source that is given, by kind.

    Args:
        horizon, calendar, columns, features: For the log, as in `read_forecasts`.
        since: For each kind, the time before which rows are left out.
    """
    log, prices, actuals = (sources.get(kind) for kind in ("forecasts", "prices", "actuals"))
    since, tables = since or {}, {}
    if log is not None:
        tables["forecasts"] = read_forecasts(
            log,
            folder=folder,
            horizon=horizon,
            calendar=calendar,
            since=since.get("forecasts"),
            columns=columns,
            has_actuals=actuals is not None,
            features=features,
        )
    if prices is not None:
        tables["prices"] = read_prices(prices, folder=folder, since=since.get("prices"))
    if actuals is not None:
        table = read_actuals(actuals, folder=folder, since=since.get("actuals"))
        tables["actuals"] = replace(table, rows=with_lag(table.rows, actuals))
    return tables


def with_lag(actuals: pd.DataFrame, source: object) -> pd.DataFrame:
    """Set any missing `known_at` to the row's time plus the source's `lag`."""
    if not isinstance(source, Source) or not (lag := source.lag and duration(source.lag)):
        return actuals
    reported = actuals["time"] + lag
    return actuals.assign(known_at=actuals.get("known_at", reported).fillna(reported))
