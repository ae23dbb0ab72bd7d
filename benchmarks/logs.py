"""Backtest every forecast log in a folder, write its quantiles, and score them beside the raw ones.

python -m benchmarks.logs LOGS OUT [--method adaptive]

Each Parquet file in LOGS has `symbol`, `time`, `horizon`, `outcome` and `outcome_time`, and a
prediction, a band or quantiles. OUT gets the same rows with a `quantile_<level>` for each level.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import trueband
from trueband.inputs.names import quantile_columns

LEVELS = (0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975)  # for a log with none of its own


def calibrate(path: Path, out: Path, method: str) -> dict[str, float]:
    """Write one log's quantiles, and score the last two thirds of its times of issue."""
    log = pd.read_parquet(path)
    raw = quantile_columns(log.columns)
    levels = np.array(list(raw.values()) or LEVELS)
    step = "1h" if log["outcome_time"].dt.hour.any() else "1d"
    bands = trueband.backtest(log, method=method, quantiles=levels.tolist(), step=step)
    bands.to_parquet(out / path.name)

    times = np.unique(bands["time"])
    scored = bands[bands["time"] >= times[len(times) // 3]].dropna(subset="outcome")

    def pinball(columns: list[str]) -> float:
        gap = scored[["outcome"]].to_numpy() - scored[columns].to_numpy()
        return float(np.mean(gap * (levels - (gap < 0))))

    return {
        "coverage": 100 * scored["outcome"].between(scored.band_lower, scored.band_upper).mean(),
        "pinball": pinball([f"quantile_{level:g}" for level in levels]),
        "raw_pinball": pinball(list(raw)) if raw else np.nan,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--method", default="adaptive")
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    paths = sorted(given.logs.glob("*.parquet"))
    found = {path.stem: calibrate(path, given.out, given.method) for path in paths}
    print(pd.DataFrame(found).T.round(3).to_string())
