"""Writes the query that adds bands and quantiles to `forecasts`, from `trueband_rules`."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from importlib.resources import files
from math import nan
from operator import or_
from string import Template
from typing import Any

from trueband.artifact.grid import Value, finish, is_extrapolated, tails
from trueband.artifact.record import Artifact
from trueband.artifact.shortfall import shortfall as mean_beyond
from trueband.serving import sql_forms as forms
from trueband.serving.expressions import SQL, SQL_DIVISIONS, Expression, Written, sql_text, write
from trueband.serving.fields import wanted_levels
from trueband.serving.quantiles import either, wanted_shortfalls, widened, widened_grid
from trueband.serving.rules import Rules, quantile_record
from trueband.serving.sql_columns import Columns
from trueband.serving.sql_forms import CLOCK, Numbers, flag, is_one_of, number
from trueband.serving.sql_table import LOOKED_UP, band_streams, form

_OUTDATED = "trueband_rules does not fit this query. Run `trueband export`, and use its new query."
_TYPES = {"number": "double precision", "flag": "boolean", "text": "varchar"}
_COLUMNS_BETWEEN_CUTS = 300  # PostgreSQL allows a select 1,664
_FOR_LOOKUPS = ("tb_number_lead_count", "tb_text_lead_unit", "tb_text_season")


def join_query(
    artifact: Artifact,
    given: Columns,
    coverage: float | None = None,
    quantiles: Sequence[float] = (),
    shortfall: Sequence[float] = (),
) -> str:
    """Write SQL over the tables `forecasts` and `trueband_rules`, for DuckDB and PostgreSQL."""
    inputs = given.inputs()
    wanted = wanted_levels(quantiles, "--quantile") | wanted_shortfalls(shortfall, "--shortfall")
    written = write(_outputs(artifact, given, coverage, wanted), SQL_DIVISIONS)
    steps, last, leaves = [], "joined", written.leaves
    if any(stream.fit.conditional for stream in band_streams(artifact)):
        values, joins = _lookups(given.features)
        steps.append(_filled("lookups.sql", values=_listed(values, 8), joins=joins).rstrip())
        last, leaves = "looked_up", [*leaves, *_FOR_LOOKUPS]
    rule = {
        found[0]: f"cast(r.{found[2]} as {_TYPES[found[1]]})"
        for leaf in leaves
        if (found := re.fullmatch(r"tb_(number|flag|text)_(\w+)", leaf))
    }
    for place, (step, kept) in enumerate(zip(written.steps, _kept(written), strict=True), 1):
        select = f"    select\n        {kept},\n        {_listed(step, 8)}\n    from {last}"
        steps.append(f"step_{place} as (\n{select}\n    limit all\n)")
        last = f"step_{place}"
    outputs = {f'"{name}"': text for name, text in written.outputs.items()}
    return _filled(
        "apply.sql",
        optional=given.absent(),
        cells=_listed(given.cells(), 12),
        inputs=_listed(inputs, 8),
        rule=_listed(rule, 8),
        steps="".join(f",\n\n{step}" for step in steps),
        outputs=_listed(outputs, 8),
        added=",\n    ".join(f"banded.{name}" for name in outputs),
        last=last,
    )


def _kept(written: Written) -> Iterator[str]:
    """For each step, the earlier columns that it passes on: now and then, only those still read."""
    texts = [" ".join(step.values()) for step in [*written.steps, written.outputs]]
    last_read = {name: at for at, text in enumerate(texts) for name in re.findall(r"tb_\w+", text)}
    made = {name: at for at, step in enumerate(written.steps) for name in step}
    added = 0
    for at, step in enumerate(written.steps):
        if (added := added + len(step)) <= _COLUMNS_BETWEEN_CUTS:
            yield "*"
            continue
        names = [it for it, last in last_read.items() if made.get(it, -1) < at < last]
        yield "\n        ".join(textwrap.wrap(", ".join(["tb_row", *names]), 90))
        added = 0


def _outputs(
    artifact: Artifact, given: Columns, coverage: float | None, wanted: Mapping[str, float]
) -> dict[str, Expression]:
    """The expression of each added column, which chooses among the forms of the streams."""
    found: dict[str, Value] = {}
    fitting = [SQL.missing(Expression("tb_version"))]
    for is_own, own in _forms(artifact, given, coverage, wanted):
        fitting.append(is_own)
        found = {it: SQL.where(is_own, own[it], found[it]) if found else own[it] for it in own}
    # The engines share no `error()`, but each quotes a text that it cannot cast.
    verdict = SQL.where(reduce(or_, fitting), Expression("'true'"), Expression(sql_text(_OUTDATED)))
    valid = SQL.where(Expression("cast({} as boolean)", verdict), found.pop("valid"), False)
    lacking, largest = found.pop("lacking"), found.pop("largest")
    valid = valid & (SQL.abs(found["band_lower"]) + SQL.abs(found["band_upper"]) < 1e308)
    bounds = number("outcome_floor"), number("outcome_cap"), flag("outcome_is_whole")
    # The mean of whole numbers is not whole.
    finished = {
        name: it if name.startswith("shortfall") else finish(SQL, it, *bounds)
        for name, it in found.items()
    }
    beyond = [is_extrapolated(level, number("fitted rows")) for level in wanted.values()]
    return {
        "band_fallback": flag("fallback") | lacking,
        "band_stale": Expression("tb_stale"),
        "band_saturated": flag("saturated"),
        "band_version": Expression("tb_version"),
        "band_out_of_range": largest > number("forecast_limit"),
        "band_provisional": flag("provisional"),
        **({"band_extrapolated": reduce(or_, beyond)} if beyond else {}),
        **{name: SQL.where(valid, it, nan) for name, it in finished.items()},
    }


def _forms(
    artifact: Artifact, given: Columns, coverage: float | None, wanted: Mapping[str, float]
) -> Iterable[tuple[Expression, dict[str, Value]]]:
    """For each form among the streams: whether a row has it, and the row's results if so."""
    streams, factor = band_streams(artifact), Expression("tb_factor")
    with_zeros = any(it.fit.bounds.floor == 0 for it in streams)
    with_counts = any(it.fit.bounds.integer for it in streams)
    limits = (
        number("outcome_floor"),
        number("outcome_cap"),
        with_counts and flag("outcome_is_whole"),
    )
    for name, stream in {form(it.fit, given.features): it for it in streams}.items():
        numbers, model = forms.filled(given.numbers(), stream.fit), stream.fit.conditional
        is_own = is_one_of("form", name)
        if model:
            target = Rules(artifact).level(stream, coverage).coverage
            placed = forms.conditional_form(
                numbers, model, given.features, tails(target), with_zeros
            )
            is_own &= ~(SQL.abs(number("coverage") - target) > 0)
            is_own = is_own if with_zeros else is_own & ~flag("has zeros")
        else:
            placed = forms.offsets_form(numbers, quantile_record(stream) if wanted else None)
            is_own = is_own if wanted else ~is_one_of("anchor", "model")
        extra = (factor - 1) * (placed.upper - placed.lower) / 2
        results = {"band_lower": placed.lower - extra, "band_upper": placed.upper + extra}
        for column, level in wanted.items():
            if column.startswith("quantile"):
                results[column] = widened(placed.quantiles, level, placed.levels, factor)
                continue
            wide, levels = widened_grid(placed.quantiles, placed.levels, factor)
            results[column] = mean_beyond(SQL, wide, level, levels, limits)
            is_own = is_own if with_counts else is_own & ~flag("outcome_is_whole")
        checks = {"valid": placed.valid, "lacking": placed.lacking, "largest": _largest(numbers)}
        yield is_own, results | checks


