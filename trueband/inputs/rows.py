"""Turn a shaped sheet's cells into typed rows, and say why any row is left out."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.features import PREFIX
from trueband.errors import InputError
from trueband.horizon import horizon_name
from trueband.inputs.features import SLICE, Features, parse_feature, parse_slice
from trueband.inputs.labels import as_text, parse_labels, unless_missing
from trueband.inputs.names import PRICE_COLUMNS, Kind, folded
from trueband.inputs.numbers import Mask, is_numeric, parse_numbers
from trueband.inputs.quantiles import MEDIAN
from trueband.inputs.shapes import Shaped
from trueband.inputs.sheet import Fault, Sheet
from trueband.inputs.times import Stamps, Times, parse_times
from trueband.settings.source import Source

TIMES = ("time", "target_time", "outcome_time", "known_at")
LABELS = ("model", "horizon", "symbol", "regime", "label", "band_version")
_TOTAL = re.compile(r"(?i:(grand |sub)?totals?|summe|gesamt|average|mean|count)\b.*|[Ss]um:?")


@dataclass(frozen=True)
class Cells:
    """A sheet's mapped columns, parsed. `bad` marks the cells that could not be."""

    shaped: Shaped
    values: dict[str, Any]
    times: dict[str, Times]
    bad: dict[str, Mask]
    date_order: str | None
    features: dict[str, Any]


@dataclass(frozen=True)
class Sorted:
    """The rows to keep, and what became of the others."""

    rows: pd.DataFrame
    keep: Mask
    faults: list[Fault]
    skipped: Counter[str]


def parse_cells(shaped: Shaped, source: Source, wanted: Features) -> Cells:
    sheet = shaped.sheet
    columns = {ours: sheet.cells[theirs] for ours, theirs in shaped.mapping.items()}
    if shaped.clock and "time" in columns:
        day = columns["time"].astype("str").str.removesuffix(" 00:00:00")
        columns["time"] = day + " " + sheet.cells[shaped.clock].astype("str")
    times, order = parse_times(
        {ours: columns[ours] for ours in TIMES if ours in columns}, source.date_order, sheet.name
    )
    numeric = {ours: it for ours, it in shaped.mapping.items() if ours not in TIMES + LABELS}
    counted = {
        name: theirs
        for name, theirs in shaped.features.items()
        if name in wanted.names
        and name not in wanted.categorical
        and is_numeric(sheet.cells[theirs])
    }
    cells = {theirs: sheet.cells[theirs] for theirs in (*numeric.values(), *counted.values())}
    parsed = parse_numbers(cells, source.decimal, sheet.separator, sheet.name)
    numbers = {ours: parsed[theirs] for ours, theirs in numeric.items()}
    values: dict[str, Any] = {ours: numbers[ours].values for ours in numbers}
    bad = {ours: times[ours].bad for ours in times} | {ours: numbers[ours].bad for ours in numbers}
    spelling: dict[str, Callable[[str], str]] = {
        "horizon": _horizon,
        "band_version": unless_missing,
        "label": partial(unless_missing, names=("none",)),
        "regime": partial(unless_missing, names=("none", "na")),
    }
    for ours in columns.keys() & LABELS:
        values[ours] = parse_labels(columns[ours], spelling.get(ours, str))
    if "horizon" in values and values["horizon"].isna().any():
        bad["horizon"] = values["horizon"].isna() & parse_labels(columns["horizon"]).notna()
    features = {
        PREFIX + name: parse_feature(
            name, sheet.cells[theirs], parsed[theirs] if name in counted else None, sheet
        )
        for name, theirs in shaped.features.items()
        if name in wanted.names
    }
    for name in shaped.features.keys() & wanted.by:
        features[SLICE + name] = parse_slice(name, sheet.cells[shaped.features[name]], sheet)
    return Cells(shaped, values, times, bad, order, features)


