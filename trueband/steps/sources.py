"""Reads from a project's sources the rows that any stream can need."""

import hashlib
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Times
from trueband.errors import InputError, TruebandError
from trueband.forecasters import catalog
from trueband.inputs.address import scrubbed
from trueband.inputs.features import Features
from trueband.inputs.repeats import drop_repeats
from trueband.inputs.sources import signature
from trueband.inputs.together import read_tables
from trueband.settings.policy import Policy
from trueband.settings.project import ProjectFolder
from trueband.steps.window import (
    EARLIEST,
    built_in_stream,
    day_length,
    days_back,
    distinct,
    history_start,
    is_retired,
    model_days,
)
from trueband.validation.dates import refuse_future_strays
from trueband.warehouse.known import Stream

# How long before the forecasts each source is read from, as sql/prices.sql and actuals.sql expect.
LEADS = {"forecasts": timedelta(0), "prices": timedelta(days=31), "actuals": timedelta(days=400)}


@dataclass(frozen=True, eq=False)
class Pulled:
    """The rows of one source without their repeats, and the time from which they were read."""

    name: str
    rows: pd.DataFrame
    since: datetime


@dataclass(frozen=True, eq=False)
class Sources:
    """All that one read of the sources gave."""

    pulled: dict[str, Pulled] = field(default_factory=dict)  # by kind
    calendar: str | None = None
    names_horizons: bool = False  # so its streams do not depend on the setting `horizon`
    refusals: dict[str, TruebandError] = field(default_factory=dict)  # by model


def read_sources(
    project: ProjectFolder,
    since: datetime,
    cursors: Mapping[str, datetime],
    as_of: datetime | None,
    calendar: str | None,
) -> Sources:
    """Read every source from `since` on, and leave out what is too old for any model.

    A model goes on from its cursor, or starts at `as_of`. One with conflicting rows is refused.
    """
    settings, folder, until = project.settings, project.folder, as_of or datetime.max
    tables = read_tables(
        settings.sources(),
        settings.horizon,
        calendar,
        folder=folder,
        since={kind: since - lead for kind, lead in LEADS.items() if since != EARLIEST},
        features=Features.of(settings, settings.by),
    )
    log, rows = tables.get("forecasts"), {kind: it.accepted() for kind, it in tables.items()}
    if log:
        log.require_outcomes(settings.prices, settings.actuals)
    if as_of is None:
        refuse_future_strays(rows.values())
    refusals: dict[str, TruebandError] = {}
    if log:
        models = _by_model(rows["forecasts"], project)
        starts = [
            history_start(
                model_days([_days(it, settings) for _, it in own["time"].groupby(own["horizon"])]),
                cursors.get(model, until),
                settings.policy(model),
                own["horizon"].unique(),
            )
            for model, own in models.items()
        ]
        first, parts = max(min(starts, default=since), since), [rows["forecasts"].iloc[:0]]
        for model, own in models.items():
            try:
                parts.append(drop_repeats(own[own["time"] >= first]))
            except InputError as error:
                refusals[model] = error
        pulled = {"forecasts": Pulled(log.name, pd.concat(parts[1:] or parts), first)}
    else:
        stream, days, built_in = (
            built_in_stream(settings),
            _days(rows["prices"]["time"], settings),
            settings.forecaster,
        )
        policy = settings.policy(stream.model)
        first = history_start(days, cursors.get(stream.model, until), policy, [stream.horizon])
        first = max(
            days_back(days, first, catalog.lookback(built_in.model, built_in.options)), since
        )
        pulled = {}
    for kind in rows.keys() - {"forecasts"}:
        own = drop_repeats(rows[kind][rows[kind]["time"] >= first - LEADS[kind]])
        pulled[kind] = Pulled(tables[kind].name, own, first - LEADS[kind])
    if not log:
        return Sources(pulled)
    named = "horizon" in log.mapping or log.calendar is not None
    return Sources(pulled, log.calendar, named, refusals)


@contextmanager
def keeping_secrets(project: ProjectFolder) -> Iterator[None]:
    """Keep the sources' secrets out of an error that some library raised, and its traceback."""
    try:
        yield
    except TruebandError:
        raise
    except Exception as error:
        told = "".join(traceback.format_exception(error))
        addresses = [source.source for source in project.settings.sources().values()]
        if scrubbed(told, addresses) == told:
            raise
        raise InputError(scrubbed(f"A source cannot be read: {error!r}", addresses)) from None


def sources_signature(project: ProjectFolder, dated: bool) -> str | None:
    """Make a text that changes when the files, or the way to read them, do. None for a database."""
    settings = project.settings
    parts = [signature(source, project.folder) for source in settings.sources().values()]
    how = settings.horizon, settings.calendar, settings.forecaster, settings.retired, dated
    text = repr((parts, how, Features.of(settings, settings.by)))
    return None if None in parts else hashlib.sha256(text.encode()).hexdigest()


def _by_model(log: pd.DataFrame, project: ProjectFolder) -> dict[str, pd.DataFrame]:
    """Part the log by model, without the retired streams."""
    models = {}
    for model, rows in log.groupby("model"):
        horizons = rows["horizon"].unique()
        wanted = [it for it in horizons if not is_retired(Stream(str(model), it), project.settings)]
        if wanted:
            whole = len(wanted) == len(horizons)
            models[str(model)] = rows if whole else rows[rows["horizon"].isin(wanted)]
    return models


def _days(times: pd.Series, policy: Policy) -> Times:
    own = pd.unique(times.to_numpy("datetime64[us]"))
    return distinct(own - (own - np.datetime64(0, "us")) % np.timedelta64(day_length(policy)))
