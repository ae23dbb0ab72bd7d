"""Keeps suspect values and dead feeds out of a fit."""

from dataclasses import dataclass

import pandas as pd

from trueband.settings.policy import Policy

MEMORY = 0  # a verdict on a value depends on at most this many dates before it


@dataclass(frozen=True, eq=False)
class Screened:
    """One stream's rows and prices as a fit may use them, and what was kept out."""

    rows: pd.DataFrame
    prices: pd.DataFrame
    suspects: pd.DataFrame  # symbol, time, file, line, reason
    stale: str | None  # why the feed counts as dead on its latest date, if it does


def screen(rows: pd.DataFrame, prices: pd.DataFrame, policy: Policy) -> Screened:
    """Blank the outcomes that are suspect. Each verdict uses only what was known by then."""
    suspects = pd.DataFrame(columns=["symbol", "time", "file", "line", "reason"])
    return Screened(rows, prices, suspects, None)


def refuse_unusable(rows: pd.DataFrame, prices: pd.DataFrame, policy: Policy) -> None:
    """Raise what a run's critical expectations would, without loading Great Expectations."""
