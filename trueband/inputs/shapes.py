"""Bring a sheet of any shape to one row a symbol and time, with its columns named."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.formats import SUFFIX
from trueband.inputs.labels import parse_labels, unless_missing
from trueband.inputs.limits import check_limit
from trueband.inputs.names import PRICE_COLUMNS, Kind, folded
from trueband.inputs.numbers import is_numeric
from trueband.inputs.sheet import Sheet
from trueband.inputs.times import CLOCK
from trueband.settings.source import Source

_VALUE = {"forecasts": "prediction", "requests": "prediction", "prices": "price"}
_TICKER = re.compile(r"[A-Z\d^][A-Z\d.^=/:_&-]{0,14}(?: [A-Z\d]{1,2})?(?: Equity| Index| Curncy)?")
_LOWER_CASE_TICKER = re.compile(r"[a-z\d^]{1,4}(?:[.-][a-z]{1,3})?|googl")
_NOT_TICKERS = frozenset(["bid", "ask", "mid", "ret", "min", "max", "mean", "std", "id", "year"])
_NOT_MODELS = ("h", "step", "fold", "window")
_PART_OF_A_SERIES = re.compile(r"\d{4}[-_]\d\d|(?:19|20)\d{6}|^(?:part|chunk|batch|data)[-_.]?\d")


@dataclass(frozen=True)
class Shaped:
    """A long sheet and its mapping. `made` are the columns of ours that no one column gave."""

    sheet: Sheet
    mapping: dict[str, str]
    shape: str = "long"
    made: tuple[str, ...] = ()
    clock: str | None = None  # a column with the time of day, where `time` has only the date


def shape_sheet(sheet: Sheet, kind: Kind, source: Source, by_file: bool) -> Shaped:
    """Name the columns and reshape. With `by_file`, file names stand in for missing symbols."""
    given = names.own_names(source.columns, kind)
    if sheet.cells.columns.nlevels > 1:
        sheet = _stack_tickers(sheet)
        mapping = names.map_columns(list(sheet.cells.columns), kind, given, sheet.name)
        return Shaped(sheet, _complete(sheet, kind, mapping), "yfinance", ("symbol",))
    clock = _clock_column(sheet.cells)
    header = [name for name in sheet.cells.columns if name != clock]
    if (wide := _as_wide(sheet, header, kind, given, source.shape)) is not None:
        return replace(wide, clock=clock)
    mapping = names.map_columns(header, kind, given, sheet.name)
    if "time" not in given:
        mapping |= _time_column(sheet, header, mapping)
    if kind in ("forecasts", "requests"):
        if has_steps(mapping) and (nixtla := _as_nixtla(sheet, mapping, source)):
            return nixtla
        mapping = _with_classes(sheet, mapping, given)
        if not {"lower", "upper"} & {*mapping, *given}:
            mapping |= names.raw_band(_unused(sheet, mapping), source.raw_coverage, sheet.name)
    shaped = Shaped(sheet, _complete(sheet, kind, mapping), clock=clock)
    return _symbols_from_files(shaped) if by_file and "symbol" not in {*mapping, *given} else shaped


def has_steps(mapping: Mapping[str, str]) -> bool:
    """Whether this is cross-validation output, in which `ds` lies some steps after `cutoff`."""
    return [folded(mapping.get(name, "")) for name in ("time", "target_time")] == ["cutoff", "ds"]


def _first_cells(column: pd.Series) -> pd.Series:
    text = column.head(50).dropna().astype("str").str.strip()
    return text[text != ""]


def _clock_column(cells: pd.DataFrame) -> str | None:
    found = [name for name in cells if folded(name) in ("time", "uhrzeit", "timeofday")]
    if found and len(text := _first_cells(cells[found[0]])) and text.str.match(CLOCK).mean() > 0.5:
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
    has_number = mapping.keys() & {"prediction", "lower"} or any(
        map(names.bound_of, classes.values())
    )
    directions = {name.lower() for name in known} <= {"up", "flat", "down"}
    if has_number and not (labelled or "label" in mapping or directions):
        return numeric
    label = {"label": mapping["outcome"]} if "outcome" in labelled else {}
    return label | {ours: mapping[ours] for ours in mapping if ours not in labelled} | classes


def _complete(sheet: Sheet, kind: Kind, mapping: dict[str, str]) -> dict[str, str]:
    """The mapping, if it has all that this kind of table needs."""
    if kind in ("series", "actuals") and "value" not in mapping:
        numeric = [name for name in _unused(sheet, mapping) if is_numeric(sheet.cells[name])]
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


def _stacked(
    sheet: Sheet, shared: Sequence[object], key: str, blocks: Mapping[str, Mapping[str, object]]
) -> Sheet:
    """One row for each old row and block. A block maps the new columns to old ones."""
    count = len(sheet.cells)
    check_limit("rows", count * len(blocks), sheet.name)
    rows = np.repeat(np.arange(count), len(blocks))
    which = np.tile(np.arange(len(blocks)), count)
    old = dict(sheet.cells.items())
    cells = {name[0] if isinstance(name, tuple) else name: old[name].array[rows] for name in shared}
    cells[key] = pd.Categorical.from_codes(which, pd.Index(list(blocks)))
    gap = pd.Series(np.full(count, np.nan))
    for field in dict.fromkeys(field for block in blocks.values() for field in block):
        columns = [old[block[field]] if field in block else gap for block in blocks.values()]
        cells[field] = pd.concat(columns, ignore_index=True).array[which * count + rows]
    return sheet.rebuilt(pd.DataFrame(cells, copy=False), rows)


def _stack_tickers(sheet: Sheet) -> Sheet:
    """yfinance's columns are pairs of a field and a ticker, in either order."""
    columns = sheet.cells.columns
    if columns.nlevels > 2 or not columns.is_unique:
        raise InputError(f"{sheet.name}: each column needs its own pair of a field and a symbol.")
    pairs = [pair for pair in columns if pair[1] != ""]
    known = [np.mean([folded(pair[at]) in names.KNOWN for pair in pairs]) for at in (0, 1)]
    field = int(known[1] > known[0])
    blocks: dict[str, dict[str, object]] = {}
    for pair in pairs:
        blocks.setdefault(str(pair[1 - field]), {})[str(pair[field])] = pair
    sheet = _stacked(sheet, [pair for pair in columns if pair[1] == ""], "symbol", blocks)
    return replace(sheet, cells=sheet.cells.rename(columns={"": "time"}))


