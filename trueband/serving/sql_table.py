"""A version as one table. Every fitted number is in it, so the query outlasts a refit."""

import hashlib
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from trueband.artifact import formula
from trueband.artifact.conditional import Conditional, Newcomer, Number
from trueband.artifact.grid import LOGITS, Value
from trueband.artifact.ops import SCALARS
from trueband.artifact.record import Artifact, Fit, StreamRecord
from trueband.artifact.terms import SCALE_TERMS, SHIFT_TERMS, Row
from trueband.errors import InputError
from trueband.serving.rules import Rule, Rules, implied_symbol

LARGEST = sys.float_info.max  # not all SQL has infinity
LOOKED_UP = ("first_value", "second_value", "third_value")  # an `Effect`, or a season
# Rule's field -> the table's column
_OFFSETS = {
    "scale": "symbol_scale",
    "spread": "symbol_spread",
    "spread_weight": "spread_weight",
    "floor": "unit_floor",
    "lower": "lower_offset",
    "upper": "upper_offset",
}
_LONG_AGO = "1970-01-01"
_UNREAD = Number(mean=0.0, deviation=1.0, distance=0.0)

Cells = dict[str, Any]


def band_streams(artifact: Artifact) -> list[StreamRecord]:
    """List the streams that can be exported."""
    streams = [it for it in artifact.streams if it.fit.anchor != "classes"]
    if not streams:
        raise InputError("Only bands can be exported, and every stream of this version gives sets.")
    return streams


def column_name(name: str) -> str:
    """Spell the name of one of the model's numbers as a column."""
    return re.sub(r"\W", "_", name)


def form(fit: Fit, features: Sequence[str]) -> str:
    """Name all that the query's text takes from a fit. A query refuses a table of another form."""
    model, record = fit.conditional, fit.quantiles
    shape: object = record and (record.levels, record.starts)
    if model:
        shape = model.band_coverage, model.by_spread is None, model.blends, model.widen_only
        shape = shape, tuple(features)
    return f"form:{hashlib.sha256(repr(shape).encode()).hexdigest()[:8]}"


def with_every_term(
    model: Conditional, features: Sequence[str], put: Callable[[str, float], Value]
) -> Conditional:
    """Copy a model with all the terms that it could have, and `put(name, number)` for each number.

    A term that it lacks has the coefficient 0. Features are named by their place in `features`.
    """

    def several(name: str, values: Sequence[float]) -> tuple[Value, ...]:
        return tuple(put(f"{name} {place}", value) for place, value in enumerate(values))

    def record(name: str, source: Newcomer | Number) -> Any:
        members = {field: it for field, it in vars(source).items() if field[0] != "_"}
        placed: Cells = {
            field: (several if isinstance(it, tuple) else put)(f"{name} {field}", it)
            for field, it in members.items()
        }
        return replace(source, **placed)

    odds = model.odds or {}
    return replace(
        model,
        shape=several("shape", model.shape),
        by_size=record("by size", model.by_size),
        by_spread=model.by_spread and record("by spread", model.by_spread),
        scale={name: put(f"scale {name}", model.scale.get(name, 0.0)) for name in SCALE_TERMS},
        shift={name: put(f"shift {name}", model.shift.get(name, 0.0)) for name in SHIFT_TERMS},
        odds={name: put(f"odds {name}", odds.get(name, 0.0)) for name in SCALE_TERMS},
        scale_unit=put("scale unit", model.scale_unit or 1.0),
        stretch=put("stretch", model.stretch),
        numbers={
            name: record(f"feature {place}", model.numbers.get(name, _UNREAD))
            for place, name in enumerate(features)
        },
    )


def rule_table(artifact: Artifact, coverage: float | None = None) -> pd.DataFrame:
    """Make a row for each stream, symbol and regime, unseen ones included, at one coverage.

    A conditional stream also has a row for each effect, and for each season of each symbol.
    The last rows lead from each way of naming a stream to the stream.
    """
    rules, streams = Rules(artifact), band_streams(artifact)
    parts = [_rule_rows(rules, stream, coverage) for stream in streams]
    parts += [_lookup_rows(it, it.fit.conditional) for it in streams if it.fit.conditional]
    parts.append(_name_rows(rules))
    table = pd.concat([pd.DataFrame(list(rows)) for rows in parts], ignore_index=True)
    flags = [name for name in table if pd.api.types.infer_dtype(table[name]) == "boolean"]
    return table.astype(dict.fromkeys(flags, "boolean")).assign(version=artifact.version)


def _name_rows(rules: Rules) -> Iterator[Cells]:
    artifact = rules.artifact
    horizons = dict.fromkeys(stream.horizon for stream in artifact.streams)
    for model in dict.fromkeys(["", *artifact.models, *artifact.aliases]):
        for horizon in ("", *horizons):
            with suppress(InputError):  # such a row gets a null band
                yield {
                    "stream_key": f"name:{model}/{horizon}",
                    "symbol_key": "name",
                    "regime_key": f"stream:{rules.stream(model, horizon).name}",
                }


