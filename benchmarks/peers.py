"""The recipes that a user would pick instead, as half-widths around a forecast of zero.

Every table is dates by symbols. A peer sees an outcome only once it has matured.
"""

import numpy as np
import pandas as pd
from crepes import ConformalRegressor

START = 400  # dates before a peer's first band
WINDOW = 504
QUARTER = 63
FEWEST_SCORES = 20


def half_widths(closes: pd.DataFrame, horizon: int, coverage: float) -> dict[str, np.ndarray]:
    """Names that start with crepes are refitted quarterly; the others move daily."""
    errors = (closes.shift(-horizon) / closes - 1).abs().to_numpy()
    moves = np.log(closes / closes.shift())
    rolling = np.maximum(moves.rolling(60, min_periods=40).std().to_numpy(), 1e-5)
    ewma = np.maximum(moves.pow(2).ewm(alpha=0.06, min_periods=20).mean().to_numpy() ** 0.5, 1e-5)
    given = horizon, coverage
    return {
        "crepes split": quarterly(errors, rolling, None, *given),
        "crepes, volatility terciles": quarterly(errors, rolling, "bins", *given),
        "crepes, 60-day volatility": quarterly(errors, rolling, "sigmas", *given),
        "crepes, EWMA volatility": quarterly(errors, ewma, "sigmas", *given),
        "ACI per symbol, 0.01": aci(errors[:, None, :], 0.01, *given),
        "ACI per symbol, 0.05": aci(errors[:, None, :], 0.05, *given),
        "ACI pooled, EWMA volatility, 0.01": ewma * aci((errors / ewma)[..., None], 0.01, *given),
        "ACI pooled, EWMA volatility, 0.03": ewma * aci((errors / ewma)[..., None], 0.03, *given),
    }


def known_on(date: int, horizon: int) -> slice:
    return slice(max(date - horizon - WINDOW + 1, 0), date - horizon + 1)


def quarterly(
    errors: np.ndarray, volatility: np.ndarray, role: str | None, horizon: int, coverage: float
) -> np.ndarray:
    """crepes, with volatility as its `sigmas`, as its `bins`, or not at all."""
    halves = np.full_like(errors, np.nan)
    for date in range(START, len(errors), QUARTER):
        window, ahead = known_on(date, horizon), slice(date, date + QUARTER)
        usable, wanted = (
            ~np.isnan(errors[window] + volatility[window]),
            ~np.isnan(volatility[ahead]),
        )
        inputs = [volatility[window][usable], volatility[ahead][wanted]]
        if role == "bins":
            cuts = np.quantile(inputs[0], [1 / 3, 2 / 3])
            inputs = [np.searchsorted(cuts, values, side="right") for values in inputs]
        then, now = ({role: values} if role else {} for values in inputs)
        peer = ConformalRegressor().fit(errors[window][usable], **then)
        zeros = np.zeros(len(inputs[1]))
        halves[ahead][wanted] = peer.predict_int(zeros, confidence=coverage, **now)[:, 1]
    return halves


def aci(scores: np.ndarray, rate: float, horizon: int, coverage: float) -> np.ndarray:
    """Dates by trackers, from scores that are dates by pooled symbols by trackers."""
    trackers = scores.shape[2]
    offsets, level = np.full((len(scores), trackers), np.nan), np.full(trackers, coverage)
    for date in range(START, len(scores)):
        arrived, issued = scores[date - horizon], offsets[date - horizon]
        judged = (~np.isnan(arrived + issued)).sum(axis=0)
        missed = (arrived > issued).sum(axis=0) / np.maximum(judged, 1)
        level = level + rate * (missed - (1 - coverage)) * (judged > 0)
        ranked = np.sort(scores[known_on(date, horizon)].reshape(-1, trackers), axis=0)
        count = (~np.isnan(ranked)).sum(axis=0)
        rank = np.minimum(np.maximum(np.ceil((count + 1) * level), 1), count).astype(int)
        chosen = np.take_along_axis(ranked, rank[None] - 1, axis=0)[0]
        offsets[date] = np.where(count < FEWEST_SCORES, np.nan, chosen)
    return offsets
