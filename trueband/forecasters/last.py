"""The baseline of no change: the last value of a series, or no return on a price."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from trueband.forecasters.panel import Panel
from trueband.settings.section import Section


class Options(Section):
    """`lags` is the number of moves in the spread."""

    lags: Annotated[int, Field(ge=1, le=512)] = 32


def forecast(panel: Panel, horizon: int, first: int, options: Options) -> pd.DataFrame:
    """The spread is that of a random walk with the recent size of move."""
    rows = np.flatnonzero((panel.age >= options.lags) & (panel.date >= first))
    squares = panel.moves() ** 2
    variance = sum(squares[rows - lag] for lag in range(options.lags)) / options.lags
    # A scale must be positive, also where the series has stood still.
    floor = 1e-6 * np.where(panel.unchanged()[rows] == 0, 1, np.abs(panel.value[rows]))
    scale = np.where(variance > 0, np.sqrt(variance * horizon), floor)
    return pd.DataFrame({"prediction": panel.unchanged()[rows], "scale": scale}, index=rows)
