"""Rows that share a stream, a symbol and a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs.names import BAR_COLUMNS, FILLED_LATER
from trueband.inputs.sheet import Numbers
from trueband.inputs.table import time_text
from trueband.inputs.zones import OFFSETS

KEY = ["model", "horizon", "symbol", "time"]
SERVED_BY = "band_version"


@dataclass(frozen=True)
class Repeats:
    """`rows` has one row for each key, with its index label. The others are in one of two lists."""

    rows: pd.DataFrame
    repeated: pd.DataFrame
    conflicts: pd.DataFrame  # with `differs`, the first column that disagrees


def find_repeats(rows: pd.DataFrame, unused: Sequence[str] = BAR_COLUMNS) -> Repeats:
    """Sort out rows that share a key. A difference in an `unused` column is no conflict."""
    key = _key(rows)
    ordered = key if (key[1:] > key[:-1]).all() else np.sort(key)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return Repeats(rows, rows.iloc[:0], rows.iloc[:0].assign(differs=""))
    at = np.flatnonzero(pd.Series(key).isin(twice))
    copies = rows.iloc[at]
    later = pd.Series(key[at]).duplicated().to_numpy()
    first = pd.Series(np.arange(len(at))).groupby(key[at]).transform("first").to_numpy()
    differs = np.full(len(at), "", object)
    merged = rows.copy(deep=False)
    for name in rows.columns.difference(
        [*KEY, *unused, *OFFSETS.values(), "file", "line"], sort=False
    )[::-1]:
        column = copies[name]
        if name in FILLED_LATER:
            # A forecast may be served again, by a newer version. The last one stands.
            agreed = column.groupby(key[at]).transform("last" if name == SERVED_BY else "first")
            differs[column.notna() & (column != agreed) & (name != SERVED_BY)] = name
            filled = rows[name].array.copy()
            filled[at] = agreed.array
            merged[name] = filled
        else:
            agreed = column.iloc[first].set_axis(column.index)
            differs[(column != agreed) & (column.notna() | agreed.notna())] = name
    keep = np.ones(len(rows), bool)
    keep[at[later]] = False
    clash = differs != ""
    return Repeats(
        merged[keep], copies[later & ~clash], copies[clash].assign(differs=differs[clash])
    )


def drop_repeats(rows: pd.DataFrame, unused: Sequence[str] = BAR_COLUMNS) -> pd.DataFrame:
    """The rows without their repeats. Repeats that disagree are an InputError."""
    found = find_repeats(rows, unused)
    if found.conflicts.empty:
        return found.rows
    row, count = found.conflicts.iloc[0], len(found.conflicts)
    time = time_text(row["time"])
    place = f"line {row['line']}, " if "line" in row else ""
    subject = "1 row repeats" if count == 1 else f"{count:,} rows repeat"
    raise InputError(
        f"{row.get('file', 'The table')}: {subject} a symbol and time with a different "
        f"{row['differs']} (first: {place}{row['symbol']} {time}). Remove the repeats. "
        f"{_advice(row)}"
    )


def _advice(row: pd.Series) -> str:
    """The ways out that fit a row which repeats another. None of them loses a symbol."""
    ways = ["make it part of the symbol, as in `--column symbol=store,item`"]
    if row["symbol"] == "series":
        ways = ["name it as `columns.symbol`"]
    if "model" in row:
        ways.append("name it as `columns.model` or `columns.horizon`")
    elif "value" in row:
        ways.append("name it as `columns.known_at`, if it dates revisions of actuals")
    ways.append(f'keep the rows that you want with `--query "{query_for("COLUMN", "VALUE")}"`')
    return f"If a column tells them apart, {'; or '.join(ways)}."


def query_for(column: str, value: str) -> str:
    """The query that keeps the rows of a file that have this value."""
    return f"select * from source where {column} = '{value}'"


def telling_apart(rows: pd.DataFrame, others: pd.DataFrame) -> str | None:
    """Which of these other columns of the same rows tells apart all those that conflict."""
    if others.empty or find_repeats(rows).conflicts.empty:
        return None
    key = _key(rows)
    twins = pd.Series(key).duplicated(keep=False).to_numpy()
    for name in others.columns:
        if (
            not pd.DataFrame({"key": key[twins], "other": others[name].astype("str")[twins].array})
            .duplicated()
            .any()
        ):
            return str(name)
    return None


def _key(rows: pd.DataFrame) -> Numbers:
    """One whole number for each distinct stream, symbol and time."""
    key = np.zeros(len(rows), np.int64)
    # Each vintage of an actual is a row of its own.
    names = [*KEY, "known_at"] if "value" in rows else KEY
    for values in (rows[name].array for name in rows.columns.tolist() if name in names):
        if isinstance(values, pd.Categorical):
            codes, distinct = values.codes, values.categories
        else:
            codes, distinct = pd.factorize(values)
        if len(distinct) > 1:
            key *= len(distinct) + 1
            key += codes
    return key