def _horizon(text: str) -> str:
    try:
        if re.match(r"\d+ (days?|hours?|minutes?)\b", text):  # also how a typed duration prints
            seconds = int(pd.Timedelta(text).total_seconds())
            units = {"d": 86_400, "h": 3_600, "min": 60, "s": 1}
            text = next(f"{seconds // n}{unit}" for unit, n in units.items() if seconds % n == 0)
        return horizon_name(re.sub(r",0+$", "", text), nowcast=True)
    except (InputError, ValueError):
        return ""


def sort_rows(
    cells: Cells, stamps: Mapping[str, Stamps], kind: Kind, since: pd.Timestamp | None
) -> Sorted:
    """Keep, skip or reject each row."""
    shaped, sheet = cells.shaped, cells.shaped.sheet
    values = {**cells.values, **stamps}
    if kind == "prices":
        _choose_price(values)
    if shaped.shape == "a row a quantile" and {MEDIAN, "prediction"} <= values.keys():
        point = values["prediction"]  # which only some of a hub's models give
        values["prediction"] = np.where(np.isnan(point), values[MEDIAN], point)
    figures = [ours for ours in values if ours not in (*stamps, *LABELS)]
    classes = [ours for ours in figures if ours.startswith("p_")]
    gaps = {ours: np.asarray(pd.isna(column)) for ours, column in values.items()}

    def all_empty(*columns: str) -> Mask:
        found = [gaps[ours] for ours in columns if ours in gaps]
        return np.logical_and.reduce(found) if found else np.ones(len(sheet.line), bool)

    lacks = {}
    if kind != "requests":
        lacks = {f"no {ours}": gaps[ours] for ours in ("time", "symbol", "horizon") if ours in gaps}
    if kind in ("forecasts", "requests"):
        empty = all_empty("prediction", "lower", "upper", *classes)
        is_gap = empty & (shaped.shape in ("wide", "yfinance", "nixtla"))
        lacks["no forecast"] = empty
        if "lower" in gaps:
            lacks["only one bound of the raw band"] = gaps["lower"] != gaps["upper"]
        for ours in classes:
            lacks[f"no {ours}"] = gaps[ours]
    else:
        is_gap = all_empty("price", "value")
    unreadable = np.logical_or.reduce(list(cells.bad.values()))
    wanted = np.ones(len(sheet.line), bool)
    if since is not None:
        wanted = ~(values["time"] < since.to_datetime64())
    is_gap = is_gap & ~unreadable & wanted
    faulty = np.logical_or.reduce([unreadable, *lacks.values()]) & ~is_gap & wanted
    keep = wanted & ~faulty & ~is_gap
    skipped = Counter({"empty": int(is_gap.sum()), **shaped.skipped})
    if faulty.any():
        undated = faulty & all_empty("time")
        furniture = _furniture(sheet, undated, all_empty(*figures), keep, "time" in gaps)
        skipped["blank or a note"] = int(furniture.sum())
        faulty &= ~furniture
    rows = pd.DataFrame(
        {
            **values,
            **_uncopied(cells, values),
            **cells.features,
            "file": sheet.file,
            "line": sheet.line,
        },
        copy=False,
    )
    faults = [*sheet.faults, *_reasons(cells, lacks, faulty)]
    return Sorted(rows if keep.all() else rows[keep], keep, faults, +skipped)


def _uncopied(cells: Cells, values: dict[str, Any]) -> dict[str, pd.Series]:
    """The columns that are still the user's own floats. As a Series, each is copied on write."""
    own = cells.shaped.sheet.cells.reset_index(drop=True)
    given = {ours: own[theirs] for ours, theirs in cells.shaped.mapping.items()}
    return {
        ours: column
        for ours, column in given.items()
        if column.dtype == np.float64 and np.may_share_memory(values.get(ours, 0), column.values)
    }