def _largest(numbers: Numbers) -> Value:
    sizes = [either(SQL, SQL.abs(numbers[name]), 0) for name in ("prediction", "lower", "upper")]
    return reduce(SQL.maximum, sizes)


def _lookups(features: Sequence[str]) -> tuple[dict[str, str], str]:
    """The joins that find a row's effects and its season, and the columns that they give."""
    slot = " ".join(f"when '{part}' then tb_{part}" for part in CLOCK)
    keys = {part: f"'at:{part}=' || tb_{part}" for part in CLOCK}
    keys["regime"] = "'at:regime=' || substring(tb_regime from 8)"
    keys["season"] = f"'at:season=' || case tb_text_season {slot} end"
    for place, name in enumerate(features):
        prefix = sql_text(f"at:feature:{name}=")
        keys[f"feature_{place}"] = f"{prefix} || tb_feature_name_{place}"
    values, joins = {}, []
    for table, key in keys.items():
        at, symbol = f"at_{table}", "tb_symbol_key" if table == "season" else "'effect'"
        joins.append(
            f"left join trueband_rules as {at}\n        on {at}.stream_key = tb_stream"
            f" and {at}.symbol_key = {symbol}\n        and {at}.regime_key = {key}"
        )
        for place, column in enumerate(LOOKED_UP):
            values[f"tb_{at}_{place}"] = f"cast({at}.{column} as double precision)"
    return values, "\n    ".join(joins)


def _listed(columns: Mapping[str, str], indent: int) -> str:
    return f",\n{' ' * indent}".join(f"{text} as {name}" for name, text in columns.items())


def _filled(name: str, /, **parts: Any) -> str:
    template = files("trueband.serving").joinpath(name).read_text(encoding="utf-8")
    return Template(template).substitute(parts)
