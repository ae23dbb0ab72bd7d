"""The one reader: any source of forecasts, prices or series, as a Table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.address import shown
from trueband.inputs.formats import Cutoff
from trueband.inputs.limits import check_limit
from trueband.inputs.names import FILLED_LATER, Kind
from trueband.inputs.rows import LABELS, own_rows, parse_cells, sort_rows
from trueband.inputs.shapes import Shaped, has_steps, shape_sheet
from trueband.inputs.sheet import Sheet, constant, from_table, merge_alike
from trueband.inputs.sources import load
from trueband.inputs.table import Table
from trueband.inputs.zones import on_one_clock
from trueband.settings.horizon import horizon_name
from trueband.settings.source import Source

Columns = Mapping[str, str] | None
_ORDER = ["model", "horizon", *names.COLUMNS["forecasts"], *names.COLUMNS["prices"], "value"]


def read_forecasts(
    source: Any,
    *,
    folder: Path = Path(),
    horizon: str | int = "5",
    calendar: str | None = None,
    since: datetime | None = None,
    columns: Columns = None,
) -> Table:
    """A forecast log, from a Source, a path, or a pandas, Polars or Arrow table.

    `horizon` is that of a log with no such column. Rows issued before `since` are left out.
    """
    defaults = {"model": "default", "horizon": horizon_name(horizon), "symbol": "series"}
    table = _read(source, "forecasts", folder, since, columns, defaults)
    models, horizons = table.rows["model"].cat, table.rows["horizon"].cat
    if len(models.categories) * len(horizons.categories) > 1:
        pairs = models.codes.astype(np.int64) * len(horizons.categories) + horizons.codes
        check_limit("streams", pairs.nunique(), table.name)
    return replace(table, calendar=calendar)


def read_prices(
    source: Any, *, folder: Path = Path(), since: datetime | None = None, columns: Columns = None
) -> Table:
    """Prices: symbol, time and price, which is the adjusted close where there is one."""
    return _read(source, "prices", folder, since, columns, {"symbol": "series"})


def read_actuals(
    source: Any, *, folder: Path = Path(), since: datetime | None = None, columns: Columns = None
) -> Table:
    """What happened: symbol, time and value, and `known_at` if the source keeps vintages."""
    return _read(source, "actuals", folder, since, columns, {"symbol": "series"})


def read_series(source: Any, *, folder: Path = Path(), columns: Columns = None) -> Table:
    """Any series to forecast: symbol, time and value."""
    return _read(source, "series", folder, None, columns, {"symbol": "series"})


def read_requests(source: Any, *, folder: Path = Path(), columns: Columns = None) -> Table:
    """New forecasts to band: any of a log's columns, with none filled in."""
    return _read(source, "requests", folder, None, columns, {})


def _read(
    given: Any,
    kind: Kind,
    folder: Path,
    since: datetime | None,
    columns: Columns,
    defaults: Mapping[str, str],
) -> Table:
    start = None if since is None else pd.Timestamp(since)
    if start is not None and start.tz is not None:
        start = start.tz_convert(None)
    source, sheets = _shaped_sheets(given, kind, folder, start, columns)
    name = shown(source.source)
    parts = [parse_cells(sheet, source) for sheet in sheets]
    stamps = on_one_clock([part.times for part in parts], source.timezone, name)
    results = [sort_rows(part, own, kind, start) for part, own in zip(parts, stamps, strict=True)]
    frames = [
        _filled(result.rows, sheet, defaults) for result, sheet in zip(results, sheets, strict=True)
    ]
    faults = sorted({fault for result in results for fault in result.faults})
    mappings = [
        {(ours, theirs) for ours, theirs in sheet.mapping.items() if ours not in sheet.made}
        for sheet in sheets
    ]
    common = set.intersection(*mappings)
    orders = {part.date_order for part in parts} - {None}

    def users_rows() -> pd.DataFrame:
        own = [own_rows(part, result.keep) for part, result in zip(parts, results, strict=True)]
        return own[0] if len(own) == 1 else pd.concat(own, ignore_index=True)

    return Table(
        name=name,
        rows=_joined(frames),
        rejected=pd.DataFrame(faults, columns=["file", "line", "reason"]),
        mapping={
            ours: theirs for ours, theirs in sheets[0].mapping.items() if (ours, theirs) in common
        },
        shape=sheets[0].shape,
        skipped=dict(sum((result.skipped for result in results), Counter[str]())),
        date_order=orders.pop() if len(orders) == 1 else None,
        own_rows=users_rows,
    )


