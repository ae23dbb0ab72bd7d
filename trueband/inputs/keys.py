"""Finds each row's symbol and time among what scikit-learn passes: X, y and `groups`."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.numbers import is_numeric
from trueband.inputs.sheet import from_table
from trueband.inputs.times import parse_times

TIMES = ("time", "target_time", "outcome_time")
EXTRAS = ("regime", "scale")  # only from `groups`: in X, these names are features
SAMPLE = 200  # the rows that show whether a column holds dates

Columns = dict[str, pd.Series]


@dataclass(frozen=True)
class Offer:
    """One argument's columns. `labels` describe its rows, and `features` may be anything."""

    origin: str
    labels: Columns
    features: Columns


def offers(features: Any, target: Any, groups: Any, length: int) -> list[Offer]:
    """What each argument offers, the most deliberate first. `length` is the rows of X."""
    found = []
    if groups is not None:
        found.append(Offer("`groups`", _group_columns(groups, length), {}))
    found.append(Offer("X", _levels(features), _columns(features)))
    # A transformer drops the index of X, while a Pipeline hands y on as it is.
    return [*found, Offer("y", _levels(target), {})]


def find_labels(offered: list[Offer]) -> Columns:
    """Those of `symbol`, `regime` and `scale` that are given."""
    found: Columns = {}
    for offer in offered:
        if offer.origin == "`groups`":
            found |= {name: offer.labels[name] for name in EXTRAS if name in offer.labels}
        if "symbol" not in found:
            columns = offer.labels | {
                name: values
                for name, values in offer.features.items()
                if name == "symbol" or values.dtype.kind != "f"
            }
            mapping = _mapping(columns, ["symbol"], offer.origin)
            found |= {ours: columns[theirs] for ours, theirs in mapping.items()}
    return found


def find_times(offered: list[Offer]) -> Columns:
    """Those of `time` and `outcome_time` that are given, as the user wrote them."""
    found: Columns = {}
    for offer in offered:
        wanted = [ours for ours in TIMES if ours not in found]
        # A feature called month or time may count anything, so only dates are believed there.
        columns = offer.labels | {
            name: values
            for name, values in offer.features.items()
            if _mapping([name], wanted, offer.origin) and _reads_as_dates(values)
        }
        mapping = _mapping(columns, wanted, offer.origin)
        if "time" in wanted:
            mapping |= _only_time(columns, mapping, offer.origin)
        found |= {ours: columns[theirs] for ours, theirs in mapping.items()}
    if "target_time" in found:  # an outcome is not known before the time that it measures
        found.setdefault("outcome_time", found.pop("target_time"))
    return found


def _only_time(columns: Columns, mapping: dict[str, str], origin: str) -> dict[str, str]:
    """Dates under any name are the time, unless others could be. Dates named `time` always are."""
    named = [mapping["time"]] if "time" in mapping else []
    if named == ["time"] and _reads_as_dates(columns["time"]):
        return {}
    candidates = named + [
        name
        for name, values in columns.items()
        if name not in mapping.values()
        and _plainly_dates(values)
        and not any(values.equals(columns[other]) for other in named)
    ]
    if len(candidates) > 1:
        raise InputError(f"{origin}: each of {names.listed(candidates)} could be the time.")
    return {"time": candidates[0]} if candidates else {}


def _mapping(header: Collection[str], wanted: Collection[str], origin: str) -> dict[str, str]:
    """Ours -> theirs for the wanted columns, by the reader's spellings."""
    unwanted = {ours: "" for ours in names.COLUMNS["forecasts"] if ours not in wanted}
    try:
        return names.map_columns(list(header), "forecasts", unwanted, origin)
    except InputError as error:
        raise InputError(without_advice(error)) from None


def without_advice(error: InputError) -> str:
    """The first sentence of a reader's error. The rest names options that scikit-learn lacks."""
    return str(error).partition(". ")[0].removesuffix(".") + "."


def _reads_as_dates(values: pd.Series) -> bool:
    """Whether the reader takes these for dates, epochs included, and not for step numbers."""
    sample = values.dropna().head(SAMPLE)
    try:
        times = parse_times({"time": sample}, None, "")[0]["time"]
    except InputError:  # dates, in an order of day and month that the sample leaves open
        return True
    return bool(not times.counted and 2 * times.bad.sum() < len(sample))


def _plainly_dates(values: pd.Series) -> bool:
    """Whether these are dates whatever their name. Numbers never are: 2002 is also a ticker."""
    return values.dtype.kind == "M" or (not is_numeric(values) and _reads_as_dates(values))


def _group_columns(groups: Any, length: int) -> Columns:
    if isinstance(groups, pd.MultiIndex):
        groups = groups.to_frame(index=False)
    if hasattr(groups, "columns"):
        columns = _columns(groups)
    elif np.ndim(groups) == 1:
        values = pd.Series(groups).reset_index(drop=True)
        name = str(getattr(groups, "name", None) or "groups")
        is_time = _mapping([name], TIMES, "`groups`") or _plainly_dates(values)
        columns = {name if is_time else "symbol": values}
    else:
        raise InputError("`groups` must be a data frame, or one column of symbols or of dates.")
    if not (
        columns.keys() & EXTRAS
        or any(_mapping([name], ["symbol", *TIMES], "`groups`") for name in columns)
        or any(map(_plainly_dates, columns.values()))
    ):
        raise InputError("`groups` must have a column named symbol or time.")
    if (rows := len(next(iter(columns.values())))) != length:
        raise InputError(f"`groups` has {rows:,} rows and X has {length:,}.")
    return columns


def _levels(table: Any) -> Columns:
    if not isinstance(table, pd.DataFrame | pd.Series):
        return {}
    levels = map(table.index.get_level_values, range(table.index.nlevels))
    return {
        str(values.name or f"index level {number}"): pd.Series(values.array)
        for number, values in enumerate(levels)
    }


def _columns(table: Any) -> Columns:
    """The columns of a pandas, Polars or Arrow table. An array has none."""
    if not hasattr(table, "columns"):
        return {}
    frame = table if isinstance(table, pd.DataFrame) else from_table(table, "").cells
    return {str(name): values for name, values in frame.reset_index(drop=True).items()}
