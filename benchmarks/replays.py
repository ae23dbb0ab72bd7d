"""The speed of `trueband.backtest` from a data frame, beside conforme and MultiQT.

python -m benchmarks.replays LARGE SMALL [--log LOG.parquet]

LARGE and SMALL are files of daily prices. LOG has raw quantiles, as `benchmarks.logs` describes.
"""

import argparse
import os
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression

import trueband
from benchmarks.panel import forward_returns, read_closes
from trueband.inputs.names import quantile_columns

CONFORME = "conforme==0.1.0"
UV = Path(__file__).parents[1] / ".tools" / "bin" / "uv"  # where `make` puts it
ROUNDS = 5
Row = tuple[str, str, str, str]  # the work, trueband's time, the peer's, and their ratio


def against_conforme(large: Path, small: Path) -> Iterator[Row]:
    """Band one-day returns with per-symbol ACI and with the default: one symbol, then each file."""
    narrow, wide = (read_closes(it)[0] for it in (small, large))
    for closes in (narrow[[narrow.count().idxmax()]], narrow, wide):
        log, symbols = forward_returns(closes, 1), closes.shape[1]
        peer, width = _conforme_seconds(log), f"{symbols} symbol{'s' * (symbols > 1)}"
        for name, options in (("aci", {"method": "aci", "per": "symbol"}), ("The default", {})):
            ours = _best(trueband.backtest, log, horizon=1, **options)
            yield _row(f"{name} on {width}, against conforme's ACI", ours, peer)


def against_multiqt(path: Path) -> Iterator[Row]:
    """Calibrate every raw quantile of a log with the default method."""
    log = pd.read_parquet(path)
    levels = list(quantile_columns(log.columns).values())
    works = partial(trueband.backtest, log, quantiles=levels), partial(multiqt, log)
    # The two are close, so they take turns, and the machine's slow spells fall on both.
    turns = [[timeit.timeit(it, number=1) for it in works] for _ in range(4 * ROUNDS)]
    yield _row(f"The default's {len(levels)} quantiles, against MultiQT", *np.min(turns, axis=0))


def multiqt(log: pd.DataFrame) -> np.ndarray:
    """Return, rows by levels, the quantiles of MultiQT (Ding, Gibbs and Tibshirani 2025).

    Each symbol at each horizon has a hidden offset for each level a:

        served  = the isotonic projection of raw + hidden
        hidden += rate * (a - 1[outcome <= served]), once the outcome is known

    The rate is a tenth of the 90% point of the last 50 outcomes' absolute errors, at all levels.
    """
    columns = quantile_columns(log.columns)
    levels, raw = np.array(list(columns.values())), log[list(columns)].to_numpy(float)
    outcome, series = log["outcome"].to_numpy(), log.groupby(["symbol", "horizon"]).ngroup().values
    hidden, served = np.zeros((series.max() + 1, len(levels))), np.full(raw.shape, np.nan)
    errors = np.full((len(hidden), 50, len(levels)), np.nan)
    missed_by, counts, keys = np.abs(outcome[:, None] - raw), [0] * len(hidden), series.tolist()
    times, issues = zip(*sorted(log.groupby("time").indices.items()), strict=True)
    told = log["outcome_time"].where(log["outcome"].notna()).sort_values(kind="stable")
    arrivals = np.split(log.index.get_indexer(told.index), told.searchsorted(times, "right"))
    for issued, arrived in zip(issues, arrivals, strict=False):  # the last part is never known
        for row in arrived.tolist():
            errors[keys[row], counts[keys[row]] % 50] = missed_by[row]
            counts[keys[row]] += 1
        if len(arrived):
            ranked = np.sort(errors[series[arrived]].reshape(len(arrived), -1))
            rank = (0.9 * np.isfinite(ranked).sum(axis=1, keepdims=True)).astype(int)
            rate = 0.1 * np.take_along_axis(ranked, rank, axis=1)
            covered = outcome[arrived, None] <= served[arrived]
            np.add.at(hidden, series[arrived], rate * (levels - covered))
        served[issued] = raw[issued] + hidden[series[issued]]
        for row in issued[(np.diff(served[issued]) < 0).any(axis=1)]:
            served[row] = isotonic_regression(served[row]).x
    return served


def _conforme_seconds(log: pd.DataFrame) -> float:
    """uv makes conforme's environment at the first call, and keeps it in its cache."""
    script = Path(__file__).with_name("conforme_aci.py")
    run = [os.environ.get("UV", UV), "run", "--quiet", "--isolated", "--no-project"]
    run += ["--python", ">=3.12", "--with", CONFORME, "python", "-I", script]
    with tempfile.TemporaryDirectory() as folder:
        log.to_csv(path := Path(folder) / "log.csv", index=False)
        return float(subprocess.check_output([*run, path, str(ROUNDS if len(log) < 1e6 else 1)]))


def _best(work: Callable[..., object], log: pd.DataFrame, **options: object) -> float:
    return min(timeit.repeat(lambda: work(log, **options), number=1, repeat=ROUNDS))


def _row(work: str, ours: float, peer: float) -> Row:
    return work, f"{ours:.3g} s", f"{peer:.3g} s", f"{peer / ours:.3g}x its speed"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path)
    parser.add_argument("small", type=Path)
    parser.add_argument("--log", type=Path)
    given = parser.parse_args()
    for part in (
        against_conforme(given.large, given.small),
        against_multiqt(given.log) if given.log else (),
    ):
        for row in part:
            print("|", " | ".join(row), "|", flush=True)
