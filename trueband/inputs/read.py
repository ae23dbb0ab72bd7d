"""The one reader: any source of forecasts, prices or series, as a Table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.record import Artifact
from trueband.errors import InputError
from trueband.horizon import horizon_name
from trueband.inputs import names
from trueband.inputs.address import shown
from trueband.inputs.compound_keys import KEYS
from trueband.inputs.features import NO_FEATURES, Features, settled
from trueband.inputs.formats import Cutoff
from trueband.inputs.horizons import USUAL_HORIZON, Timed, log_horizons
from trueband.inputs.labels import as_text
from trueband.inputs.limits import check_limit
from trueband.inputs.names import FILLED_LATER, Kind
from trueband.inputs.numbers import Mask, is_numeric
from trueband.inputs.repeats import query_for, telling_apart
from trueband.inputs.requests import Serving, request_horizons
from trueband.inputs.rows import LABELS, Cells, own_rows, parse_cells, sort_rows
from trueband.inputs.shapes import Shaped, has_steps, shape_sheet
from trueband.inputs.sheet import Sheet, constant, from_table, merge_alike
from trueband.inputs.sources import load
from trueband.inputs.table import Table
from trueband.inputs.zones import on_one_clock
from trueband.settings.calendar import calendar_name
from trueband.settings.source import Source

Columns = Mapping[str, str] | None
_ORDER = ["model", "horizon", *names.COLUMNS["forecasts"], *names.COLUMNS["prices"], "value"]
_DEFAULTS = {"forecasts": {"model": "default", "symbol": "series"}, "requests": {}}


def read_forecasts(
    source: Any,
    *,
    folder: Path = Path(),
    horizon: str | int | None = USUAL_HORIZON,
    calendar: str | None = None,
    since: datetime | None = None,
    columns: Columns = None,
    has_actuals: bool = False,
    features: Features = NO_FEATURES,
) -> Table:
    """A forecast log, from a Source, a path, or a pandas, Polars or Arrow table.

    With no horizon column, horizons are counted from `time` to `target_time` on `calendar`, which
    is by default the coarsest that the times fit. A log with no target times, or with one target
    for each issue and no `calendar`, is one stream named `horizon`; None names it by its usual
    lead. Rows issued before `since` are left out. With `has_actuals`, which say when outcomes
    were reported, a target time need not be after the time of issue. Each of `features` becomes a
    column `feature:<name>`.
    """
    named = None if horizon is None else horizon_name(horizon)
    declared = None if calendar is None else calendar_name(calendar)

    def with_horizons(rows: pd.DataFrame, shaped: Shaped, _: Source) -> Timed:
        # Cross-validation output is named by its steps, whatever the setting says.
        counts = has_steps(shaped.mapping) and len(rows) > 0
        return log_horizons(rows, None if counts else named, declared, has_actuals=has_actuals)

    table = _read(source, "forecasts", folder, since, columns, with_horizons, features)
    models, horizons = table.rows["model"].cat, table.rows["horizon"].cat
    if len(models.categories) * len(horizons.categories) > 1:
        pairs = models.codes.astype(np.int64) * len(horizons.categories) + horizons.codes
        check_limit("streams", pairs.nunique(), table.name)
    return table


def read_prices(
    source: Any, *, folder: Path = Path(), since: datetime | None = None, columns: Columns = None
) -> Table:
    """Prices: symbol, time and price, which is the adjusted close where there is one."""
    return _read(source, "prices", folder, since, columns)


def read_actuals(
    source: Any, *, folder: Path = Path(), since: datetime | None = None, columns: Columns = None
) -> Table:
    """What happened: symbol, time and value, and `known_at` if the source keeps vintages."""
    return _read(source, "actuals", folder, since, columns)


def read_series(source: Any, *, folder: Path = Path(), columns: Columns = None) -> Table:
    """Any series to forecast: symbol, time and value."""
    return _read(source, "series", folder, None, columns)


def read_requests(
    source: Any,
    *,
    folder: Path = Path(),
    columns: Columns = None,
    version: Artifact | None = None,
    calendar: str | None = None,
    issued: str | date | None = None,
    horizon: str | int | None = None,
) -> Table:
    """New forecasts to band: any of a log's columns, and the horizon that their times give.

    `version` is the artifact that will band them. Horizons are counted on its calendar, or on
    `calendar` if it records none. `issued` dates forecasts that have only a target time, and is
    by default the version's as-of date. `horizon` is the one that the caller means for them.
    Those of the version's features that the table has become columns `feature:<name>`.
    """
    serving = Serving.of(version, calendar, issued, horizon)

    def with_horizons(rows: pd.DataFrame, shaped: Shaped, given: Source) -> Timed:
        time_is_given = "time" in names.own_names(given.columns, "requests")
        return request_horizons(rows, shaped, serving, time_is_given=time_is_given)

    config = version.config if version else {}
    features = Features(config.get("features", ()), config.get("categorical", ()))
    return _read(source, "requests", folder, None, columns, with_horizons, features)


def _read(
    given: Any,
    kind: Kind,
    folder: Path,
    since: datetime | None,
    columns: Columns,
    with_horizons: Callable[[pd.DataFrame, Shaped, Source], Timed] | None = None,
    features: Features = NO_FEATURES,
) -> Table:
    start = None if since is None else pd.Timestamp(since)
    if start is not None and start.tz is not None:
        start = start.tz_convert(None)
    source, sheets = _shaped_sheets(given, kind, folder, start, columns, features)
    name = shown(source.source)
    parts = [parse_cells(sheet, source, features) for sheet in sheets]
    symbols = [part.values.get("symbol") for part in parts]
    stamps = on_one_clock([part.times for part in parts], source.timezone, name, symbols)
    results = [sort_rows(part, own, kind, start) for part, own in zip(parts, stamps, strict=True)]
    frames = [_filled(result.rows, kind) for result in results]
    rows = _joined(settled(frames, features, strict=kind == "forecasts"))
    timed = with_horizons(rows, sheets[0], source) if with_horizons else Timed(rows)
    rows = timed.rows
    faults, keep = (
        {fault for result in results for fault in result.faults},
        np.ones(len(rows), bool),
    )
    for reason, marked in timed.faults.items():
        found = rows.loc[marked & keep, ["file", "line"]]
        faults |= {(file, line, reason) for file, line in found.itertuples(index=False)}
        keep &= ~marked
    rows = _in_order(rows if keep.all() else _joined([rows[keep]]))
    common = set.intersection(*map(_named_by_user, sheets))
    orders = {part.date_order for part in parts} - {None}
    own = [own_rows(part, result.keep) for part, result in zip(parts, results, strict=True)]
    return Table(
        name=name,
        rows=rows,
        rejected=pd.DataFrame(sorted(faults), columns=["file", "line", "reason"]),
        mapping={
            ours: theirs for ours, theirs in sheets[0].mapping.items() if (ours, theirs) in common
        },
        shape=sheets[0].shape,
        skipped=dict(sum((result.skipped for result in results), Counter[str]())),
        date_order=orders.pop() if len(orders) == 1 else None,
        own_rows=partial(_users_rows, own, None if keep.all() else keep),
        calendar=timed.calendar,
        remarks=(*timed.notes, *_remarks(rows, kind, parts[0], results[0].keep)),
    )


def _users_rows(parts: Sequence[Callable[[], pd.DataFrame]], keep: Mask | None) -> pd.DataFrame:
    own = [part() for part in parts]
    whole = own[0] if len(own) == 1 else pd.concat(own, ignore_index=True)
    return whole if keep is None else whole[keep]


def _named_by_user(sheet: Shaped) -> set[tuple[str, str]]:
    """Our name and theirs, for each column that the source had, raw quantiles aside."""
    aside = {*sheet.made, *names.quantile_columns(sheet.mapping)}
    return {(ours, theirs) for ours, theirs in sheet.mapping.items() if ours not in aside}


def _shaped_sheets(
    given: Any,
    kind: Kind,
    folder: Path,
    since: pd.Timestamp | None,
    columns: Columns,
    features: Features,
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
        of_times = {
            ours: it for ours, it in mapping.items() if ours not in (*KEYS, *names.FORECAST_COLUMNS)
        }
        finder = partial(_time_column, kind=kind, given=of_times)
        cutoff = None if since is None else Cutoff(since - timedelta(days=1), finder)
        loaded = list(load(source, Path(folder), cutoff))
    sheets = merge_alike([sheet for sheet, _ in loaded])
    by_file = loaded[0][1]
    shaped = [
        shape_sheet(sheet, kind, _for_sheet(source, mapping, sheet, sheets), by_file, features)
        for sheet in sheets
    ]
    if kind == "forecasts":
        features.refuse_absent((name for it in shaped for name in it.features), sheets[-1])
    return source, shaped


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


def _filled(rows: pd.DataFrame, kind: Kind) -> pd.DataFrame:
    """Add the columns that the input left to their defaults."""
    defaults = _DEFAULTS.get(kind, {"symbol": "series"})
    added = {ours: constant(text, len(rows)) for ours, text in defaults.items() if ours not in rows}
    if "model" in defaults and "model" in rows and rows["model"].hasnans:
        added["model"] = pd.Categorical(rows["model"].astype("str").fillna(defaults["model"]))
    return rows.assign(**added)


def _remarks(rows: pd.DataFrame, kind: Kind, cells: Cells, keep: Mask) -> list[str]:
    """Advice on rows that will be refused, while the columns that show why are still at hand."""
    remarks, shaped = [], cells.shaped
    if kind == "prices" and (count := int((rows["price"] <= 0).sum())):
        remarks.append(
            f"{count:,} of its values are zero or negative, which no price is. If they are what "
            "you forecast, such as sales, give this table as `--actuals` and not as `--prices`."
        )
    used = {*shaped.mapping.values(), *(it for key in shaped.keys for it in key.split(","))}
    if kind != "requests" and not used.issuperset(shaped.sheet.cells) and keep.sum() == len(rows):
        others = shaped.sheet.cells.drop(columns=list(used), errors="ignore")
        # A column that starts with one value throughout is a remark, and not worth the search.
        first = others.head(10_000).astype("str")
        texts = [
            name
            for name in first
            if first[name].nunique() > 1 and not is_numeric(others[name].head(1000))
        ]
        if column := telling_apart(rows, others.loc[keep, texts]):
            key = ",".join(filter(None, [shaped.mapping.get("symbol"), column])).replace(", ", ",")
            query = query_for(column.strip(), as_text(others[column][keep].mode().iloc[0]))
            remarks.append(
                f"rows that share a symbol and time differ in `{column.strip()}`. Keep them all "
                f'with `--column symbol={key}`, or choose among them, as with `--query "{query}"`.'
            )
    return remarks


def _without_unused(labels: pd.Series) -> pd.Series:
    # As remove_unused_categories, which sorts every row to find them.
    values: Any = labels.array
    unused = np.ones(len(values.categories) + 1, bool)
    unused[values.codes] = False
    if not unused[:-1].any():
        return labels
    return labels.cat.remove_categories(labels.cat.categories[unused[:-1]])


def _joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    rows = pd.concat(frames, ignore_index=True)
    for name in (it for it in (*LABELS, "file") if it in rows):
        rows[name] = _without_unused(rows[name].astype("category"))
    return rows


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    known = [name for name in dict.fromkeys(_ORDER) if name in rows]
    others = [name for name in rows.columns.tolist() if name not in {*known, "file", "line"}]
    return rows[[*known, *others, "file", "line"]]
