"""How often the monitor alerts when it should not, and how soon when it should.

python -m benchmarks.alerts [--runs 200] [PRICES ...]

The simulated panels have 24 symbols, a correlation of 0.5, a horizon of 5 and a target of 80%.
"""

import argparse
import json

import numpy as np
import pandas as pd

from benchmarks.panel import forward_returns, read_closes
from tests.panels import shock, simulate
from trueband.api import Inputs
from trueband.replay import Event
from trueband.settings.policy import Policy

YEAR = 252
FITTED = 2 * YEAR  # dates before the first version
DEADLINE = 25
HELD_FIXED = {"method": "split", "refit": "quarterly", "monitor": {"every_months": 120}}
RECIPES = {"adaptive": {}, "split": {"method": "split"}, "split, held fixed": HELD_FIXED}


def events(
    log: pd.DataFrame, prices: pd.DataFrame, start: pd.Timestamp, recipes: dict[str, dict]
) -> dict[str, list[Event]]:
    """What each recipe's backtest did from `start` on."""
    inputs, found = Inputs.read(log, prices, Policy()), {}
    for name, options in recipes.items():
        (result,) = inputs.backtest(Policy.from_options(**options), start).values()
        found[name] = result.events
    return found


def alerts(happened: list[Event]) -> list[np.datetime64]:
    return [event.as_of for event in happened if event.kind == "alert"]


def false_alerts(runs: int) -> dict[str, float]:
    """Alerts in four years of a panel on which nothing changes."""
    counts = dict.fromkeys(RECIPES, 0)
    for seed in range(runs):
        log, prices, dates = simulate(FITTED + 4 * YEAR, 24, start="2010-01-01", seed=seed)
        for name, happened in events(log, prices, dates[FITTED], RECIPES).items():
            counts[name] += len(alerts(happened))
    return {name: count / runs for name, count in counts.items()}


def detection(runs: int) -> dict[str, float]:
    """With offsets held fixed: the dates from a doubling of volatility to its alert."""
    at, waits = FITTED + 100, []
    for seed in range(runs):
        path = shock(at + 60, at, 2)
        log, prices, dates = simulate(len(path), 24, volatility=path, start="2010-01-01", seed=seed)
        happened = events(log, prices, dates[FITTED], {"fixed": HELD_FIXED})["fixed"]
        after = dates.searchsorted(pd.DatetimeIndex(alerts(happened))) - at
        waits.append(after[after >= 0].min(initial=len(path)))
    return {
        f"share_within_{DEADLINE}_dates": float(np.mean(np.array(waits) < DEADLINE)),
        "median_dates": float(np.median(waits)),
    }


def on_market(path: str) -> dict[str, dict[str, float]]:
    """Alerts and refits a year on real prices, for a forecast of zero."""
    closes, prices = read_closes(path)
    start = closes.index[FITTED]
    years = (closes.index[-1] - start).days / 365.25
    recipes = {name: RECIPES[name] for name in ("adaptive", "split")}
    recipes["split, quarterly"] = {"method": "split", "refit": "quarterly"}
    return {
        name: {
            "alerts": len(alerts(happened)) / years,
            "refits": sum(event.kind == "refit" for event in happened) / years,
        }
        for name, happened in events(forward_returns(closes, 5), prices, start, recipes).items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", nargs="*")
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    figures = {path: on_market(path) for path in arguments.prices}
    if arguments.runs:
        figures["false_alerts_in_four_years"] = false_alerts(arguments.runs)
        figures["doubling"] = detection(arguments.runs)
    print(json.dumps(figures, indent=2))
