"""Scores a model's past errors under its newest fit, and lays them out by date of issue.

A score is the outcome's place in its forecast's distribution, on the scale of a standard normal.
What the fit explains, such as a weekday that all shops share, is thus not taken for dependence.
"""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np
import pandas as pd

from trueband.artifact.grid import LOGITS
from trueband.conformal.arrays import Floats, Ints, Times
from trueband.conformal.calibrator import Calibrator
from trueband.conformal.stream import Stream
from trueband.joint.errors import MISSING, STEPS, PastErrors

CELLS = 150_000  # scores to keep, a byte each, as far as the number of dates allows
FEWEST_DATES, MOST_DATES = 128, 1000
HALF_LIFE, LEAST_HALF_LIFE = 0.25, 100  # of a date's weight: a share of the window, and in dates
GOLDEN = 0.6180339887
# NumPy's units of time, coarsest first, and the fewest seconds in each.
PERIODS = {"M": 28 * 86_400, "W": 7 * 86_400, "D": 86_400, "h": 3600}
PERIODS |= {"15m": 900, "m": 60, "s": 1}

_NORMAL = np.linspace(-127 / STEPS, 127 / STEPS, 255)
_LEVELS = np.array([NormalDist().cdf(it) for it in _NORMAL])
_LOGITS = np.log(_LEVELS / (1 - _LEVELS))


def measure(calibrator: Calibrator, as_of: np.datetime64, window: int) -> PastErrors | None:
    """Score the rows that matured on the last `window` outcome dates up to `as_of`.

    Returns None for a model with no such row, as one that gives sets.
    """
    streams = {name: it for name, it in sorted(calibrator.streams.items()) if it.gives_quantiles}
    matured = {}
    for name, stream in streams.items():
        rows = stream.history.matured(stream.history.date_at(as_of), window)
        if len(rows := np.sort(rows[~np.isnan(stream.residuals(rows))])):
            matured[name] = rows
    if not matured:
        return None
    fullest = max(matured, key=lambda name: len(matured[name]))
    history, newest = streams[fullest].history, matured[fullest][-50_000:]
    unit = choose_period(history.symbol[newest], history.time[newest])
    issued = {it: periods(streams[it].history.time[rows], unit) for it, rows in matured.items()}
    symbols, places = _symbols(streams, matured)
    dates = np.unique(np.concatenate([pd.unique(it) for it in issued.values()]))
    wanted = np.clip(CELLS // (len(symbols) * len(matured)), FEWEST_DATES, MOST_DATES)
    kept, weights = _draw(len(dates), int(wanted))
    codes = np.full((len(symbols), len(matured), len(kept)), MISSING, np.int8)
    for horizon, (name, rows) in enumerate(matured.items()):
        date = pd.Index(dates[kept]).get_indexer(pd.Index(issued[name]))
        rows, stream = rows[date >= 0], streams[name]
        if len(rows):
            grid = calibrator.fitted_quantiles(name, rows)
            scores = _by_rank(stream, rows) if grid is None else _by_level(stream, rows, grid)
            cells = places[stream.history.symbol[rows]], horizon, date[date >= 0]
            codes[cells] = np.nan_to_num(np.rint(STEPS * scores).clip(-127, 127), nan=MISSING)
    return PastErrors(
        symbols=symbols, horizons=tuple(matured), period=PERIODS[unit], weights=weights, codes=codes
    )


def periods(times: Times, unit: str) -> Ints:
    """Number the period of each time. Weeks begin on Saturdays."""
    start = np.timedelta64(2 * (unit == "W"), "D")
    return (times - start).astype(f"datetime64[{unit}]").astype(np.int64)


def choose_period(symbol: Ints, times: Times) -> str:
    """Find the coarsest unit of time in which a symbol seldom has two forecasts.

    Markets that close at different hours then share their days.
    """
    order = np.argsort(symbol, kind="stable")
    same = np.diff(symbol[order]) == 0
    for unit in PERIODS:
        if np.count_nonzero(same & (np.diff(periods(times, unit)[order]) == 0)) <= same.sum() / 20:
            break
    return unit


def _symbols(
    streams: Mapping[str, Stream], matured: Mapping[str, Ints]
) -> tuple[tuple[str, ...], Ints]:
    """List the symbols of these rows by name, and give the place there of each of the history's."""
    names = next(iter(streams.values())).history.symbols
    used = {
        code for it, rows in matured.items() for code in pd.unique(streams[it].history.symbol[rows])
    }
    symbols = tuple(sorted(names[code] for code in used))
    return symbols, pd.Index(symbols).get_indexer(pd.Index(names))


def _draw(count: int, wanted: int) -> tuple[Ints, Floats]:
    """Choose among dates, and weigh them so that they stand for all of them, fading with age.

    This is priority sampling. Its lots are multiples of the golden ratio, which favour no weekday.
    """
    age = np.arange(count)[::-1]
    weights = 0.5 ** (age / max(HALF_LIFE * count, LEAST_HALF_LIFE))
    priority = weights / ((age + 1) * GOLDEN % 1)
    cut = np.sort(priority)[-wanted - 1] if count > wanted else 0.0
    kept = np.flatnonzero(priority > cut)
    return kept, np.maximum(weights[kept], cut)


def _by_level(stream: Stream, rows: Ints, grid: Floats) -> Floats:
    """Score outcomes on their quantiles. One that takes a range of levels gets its mean score."""
    history, bounds = stream.history, stream.bounds
    date, outcome = history.issued[rows], history.outcome[rows]
    own, slack = history.adjustment[rows], 0.5 * bounds.integer[date]
    low = _normal_score(grid, outcome - slack, (grid < outcome - slack).sum(axis=0))
    high = _normal_score(grid, outcome + slack, (grid <= outcome + slack).sum(axis=0))
    low[outcome * own == bounds.floor[date]] = _NORMAL[0]
    high[outcome * own == bounds.cap[date]] = _NORMAL[-1]
    # E[Z | low < Z < high] = (density(low) - density(high)) / (cdf(high) - cdf(low))
    drop = (np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)) / np.sqrt(2 * np.pi)
    chance = np.interp(high, _NORMAL, _LEVELS) - np.interp(low, _NORMAL, _LEVELS)
    scores: Floats = np.divide(drop, chance, out=(low + high) / 2, where=high - low > 0.5)
    return scores


