"""How often the monitor alerts when it should not, and how soon when it should.

python -m benchmarks.alerts [--runs 100] [--replays 5] [LOG ...]

Most panels are simulated tables of scores whose bands are exactly right. `--replays` of them go
through the default method, and so does each real forecast log that is named. Faults are sought on
shorter panels, three times `--runs` of them.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from tests.panels import simulate
from tests.scores import covering, hourly, scored, with_slices
from trueband.api import Inputs
from trueband.comparison import scores_of
from trueband.inputs.slices import slice_columns
from trueband.settings.policy import Monitor, Policy
from trueband.watch.judge import judge

YEARS = 4 * 252
BEFORE, WITHIN = 240, 60  # dates before a fault, and in which it is to be found
DEADLINE = 25  # dates, for a doubling of volatility


def panel(dates: int = YEARS, symbols: int = 24, **shape: object) -> Callable[[int], pd.DataFrame]:
    return lambda seed: with_slices(scored(dates, symbols, seed=seed, **shape), seed)


CALIBRATED = {
    "24 symbols, horizon 1": panel(),
    "24 symbols, horizon 5": panel(horizons=(5,)),
    "24 symbols, horizon 20": panel(horizons=(20,)),
    "24 symbols, horizons 1, 5 and 20, two levels": panel(horizons=(1, 5, 20), levels=(0.8, 0.95)),
    "24 symbols, a 99% band": panel(horizons=(5,), levels=(0.99,)),
    "24 symbols, errors that persist": panel(persistence=0.8),
    "one series": lambda seed: scored(YEARS, 1, seed=seed),
    "one series, 168 hourly horizons": lambda seed: hourly(4 * 365, seed=seed),
    "100 unrelated series": panel(symbols=100, correlation=0),
    "counts": panel(counts=True, correlation=0.1),
    "50 weekly series, 4 horizons": panel(4 * 52, 50, horizons=(1, 2, 3, 4), frequency="W"),
}
# Symbols, the horizon, and whether the slice is of fixed symbols or of rows at random.
SLICED = [
    (20, 1, True),
    (24, 1, False),
    (24, 5, False),
    (40, 5, True),
    (100, 5, True),
    (100, 5, False),
]


def false_alerts(make: Callable[[int], pd.DataFrame], runs: int) -> float:
    """The mean number of alerts on a table in which nothing is wrong."""
    return float(np.mean([len(judge(make(seed), Monitor()).alerts) for seed in range(runs)]))


def slice_found(symbols: int, horizon: int, fixed: bool, runs: int) -> dict[str, float]:
    """How often a slice of 5% of rows that starts to cover 50% is named within 60 dates."""
    alerted, named = [], []
    for seed in range(runs):
        scores = panel(BEFORE + WITHIN, symbols, horizons=(horizon,))(seed)
        if fixed:
            scores["by:earnings"] = (scores["symbol"] < symbols // 20).astype(float)
        start = scores["scored_at"].unique()[BEFORE]
        faulty = (scores["by:earnings"] == 1) & (scores["scored_at"] >= start)
        found = judge(covering(scores, faulty, 0.5), Monitor())
        alerted.append(any(it.as_of >= start and "earnings 1" in it.detail for it in found.alerts))
        named.append(alerted[-1] or "earnings 1" in found.model.reason)
    return {"alerted": float(np.mean(alerted)), "in_the_verdict": float(np.mean(named))}


def doubling(runs: int) -> dict[str, float]:
    """With bands held fixed at horizon 5: the dates from a doubling of volatility to its alert."""
    make, waits = panel(BEFORE + WITHIN, horizons=(5,), volatility=[1] * BEFORE + [2] * WITHIN), []
    for scores in map(make, range(runs)):
        alerts = pd.DatetimeIndex([it.as_of for it in judge(scores, Monitor()).alerts])
        after = pd.Index(scores["scored_at"].unique()).searchsorted(alerts) - BEFORE
        waits.append(after[after >= 0].min(initial=WITHIN))
    within = float(np.mean(np.array(waits) < DEADLINE))
    return {f"within_{DEADLINE}_dates": within, "median_dates": float(np.median(waits))}


def replayed(log: object, prices: object = None, by: tuple[str, ...] = ()) -> pd.DataFrame:
    """The scores of the default method on a log of one model."""
    inputs = Inputs.read(log, prices, Policy())
    return scores_of(inputs, inputs.backtest(Policy()), Policy(), slice_columns(inputs.table, by))


def default_method(seed: int) -> pd.DataFrame:
    log, prices, _ = simulate(YEARS + 60, 24, start="2010-01-01", seed=seed)
    flag = np.random.default_rng(seed).random(len(log)) < 0.05
    return replayed(log.assign(earnings=flag), prices, ("symbol", "earnings"))


def on_log(path: Path) -> dict[str, object]:
    scores = replayed(path)
    alerts, dates = judge(scores, Monitor()).alerts, scores["scored_at"][scores["live"]]
    return {
        "years": round((dates.max() - dates.min()).days / 365.25, 1),
        "alerts": [f"{it.as_of:%Y-%m-%d} {it.detail}" for it in alerts],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", type=Path)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--replays", type=int, default=5)
    arguments = parser.parse_args()
    figures: dict[str, object] = {path.stem: on_log(path) for path in arguments.logs}
    if runs := arguments.runs:
        figures["false_alerts_in_four_years"] = {
            name: false_alerts(make, runs) for name, make in CALIBRATED.items()
        }
        figures["slice_within_60_dates"] = {
            f"{symbols} symbols, horizon {horizon}, {'fixed' if fixed else 'random'}": (
                slice_found(symbols, horizon, fixed, 3 * runs)
            )
            for symbols, horizon, fixed in SLICED
        }
        figures["doubling"] = doubling(3 * runs)
    if arguments.replays:
        figures["false_alerts_of_the_default_method"] = false_alerts(
            default_method, arguments.replays
        )
    print(json.dumps(figures, indent=2))
