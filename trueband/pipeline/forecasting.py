"""Writes the forecast log of a project that has prices alone."""

from datetime import timedelta

import pandas as pd

from trueband.errors import InputError
from trueband.forecasters import catalog
from trueband.pipeline.pull import Pull
from trueband.pipeline.window import EARLIEST, days_back
from trueband.settings.project import Project
from trueband.warehouse import batches
from trueband.warehouse.connection import connect

LATE_PRICES = timedelta(days=14)  # a price that arrives this late still gets its forecast
KEY = ["symbol", "time"]


def add_forecasts(project: Project, pulled: Pull) -> None:
    """Add the forecaster's missing rows to the batch. An issued one is never rewritten."""
    ((stream, since),) = pulled.since.items()
    model, options = project.settings.forecaster.model, project.settings.forecaster.options
    if "weights" in catalog.load(model).Options.model_fields:  # or each day would train again
        options = options | {"weights": str(project.folder / options.get("weights", "weights"))}
    if pulled.resumed:
        since = pulled.heads[stream].as_of - LATE_PRICES
    with connect(project.warehouse) as connection:
        quoted = batches.price_extent(connection, EARLIEST)
        first = days_back(quoted.days, since, catalog.lookback(model, options)) if quoted else since
        prices = batches.stored_prices(connection, pulled.batch, first, pulled.as_of)
        stored = batches.stored_keys(connection, stream, pulled.batch, since)
    if not len(prices):
        raise InputError(f"There are no prices by {pulled.as_of:%Y-%m-%d}.")
    start = max(pd.Timestamp(since), prices["time"].min())
    log = catalog.forecast(model, prices, horizons=[stream.horizon], since=start, options=options)
    issued = pd.MultiIndex.from_frame(log[KEY]).isin(pd.MultiIndex.from_frame(stored[KEY]))
    # The outcomes are left to sql/known.sql, which follows any restatement of the prices.
    rows = log[~issued].drop(columns="outcome").assign(model=stream.model, file=model)
    with connect(project.warehouse, write=True) as connection:
        batches.merge_forecasts(connection, pulled.batch, rows)
