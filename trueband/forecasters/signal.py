"""A trading signal as a forecaster: prediction = beta * signal, with one beta for all symbols."""

from statistics import NormalDist
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from trueband.errors import InputError
from trueband.evaluation.readiness import embargo_for
from trueband.forecasters.panel import Floats, Panel
from trueband.forecasters.signal_formulas import SIGNALS, Bars
from trueband.settings.policy import Splits
from trueband.settings.section import Section

RAW_BAND = NormalDist().inv_cdf(0.9)  # volatilities on each side: 80% of a normal return


class Options(Section):
    """`name` is a built-in signal or a column of the prices. Lengths count dates."""

    name: Annotated[str, Field(min_length=1)]
    first_fit: Annotated[int, Field(ge=30)] = 250
    refit_every: Annotated[int, Field(ge=1)] = 63
    embargo: Annotated[int, Field(ge=0)] | None = None


def forecast(panel: Panel, horizon: int, first: int, options: Options) -> pd.DataFrame:
    """The log also has each row's `signal` and `beta`, which shows the sign that is traded."""
    bars = Bars(panel)
    signal = signal_values(bars, options.name)
    beta = _betas(panel, signal, horizon, options)[panel.date]
    prediction, half = beta * signal, RAW_BAND * horizon**0.5 * bars.rows(bars.volatility)
    columns = {"prediction": prediction, "lower": prediction - half, "upper": prediction + half}
    log = pd.DataFrame(columns | {"signal": signal, "beta": beta})
    return log.iloc[np.flatnonzero((panel.date >= first) & ~np.isnan(prediction + half))]


def signal_values(bars: Bars, name: str) -> Floats:
    """The signal on each of the panel's rows; NaN where it has none."""
    if not bars.panel.is_price:
        raise InputError("A signal forecasts returns, so it needs prices and not a series.")
    if name in SIGNALS:
        lacking = bars.lacks(SIGNALS[name].needs)
        values = None if lacking else bars.rows(SIGNALS[name].formula(bars))
    else:
        lacking, values = [name], bars.panel.column(name) if name in bars.panel.data else None
    if values is None:
        raise InputError(
            f"The signal {name} needs {' and '.join(f'`{column}`' for column in lacking)}, which "
            "the prices lack. A project's warehouse keeps only the adjusted close: write the log "
            "from the full bars with `trueband forecast`, and give it to the project as its "
            "forecasts. Or choose a signal of closes, such as MR_20 or Mom_20."
        )
    return np.where(np.isfinite(values), values, np.nan)


def _betas(panel: Panel, signal: Floats, horizon: int, options: Options) -> Floats:
    """Each date's least-squares slope through the origin; NaN before the first fit.

    A fit takes every row whose outcome was known an embargo before it.
    """
    dates, outcome = len(panel.dates), panel.outcome(horizon)
    usable = ~np.isnan(signal + outcome)
    known = panel.known_on(horizon)[usable] + embargo_for(horizon, Splits(embargo=options.embargo))
    rows, products, squares = (
        np.bincount(known, values, dates).cumsum()[:dates].astype(float)
        for values in (None, (signal * outcome)[usable], signal[usable] ** 2)
    )
    beta = np.divide(products, squares, out=np.where(rows > 0, 0.0, np.nan), where=squares > 0)
    since_first = np.arange(dates) - (options.first_fit - 1)
    fitted = np.arange(dates) - since_first % options.refit_every
    return np.where(since_first >= 0, beta[np.maximum(fitted, 0)], np.nan)
