"""Reads a table of bands or quantiles for `evaluate`, each row with its outcome."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats
from trueband.conformal.raw import unnamed_coverage
from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.banded import Added, added_columns
from trueband.inputs.features import Features
from trueband.inputs.numbers import parse_numbers
from trueband.inputs.repeats import drop_repeats
from trueband.inputs.sheet import Sheet, from_table
from trueband.inputs.slices import slice_columns
from trueband.inputs.sources import load
from trueband.inputs.table import Table
from trueband.inputs.together import read_tables
from trueband.settings.policy import Policy
from trueband.settings.source import Source
from trueband.warehouse.known import known_in_memory

# The reader would take a name such as band_lower_95 for a raw quantile, so ours get numbers.
CARRIED = "carried{}x"
_RECORD = {"scored_at": "outcome_time", "target_clock": CARRIED.format("clock")}


@dataclass(frozen=True)
class Forecast:
    """One method's bands by coverage, and its quantiles and shortfalls by level."""

    method: str
    bands: dict[float, tuple[Floats, Floats]] = field(default_factory=dict)
    quantiles: dict[float, Floats] = field(default_factory=dict)
    sets: bool = False
    shortfalls: dict[float, Floats] = field(default_factory=dict)

    def given(self) -> Bools:
        """Return whether each row has any of them."""
        columns = [*(lower for lower, _ in self.bands.values()), *self.quantiles.values()]
        return np.asarray(~np.isnan(columns).all(axis=0))

    def on(self, rows: Bools, whole: bool = False) -> "Forecast":
        """Keep some rows, and the levels that any of them has. With `whole`, that all have."""

        def kept(values: Floats) -> bool:
            return bool((np.all if whole else np.any)(~np.isnan(values[rows])))

        bands = {it: (low[rows], high[rows]) for it, (low, high) in self.bands.items() if kept(low)}
        quantiles = {it: values[rows] for it, values in self.quantiles.items() if kept(values)}
        shortfalls = {it: values[rows] for it, values in self.shortfalls.items()}
        return Forecast(self.method, bands, quantiles, self.sets, shortfalls)


def read_bands(
    source: Any,
    prices: Any,
    actuals: Any,
    policy: Policy,
    columns: Mapping[str, str],
    by: Sequence[str],
) -> Iterator[tuple[str, pd.DataFrame, list[Forecast]]]:
    """Yield each model's name, its rows as the judge takes them, and its forecasts of those rows.

    A table with a column `coverage`, as `Project.scores` gives, is read a level at a time.
    """
    sheets = _sheets(source)
    # The reader keeps these columns through any reshaping, and takes none of them for a model.
    kept = Features.of(policy, [it for it in by if it in sheets[0].cells])
    for log, added, coverage, stated in _logs(source, sheets, policy.recipe.coverage[0], columns):
        sources = {"forecasts": log, "prices": prices, "actuals": actuals}
        tables = read_tables(
            sources, policy.horizon, policy.calendar, folder=Path(), columns=columns, features=kept
        )
        table = tables["forecasts"]
        table.require_outcomes(prices, actuals)
        carried = table.own_rows().set_axis(table.rows.index) if added else table.rows
        rows = _matured(tables, policy).join(slice_columns(table, by))
        if (clock := _RECORD["target_clock"]) in carried:
            rows["target_clock"] = pd.to_datetime(carried[clock])
        for model, own in rows.groupby("model", observed=True):
            ours = _ours(carried.loc[own.index], added, coverage, table.rows.loc[own.index])
            ours = [it for it in ours if it.given().any()]
            wanted = [level for it in ours for level in it.bands]
            unnamed = unnamed_coverage(wanted) if wanted and not stated else coverage
            raw = _raw(table.rows.loc[own.index], unnamed, wanted)
            common = np.logical_and.reduce([it.given() for it in ours or [raw]])
            if common.any():
                forecasts = [*(it.on(common) for it in ours), raw.on(common, whole=bool(ours))]
                yield str(model), own[common], forecasts


def _sheets(source: Any) -> list[Sheet]:
    if isinstance(source, str | PathLike):
        return [sheet for sheet, _ in load(Source.parse({"source": str(source)}), Path())]
    return [from_table(source, "the table")]