def _shaped_sheets(
    given: Any, kind: Kind, folder: Path, since: pd.Timestamp | None, columns: Columns
) -> tuple[Source, list[Shaped]]:
    in_memory = not isinstance(given, Source | str | PathLike)
    if isinstance(given, Source):
        source = given.model_copy(update={"columns": {**given.columns, **(columns or {})}})
    else:
        address = f"the {kind} table" if in_memory else str(given)
        source = Source.parse({"source": address, "columns": dict(columns or {})})
    mapping = names.own_names(source.columns, kind)
    if in_memory:
        loaded = [(from_table(given, source.source), False)]
    else:
        # A day's slack covers every zone.
        finder = partial(_time_column, kind=kind, given=mapping)
        cutoff = None if since is None else Cutoff(since - timedelta(days=1), finder)
        loaded = list(load(source, Path(folder), cutoff))
    sheets = merge_alike([sheet for sheet, _ in loaded])
    by_file = loaded[0][1]
    return source, [
        shape_sheet(sheet, kind, _for_sheet(source, mapping, sheet, sheets), by_file)
        for sheet in sheets
    ]


def _for_sheet(
    source: Source, mapping: Mapping[str, str], sheet: Sheet, sheets: Sequence[Sheet]
) -> Source:
    """Among several files, the newest may not have the columns of outcomes yet."""
    if len(sheets) == 1:
        return source

    def has(sheet: Sheet, ours: str) -> bool:
        return bool(names.matching(mapping[ours], list(map(str, sheet.cells.columns))))

    later = {ours for ours in FILLED_LATER if mapping.get(ours) and not has(sheet, ours)}
    later = {ours for ours in later if any(has(other, ours) for other in sheets)}
    return source.model_copy(update={"columns": {**mapping, **dict.fromkeys(later, "")}})


def _time_column(header: Sequence[str], kind: Kind, given: Mapping[str, str]) -> str | None:
    with suppress(InputError):  # raised again, with the file's name, when the sheet is shaped
        return names.map_columns(header, kind, given, "").get("time")
    return None


def _filled(rows: pd.DataFrame, sheet: Shaped, defaults: Mapping[str, str]) -> pd.DataFrame:
    """Add the columns that the input left to their defaults."""
    added = {ours: constant(text, len(rows)) for ours, text in defaults.items() if ours not in rows}
    if "horizon" not in rows and has_steps(sheet.mapping):
        added["horizon"] = _steps(rows)
    if "model" in defaults and "model" in rows and rows["model"].hasnans:
        added["model"] = pd.Categorical(rows["model"].astype("str").fillna(defaults["model"]))
    return rows.assign(**added)


def _steps(rows: pd.DataFrame) -> "pd.Categorical[str]":
    """How many of its symbol's times lie after each cutoff, up to the time that is forecast."""
    symbol = rows["symbol"].cat.codes if "symbol" in rows else np.zeros(len(rows))
    times = pd.concat([rows["time"], rows["target_time"]], ignore_index=True)
    place = times.groupby(np.tile(symbol, 2)).rank(method="dense").to_numpy()
    steps = place[len(rows) :] - place[: len(rows)]
    if not (steps >= 1).all():
        row = rows.iloc[int(np.argmin(steps >= 1))]
        raise InputError(f"{row['file']}, line {row['line']}: `ds` must come after `cutoff`.")
    return pd.Categorical(steps.astype(int).astype(str))


def _without_unused(labels: pd.Series) -> pd.Series:
    # As remove_unused_categories, which sorts every row to find them.
    unused = np.ones(len(labels.cat.categories) + 1, bool)
    unused[labels.cat.codes.to_numpy()] = False
    if not unused[:-1].any():
        return labels
    return labels.cat.remove_categories(labels.cat.categories[unused[:-1]])


def _joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(frames, ignore_index=True)
    for name in rows.columns.intersection([*LABELS, "file"]):
        rows[name] = _without_unused(rows[name].astype("category"))
    known = [name for name in dict.fromkeys(_ORDER) if name in rows]
    others = rows.columns.difference([*known, "file", "line"], sort=False)
    return rows[[*known, *others, "file", "line"]]
