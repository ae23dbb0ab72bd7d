"""The speed of the methods beside crepes and MAPIE. Each function times both sides in one run.

python -m benchmarks.methods [PRICES] [--copies 10]
"""

import argparse
import json
import resource
import time
import timeit
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from crepes import ConformalRegressor
from mapie.regression import TimeSeriesRegressor
from sklearn.dummy import DummyRegressor

import trueband
from benchmarks.panel import forward_returns, read_closes

SCORES = 1_000_000
GROUPS = 500
COVERAGE = 0.8
WINDOW = 504
MAPIE_ROWS = 2_000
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


def aci_backtest(prices_path: str | Path) -> Timing:
    """Seconds a row of `trueband.backtest` from frames, beside MAPIE's ACI on one symbol."""
    return _backtest(prices_path, "aci")


def adaptive_backtest(prices_path: str | Path) -> Timing:
    """The same for the default method."""
    return _backtest(prices_path, "adaptive")


def growth(prices_path: str | Path, copies: int, method: str = "adaptive") -> Timing:
    """A backtest of every symbol `copies` times over. The peak is this whole process's."""
    log, prices = (
        pd.concat([rows.assign(symbol=rows["symbol"] + f".{copy}") for copy in range(copies)])
        for rows in _frames(prices_path)
    )
    started, used = time.perf_counter(), time.process_time()
    trueband.backtest(log, prices, method=method)
    return {
        "rows": len(log),
        "seconds": time.perf_counter() - started,
        "cpu_seconds": time.process_time() - used,
        "peak_gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


def _backtest(prices_path: str | Path, method: str) -> Timing:
    log, prices = _frames(prices_path)
    seconds = _best(lambda: trueband.backtest(log, prices, method=method), 2)
    longest = log["symbol"] == log["symbol"].mode()[0]
    return _beside(seconds / len(log), _mapie_aci(log["outcome"][longest].to_numpy()))


def _mapie_aci(outcomes: np.ndarray) -> float:
    """Seconds a row for the step alone, which computes the row's band to see if it missed."""
    past, new = outcomes[:WINDOW], outcomes[WINDOW : WINDOW + MAPIE_ROWS]
    features = np.zeros((WINDOW, 1))
    zero = DummyRegressor(strategy="constant", constant=0.0).fit(features, past)
    peer, row = TimeSeriesRegressor(zero, method="aci", cv="prefit"), features[:1]
    with warnings.catch_warnings(action="ignore"):
        peer.fit(features, past)
        started = time.perf_counter()
        for outcome in new[:, None]:
            peer.adapt_conformal_inference(row, outcome, gamma=0.01, confidence_level=COVERAGE)
    return (time.perf_counter() - started) / len(new)


@cache
def _frames(prices_path: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    closes, prices = read_closes(prices_path)
    return forward_returns(closes, 5), prices


def _best(work: Callable[[], object], repeats: int) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


def _beside(ours: float, peer: float) -> Timing:
    return {"trueband_seconds": ours, "peer_seconds": peer, "speedup": peer / ours}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", nargs="?")
    parser.add_argument("--copies", type=int, help="time only a backtest this many times as wide")
    given = parser.parse_args()
    if given.copies:
        timings = {"growth": growth(given.prices, given.copies)}
    else:
        timings = {row.__name__: row() for row in (split_on_arrays, groups_on_arrays)}
        for row in (aci_backtest, adaptive_backtest) if given.prices else ():
            timings[row.__name__] = row(given.prices)
    print(json.dumps(timings, indent=2))
