"""Reads the forecasts of a total or a path, each as the arguments of `distribution`."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple

import pandas as pd

from trueband.artifact.features import PREFIX
from trueband.errors import InputError
from trueband.horizon import horizon_name
from trueband.inputs.names import listed, quantile_columns
from trueband.inputs.read import read_requests
from trueband.inputs.zones import OFFSETS
from trueband.serving.fields import number, text
from trueband.serving.row import uses_quantiles
from trueband.serving.rules import Rule, Rules

Arguments = dict[str, Any]

WEIGHT = "weight"
_NUMBERS = ("prediction", "lower", "upper", "scale")
_FIELDS = frozenset(("symbol", "model", "horizon", "regime", "time", "target_time", *_NUMBERS))


class Members(NamedTuple):
    """The forecasts of a total. `own` has the caller's columns, and `labels` their index."""

    forecasts: list[Arguments]
    own: Mapping[Any, Any] | pd.DataFrame
    labels: "pd.Index[Any]"


def read_members(
    rules: Rules, given: Any, column: str, stream: Arguments, reading: Mapping[str, Any]
) -> Members:
    """Read a list of dicts, a data frame or a file.

    Args:
        column: The one that may hold weights.
        stream: The `model` and the `horizon` of rows that name none.
        reading: The options of `read_requests`.
    """
    if isinstance(given, Mapping):
        raise InputError("`forecasts` is one dict. Give a list of them, a data frame or a file.")
    is_list = isinstance(given, list | tuple) and all(isinstance(it, Mapping) for it in given)
    as_they_are = all(it is None for it in reading.values())
    if is_list:
        keys = set().union(*given)
        if keys & {"quantiles", "features"} or (as_they_are and _are_arguments(keys - {column})):
            return _from_dicts(given, keys, column, stream, as_they_are)
        given = pd.DataFrame(given)
    features = rules.artifact.config.get("features", ())
    if as_they_are and isinstance(given, pd.DataFrame) and _is_plain(given, features, column):
        rows = given.rename(columns={it: PREFIX + it for it in features}) if features else given
        return Members(from_rows(rules, rows, stream), given, given.index)
    table = read_requests(given, version=rules.artifact, horizon=stream["horizon"], **reading)
    forecasts, own = from_rows(rules, table.accepted(), stream), table.own_rows()
    return Members(forecasts, own, own.index)


def _are_arguments(names: set[Any]) -> bool:
    """Whether these are all our own names, and no horizon must be counted from two times."""
    return names <= _FIELDS and ("target_time" not in names or "horizon" in names)


def _is_plain(frame: pd.DataFrame, features: Sequence[str], column: str) -> bool:
    """Whether the reader, which takes ten times as long as a total, would change nothing."""
    kinds = dict(zip(frame.columns, frame.dtypes, strict=True))
    numbers = {*quantile_columns(kinds), *_NUMBERS} & kinds.keys()
    return (
        len(kinds) == frame.shape[1]
        and not any(frame.index.names)
        and _are_arguments(kinds.keys() - numbers - {*features, column, "outcome", "outcome_time"})
        and all(str(kinds[it]) in ("float64", "float32", "int64") for it in numbers)
        and all(kinds[it].kind == "M" for it in kinds.keys() & OFFSETS)
        and all(str(kinds[it]) in ("float64", "int64") for it in kinds.keys() & set(features))
    )


def _from_dicts(
    given: Sequence[Mapping[str, Any]],
    keys: set[Any],
    column: str,
    stream: Arguments,
    as_they_are: bool,
) -> Members:
    if others := keys - _FIELDS - {"quantiles", "features", column}:
        raise InputError(
            f"`forecasts` has {listed(sorted(map(str, others)))}, which `distribution` does not "
            f"take. Use its arguments, and `{column}`."
        )
    if not as_they_are:
        raise InputError("`columns`, `issued` and `calendar` are for tables. Leave them out.")
    forecasts = [
        stream | {name: it for name, it in row.items() if name != column and it is not None}
        for row in given
    ]
    own = {column: [row.get(column) for row in given]} if column in keys else {}
    return Members(forecasts, own, pd.RangeIndex(len(given)))


def from_rows(rules: Rules, rows: pd.DataFrame, stream: Arguments) -> list[Arguments]:
    """Turn rows with our names and types into arguments."""
    for name, offset in OFFSETS.items():
        if name in rows and offset in rows:
            rows = rows.assign(**{name: rows[name] + rows[offset].fillna(pd.Timedelta(0))})
    levels, forecasts = quantile_columns(rows.columns), []
    names = list(rows.columns)
    for cells in cells_of(rows):
        row = {name: it for name, it in zip(names, cells, strict=True) if it is not None}
        own = stream | {name: row[name] for name in _FIELDS & row.keys()}
        if features := {it[len(PREFIX) :]: row[it] for it in row if it.startswith(PREFIX)}:
            own["features"] = features
        if raw := {level: row[name] for name, level in levels.items() if name in row}:
            rule = rule_of(rules, own)
            if (
                uses_quantiles(rule) or "prediction" not in own
            ):  # a table may have more than is used
                own["quantiles"] = raw
        forecasts.append(own)
    return forecasts


