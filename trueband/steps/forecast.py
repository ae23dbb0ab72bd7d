"""The step `forecast`: writes the forecast log of a project that has prices alone."""

from dataclasses import replace
from datetime import datetime, timedelta

import pandas as pd

from trueband.errors import InputError
from trueband.forecasters import catalog
from trueband.steps.ingest import Ingested
from trueband.steps.window import days_back
from trueband.warehouse import batches
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection, connect
from trueband.warehouse.known import Stream

LATE_PRICES = timedelta(days=14)  # a price that arrives this late still gets its forecast
KEY = ["symbol", "time"]


def forecast(ingested: Ingested) -> Ingested:
    """Add the built-in forecaster's missing rows to the batch.

    An issued forecast is made again only if a price that it could see was corrected since.
    """
    project, batch, (model,) = ingested.project, ingested.batch, ingested.models.values()
    stream, head = Stream(model.name, *model.horizons), model.heads.get(model.horizons[0])
    name, options = project.settings.forecaster.model, project.settings.forecaster.options
    if "weights" in catalog.load(name).Options.model_fields:  # or each day would train again
        options = options | {"weights": str(project.folder / options.get("weights", "weights"))}
    since = ingested.since(model)
    with connect(project.warehouse, write=True) as connection:
        if head and head.settings.window >= ingested.policy_of(model.name).window:
            recent = head.as_of - LATE_PRICES
            since = min(recent, _retire_spoilt(connection, head, batch, since) or recent)
        first = days_back(model.days, since, catalog.lookback(name, options))
        prices = batches.stored_rows(connection, "prices", first, ingested.as_of)
        stored = batches.stored_keys(connection, stream, batch, since)
    if not len(prices):
        raise InputError(f"There are no prices by {ingested.as_of:%Y-%m-%d}.")
    start = max(pd.Timestamp(since), prices["time"].min())
    log = catalog.forecast(name, prices, horizons=[stream.horizon], since=start, options=options)
    issued = pd.MultiIndex.from_frame(log[KEY]).isin(pd.MultiIndex.from_frame(stored[KEY]))
    # The outcomes are left to sql/known.sql, which follows any restatement of the prices.
    rows = log[~issued].drop(columns="outcome").assign(model=stream.model, file=name)
    with connect(project.warehouse, write=True) as connection:
        batches.merge(connection, "forecasts", batch, rows)
    return replace(ingested)


def _retire_spoilt(
    connection: Connection, head: Checkpoint, batch: int, since: datetime
) -> datetime | None:
    """Retire the forecasts from the first corrected price on, and return its time."""
    changed = batches.restated(connection, head.model, head.batch)
    corrected = changed.loc[changed["kind"] == "price", "time"]
    if not len(corrected):
        return None
    first: datetime = max(corrected.min().to_pydatetime(), since)
    batches.retire_forecasts(connection, head.stream, batch, first)
    return first