def _logs(
    source: Any, sheets: Sequence[Sheet], coverage: float, columns: Mapping[str, str]
) -> Iterator[tuple[Any, dict[str, Added], float, bool]]:
    """Yield what to give the reader, with the columns of ours in it, its first coverage, and
    whether that is its raw band's too.
    """
    added = added_columns(
        it for sheet in sheets for it in sheet.cells if it not in columns.values()
    )
    if not any(it.part != "shortfall" for it in added.values()):
        yield source, {}, coverage, False
        return
    cells = pd.concat([sheet.cells for sheet in sheets], ignore_index=True)
    numeric = {name: cells[name] for name, it in added.items() if it.part != "set"}
    numeric |= {"coverage": cells["coverage"]} if "coverage" in cells else {}
    for name, parsed in parse_numbers(numeric, None, sheets[0].separator, sheets[0].name).items():
        if parsed.bad.any():
            raise InputError(
                f"{sheets[0].name}: `{name}` holds {cells[name][parsed.bad].iloc[0]!r}, which is "
                "not a number. Correct or empty the cell."
            )
        cells[name] = parsed.values
    carried = {name: CARRIED.format(place) for place, name in enumerate(added)}
    is_record = {"scored_at", "coverage"} <= {*cells}
    cells = cells.rename(columns={**carried, **_RECORD} if is_record else carried)
    added = {carried[name]: it for name, it in added.items()}
    mapping = names.map_columns(
        [*cells], "forecasts", names.own_names(columns, "forecasts"), sheets[0].name
    )
    if "ds" not in cells and not mapping.keys() & {"prediction", "label"}:
        cells["prediction"] = 0.0  # which the reader needs, and which makes no slice
    elif is_record:
        cells[mapping["prediction"]] = pd.to_numeric(cells[mapping["prediction"]]).fillna(0.0)
    if "coverage" not in cells or not cells["coverage"].between(0, 1, "neither").all():
        yield cells, added, coverage, False
        return
    for level, own in cells.groupby("coverage", sort=False):
        yield (
            own.drop(columns="coverage").dropna(axis=1, how="all"),
            added,
            float(str(level)),
            is_record,
        )


def _matured(tables: Mapping[str, Table], policy: Policy) -> pd.DataFrame:
    """The rows that have an outcome, by their labels in the log. Each is dated by its outcome."""
    rows = {kind: drop_repeats(it.accepted()) for kind, it in tables.items()}
    log, calendar, parts = rows["forecasts"], tables["forecasts"].calendar, []
    models = known_in_memory(
        log, rows.get("prices"), policy.target, None, rows.get("actuals"), calendar=calendar
    )
    for known in (stream for _, model in models for stream in model.values()):
        own = known.rows.set_index("row")
        # A log's last outcomes may have no later forecast to date them by.
        due = own["outcome_time"].where(own["outcome_time"].dt.year < 9999)
        lead = (due - own["time"]).median() if due.notna().any() else pd.Timedelta(days=1)
        target = own["target_time"].fillna(own["actual_time"]).fillna(due)
        offset = own["target_offset"].fillna(own["utc_offset"]).fillna(pd.Timedelta(0))
        outcome = own["outcome"] * own.get("adjustment", 1.0)
        part = {
            "outcome": outcome.mask(own["label"].notna(), 0.0),
            "scored_at": due.fillna(own["time"] + lead).dt.ceil("D"),
            "target_clock": target + offset,
        }
        parts.append(pd.DataFrame(part).dropna(subset="outcome"))
    kept = log.columns.intersection(["model", "horizon", "symbol", "time", "prediction", "regime"])
    return pd.concat(parts).join(log[kept]).assign(live=True)


def _ours(
    cells: pd.DataFrame, added: Mapping[str, Added], coverage: float, rows: pd.DataFrame
) -> list[Forecast]:
    columns = {it: cells[name] for name, it in added.items() if name in cells}
    found: dict[str, Forecast] = {}
    for (part, level, method), column in columns.items():
        own = found.setdefault(method, Forecast(method, sets=part == "set"))
        if part == "quantile" and level:
            own.quantiles[level] = column.to_numpy(float)
        elif part == "shortfall" and level:
            own.shortfalls[level] = column.to_numpy(float)
        elif part == "set" and "label" in rows:  # as a band that holds the outcome, 0, or misses it
            upper = np.array([_holds(*it) for it in zip(column, rows["label"], strict=True)])
            own.bands[level or coverage] = upper - 2, upper
        elif part == "lower" and (other := Added("upper", level, method)) in columns:
            own.bands[level or coverage] = column.to_numpy(float), columns[other].to_numpy(float)
    return [it for it in found.values() if it.bands or it.quantiles]


def _holds(members: Any, label: str) -> float:
    """1 if a set holds the label, -1 if not, and NaN for no set. A CSV file has it as text."""
    if isinstance(members, str):
        return np.nan if not members else 1.0 if repr(label) in members else -1.0
    return (1.0 if label in list(members) else -1.0) if np.iterable(members) else np.nan


def _raw(rows: pd.DataFrame, coverage: float, wanted: Sequence[float]) -> Forecast:
    """The log's own quantiles, and its central bands: those `wanted`, or without any, all.

    A band whose columns name no level is taken for `coverage`.
    """
    quantiles = {
        level: rows[name].to_numpy(float)
        for name, level in names.quantile_columns(rows.columns).items()
    }
    pairs = {
        round(1 - 2 * level, 8): (values, quantiles[round(1 - level, 8)])
        for level, values in quantiles.items()
        if level < 0.5 and round(1 - level, 8) in quantiles
    }
    if not pairs and "lower" in rows:
        pairs[coverage] = rows["lower"].to_numpy(float), rows["upper"].to_numpy(float)
    levels = [
        it for it in wanted or sorted(pairs, key=lambda it: abs(it - coverage)) if it in pairs
    ]
    bands = {it: (np.minimum(*pairs[it]), np.maximum(*pairs[it])) for it in levels}
    return Forecast("raw", bands, quantiles)
