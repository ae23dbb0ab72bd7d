"""Reads from the sources the rows that any stream can need."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Times
from trueband.errors import InputError, TruebandError
from trueband.forecasters import catalog
from trueband.inputs.read import read_forecasts, read_prices
from trueband.inputs.repeats import drop_repeats
from trueband.pipeline.window import EARLIEST, built_in_stream, days_back, history_start, is_retired
from trueband.settings.project import Project
from trueband.warehouse.known import Stream, by_stream

PRICE_LEAD = timedelta(days=31)  # as in sql/prices.sql


@dataclass
class Sources:
    log: pd.DataFrame = field(default_factory=pd.DataFrame)
    prices: pd.DataFrame = field(default_factory=pd.DataFrame)
    names_horizons: bool = False  # so its streams do not depend on the setting `horizon`
    refusals: dict[Stream, TruebandError] = field(default_factory=dict)


def read_sources(
    project: Project, since: datetime, cursors: dict[Stream, datetime], until: datetime
) -> Sources:
    """A stream goes on from its cursor, or starts at `until`. One with conflicts is left out."""
    settings, folder, read = project.settings, project.folder, Sources()
    starts = []
    if settings.forecasts:
        start = None if since == EARLIEST else since
        table = read_forecasts(
            settings.forecasts, folder=folder, horizon=settings.horizon, since=start
        )
        read.names_horizons = "horizon" in table.mapping or table.rows["horizon"].nunique() > 1
        parts = []
        for stream, rows in by_stream(table.accepted()):
            if not is_retired(stream, settings):
                starts.append(
                    history_start(_days(rows), cursors.get(stream, until), settings, stream)
                )
                try:
                    parts.append(drop_repeats(rows[rows["time"] >= starts[-1]]))
                except InputError as error:
                    read.refusals[stream] = error
        read.log = pd.concat(parts) if parts else read.log
    if settings.prices:
        start = None if since == EARLIEST else since - PRICE_LEAD
        prices = read_prices(settings.prices, folder=folder, since=start).accepted()
        if not settings.forecasts:
            stream, days, forecaster = built_in_stream(settings), _days(prices), settings.forecaster
            first = history_start(days, cursors.get(stream, until), settings, stream)
            starts = [
                days_back(days, first, catalog.lookback(forecaster.model, forecaster.options))
            ]
        read.prices = drop_repeats(
            prices[prices["time"] >= min(starts, default=since) - PRICE_LEAD]
        )
    return read


def _days(rows: pd.DataFrame) -> Times:
    days = np.unique(pd.unique(rows["time"].to_numpy()).astype("datetime64[D]"))
    return days.astype("datetime64[us]")
