"""Sheets with a block of columns for each symbol or model, stacked into rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.limits import check_limit
from trueband.inputs.names import folded
from trueband.inputs.numbers import is_numeric
from trueband.inputs.quantiles import MEDIAN, is_bare, quantile_of, quantile_sets, raw_band
from trueband.inputs.sheet import Sheet

Blocks = Mapping[str, Mapping[str, object]]
_NOT_MODELS = ("h", "step", "fold", "window")
# What a model's distribution is written as, in columns such as NHITS-median and NHITS-loc.
_PARAMETER = re.compile(
    r"(.+)-(median|loc|scale|df|total_count|logits|probs|log_mu|(?:mu|std|lambda|weight)-\d+)"
)


def stacked(sheet: Sheet, shared: Sequence[object], key: str, blocks: Blocks) -> Sheet:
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


def with_one_header(sheet: Sheet) -> tuple[Sheet, bool]:
    """Flatten a header of several rows, and say whether it named symbols."""
    columns = sheet.cells.columns
    parts = [[str(part) for part in column if part != ""] for column in columns]
    levels = {at: "_".join(it[1:]) for at, it in enumerate(parts) if len(it) > 1}
    if not levels or not all(quantile_of(level) for level in levels.values()):
        return _by_ticker(sheet), True
    # As sktime's: a variable, then a quantile's level, or a coverage and a side.
    header = [levels.get(at) or "".join(it) for at, it in enumerate(parts)]
    blocks: dict[str, dict[str, object]] = {}
    for at, level in levels.items():
        blocks.setdefault(parts[at][0], {})[level] = columns[at]
    if len(blocks) == 1:
        return replace(sheet, cells=sheet.cells.set_axis(header, axis=1), own=None), False
    shared = [column for at, column in enumerate(columns) if at not in levels]
    return stacked(sheet, shared, "symbol", blocks), True


def _by_ticker(sheet: Sheet) -> Sheet:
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
    sheet = stacked(sheet, [pair for pair in columns if pair[1] == ""], "symbol", blocks)
    return replace(sheet, cells=sheet.cells.rename(columns={"": "time"}))


def model_blocks(
    sheet: Sheet, columns: Sequence[str], chosen: str | None, raw_coverage: float | None
) -> Blocks:
    """Each model's columns under our names, from such as AutoARIMA and AutoARIMA-lo-80.

    With a column `chosen` as the prediction, only that model's.
    """
    columns = [name for name in columns if folded(name) not in _NOT_MODELS]
    # SES_0.1 and SES_0.9 are two models.
    quantiles = quantile_sets(name for name in columns if not is_bare(name))
    taken = {
        name for name in columns if not is_bare(name) and _owner(name) in {*quantiles, *columns}
    }
    parameters: dict[str, dict[str, str]] = {}
    for name in columns:
        if match := _PARAMETER.fullmatch(name):
            parameters.setdefault(match[1], {})[match[2]] = name
            taken.add(name)
    points = {name: name for name in columns if name not in taken and is_numeric(sheet.cells[name])}
    blocks = {}
    for model in [chosen] if chosen else dict.fromkeys([*points, *parameters, *quantiles]):
        own, levels = parameters.get(model, {}), dict(quantiles.get(model, {}))
        if levels and "median" in own:
            levels.setdefault(MEDIAN, own["median"])
        point = chosen or points.get(model) or own.get("median") or levels.get(MEDIAN)
        block = {"prediction": point} if (point := point or own.get("loc")) else {}
        block |= raw_band(levels, raw_coverage, sheet.name) | levels
        if "scale" in own and not levels:
            block["scale"] = own["scale"]
        if block and model:
            blocks[model] = block
    return blocks


def _owner(name: str) -> str | None:
    return found[0] if (found := quantile_of(name)) else None
