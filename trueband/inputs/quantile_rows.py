"""Logs with a row for each quantile, as the forecast hubs keep them, made a row a forecast."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.compound_keys import KEYS, key_parts
from trueband.inputs.labels import as_text, parse_labels
from trueband.inputs.names import folded
from trueband.inputs.numbers import Floats, parse_numbers
from trueband.inputs.quantiles import MEDIAN, quantile_name, quantile_of
from trueband.inputs.sheet import Fault, Numbers, Sheet
from trueband.settings.source import Source

_LEVELS = ("outputtypeid", "quantile", "quantilelevel", "percentile", "tau", "q", "level")
_MOST_LEVELS = 2_500
_TYPES = ("outputtype", "type")
_POINTS = ("point", "mean", "median")
_OTHER_TYPE = "neither a quantile nor a point forecast"
_VARIABLES = ("target", "targetname", "targetvariable", "targettype")
_STEPS_AHEAD = r"^(-?\d+) (wk|week|day|month)s? ahead\s*(.*)$"
_UNITS = {"wk": "w", "week": "w", "day": "d"}


@dataclass(frozen=True)
class Gathered:
    """A sheet with a column for each quantile, and a count of the rows that held other things."""

    sheet: Sheet
    skipped: dict[str, int]


def with_steps_apart(sheet: Sheet) -> Sheet:
    """Split a target such as `2 wk ahead inc death` into a horizon and what is forecast."""
    column = _first_of(("target",), sheet.cells.columns)
    if column is None or _first_of(tuple(names.spellings("horizon")), sheet.cells.columns):
        return sheet
    if not sheet.cells[column].head(50).astype("str").str.match(_STEPS_AHEAD).any():
        return sheet
    targets = parse_labels(sheet.cells[column])
    parts = pd.Series(targets.categories).str.extract(_STEPS_AHEAD)
    horizons = parts[0]
    if parts[1].nunique() > 1:  # one day ahead and one week ahead are not one stream
        horizons = horizons + parts[1].map(_UNITS)
    variables = parts[2].fillna(pd.Series(targets.categories))
    added = {
        name: pd.Categorical(texts).take(targets.codes, allow_fill=True)
        for name, texts in ((column, variables), ("horizon", horizons))
    }
    return replace(sheet, cells=sheet.cells.assign(**added))


def variable_key(sheet: Sheet, given: Mapping[str, str], kind: names.Kind) -> dict[str, str]:
    """The symbol of a table that holds several variables, such as cases and deaths, for each."""
    header = list(sheet.cells.columns)
    column = _first_of(_VARIABLES, header)
    if column is None or "symbol" in given or column in given.values():
        return {}
    keys = _keys_only(header, kind, given, sheet.name)
    # A `target` is otherwise often the outcome, or a class.
    if "symbol" not in keys or not (
        kind == "actuals" or folded(column) != "target" or _is_hub(keys)
    ):
        return {}
    variables = parse_labels(sheet.cells[column]).categories
    if len(variables) < 2 or not variables.str.contains(r"[^\W\d]{2}").all():
        return {}
    return {"symbol": f"{keys['symbol']},{column}"}


def _is_hub(keys: Mapping[str, str]) -> bool:
    return folded(keys["symbol"]) == "location" or "target_time" in keys


def _first_of(spellings: Sequence[str], header: "Sequence[str] | pd.Index[str]") -> str | None:
    return next((name for known in spellings for name in header if folded(name) == known), None)


def _keys_only(
    header: Sequence[str], kind: names.Kind, given: Mapping[str, str], origin: str
) -> dict[str, str]:
    """The mapping of all but the forecast itself, whose columns may not have been made yet."""
    own = {
        ours: theirs
        for ours, theirs in given.items()
        if ours in names.COLUMNS[kind] and len(key_parts(theirs, header)) == 1
    }
    left_out = dict.fromkeys({"prediction", "lower", "upper"} & {*names.COLUMNS[kind]}, "")
    return names.map_columns(header, kind, dict.fromkeys(given, "") | own | left_out, origin)


def gather_quantiles(
    sheet: Sheet, given: Mapping[str, str], source: Source, features: Mapping[str, str]
) -> Gathered | None:
    """A row a forecast, if the sheet has a column of levels and a column of values."""
    cells, header = sheet.cells, list(sheet.cells.columns)
    free = [name for name in header if name not in features.values()]
    level, kind = _first_of(_LEVELS, free), _first_of(_TYPES, free)
    named = names.matching(given["prediction"], header) if given.get("prediction") else []
    value = (
        named[0] if named else _first_of(["value", *sorted(names.spellings("prediction"))], free)
    )
    if level is None or value is None or level in given.values():
        return None
    if cells[level].head(4 * _MOST_LEVELS).astype("str").nunique() > _MOST_LEVELS:
        return None  # a feature by that name
    filled = parse_labels(cells[level]).notna()
    filled[~filled] = parse_labels(cells[value][~filled]).notna()
    if not filled.all():
        sheet = sheet.rebuilt(cells[filled].reset_index(drop=True), np.flatnonzero(filled))
        cells = sheet.cells
    field = _fields(cells[level], None if kind is None else cells[kind])
    others = [name for name in header if name not in (level, kind, value)]
    keys = _keys_only(others, "forecasts", given, sheet.name)
    parts = [part for ours in KEYS if given.get(ours) for part in key_parts(given[ours], others)]
    key = [*keys.values(), *(names.column_named(it, others, "key", sheet.name) for it in parts)]
    key += [name for name in others if folded(name) in _VARIABLES]
    if not key or field is None:
        return None
    groups = cells.groupby(list(dict.fromkeys(key)), sort=False, dropna=False)
    forecast = np.asarray(groups.ngroup(), np.int64)
    # A column called `quantile` may instead rank each forecast among the others of its day.
    if folded(level) != _LEVELS[0] and 2 * (forecast.max(initial=0) + 1) > len(cells):
        return None
    numbers = parse_numbers({value: cells[value]}, source.decimal, sheet.separator, sheet.name)
    wanted = np.asarray(field != _OTHER_TYPE)
    reasons = np.full(len(cells), "", object)
    for column, bad in ((value, numbers[value].bad), (level, field.isna())):
        what = "number" if column == value else "quantile's level"
        texts = [as_text(cell)[:40] for cell in cells[column][bad & wanted]]
        reasons[bad & wanted] = [f"{text!r} in `{column}` is not a {what}" for text in texts]
    rows = np.flatnonzero(wanted & (reasons == ""))
    first, table, clash = _pivoted(forecast[rows], field[rows], numbers[value].values[rows])
    if cells.empty:  # as a pull of recent rows may be, which then shows no levels
        made = {given.get(ours) or MEDIAN for ours in names.FORECAST_COLUMNS} - {value}
        table = table.reindex(columns=sorted(made))
    reasons[rows[clash]] = (
        "repeats a quantile with another value. If a column tells them apart, make it part of "
        "the key, as in `--column symbol=location,age`"
    )
    shared = [
        it for it in others if it in key or _is_constant(cells[it].iloc[rows], forecast[rows])
    ]
    for name in (name for name, column in features.items() if column not in shared):
        raise InputError(
            f"{sheet.name}: the feature `{name}` differs between the rows of one forecast. Give "
            "all of a forecast's quantiles the same value, or leave it out of the features."
        )
    wide = pd.concat([cells[shared].iloc[rows[first]].reset_index(drop=True), table], axis=1)
    at = np.flatnonzero(reasons != "")
    faults: list[Fault] = list(
        zip(sheet.file[at], sheet.line[at].tolist(), reasons[at], strict=True)
    )
    sheet = replace(sheet.rebuilt(wide, rows[first]), faults=[*sheet.faults, *faults])
    return Gathered(sheet, {_OTHER_TYPE: int((~wanted).sum()), "empty": int((~filled).sum())})


def _fields(levels: pd.Series, kinds: pd.Series | None) -> "pd.Categorical[str] | None":
    """The column that each row's value goes to. None if most rows are not those of quantiles."""
    percent = folded(levels.name) == "percentile"

    def column_for(text: str) -> str:
        if text.lower() in _POINTS:
            return text.lower()
        text = f"{text}%" if percent and re.fullmatch(r"[1-9][\d.]*", text) else text
        found = quantile_of(re.sub(r"^0?[.,]", "0.", text))
        return quantile_name(found[1]) if found and not found[0] else ""

    field = pd.Series(parse_labels(levels, column_for)).astype("str")
    if kinds is not None:
        types = pd.Series(parse_labels(kinds, str.lower)).astype("str")
        if types.isin(["quantile", *_POINTS]).any():
            other = types.where(types.isin(_POINTS), _OTHER_TYPE)
            return pd.Categorical(field.where(types == "quantile", other))
    return pd.Categorical(field) if field.empty or field.notna().mean() > 0.5 else None


def _pivoted(
    forecast: Numbers, field: "pd.Categorical[str]", values: Floats
) -> tuple[Numbers, pd.DataFrame, Numbers]:
    """Each forecast's first row, its values by field, and the rows that contradict earlier ones."""
    row, distinct = pd.factorize(forecast)
    field = field.remove_unused_categories()
    is_first = ~pd.Series(row * len(field.categories) + field.codes).duplicated().to_numpy()
    table = np.full((len(distinct), len(field.categories)), np.nan)
    table[row[is_first], field.codes[is_first]] = values[is_first]
    clash = ~is_first & ~np.isnan(values) & (table[row, field.codes] != values)
    first = np.unique(row, return_index=True)[1]
    return first, pd.DataFrame(table, columns=field.categories), np.flatnonzero(clash)


def _is_constant(column: pd.Series, forecast: Numbers) -> bool:
    """Whether a column has one value for each forecast, and so can be carried to the output."""
    return bool((column.astype("str").groupby(forecast).nunique(dropna=False) == 1).all())
