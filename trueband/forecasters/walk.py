"""Walk a sequence model forward: fit on the past, forecast until the next fit, and repeat."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field
from threadpoolctl import threadpool_limits

from trueband.forecasters.panel import Ints, Panel
from trueband.forecasters.windows import Windows
from trueband.settings.section import Section

FEWEST = 10  # examples, in the training span and in the validation span
_CHUNK = 1024

_log = logging.getLogger(__name__)


class Schedule(Section):
    """The options of every sequence model. Lengths count dates from the start of the data."""

    lags: Annotated[int, Field(ge=4, le=512)] = 32
    first_fit: Annotated[int, Field(ge=30)] = 200
    refit_every: Annotated[int, Field(ge=1)] | None = None  # None: when the history has doubled
    validation: Annotated[float, Field(gt=0, le=0.5)] = 0.2
    max_rows: Annotated[int, Field(ge=100)] = 50_000
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


@dataclass(frozen=True)
class Examples:
    """Rows with known outcomes, oldest first. No training outcome reaches into validation."""

    windows: Windows
    training: Ints
    validation: Ints
    every: Ints


Predict = Callable[[Ints], dict[str, np.ndarray]]
Options = TypeVar("Options", bound=Schedule)


def walk_forward(
    fit: Callable[[Examples, Options], Predict],
    panel: Panel,
    horizon: int,
    first: int,
    options: Options,
) -> pd.DataFrame:
    """Forecast from date `first` on. Only the fits that serve those dates are made."""
    ready = panel.age >= options.lags
    logs = []
    for trained, until in _fits(len(panel.dates), options):
        served = (panel.date >= max(first, trained - 1)) & (panel.date < until - 1)
        rows = np.flatnonzero(ready & served)
        examples = _examples(panel, horizon, trained, options) if len(rows) else None
        if examples is None:
            continue
        _log.info("Fitting on %d rows up to %s", len(examples.every), panel.dates[trained - 1])
        # One thread: with more, sums change order and a seed no longer fixes the result.
        with threadpool_limits(1):
            predict = fit(examples, options)
            for chunk in np.split(rows, range(_CHUNK, len(rows), _CHUNK)):
                logs.append(examples.windows.restore(chunk, predict(chunk)))
    return pd.concat(logs) if logs else pd.DataFrame(columns=["prediction", "scale"], dtype=float)


def split(windows: Windows, rows: Ints, validation: float) -> Examples | None:
    """Keep the last dates of `rows` for validation. None if either span would be too short."""
    if len(rows) < 2 * FEWEST:
        return None
    dates = windows.panel.date
    boundary = dates[rows[-max(FEWEST, int(len(rows) * validation))]]
    training = rows[dates[rows + windows.horizon] <= boundary]
    if len(training) < FEWEST:
        return None
    return Examples(windows, training, rows[dates[rows] >= boundary], rows)


def _fits(dates: int, options: Schedule) -> Iterator[tuple[int, int]]:
    """How many dates each fit learns from, and how many the next one does."""
    trained = options.first_fit
    while trained <= dates:
        until = trained + (options.refit_every or trained)
        yield trained, until
        trained = until


def _examples(panel: Panel, horizon: int, trained: int, options: Schedule) -> Examples | None:
    rows = np.flatnonzero((panel.age >= options.lags) & (panel.known_on(horizon) < trained))
    rows = rows[np.argsort(panel.date[rows], kind="stable")]
    if len(rows) > options.max_rows:
        # A sample of all dates, since on a wide panel the latest rows span only a few.
        drawn = np.random.default_rng(options.seed).choice(len(rows), options.max_rows, False)
        rows = rows[np.sort(drawn)]
    return split(Windows.of(panel, options.lags, horizon, trained), rows, options.validation)
