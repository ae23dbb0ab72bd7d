"""Exports a version as a table of rules, and the SQL that applies the table with one join."""

import sys
from collections.abc import Collection, Iterator
from importlib.resources import files
from string import Template
from typing import Any

import pandas as pd

from trueband.artifact.record import Artifact, StreamRecord
from trueband.errors import InputError
from trueband.serving.rules import Rules, differing_fields, implied_symbol

_TEXT, _NUMBERS = (
    ("model", "horizon", "symbol", "regime"),
    ("prediction", "lower", "upper", "scale"),
)
# Rule's field -> the table's column
_COLUMNS = {
    "anchor": "anchor",
    "spread_from": "spread_from",
    "scale": "symbol_scale",
    "spread": "symbol_spread",
    "spread_weight": "spread_weight",
    "floor": "unit_floor",
    "lower": "lower_offset",
    "upper": "upper_offset",
    "fallback": "fallback",
    "saturated": "saturated",
    "widen_by": "widen_by",
}


def _band_streams(artifact: Artifact) -> list[StreamRecord]:
    streams = [it for it in artifact.streams if it.fit.anchor != "classes"]
    if not streams:
        raise InputError("Only bands can be exported, and every stream of this version gives sets.")
    return streams


def rule_table(artifact: Artifact, coverage: float | None = None) -> pd.DataFrame:
    """Make a row for each stream, symbol and regime, unseen ones included, at one coverage."""
    rules = Rules(artifact)
    return pd.DataFrame(
        [row for stream in _band_streams(artifact) for row in _rows(rules, stream, coverage)]
    )


def _rows(rules: Rules, stream: StreamRecord, coverage: float | None) -> Iterator[dict[str, Any]]:
    # Keys carry a prefix, so that no name can collide with a fallback's key, and no CSV reader
    # or spreadsheet can take one for a number, a boolean or a formula.
    named = {f"symbol:{name}": name for name in stream.fit.symbols}
    symbols = named | {"none": implied_symbol(stream), "unseen": None}
    level = rules.level(stream, coverage)
    known = level.groups if stream.fit.group_by == "regime" else ()
    regimes = {f"regime:{name}": name for name in known} | {"none": None, "unseen": ""}
    widening = rules.artifact.widening
    # Never empty, since a column of nothing has no type in CSV.
    widen_until = _utc(widening.until if widening else "1970-01-01")
    stale_after = _utc(stream.stale_after)
    for symbol_key, symbol in symbols.items():
        for regime_key, regime in regimes.items():
            rule = rules.build(stream, coverage, symbol, regime)
            yield {
                "version": rules.version,
                "stream_key": f"stream:{stream.name}",
                "symbol_key": symbol_key,
                "regime_key": regime_key,
                "coverage": level.coverage,
                **{column: getattr(rule, field) for field, column in _COLUMNS.items()},
                "spread_from": rule.spread_from or "none",
                "widen_until": widen_until,
                "stale_after": stale_after,
                "forecast_limit": min(rule.limit, sys.float_info.max),  # not all SQL has infinity
            }


def _utc(time: str) -> pd.Timestamp:
    return pd.to_datetime(time, utc=True).as_unit("us")


def usual_columns(artifact: Artifact) -> list[str]:
    """List the columns that the log behind this version must have had."""
    streams = _band_streams(artifact)
    used = set(differing_fields(streams))
    for stream in streams:
        fit = stream.fit
        used |= {"prediction"} if fit.anchor == "prediction" else {"lower", "upper"}
        used |= {"scale": {"scale"}, "band": {"lower", "upper"}, None: set()}[fit.spread]
        if set(fit.symbols) != {"series"}:
            used.add("symbol")
        if fit.group_by == "regime" and not stream.refit.regime_edges:
            used.add("regime")
    return [name for name in (*_TEXT, *_NUMBERS) if name in used]


def join_query(artifact: Artifact, columns: Collection[str] | None = None) -> str:
    """Write SQL over the tables `forecasts`, which has `columns`, and `trueband_rules`."""
    columns = usual_columns(artifact) if columns is None else columns
    if unknown := sorted(set(columns) - {*_TEXT, *_NUMBERS}):
        raise InputError(f"`{unknown[0]}` is not one of {', '.join(_TEXT + _NUMBERS)}.")
    inputs = {name: f'f."{name}"' if name in columns else "null" for name in _TEXT + _NUMBERS}
    for name in ("model", "horizon"):
        values = {getattr(stream, name) for stream in _band_streams(artifact)}
        if len(values) > 1 and name not in columns:
            raise InputError(f"The forecasts need `{name}`, since this version has several.")
        if len(values) == 1:
            literal = values.pop().replace("'", "''")
            inputs[name] = f"coalesce(cast({inputs[name]} as varchar), '{literal}')"
    template = files("trueband.serving").joinpath("apply.sql").read_text(encoding="utf-8")
    return Template(template).substitute(inputs)