def _choose_price(values: dict[str, Any]) -> None:
    """One column gives every price: mixing adjusted and raw closes would make false returns."""
    found = [ours for ours in PRICE_COLUMNS if ours in values]
    filled = [ours for ours in found if not np.isnan(values[ours]).all()]
    values["price"] = values[(filled or found)[0]]
    values.pop("adj_close", None)


def _furniture(sheet: Sheet, undated: Mask, no_figures: Mask, keep: Mask, dated: bool) -> Mask:
    """Among rows with no time: blank ones, and a typed file's notes, totals and second headers.

    Unless the table is `dated`, a note cannot be told from a row that lacks its forecast.
    """
    found = np.zeros(len(undated), bool)
    rows = np.flatnonzero(undated)
    header = {folded(name) for name in sheet.cells} - {""}
    kept = pd.Series(sheet.line[keep]).groupby(sheet.file.codes[keep])
    first, last = (ends.reindex(sheet.file.codes).to_numpy() for ends in (kept.min(), kept.max()))
    outside = ~((first < sheet.line) & (sheet.line < last))
    for row, cells in zip(rows, sheet.cells.iloc[rows].to_numpy(object), strict=True):
        texts = [text for cell in cells if not pd.isna(cell) and (text := as_text(cell))]
        if not texts or not sheet.untyped or not dated:
            found[row] = not texts
        elif no_figures[row]:
            is_header = not header.isdisjoint(map(folded, texts))
            is_note = len(texts) == 1 or outside[row] or texts[0][0] == "#"
            cut_short = re.fullmatch(r"\d[\d\W]*", texts[0])
            found[row] = (is_header or is_note) and not cut_short
        else:
            found[row] = texts[0][0] == "#" or (outside[row] and bool(_TOTAL.fullmatch(texts[0])))
    return found


def _reasons(cells: Cells, lacks: Mapping[str, Mask], faulty: Mask) -> list[Fault]:
    """The first reason for each faulty row."""
    sheet, faults = cells.shaped.sheet, list[Fault]()
    for cause, mask in [*cells.bad.items(), *lacks.items()] if faulty.any() else []:
        rows = np.flatnonzero(faulty & mask)
        faulty = faulty & ~mask
        reasons = [cause] * len(rows)
        if cause in cells.bad:
            theirs = cells.shaped.mapping[cause]
            what = "date" if cause in TIMES else "horizon" if cause == "horizon" else "number"
            found = sheet.cells.iloc[rows]
            headers = [theirs] * len(rows)
            if cause in cells.shaped.made:  # the column was a symbol's or a model's own
                headers = found["model" if cells.shaped.shape == "nixtla" else "symbol"].tolist()
            reasons = [
                f"{as_text(cell)[:40]!r} in `{header.strip()}` is not a {what}"
                for cell, header in zip(found[theirs].tolist(), headers, strict=True)
            ]
        faults += zip(map(str, sheet.file[rows]), sheet.line[rows].tolist(), reasons, strict=True)
    return faults


def own_rows(cells: Cells, keep: Mask) -> Callable[[], pd.DataFrame]:
    """What gives the kept rows as the user had them. For a frame, it holds on to nothing else."""
    if (own := cells.shaped.sheet.own) is None:
        return partial(_typed_rows, cells, keep)
    return partial(own.copy, deep=False) if keep.all() else partial(own.__getitem__, keep)


def _typed_rows(cells: Cells, keep: Mask) -> pd.DataFrame:
    """The kept cells. Text that we parsed comes back as numbers and dates."""
    own = cells.shaped.sheet.cells
    parsed = {ours: column for ours, column in cells.values.items() if ours not in LABELS}
    for ours, times in cells.times.items():
        if times.offset is None and not times.counted and not cells.shaped.clock:
            parsed[ours] = times.local
    typed = {cells.shaped.mapping[ours]: column for ours, column in parsed.items()}
    own = own.assign(**{name: typed[name] for name in typed if own[name].dtype.kind == "O"})
    return own.drop(columns=list(cells.shaped.keys))[keep].reset_index(drop=True)
