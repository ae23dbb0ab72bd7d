"""The evidence on a frame's quantiles and shortfalls: each series' tests, and the exceptions.

A frame has `time`, `outcome` and columns such as `quantile_0.01` and `shortfall_0.025`, as
`trueband.backtest` returns it. A series is its rows of one `model`, `horizon` and `symbol`.
"""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.quantile import group_order
from trueband.errors import InputError
from trueband.evaluation import coverage_tests as tests
from trueband.horizon import duration, horizon_name

SERIES = ("model", "horizon", "symbol")
RESULTS = (
    *("level", "outcomes", "exceptions", "rate", "kupiec_p", "too_many_p", "christoffersen_p"),
    *("basel", "shortfall_ratio", "shortfall_p"),
)
SIGNIFICANCE = 0.05


def tail_tests(frame: pd.DataFrame, horizon: int | str | None = None) -> pd.DataFrame:
    """Test each series' quantiles and shortfalls, on its outcomes that do not overlap.

    Args:
        frame: Forecasts with their outcomes and quantiles. A shortfall is tested where the
            quantile at its level is there too.
        horizon: For a frame with neither `outcome_time` nor `horizon`: steps, or a duration.

    Returns:
        A row for each series and level. `exceptions` counts the `outcomes` that lay strictly beyond
        the quantile, on its nearer side. `kupiec_p` tests their `rate` both ways, `too_many_p`
        only for an excess, and `christoffersen_p` for clusters. `basel` is the last 250's zone.
        `shortfall_ratio` is the tail's realised depth over the claimed one, and `shortfall_p` tests
        it for an excess. A test is empty where there are too few outcomes for it.
    """
    keys, results = [name for name in SERIES if name in frame], []
    for level, scored in _by_level(frame):
        columns = {str(name): pd.Index(column) for name, column in scored.items()}
        excess, claimed = (scored[it].to_numpy(float) for it in ("excess", "claimed"))
        for rows in _series(scored, keys):
            apart = rows[_apart(columns, rows, horizon)]
            own = _test(excess[apart], claimed[apart], level)
            results.append({name: columns[name][rows[0]] for name in keys} | own)
    return pd.DataFrame(results, columns=[*keys, *RESULTS])


def exceptions(frame: pd.DataFrame) -> pd.DataFrame:
    """List every outcome that lay strictly beyond a quantile, by time. Overlapping ones count too.

    Returns:
        The row's series, `time` and any `version`, then `level`, `outcome`, `quantile`, `shortfall`
        (if the frame has it) and `excess`, which is how far beyond the quantile the outcome lay.
    """
    keys = [name for name in (*SERIES, "time", "version") if name in frame]
    found = pd.concat(it[it["excess"] > 0].assign(level=level) for level, it in _by_level(frame))
    found = found.sort_values("time", kind="stable", ignore_index=True)
    return found[[*keys, "level", "outcome", "quantile", "shortfall", "excess"]]


def summary(results: pd.DataFrame) -> list[str]:
    """Describe `tail_tests` in a few lines for each stream and level."""
    keys, lines = [name for name in ("model", "horizon") if name in results], []
    for _, own in results.groupby([*keys, "level"], dropna=False, observed=True):
        level, count, missed = own["level"].iloc[0], own["outcomes"].sum(), own["exceptions"].sum()
        stream = "".join(f"{name} {own[name].iloc[0]}, " for name in keys)
        lines.append(
            f"Quantile {level:g}: {stream}{missed:,} exceptions in {count:,} outcomes that do not "
            f"overlap ({missed / count:.2%}, against {100 * _tail(level):g}%)."
        )
        named = {"Kupiec": "kupiec_p", "Christoffersen": "christoffersen_p"}
        rejected = [
            f"{name} {(tested < SIGNIFICANCE).sum()} of {len(tested)}"
            for name, column in (named | {"shortfall": "shortfall_p"}).items()
            if len(tested := own[column].dropna())
        ]
        lines.append(
            f"  Symbols rejected at 5%, as 1 in 20 is by chance: {', '.join(rejected)}."
            if rejected
            else f"  A symbol needs {tests.MIN_EXPECTED_MISSES / _tail(level):,.0f} for the tests."
        )
        if own["basel"].notna().any():
            zones = (f"{(own['basel'] == it).sum()} {it}" for it in ("green", "yellow", "red"))
            lines.append(f"  Basel zones of the last {tests.BASEL_OUTCOMES}: {', '.join(zones)}.")
    return lines