def _symbols(stream: StreamRecord) -> dict[str, str | None]:
    # Keys carry a prefix, so that no name can collide with a fallback's key, and no CSV reader
    # or spreadsheet can take one for a number, a boolean or a formula.
    named = {f"symbol:{name}": name for name in (stream.fit.conditional or stream.fit).symbols}
    return named | {"none": implied_symbol(stream), "unseen": None}


def _rule_rows(rules: Rules, stream: StreamRecord, coverage: float | None) -> Iterator[Cells]:
    fit, level = stream.fit, rules.level(stream, coverage)
    widening = rules.artifact.widening_of(stream.model)
    known = level.groups if fit.group_by == "regime" else ()
    regimes = {f"regime:{name}": name for name in known} | {"none": None, "unseen": ""}
    features = rules.artifact.config.get("features", ())
    floor, cap, integer = fit.bounds.limits
    common = {
        "form": form(fit, features),
        "coverage": level.coverage,
        # Never empty, since a column of nothing has no type in CSV.
        "widen_until": _utc(widening.until if widening else _LONG_AGO),
        "widen_by": widening.factor if widening else 1.0,
        "fitted_rows": stream.refit.rows or 0,
        "outcome_floor": max(floor, -LARGEST),
        "outcome_cap": min(cap, LARGEST),
        "outcome_is_whole": integer,
    }
    overdue, long_ago = _utc(stream.stale_after), _utc(_LONG_AGO)
    if model := fit.conditional:
        common |= _model_cells(fit, model, features)
        regimes, states = {"none": None}, [column_name(f"state {it}") for it in model.columns]
    for symbol_key, symbol in _symbols(stream).items():
        for regime_key, regime in regimes.items():
            rule = rules.build(stream, coverage, symbol, regime)
            cells = {
                "version": rules.version,
                "stream_key": f"stream:{stream.name}",
                "symbol_key": symbol_key,
                "regime_key": regime_key,
                "anchor": rule.anchor,
                "fallback": symbol not in fit.symbols if model else rule.fallback,
                "saturated": rule.saturated,
                "provisional": rule.provisional,
                "forecast_limit": min(rule.limit, LARGEST),
                "stale_after": long_ago if rule.symbol in fit.stale_symbols else overdue,
                **common,
            }
            if model:
                cells |= zip(
                    states, model.symbols.get(rule.symbol or "", model.unseen), strict=True
                )
            yield cells if model else cells | _offset_cells(rule)


def _offset_cells(rule: Rule) -> Cells:
    cells = {column: getattr(rule, field) for field, column in _OFFSETS.items()}
    if record := rule.stream.fit.quantiles:
        offsets = record.groups.get(rule.group or "", record.pooled)
        cells |= {f"quantile_offset_{place}": offset for place, offset in enumerate(offsets)}
    return cells | {"spread_from": rule.spread_from or "none"}


def _model_cells(fit: Fit, model: Conditional, features: Sequence[str]) -> Cells:
    cells: Cells = {}
    full = with_every_term(model, features, lambda name, value: cells.setdefault(name, value))
    # Terms with no weight still read a state, which the stream need not have published.
    state: dict[str, float] = defaultdict(lambda: 1.0)
    formula.distribution(SCALARS, full, Row(1.0, LOGITS, True), state, [], 0.0, LARGEST)
    cells |= {f"state {name}": 0.0 for name in state}
    cells |= {
        "has zeros": model.odds is not None,
        "reads clock": model.reads_clock,
        "reads regime": bool(model.regimes),
        "lead count": fit.lead.count if fit.lead else 0,
        "lead unit": fit.lead.unit if fit.lead else "none",
        "season": model.season or "none",
    }
    for place, name in enumerate(features):
        cells[f"reads number {place}"] = name in model.numbers
        cells[f"reads category {place}"] = name in model.categories
    return {column_name(name): value for name, value in cells.items()}


def _lookup_rows(stream: StreamRecord, model: Conditional) -> Iterator[Cells]:
    features = {f"feature:{name}": table for name, table in model.categories.items()}
    tables = {("effect", name): table for name, table in (model.calendar | features).items()}
    tables["effect", "regime"] = model.regimes
    for key, symbol in _symbols(stream).items():
        tables[key, "season"] = model.seasons.get(symbol or "", {})
    # A row that nothing joins, so that the columns exist even where there is nothing to look up.
    tables["effect", "none"] = {"none": [0.0, 0.0, 0.0]}
    for (symbol_key, name), table in tables.items():
        for value, numbers in table.items():
            yield {
                "stream_key": f"stream:{stream.name}",
                "symbol_key": symbol_key,
                "regime_key": f"at:{name}={value}",
                **dict(zip(LOOKED_UP, numbers, strict=True)),
            }


def _utc(time: str) -> pd.Timestamp:
    return pd.to_datetime(time, utc=True).as_unit("us")
