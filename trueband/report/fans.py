"""The quantiles that a fan chart draws: one issue by horizon, or one horizon by time of issue."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.record import Artifact
from trueband.conformal.history import History
from trueband.errors import InputError
from trueband.replay.backtest import Backtest
from trueband.serving.calibration import Calibration
from trueband.warehouse.connection import Connection, sql

FAN_LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
LAST_ISSUES = 60
_AS_STORED = ("horizon", "prediction", "lower", "upper", "scale", "regime", "quantiles")


@dataclass(frozen=True, eq=False)
class Fan:
    """`rows` has a column for each of `FAN_LEVELS`, and `outcome` where those are known.

    They are indexed by horizon if they were all `issued` at once, and otherwise by time.
    """

    symbol: str
    rows: pd.DataFrame
    issued: pd.Timestamp | None


def _fan(
    symbol: str, rows: pd.DataFrame, values: Callable[[pd.DataFrame], pd.DataFrame]
) -> Fan | None:
    """Choose among a symbol's rows, which are in order of `horizon`, and take their `values`.

    The fan is of the last issue that has the most horizons. None if there is nothing to join up.
    """
    counts = rows["time"].value_counts().sort_index(ascending=False)
    if len(rows) < 2:
        return None
    if counts.max() > 1:
        issued = pd.Timestamp(str(counts.idxmax()))
        chosen = rows[rows["time"] == issued]
        return Fan(symbol, values(chosen).set_axis(chosen["horizon"]), issued)
    chosen = rows[rows["horizon"] == rows["horizon"].iloc[0]].sort_values("time").tail(LAST_ISSUES)
    return Fan(symbol, values(chosen).set_axis(chosen["time"]), None)


def backtest_fan(streams: Mapping[str, tuple[History, Backtest]], symbol: str) -> Fan | None:
    """Take a symbol's quantiles and outcomes from a model's backtests, by horizon in order."""
    parts = []
    for horizon, (history, result) in streams.items():
        if result.quantiles:
            rows = np.flatnonzero(history.symbol == history.symbols.index(symbol))
            values = {it: result.quantiles[it] for it in FAN_LEVELS} | {"outcome": result.outcome}
            own = pd.DataFrame({name: it[rows] for name, it in values.items()})
            parts.append(own.assign(time=history.time[rows], horizon=horizon).dropna())
    return _fan(symbol, pd.concat(parts), lambda rows: rows) if parts else None


def served_fan(
    connection: Connection, version: Artifact, model: str, horizons: Sequence[str], symbol: str
) -> Fan | None:
    """Ask a version for the quantiles of a symbol's last forecasts. None if it gives none."""
    keys = {"model": model, "symbol": symbol, "issues": LAST_ISSUES}
    found = connection.execute(sql("report_forecasts"), keys | {"as_of": version.as_of})
    names = [column[0] for column in found.description]
    rows = pd.DataFrame(found.fetchall(), columns=names, dtype=object).astype({"time": "M8[us]"})
    rows = pd.DataFrame({"horizon": horizons}, dtype=object).merge(rows)
    calibration = Calibration(version)

    def quantiles(row: Mapping[Any, Any]) -> dict[float, float]:
        forecast = calibration.distribution(
            symbol,
            model=model,
            time=row["clock"],
            target_time=row["target_clock"],
            features=(row["feature_numbers"] or {}) | (row["feature_categories"] or {}),
            **{name: row[name] for name in _AS_STORED},
        )
        return {level: forecast.quantile(level) for level in FAN_LEVELS}

    try:
        return _fan(symbol, rows, lambda it: pd.DataFrame(map(quantiles, it.to_dict("records"))))
    except InputError:  # sets, a version of format 1, or settings that have changed since
        return None