def cells_of(rows: pd.DataFrame) -> list[list[Any]]:
    """Return each row's cells as Python's own values, with None for a missing one."""
    cells: list[list[Any]] = rows.to_numpy(object, na_value=None).tolist()  # type: ignore[arg-type]
    return cells


def rule_of(rules: Rules, forecast: Arguments) -> Rule:
    """Find the rule that `distribution` serves a forecast by."""
    symbol, regime, model, horizon = map(forecast.get, ("symbol", "regime", "model", "horizon"))
    return rules.find(symbol, regime, model, horizon, None)


def read_weights(
    weights: Any, members: Members, symbols: Sequence[str], rules: Rules
) -> list[float]:
    """Return each forecast's weight, from a column's name, a sequence, or a mapping by symbol."""
    if weights is None:
        if WEIGHT not in members.own or WEIGHT in rules.artifact.config.get("features", ()):
            return [1.0] * len(symbols)
        weights = WEIGHT
    if isinstance(weights, str):
        if weights not in members.own:
            raise InputError(f"`weights` is {weights!r}, and the forecasts have no such column.")
        weights = [_as_number(it) for it in members.own[weights]]
    elif isinstance(weights, pd.Series) and not _is_by_symbol(weights, members, symbols):
        weights = weights if weights.index.equals(members.labels) else weights[members.labels]
    elif hasattr(weights, "items"):
        weights = _by_symbol(weights, symbols)
    if not isinstance(weights, Iterable) or isinstance(weights, set | frozenset):
        raise InputError(
            f"`weights` is {weights!r:.40}. Give one for each forecast, a mapping by symbol, or "
            "the name of a column."
        )
    if len(weights := list(weights)) != len(symbols):
        raise InputError(
            f"`weights` has {len(weights)} numbers, and there are {len(symbols)} forecasts. Give "
            "one for each, or a mapping by symbol."
        )
    return [number(it, f"weights[{symbol}]") for it, symbol in zip(weights, symbols, strict=True)]


def _as_number(cell: Any) -> Any:
    try:
        return float(cell) if isinstance(cell, str) else cell
    except ValueError:
        return cell


def _is_by_symbol(weights: "pd.Series[Any]", members: Members, symbols: Sequence[str]) -> bool:
    """Whether a series is labelled by symbol, and not as the forecasts' rows are."""
    labels = weights.index
    if labels.is_unique and set(map(str, labels)) == set(symbols):
        return True
    same = labels.is_unique and len(labels) == len(symbols) and set(labels) == set(members.labels)
    return not (same or labels.equals(members.labels))


def _by_symbol(weights: Any, symbols: Sequence[str]) -> list[Any]:
    named: dict[str, Any] = {}
    for key, weight in weights.items():
        if (symbol := str(text(key, "weights"))) in named:
            raise InputError(f"`weights` has {symbol!r} twice.")
        named[symbol] = weight
    if spare := sorted(named.keys() - set(symbols)):
        raise InputError(
            f"`weights` has {listed(spare)}, which the forecasts lack. Add a forecast for each, or "
            "leave out its weight."
        )
    if lacking := sorted(set(symbols) - named.keys()):
        raise InputError(f"`weights` lacks {listed(lacking)}. Give 0 to leave a symbol out.")
    return [named[symbol] for symbol in symbols]


def named_horizons(values: Any, known: Sequence[str]) -> list[str] | None:
    """Return the horizons that some values are labelled by, if they are."""
    if isinstance(values, pd.Series):
        if values.index.name != "horizon" and set(map(str, values.index)) != set(known):
            return None
    elif not isinstance(values, Mapping):
        return None
    return [horizon_name(it, nowcast=True) for it, _ in values.items()]


def along(
    values: Any, field: str, horizons: Sequence[str], *, shared: bool = False
) -> Sequence[Any]:
    """Return a value for each of a path's horizons. With `shared`, one may stand for all."""
    if isinstance(values, str | date) or not hasattr(values, "__len__"):
        if shared or values is None:
            return [values] * len(horizons)
        raise InputError(f"`{field}` is {values!r:.40}. Give a value for each horizon.")
    if labels := named_horizons(values, horizons):
        if sorted(labels) != sorted(horizons):
            raise InputError(f"`{field}` is for {listed(labels)}, not for {listed(horizons)}.")
        named = dict(zip(labels, (it for _, it in values.items()), strict=True))
        return [named[it] for it in horizons]
    if len(values) != len(horizons):
        raise InputError(
            f"`{field}` has {len(values)} values, and the path has {len(horizons)} horizons "
            f"({listed(horizons)}). Give one for each, or say which they are for with `horizons`."
        )
    return list(values)


def mappings_along(
    given: Any, field: str, horizons: Sequence[str], *, shared: bool = False
) -> Sequence[Any]:
    """As `along`, for a mapping for each horizon, or one mapping of values along the horizons."""
    if not hasattr(given, "items"):
        return along(given, field, horizons)
    columns = {
        name: along(values, f"{field}[{name}]", horizons, shared=shared)
        for name, values in given.items()
    }
    return [{name: it[place] for name, it in columns.items()} for place in range(len(horizons))]
