"""trueband's bands beside crepes and ACI recipes, walk-forward and on the same rows.

python -m benchmarks.calibration panel PRICES [--horizon 5] [--coverage 0.8] [--method M ...]
python -m benchmarks.calibration log FORECASTS --since DATE [--horizon 1] [--coverage 0.9]
python -m benchmarks.calibration agaci PUBLISHED_BANDS
"""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd

import trueband
from benchmarks import peers
from benchmarks.panel import forward_returns, read_closes
from trueband.conformal.methods.agaci import (
    bernstein_mean,
    bernstein_start,
    bernstein_step,
    pinball_regret,
)
from trueband.evaluation.metrics import Scored, quarter_coverage

UNSCORED_DATES = 750
UNSCORED_OF_A_SYMBOL = 120
PAPER_CAPS = (-100, 1000)  # where the AgACI paper cuts its experts' infinite bounds


def panel(path: str, horizon: int, coverage: float, methods: Sequence[str]) -> pd.DataFrame:
    """A row for each peer and each method. A method may end in :quarterly or :unpriced."""
    closes, prices = read_closes(path)
    log = forward_returns(closes, horizon)

    def table(rows: pd.DataFrame, column: str) -> np.ndarray:
        wide = rows.pivot(index="time", columns="symbol", values=column)
        return wide.reindex_like(closes).to_numpy()

    halves, outcome = peers.half_widths(closes, horizon, coverage), table(log, "outcome")
    counted = ~np.isnan(outcome + sum(halves.values()))
    counted &= (~np.isnan(outcome)).cumsum(axis=0) > UNSCORED_OF_A_SYMBOL
    counted[:UNSCORED_DATES] = False
    date, symbol = np.nonzero(counted)

    def row(lower: np.ndarray, upper: np.ndarray) -> dict[str, float]:
        bounds = lower[counted], upper[counted]
        return figures(Scored(outcome[counted], *bounds, symbol, date, coverage, horizon))

    rows = {name: row(-half, half) for name, half in halves.items()}
    for name in methods:
        method, _, variant = name.partition(":")
        bands = trueband.backtest(
            log,
            None if variant == "unpriced" else prices,
            method=method,
            horizon=horizon,
            coverage=coverage,
            refit="quarterly" if variant == "quarterly" else "drift",
        )
        rows[name] = row(table(bands, "band_lower"), table(bands, "band_upper"))
    found = pd.DataFrame(rows).T
    theirs = found.loc[list(halves)]
    return found.assign(
        score_ratio=found["interval_score"] / theirs["interval_score"].min(),
        error_ratio=found["quarter_error"]
        / theirs.filter(like="crepes", axis=0)["quarter_error"].min(),
    )


def figures(scored: Scored) -> dict[str, float]:
    """Shares in percent, and the interval score in units of each symbol's mean absolute outcome."""
    size = scored.by_symbol(np.abs(scored.outcome))[scored.symbol]
    quarters = quarter_coverage(scored)
    long_lived = np.bincount(scored.symbol) >= len(np.unique(scored.date)) / 2
    gaps = np.abs(scored.by_symbol(scored.covered)[long_lived] - scored.coverage)
    return {
        "coverage": 100 * scored.covered.mean(),
        "below": 100 * (scored.outcome < scored.lower).mean(),
        "above": 100 * (scored.outcome > scored.upper).mean(),
        "interval_score": (scored.interval_score / size).mean(),
        "quarter_error": 100 * np.abs(quarters - scored.coverage).mean(),
        "worst_quarter": 100 * quarters.min(),
        "worst_symbol_gap": 100 * gaps.max(),
    }


def log(
    path: str, horizon: int, coverage: float, methods: Sequence[str], since: str
) -> pd.DataFrame:
    """Each method on a forecast log without prices, in the outcome's own unit."""
    rows = {}
    for method in methods:
        bands = trueband.backtest(path, method=method, horizon=horizon, coverage=coverage)
        bands = bands[bands["time"] >= since].dropna(subset="outcome")
        values = bands[["outcome", "band_lower", "band_upper"]].to_numpy().T
        keys = (pd.factorize(bands[name])[0] for name in ("symbol", "time"))
        scored = Scored(*values, *keys, coverage, horizon)
        rows[method] = {
            "coverage": 100 * scored.covered.mean(),
            "interval_score": scored.interval_score.mean(),
        }
    return pd.DataFrame(rows).T


def agaci(path: str, coverage: float) -> pd.DataFrame:
    """Our aggregation of published ACI experts (methods aci_*), beside the published agaci."""
    rows = {}
    for symbol, bands in pd.read_parquet(path).groupby("symbol"):
        wide = bands.pivot(index="time", columns="method")
        outcome = wide["outcome", "agaci"].to_numpy()
        tails = {"band_lower": (1 - coverage) / 2, "band_upper": (1 + coverage) / 2}
        ours = [
            aggregated(wide[side].filter(like="aci_").clip(*PAPER_CAPS).to_numpy(), outcome, tau)
            for side, tau in tails.items()
        ]
        theirs = [wide[side, "agaci"].to_numpy() for side in tails]
        rows[symbol] = {}
        for whose, (lower, upper) in {"ours": ours, "published": theirs}.items():
            rows[symbol][f"coverage, {whose}"] = 100 * np.mean(
                (lower <= outcome) & (outcome <= upper)
            )
            rows[symbol][f"median width, {whose}"] = np.median(upper - lower)
    return pd.DataFrame(rows).T.sort_index(axis=1)


def aggregated(experts: np.ndarray, outcome: np.ndarray, tau: float) -> np.ndarray:
    state, bounds = bernstein_start(experts.shape[1:]), []
    for offered, value in zip(experts, outcome, strict=True):
        bounds.append(bernstein_mean(state, offered))
        state = bernstein_step(state, pinball_regret(value, bounds[-1], offered, tau))
    return np.array(bounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["panel", "log", "agaci"])
    parser.add_argument("path")
    parser.add_argument("--horizon", type=int)
    parser.add_argument("--coverage", type=float)
    parser.add_argument("--method", nargs="+", default=["adaptive"])
    parser.add_argument("--since", default="1900-01-01")
    given = parser.parse_args()
    if given.what == "panel":
        result = panel(given.path, given.horizon or 5, given.coverage or 0.8, given.method)
    elif given.what == "log":
        result = log(
            given.path, given.horizon or 1, given.coverage or 0.9, given.method, given.since
        )
    else:
        result = agaci(given.path, given.coverage or 0.9)
    print(result.round(3).to_string())