def _normal_score(grid: Floats, value: Floats, below: Ints) -> Floats:
    """Invert each row's quantiles at a value, which has `below` of them before it."""
    right, row, logits = below.clip(1, len(grid) - 1), np.arange(len(value)), np.array(LOGITS)
    start, rise = grid[right - 1, row], grid[right, row] - grid[right - 1, row]
    share = np.divide(value - start, rise, out=np.where(below, np.inf, -np.inf), where=rise > 0)
    logit: Floats = logits[right - 1] + share * np.diff(logits)[right - 1]
    return np.interp(logit, _LOGITS, _NORMAL)


def _by_rank(stream: Stream, rows: Ints) -> Floats:
    """Score the residuals of a method that serves offsets: each in its unit, ranked by symbol."""
    history, design = stream.history, stream.design
    symbol, unit = history.symbol[rows], np.ones(len(rows))
    if design.by_volatility:
        unit = np.exp(history.volatility.level.at(history.issued[rows], symbol))
    elif design.spread:
        unit = stream.spread[rows]
    elif design.anchor == "band":
        unit = (stream.high - stream.low)[rows]
    with np.errstate(all="ignore"):
        # In single precision, so that the rounding of a volatility breaks no tie.
        scaled = pd.Series((stream.residuals(rows) / unit).astype(np.float32)).groupby(symbol)
    level: Floats = (scaled.rank() / (scaled.transform("count") + 1)).to_numpy(np.float64)
    return np.interp(level, _LEVELS, _NORMAL)
