"""A backtest as the judge sees it: the table of scores that daily runs would have stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trueband.conformal.history import History
from trueband.replay.backtest import Backtest
from trueband.settings.policy import Monitor
from trueband.watch.figures import band_figures
from trueband.watch.judge import Judgement, judge_rows, scorable
from trueband.watch.tally import Rows


@dataclass(frozen=True, eq=False)
class Watched:
    """What the monitor would have said of a model, and its `figures.band_figures`."""

    judgement: Judgement
    slices: pd.DataFrame


def backtest_scores(
    streams: Mapping[str, tuple[History, Backtest, pd.DataFrame]], levels: Sequence[float]
) -> pd.DataFrame:
    """Make a row for each level of each matured forecast that has a band, the warm-up's included.

    Args:
        streams: By horizon: the history, its backtest, and its rows' columns `by:<name>`.
        levels: The coverage targets.
    """
    parts, horizons = [], pd.Index(list(streams))
    for place, (history, result, slices) in enumerate(streams.values()):
        bounds, first_live = np.array([result.lower, result.upper]), 0
        if result.warm_up is not None:
            first_live = result.warm_up.shape[2]
            bounds[:, :, :first_live] = result.warm_up
        banded = ~np.isnan(bounds[0]).all(axis=0)
        rows = np.flatnonzero(banded & (history.arrivals.date < len(history.dates)))
        own, clock = history.adjustment[rows], history.target_clock[rows]
        common = slices.iloc[rows].assign(
            horizon=pd.Categorical.from_codes(np.full(len(rows), place), horizons),
            symbol=pd.Categorical.from_codes(history.symbol[rows], pd.Index(history.symbols)),
            time=history.time[rows],
            scored_at=history.dates[history.arrivals.date[rows]],
            live=rows >= first_live,
            target_clock=np.where(np.isnat(clock), history.outcome_time[rows], clock),
            regime=result.regimes()[rows] if result.regimes else None,
            prediction=history.prediction[rows] * own,
            outcome=result.outcome[rows] * own,
        )
        for level, coverage in enumerate(levels):
            lower, upper = bounds[:, level, rows] * own
            parts.append(
                scorable(common.assign(coverage=coverage, band_lower=lower, band_upper=upper))
            )
    return pd.concat([it for it in parts if len(it)] or parts, ignore_index=True)


def watch(
    scores: pd.DataFrame, settings: Monitor, first: float, sets: Sequence[str]
) -> Watched | None:
    """Judge `backtest_scores`, and measure their slices. None if no live band was scored."""
    if not scores["live"].any():
        return None
    rows = Rows.of(scores, settings, sets)
    return Watched(judge_rows(rows, settings, first), band_figures(rows, scores, settings, sets))
