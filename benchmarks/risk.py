"""Backtest one-day value at risk and expected shortfall on a panel of prices, and test them.

python -m benchmarks.risk PRICES OUT [--method adaptive] [--without ranges|prices]

PRICES is a Parquet file with `date`, `symbol`, `adj_close` and perhaps `high` and `low`. The
forecast is zero. OUT gets `quantile_0.01`, `quantile_0.025` and `shortfall_0.025` for each row.
"""

import argparse
from pathlib import Path

import pandas as pd

import trueband
from trueband.evaluation.risk import summary

WARM_UP = 1020  # a symbol's returns before it is tested, as many as its peers in docs/risk.md need


def backtest(prices: pd.DataFrame, method: str, without: str | None) -> pd.DataFrame:
    """Give each price but a symbol's last its next day's return, quantiles and shortfall."""
    prices = prices.dropna(subset="adj_close").sort_values(["symbol", "date"], ignore_index=True)
    outcome = prices.groupby("symbol")["adj_close"].shift(-1) / prices["adj_close"] - 1
    log = prices[["symbol"]].assign(time=prices["date"], prediction=0.0, outcome=outcome).dropna()
    given = {None: prices, "ranges": prices[["date", "symbol", "adj_close"]], "prices": None}
    return trueband.backtest(
        log, given[without], method=method, horizon=1, quantiles=[0.01, 0.025], shortfall=0.025
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--method", default="adaptive")
    parser.add_argument("--without", choices=["ranges", "prices"])
    asked = parser.parse_args()
    rows = backtest(pd.read_parquet(asked.prices), asked.method, asked.without)
    rows.to_parquet(asked.out)
    scored = rows[rows.groupby("symbol").cumcount() >= WARM_UP]
    print("\n".join(summary(trueband.tail_tests(scored))))
