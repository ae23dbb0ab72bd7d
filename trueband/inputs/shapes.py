"""Bring a sheet of any shape to one row a symbol and time, with its columns named."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

import pandas as pd

from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.compound_keys import with_keys
from trueband.inputs.features import Features, refuse_outcome_columns
from trueband.inputs.formats import SUFFIX
from trueband.inputs.labels import parse_labels, unless_missing
from trueband.inputs.names import PRICE_COLUMNS, Kind, folded
from trueband.inputs.numbers import is_numeric
from trueband.inputs.quantile_rows import gather_quantiles, variable_key, with_steps_apart
from trueband.inputs.quantiles import MEDIAN, quantile_of, quantile_sets, raw_band
from trueband.inputs.sheet import Sheet
from trueband.inputs.stacking import model_blocks, stacked, with_one_header
from trueband.inputs.times import CLOCK
from trueband.settings.source import Source

_VALUE = {"forecasts": "prediction", "requests": "prediction", "prices": "price"}
_TICKER = re.compile(r"[A-Z\d^][A-Z\d.^=/:_&-]{0,14}(?: [A-Z\d]{1,2})?(?: Equity| Index| Curncy)?")
_LOWER_CASE_TICKER = re.compile(r"[a-z\d^]{1,4}(?:[.-][a-z]{1,3})?|googl")
_NOT_TICKERS = frozenset(
    ["bid", "ask", "mid", "ret", "min", "max", "mean", "std", "id", "year", "lwr", "upr"]
)
_LOGS = ("forecasts", "requests")
_PART_OF_A_SERIES = re.compile(r"\d{4}[-_]\d\d|(?:19|20)\d{6}|^(?:part|chunk|batch|data)[-_.]?\d")


@dataclass(frozen=True)
class Shaped:
    """A long sheet and its mapping. `made` are the columns of ours that no one column gave."""

    sheet: Sheet
    mapping: dict[str, str]
    shape: str = "long"
    made: tuple[str, ...] = ()
    clock: str | None = None  # a column with the time of day, where `time` has only the date
    keys: tuple[str, ...] = ()  # the columns that were added for keys of several columns
    skipped: Mapping[str, int] = field(default_factory=dict)  # rows that reshaping left out
    features: Mapping[str, str] = field(default_factory=dict)  # name -> column


def shape_sheet(
    sheet: Sheet, kind: Kind, source: Source, by_file: bool, wanted: Features
) -> Shaped:
    """Name the columns and reshape. With `by_file`, file names stand in for missing symbols."""
    given = names.own_names(source.columns, kind)
    shape, made, skipped = "long", tuple[str, ...](), dict[str, int]()
    if sheet.cells.columns.nlevels > 1:
        sheet, has_symbols = with_one_header(sheet)
        shape, made = ("yfinance", ("symbol",)) if has_symbols else (shape, made)
    features = wanted.columns_in(sheet)
    if kind in _LOGS:
        sheet = with_steps_apart(sheet)
        if gathered := gather_quantiles(sheet, given, source, features):
            sheet, shape, skipped = gathered.sheet, "a row a quantile", gathered.skipped
            # A prediction that was named was the column of values, unless the mapping was saved.
            if given.get("prediction") and not names.matching(given["prediction"], [*sheet.cells]):
                del given["prediction"]
    if kind in (*_LOGS, "actuals"):
        given |= variable_key(sheet, given, kind)
    sheet, keys = with_keys(sheet, given)
    clock = _clock_column(sheet.cells)
    parts = {part for key in keys.values() for part in key} - set(given.values())
    header = [name for name in sheet.cells.columns if name != clock and name not in parts]
    if shape == "long" and (
        wide := _as_wide(sheet, header, kind, given, source.shape, by_file, features.values())
    ):
        return replace(wide, clock=clock, features=features)
    mapping = names.map_columns(header, kind, given, sheet.name)
    if "time" not in given:
        mapping |= _time_column(sheet, header, mapping)
    if kind in _LOGS:
        refuse_outcome_columns(features, mapping, sheet.name)
        if models := _as_models(sheet, mapping, {*parts, *features.values()}, kind, source):
            return replace(models, keys=tuple(keys), features=features)
        mapping = _with_classes(sheet, mapping, given)
        mapping = _with_quantiles(sheet, mapping, given, source.raw_coverage)
    mapping = _complete(sheet, kind, mapping, parts)
    shaped = Shaped(sheet, mapping, shape, made, clock, tuple(keys), skipped, features)
    return _symbols_from_files(shaped) if by_file and "symbol" not in {*mapping, *given} else shaped


def has_steps(mapping: Mapping[str, str]) -> bool:
    """Whether this is cross-validation output, in which `ds` lies some steps after `cutoff`."""
    return [folded(mapping.get(name, "")) for name in ("time", "target_time")] == ["cutoff", "ds"]


def _first_cells(column: pd.Series) -> pd.Series:
    text = column.head(50).dropna().astype("str").str.strip()
    return text[text != ""]


def _clock_column(cells: pd.DataFrame) -> str | None:
    found = [name for name in cells if folded(name) in ("time", "uhrzeit", "timeofday")]
    if not found or cells[found[0]].dtype.kind == "M":
        return None
    if len(text := _first_cells(cells[found[0]])) and text.str.match(CLOCK).mean() > 0.5:
        return str(found[0])
    return None


def _index_as_time(cells: pd.DataFrame) -> dict[str, str]:
    """A first column with no name is the time, if it holds dates and not row numbers."""
    for name in cells.columns[:1]:
        if names.is_unnamed(name) and not is_numeric(cells[name]):
            return {"time": name}
    return {}


def _time_column(sheet: Sheet, header: Sequence[str], mapping: Mapping[str, str]) -> dict[str, str]:
    """What names alone cannot tell: an unnamed index of dates, or a `time` such as 930."""
    if "time" not in mapping:
        return _index_as_time(sheet.cells)
    rivals = [
        name
        for name in header
        if name not in mapping.values() and folded(name) in names.spellings("time")
    ]
    if rivals and is_numeric(sheet.cells[mapping["time"]]):
        names.only_one([mapping["time"], *rivals], "time", sheet.name)
    return {}


def _unused(sheet: Sheet, mapping: Mapping[str, str]) -> list[str]:
    used = set(mapping.values())
    return [name for name in sheet.cells.columns if name not in used and not names.is_unnamed(name)]


def _with_classes(
    sheet: Sheet, mapping: dict[str, str], given: Mapping[str, str]
) -> dict[str, str]:
    """Add the p_<class> columns, if this is a log of classes and not one with p_10 or p_value."""
    classes = names.class_columns(_unused(sheet, mapping))
    classes = {ours: theirs for ours, theirs in classes.items() if ours not in given}
    classes |= {ours: theirs for ours, theirs in mapping.items() if ours.startswith("p_")}
    numeric = {ours: theirs for ours, theirs in mapping.items() if ours != "label"}
    if len(classes) < 2:
        return numeric
    known = {ours[2:] for ours in classes}

    def names_a_class(ours: str) -> bool:
        column = sheet.cells[mapping[ours]]
        if not is_numeric(column):
            return True
        labels = set(parse_labels(column.head(1000), unless_missing).categories)
        return bool(labels) and labels <= known

    labelled = [
        ours for ours in ("outcome", "prediction") if ours in mapping and names_a_class(ours)
    ]
    has_number = mapping.keys() & {"prediction", "lower"} or any(map(quantile_of, classes.values()))
    directions = {name.lower() for name in known} <= {"up", "flat", "down"}
    if has_number and not (labelled or "label" in mapping or directions):
        return numeric
    label = {"label": mapping["outcome"]} if "outcome" in labelled else {}
    return label | {ours: mapping[ours] for ours in mapping if ours not in labelled} | classes


def _complete(
    sheet: Sheet, kind: Kind, mapping: dict[str, str], parts: Collection[str]
) -> dict[str, str]:
    """The mapping, if it has all that this kind of table needs."""
    if kind in ("series", "actuals") and "value" not in mapping:
        unused = [name for name in _unused(sheet, mapping) if name not in parts]
        numeric = [name for name in unused if is_numeric(sheet.cells[name])]
        if len(numeric) == 1:
            mapping = mapping | {"value": numeric[0]}
    needs: dict[str, Sequence[str]] = {} if kind == "requests" else {"time": ["time"]}
    if kind == "prices":
        needs["close"] = PRICE_COLUMNS
    elif kind in ("series", "actuals"):
        needs["value"] = ["value"]
    elif not any(ours.startswith("p_") for ours in mapping):
        needs["prediction"] = ["prediction", "lower", "upper"]
        if mapping.keys() & {"lower", "upper"}:
            needs |= {"lower": ["lower"], "upper": ["upper"]}
    for ours, choices in needs.items():
        if not mapping.keys() & set(choices):
            wide = " If each column is a symbol, give `--shape wide`." * (
                ours in ("close", "value")
            )
            raise InputError(
                f"{sheet.name}: found no column for the {ours} among "
                f"{names.listed(list(sheet.cells.columns))}. {names.how_to_map(ours)}{wide}"
            )
    return mapping


def _symbols_from_files(shaped: Shaped) -> Shaped:
    sheet = shaped.sheet
    stems = pd.Series([SUFFIX.sub("", PurePosixPath(name).name) for name in sheet.file.categories])
    if stems.str.contains(_PART_OF_A_SERIES).all():
        return shaped
    cells = sheet.cells.assign(symbol=parse_labels(stems)[sheet.file.codes])
    mapping = {"symbol": "symbol"} | shaped.mapping
    sheet = replace(sheet, cells=cells, own=None)
    return replace(shaped, sheet=sheet, mapping=mapping, shape="a file a symbol", made=("symbol",))


def _as_wide(
    sheet: Sheet,
    header: Sequence[str],
    kind: Kind,
    given: Mapping[str, str],
    shape: str | None,
    by_file: bool,
    features: Collection[str],
) -> Shaped | None:
    """A column a symbol. Unless the user says so, the names must look like tickers."""
    if shape == "long" or (shape is None and given.keys() - {"time", "known_at"}):
        return None
    if given.get("time"):
        found = names.matching(given["time"], header)
    else:  # the first only, since DS and DT are tickers too
        found = [name for name in header if folded(name) in names.spellings("time", kind)]
        found = list(_index_as_time(sheet.cells).values()) or found
    shared = {"time": found[0]} if found else {}
    if kind == "actuals" and found:
        others = [name for name in header if name != found[0]]
        only = dict.fromkeys(("symbol", "time", "value"), "")
        vintage = {ours: given[ours] for ours in given.keys() & {"known_at"}}
        shared |= names.map_columns(others, kind, only | vintage, sheet.name)
    kept = [*shared.values(), *features]
    symbols = [name for name in header if name not in kept and not names.is_unnamed(name)]
    if not found or not symbols:
        return None
    # Actuals have one column of values, so several that we have no name for are symbols.
    unnamed = (
        kind == "actuals" and not by_file and len(symbols) > 1 and _has_no_names(symbols, kind)
    )
    if shape is None and not (unnamed or _are_tickers(symbols)):
        return None
    if shape is None and not all(is_numeric(sheet.cells[name]) for name in symbols[:20]):
        return None
    value = _VALUE.get(kind, "value")
    sheet = stacked(sheet, kept, "symbol", {name: {value: name} for name in symbols})
    mapping = {"symbol": "symbol", **shared, value: value}
    return Shaped(sheet, mapping, "wide", ("symbol", value))


def _has_no_names(header: Sequence[str], kind: Kind) -> bool:
    known = names.KNOWN | _NOT_TICKERS | {"store", "item", "sku", "sales", "units", "quantity"}
    return known.isdisjoint(map(folded, header)) and not names.map_columns(header, kind, {}, "")


def _are_tickers(header: Sequence[str]) -> bool:
    header = [name.strip() for name in header]
    words = {folded(name) for name in header} & (names.KNOWN | _NOT_TICKERS)
    # LOW, OPEN and Y are tickers, but not beside CLOSE or among a few columns.
    if words - {"low", "open", "y", "ds", "dt", "hi", "lo", "max", "vol", "bid", "min"}:
        return False
    if (words - {"low"} and len(header) < 8) or sum(bool(quantile_of(n)) for n in header) > 1:
        return False
    lower_case = len(header) > 1 and all(map(_LOWER_CASE_TICKER.fullmatch, header))
    return lower_case or all(map(_TICKER.fullmatch, header))


def _as_models(
    sheet: Sheet, mapping: dict[str, str], parts: Collection[str], kind: Kind, source: Source
) -> Shaped | None:
    """A column a model, each with its own quantiles, as Nixtla's libraries write them."""
    chosen = mapping.get("prediction")
    shared = {ours: theirs for ours, theirs in mapping.items() if ours != "prediction"}
    if shared.keys() & {"model", "lower", "upper"} or folded(chosen or "") in names.KNOWN:
        return None
    unused = [name for name in _unused(sheet, shared) if name not in parts]
    owners = quantile_sets(unused)
    if "" in owners or len(names.class_columns(unused)) > 1:
        return None
    if has_steps(mapping):
        if folded(chosen) in names.POINTS and chosen not in source.columns.values():
            chosen = None  # Mean is a model like any other
    else:
        # New forecasts have no cutoff. In a log, columns with no quantiles may be features.
        known = set(map(folded, shared.values()))
        is_nixtlas = "ds" in known and ("uniqueid" in known or "target_time" in shared)
        if chosen or not is_nixtlas or not (kind == "requests" or owners):
            return None
    if not (blocks := model_blocks(sheet, unused, chosen, source.raw_coverage)):
        return None
    if "scale" in shared:
        blocks = {name: {k: it[k] for k in it if k != "scale"} for name, it in blocks.items()}
    kept = [name for name in sheet.cells.columns if name in {*shared.values(), *parts}]
    made = ("model", *dict.fromkeys(name for block in blocks.values() for name in block))
    mapping = shared | {name: name for name in made}
    return Shaped(stacked(sheet, kept, "model", blocks), mapping, "nixtla", made)


