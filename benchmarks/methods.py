"""Split conformal on arrays beside crepes, and the backtests whose peak memory is measured."""

import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from crepes import ConformalRegressor

import trueband
from benchmarks.panel import forward_returns, read_closes

SCORES = 1_000_000
GROUPS = 500
COVERAGE = 0.8
Timing = dict[str, float]


def split_on_arrays() -> Timing:
    """Fit on a million errors, and band a million predictions."""
    errors, predictions = np.random.default_rng(0).standard_normal((2, SCORES))

    def ours() -> object:
        offset = trueband.conformal_quantile(np.abs(errors), COVERAGE)
        return predictions - offset, predictions + offset

    def peer() -> object:
        return ConformalRegressor().fit(errors).predict_int(predictions, confidence=COVERAGE)

    # In turns, since whichever goes first also pays for growing the heap.
    rounds = [(_best(ours, 5), _best(peer, 5)) for _ in range(4)]
    return _beside(*np.min(rounds, axis=0).tolist())


def groups_on_arrays() -> Timing:
    """The same with an offset for each of 500 groups."""
    random = np.random.default_rng(0)
    errors, predictions = random.standard_normal((2, SCORES))
    past, new = random.integers(GROUPS, size=(2, SCORES))

    def ours() -> object:
        offsets = trueband.group_quantiles(np.abs(errors), past, COVERAGE)[new]
        return predictions - offsets, predictions + offsets

    def peer() -> object:
        fitted = ConformalRegressor().fit(errors, bins=past)
        return fitted.predict_int(predictions, bins=new, confidence=COVERAGE)

    return _beside(_best(ours, 10), _best(peer, 3))


def wide_backtest(prices_path: str | Path, copies: int) -> int:
    """Backtest every symbol `copies` times over, with prices. Returns the number of rows."""
    closes, quotes = read_closes(prices_path)
    log, prices = (_copied(rows, copies) for rows in (forward_returns(closes, 5), quotes))
    return len(trueband.backtest(log, prices))


def _copied(rows: pd.DataFrame, copies: int) -> pd.DataFrame:
    return pd.concat(
        [rows.assign(symbol=rows["symbol"] + f".{copy}") for copy in range(copies)],
        ignore_index=True,
    )


def short_lived_backtest(symbols: int, life: int = 30) -> int:
    """Backtest symbols that each live `life` dates, with four born on every date."""
    born = np.arange(symbols).repeat(life)
    days = pd.bdate_range("2000-01-03", periods=symbols // 4 + life)
    log = pd.DataFrame(
        {
            "symbol": [f"S{number}" for number in born],
            "time": days[born // 4 + np.tile(np.arange(life), symbols)],
            "prediction": 0.0,
            "outcome": np.random.default_rng(0).normal(size=len(born)),
        }
    )
    return len(trueband.backtest(log, horizon=1))


def _best(work: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def _beside(ours: float, peer: float) -> Timing:
    return {"trueband_seconds": ours, "peer_seconds": peer, "speedup": peer / ours}