def _tail(level: float) -> float:
    return round(min(level, 1 - level), 15)


def _by_level(frame: pd.DataFrame) -> Iterator[tuple[float, pd.DataFrame]]:
    """Yield each level, with the rows that have its quantile and an outcome, in order of time."""
    names = [it for it in map(str, frame) if re.fullmatch(r"quantile_(0\.\d+|[\d.]+e-\d+)", it)]
    lacking = [f"`{it}`" for it in ("time", "outcome") if it not in frame]
    if lacking or not names:
        raise InputError(
            f"The frame has no {' or '.join(lacking) or 'column such as `quantile_0.01`'}. Give "
            "what `backtest` returns with `quantiles=`, with those names for its columns."
        )
    kept = [it for it in (*SERIES, "time", "version", "outcome", "outcome_time") if it in frame]
    for name in names:
        level = float(name.removeprefix("quantile_"))
        shortfall: Any = frame.get(name.replace("quantile", "shortfall"), np.nan)
        rows = frame[kept].assign(quantile=frame[name], shortfall=shortfall)
        side = -1 if level <= 0.5 else 1
        rows["excess"] = side * (rows["outcome"] - rows["quantile"])
        rows["claimed"] = side * (rows["shortfall"] - rows["quantile"])
        yield level, rows.dropna(subset="excess").sort_values("time", kind="stable")


def _series(scored: pd.DataFrame, keys: list[str]) -> list[Ints]:
    """List the places of each series' rows, in order."""
    if not (keys and len(scored)):
        return [np.arange(len(scored))] if len(scored) else []
    series = scored.groupby(keys, dropna=False, observed=True).ngroup().to_numpy()
    order, starts = group_order(series.astype(np.int64), int(series.max()) + 1)
    return np.split(order, starts[1:-1])


def _apart(columns: dict[str, Any], rows: Ints, horizon: int | str | None) -> Ints:
    """Pick those of a series' rows that were each issued once the one before had matured."""

    def moments(name: str, later: timedelta | None = None) -> Ints:
        times = pd.to_datetime(columns[name][rows], utc=True, cache=False).tz_convert(None)
        return np.asarray(times + later if later else times, "datetime64[us]").view(np.int64)

    if "outcome_time" in columns and not columns["outcome_time"][rows].isna().any():
        return tests.non_overlapping(moments("time"), moments("outcome_time"))
    given = columns["horizon"][rows[0]] if "horizon" in columns else horizon
    if given is None:
        raise InputError("The frame does not say which outcomes overlap. Give `horizon`.")
    name = horizon_name(str(given), nowcast=True)
    if span := duration(name):
        return tests.non_overlapping(moments("time"), moments("time", span))
    return np.arange(0, len(rows), max(int(name), 1))


def _test(excess: Floats, claimed: Floats, level: float) -> dict[str, Any]:
    alpha, missed, count = _tail(level), excess > 0, len(excess)
    found: dict[str, Any] = {
        "level": level,
        "outcomes": count,
        "exceptions": int(missed.sum()),
        "rate": float(missed.mean()),
        "too_many_p": float(bdtrc(int(missed.sum()) - 1, count, alpha)),
    }
    if count >= tests.BASEL_OUTCOMES:
        found["basel"] = tests.basel_zone(missed[-tests.BASEL_OUTCOMES :], alpha)
    if count * alpha >= tests.MIN_EXPECTED_MISSES:
        found["kupiec_p"] = tests.kupiec(missed, alpha, int((excess == 0).sum()))
        found["christoffersen_p"] = tests.christoffersen(missed)
        if not np.isnan(claimed).any():
            both = tests.shortfall_test(excess, claimed, alpha)
            found["shortfall_ratio"], found["shortfall_p"] = both
    return found