def _as_wide(
    sheet: Sheet, header: Sequence[str], kind: Kind, given: Mapping[str, str], shape: str | None
) -> Shaped | None:
    """A column a symbol. Unless the user says so, the names must look like tickers."""
    if shape == "long" or (shape is None and given.keys() - {"time"}):
        return None
    if given.get("time"):
        found = names.matching(given["time"], header)
    else:  # the first only, since DS and DT are tickers too
        found = [name for name in header if folded(name) in names.spellings("time")]
        found = list(_index_as_time(sheet.cells).values()) or found
    symbols = [name for name in header if name not in found[:1] and not names.is_unnamed(name)]
    if not found or not symbols or (shape is None and not _are_tickers(symbols)):
        return None
    if shape is None and not all(is_numeric(sheet.cells[name]) for name in symbols[:20]):
        return None
    value = _VALUE.get(kind, "value")
    sheet = _stacked(sheet, found[:1], "symbol", {name: {value: name} for name in symbols})
    mapping = {"symbol": "symbol", "time": found[0], value: value}
    return Shaped(sheet, mapping, "wide", ("symbol", value))


def _are_tickers(header: Sequence[str]) -> bool:
    header = [name.strip() for name in header]
    words = {folded(name) for name in header} & (names.KNOWN | _NOT_TICKERS)
    # LOW, OPEN and Y are tickers, but not beside CLOSE or among a few columns.
    if words - {"low", "open", "y", "ds", "dt", "hi", "lo", "max", "vol", "bid", "min"}:
        return False
    if (words - {"low"} and len(header) < 8) or sum(bool(names.bound_of(n)) for n in header) > 1:
        return False
    lower_case = len(header) > 1 and all(map(_LOWER_CASE_TICKER.fullmatch, header))
    return lower_case or all(map(_TICKER.fullmatch, header))


def _as_nixtla(sheet: Sheet, mapping: dict[str, str], source: Source) -> Shaped | None:
    """A column a model, each with its own bounds, such as AutoARIMA and AutoARIMA-lo-80."""
    chosen = mapping.get("prediction")
    shared = {ours: theirs for ours, theirs in mapping.items() if ours != "prediction"}
    unused = [name for name in _unused(sheet, shared) if folded(name) not in _NOT_MODELS]
    if shared.keys() & {"model", "lower", "upper"} or folded(chosen or "") in names.KNOWN:
        return None
    bounds: dict[str, dict[str, str]] = {}
    for name in unused:
        if match := re.fullmatch(r"(.+)-((?:lo|hi)-[\d.]+)", name):
            bounds.setdefault(match[1], {})[match[2]] = name
    medians = {name.removesuffix("-median"): name for name in unused if name.endswith("-median")}
    taken = {*medians.values(), *(name for own in bounds.values() for name in own.values())}
    points = {name: name for name in unused if name not in taken and is_numeric(sheet.cells[name])}
    points = {chosen: chosen} if chosen else medians | points
    if not points:
        return None
    blocks: dict[str, Mapping[str, object]] = {}
    for model, point in points.items():
        band = names.raw_band(bounds.get(model, ()), source.raw_coverage, sheet.name)
        blocks[model] = {"prediction": point} | {side: bounds[model][band[side]] for side in band}
    sheet = _stacked(
        sheet, [name for name in sheet.cells.columns if name in shared.values()], "model", blocks
    )
    made = tuple(name for name in ("model", "prediction", "lower", "upper") if name in sheet.cells)
    return Shaped(sheet, shared | {name: name for name in made}, "nixtla", made)