def _with_quantiles(
    sheet: Sheet, mapping: dict[str, str], given: Mapping[str, str], raw_coverage: float | None
) -> dict[str, str]:
    """Add the raw quantiles, and from them the raw band and the prediction if there is none."""
    if "" in (given.get("lower"), given.get("upper")):
        return mapping
    others = {ours: it for ours, it in mapping.items() if ours not in names.FORECAST_COLUMNS}
    sets = quantile_sets(_unused(sheet, others))
    point = mapping.get("prediction", "")
    of_forecast = {"", folded(point), "y", *names.spellings("prediction")}
    # Beside a forecast of its own, volume_p10 and volume_p90 are features.
    own = [
        columns
        for owner, columns in sets.items()
        if folded(owner) in of_forecast or set(columns.values()) & set(mapping.values())
    ]
    if not own and len(sets) == 1 and (not point or folded(point) in names.POINTS):
        own = list(sets.values())
    found = {ours: it for columns in own[::-1] for ours, it in columns.items() if ours not in given}
    quantiles = found | {ours: mapping[ours] for ours in names.quantile_columns(mapping)}
    if quantiles and folded(point) == "median":
        quantiles.setdefault(MEDIAN, point)
    mapping = mapping | quantiles
    if not {"lower", "upper"} & set(mapping):
        mapping |= raw_band(quantiles, raw_coverage, sheet.name)
    if MEDIAN in quantiles and "prediction" not in {*mapping, *given}:
        mapping["prediction"] = quantiles[MEDIAN]
    return mapping
