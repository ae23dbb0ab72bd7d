"""Finds a declared total's or path's cases in a history: each date, or each symbol and date."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from trueband.conformal.history import History
from trueband.errors import InputError
from trueband.horizon import by_length
from trueband.joint.measure import choose_period, periods
from trueband.settings.joint import Declared, Path

ALL_SYMBOLS = "all"  # the symbol of a total over several, in the record


class Cases(NamedTuple):
    """The cases whose forecasts and outcomes are all there.

    Attributes:
        horizon: The longest, which names the stream.
        table: A row for each case: `symbol`, `time` and `scored_at` (the last of its forecasts'),
            `outcome` (0 for a path), and `start` and `stop`, its rows in `members`.
        members: A row for each forecast, by case and then horizon: `case`, `horizon`, `row` in its
            history, `symbol`, `time`, `weight`, and the columns that were given.
    """

    horizon: str
    table: pd.DataFrame
    members: pd.DataFrame


def horizons_of(declared: Declared, histories: Mapping[str, History]) -> tuple[str, ...]:
    """Return its horizons, shortest first, once all that it names is known to be in the log."""
    horizons = declared.section.horizons or tuple(sorted(histories, key=by_length))
    symbols = next(iter(histories.values())).symbols
    for kind, named, known in (
        ("horizon", horizons, histories),
        ("symbol", declared.symbols, symbols),
    ):
        if unknown := [it for it in named if it not in known]:
            raise InputError(
                f"{declared.name} has the {kind} {', '.join(unknown[:12])}, which model "
                f"{declared.model} has no forecasts for. Correct it in trueband.toml."
            )
    if any(histories[it].classes for it in horizons):
        raise InputError(
            f"{declared.name} is of class probabilities, which have no bands. Remove it."
        )
    return horizons


def find_cases(
    declared: Declared,
    histories: Mapping[str, History],
    columns: Mapping[str, Mapping[str, ArrayLike]],
) -> Cases:
    """Group a model's forecasts by date of issue.

    Args:
        columns: For each horizon, some values of its history's rows: `outcome` in the row's own
            unit, `scored_at`, `served` (whether it had a band), and any others.
    """
    section, horizons = declared.section, horizons_of(declared, histories)
    first = histories[horizons[0]]
    unit, names = choose_period(first.symbol, first.time), np.array(first.symbols)
    rows = pd.concat([_rows(it, histories[it], columns[it]) for it in horizons], ignore_index=True)
    if declared.symbols:
        rows = rows[np.isin(names, declared.symbols)[rows["symbol"]]]
    rows = rows.assign(period=periods(rows["time"].to_numpy(), unit))
    rows = rows.drop_duplicates(["period", "symbol", "horizon"], keep="last")
    apart = isinstance(section, Path) or section.per == "symbol"
    keys = ["period", "symbol"] if apart else ["period"]
    groups = rows.assign(ready=rows["served"] & rows["outcome"].notna()).groupby(keys)
    symbols = 1 if apart else len(set(declared.symbols)) or groups["symbol"].transform("nunique")
    rows = rows[groups["ready"].transform("sum") == symbols * len(horizons)]
    rows = rows.sort_values(keys, kind="stable", ignore_index=True)
    weights = getattr(section, "weights", {})
    members = rows.assign(
        case=rows.groupby(keys).ngroup(),
        symbol=names[rows["symbol"]],
        weight=np.array([weights.get(it, 1.0) for it in names])[rows["symbol"]],
    )
    parts = members["weight"] * members["outcome"] * (not isinstance(section, Path))
    table = (
        members.assign(outcome=parts)
        .groupby("case")
        .agg(
            symbol=("symbol", "first"),
            time=("time", "max"),
            scored_at=("scored_at", "max"),
            outcome=("outcome", "sum"),
            count=("row", "size"),
        )
    )
    table = table.assign(stop=table["count"].cumsum(), start=lambda it: it["stop"] - it["count"])
    table = table.drop(columns="count").assign(**({} if apart else {"symbol": ALL_SYMBOLS}))
    return Cases(horizons[-1], table, members)


def _rows(horizon: str, history: History, columns: Mapping[str, Any]) -> pd.DataFrame:
    own = {"row": np.arange(len(history.time)), "symbol": history.symbol, "time": history.time}
    return pd.DataFrame({"horizon": horizon, **own, **columns})


def path_as_band(lower: ArrayLike, upper: ArrayLike, outcomes: ArrayLike) -> tuple[float, float]:
    """Make up a band for the record, which holds 0 just when the path stayed inside its own.

    0 lies below it if the path first left by a lower bound, and above it if by an upper one.
    """
    sides = np.greater(outcomes, upper).astype(int) - np.less(outcomes, lower)
    side = next(iter(sides[sides != 0].tolist()), 0)
    return -1.0 - 2 * side, 1.0 - 2 * side
