"""Each form of fit as SQL expressions: from a forecast and its rule to its band and quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from math import nan
from operator import and_, or_
from typing import NamedTuple

from trueband.artifact import formula
from trueband.artifact.conditional import SEASON, Conditional, Effect
from trueband.artifact.grid import LEVELS, Value, interpolate
from trueband.artifact.ops import Grid
from trueband.artifact.record import Fit, QuantileOffsets
from trueband.artifact.terms import MIDDLE, Row, raw_grid, raw_points
from trueband.serving.expressions import SQL, Expression, Named
from trueband.serving.quantiles import band_levels, either, from_offsets, starts
from trueband.serving.sql_table import LARGEST, column_name, with_every_term

CLOCK = ("hour", "weekday", "month")
# What a forecast's numbers are called: "prediction", "lower", "upper", "scale", or a raw level.
Numbers = Mapping[str | float, Value]


class Placed(NamedTuple):
    """A band and the quantiles at some levels, before any widening or bound."""

    lower: Value
    upper: Value
    valid: Value  # false where Python would refuse the row
    lacking: Value = False  # whether an input that the stream reads is missing
    levels: tuple[float, ...] = ()
    quantiles: Grid = ()


def number(name: str) -> Expression:
    """Refer to a number of the forecast's rule."""
    return Expression(f"tb_number_{column_name(name)}")


def flag(name: str) -> Expression:
    """Refer to a flag of the forecast's rule."""
    return Expression(f"tb_flag_{column_name(name)}")


def is_one_of(name: str, *values: str) -> Expression:
    """Whether a text of the forecast's rule is one of these."""
    return Expression(f"({{}} in {values!r})".replace(",)", ")"), Expression(f"tb_text_{name}"))


def filled(numbers: Numbers, fit: Fit) -> dict[str | float, Value]:
    """Fill the point and the band from raw quantiles, as a log's are."""
    levels = zip(("prediction", "lower", "upper"), (0.5, *(band_levels(fit) or ())), strict=False)
    found: Numbers = {
        name: either(SQL, numbers[name], numbers[it]) for name, it in levels if it in numbers
    }
    return {**numbers, **found}


def offsets_form(numbers: Numbers, record: QuantileOffsets | None) -> Placed:
    """Place a band by its offsets, and the quantiles too if their record is given."""
    prediction, scale = numbers["prediction"], numbers["scale"]
    middle = (numbers["lower"] + numbers["upper"]) / 2
    half = SQL.abs(numbers["upper"] - numbers["lower"]) / 2
    by_scale, by_band = is_one_of("spread_from", "scale"), is_one_of("spread_from", "band")
    spread = SQL.where(by_scale, scale, SQL.where(by_band, half, nan))
    spread = either(SQL, spread, number("symbol_spread"))
    unit = SQL.maximum(
        number("symbol_scale") + number("spread_weight") * spread, number("unit_floor")
    )
    point = SQL.where(is_one_of("anchor", "prediction"), prediction, middle)
    raw_half = SQL.where(is_one_of("anchor", "band"), half, 0)
    below, above = number("lower_offset"), number("upper_offset")
    # As a centre and a half-width. Bounds that would cross collapse to the centre.
    centre = point + unit * (above - below) / 2
    reach = SQL.maximum(raw_half + unit * (above + below) / 2, 0)
    valid = SQL.where(by_scale, _is_scale(scale), True)
    placed = Placed(centre - reach, centre + reach, valid)
    if record is None:
        return placed
    numbers = {**numbers, "lower": middle - half, "upper": middle + half, "midpoint": middle}
    offsets = [number(f"quantile_offset_{place}") for place in range(len(record.levels))]
    return placed._replace(
        lacking=SQL.missing(sum(starts(record, numbers), unit)),
        levels=record.levels,
        quantiles=from_offsets(SQL, record, numbers, unit, offsets),
    )


def conditional_form(
    numbers: Numbers,
    model: Conditional,
    features: Sequence[str],
    levels: tuple[float, float],
    with_zeros: bool,
) -> Placed:
    """Evaluate the default method's formula, with a column in place of each of its numbers."""
    row, is_whole_set = _raw_row(numbers, model.band_coverage)
    values = [Expression(f"tb_feature_number_{place}") for place in range(len(features))]
    row = row._replace(
        scale=either(SQL, numbers["scale"], 0.0), numbers=dict(zip(features, values, strict=True))
    )
    full = with_every_term(model, features, lambda name, _: number(name))
    tables = [*CLOCK, "regime", *(f"feature_{place}" for place in range(len(features)))]
    effects = [(name, Effect(*_looked_up(name))) for name in tables]
    season = dict(zip(SEASON, _looked_up("season"), strict=True))
    state = Named(lambda name: number(f"state {name}"), **season)

    def quantiles(model: Conditional) -> Grid:
        bounds = number("outcome_floor"), number("outcome_cap")
        return formula.distribution(SQL, model, row, state, effects, *bounds).quantiles

    grid = quantiles(replace(full, odds=None))
    if with_zeros:
        grid = SQL.each(lambda *both: SQL.where(flag("has zeros"), *both), quantiles(full), grid)
    given = [it for name, it in numbers.items() if name != "scale"]
    valid = [~SQL.missing(row.centre), is_whole_set, _is_scale(numbers["scale"])]
    valid += [*map(_is_finite, given), ~(flag("reads clock") & Expression("tb_bad_time"))]
    lacking = [flag("reads clock") & SQL.missing(Expression("tb_clock"))]
    lacking += [flag("reads regime") & SQL.missing(Expression("tb_at_regime_0"))]
    for place, value in enumerate(values):
        is_bad = Expression(f"tb_bad_feature_{place}") | ~_is_finite(value)
        valid += [~(flag(f"reads number {place}") & is_bad)]
        lacking += [flag(f"reads number {place}") & SQL.missing(value)]
        effect = Expression(f"tb_at_feature_{place}_0")
        lacking += [flag(f"reads category {place}") & SQL.missing(effect)]
    lower, upper = (interpolate(grid, level) for level in levels)
    return Placed(lower, upper, reduce(and_, valid), reduce(or_, lacking), LEVELS, grid)


def _looked_up(table: str) -> list[Expression]:
    return [Expression("coalesce({}, 0)", Expression(f"tb_at_{table}_{it}")) for it in range(3)]


def _raw_row(numbers: Numbers, coverage: float) -> tuple[Row, Value]:
    """Carry a row's raw quantiles to the grid, and say whether it has all of them or none."""
    prediction, band = numbers["prediction"], (numbers["lower"], numbers["upper"])
    quantiles = {level: it for level, it in numbers.items() if isinstance(level, float)}
    has_all = ~SQL.missing(sum(quantiles.values())) if quantiles else Expression("false")
    has_none = reduce(and_, map(SQL.missing, quantiles.values()), Expression("true"))
    has_band, has_point = ~SQL.missing(band[0] + band[1]), ~SQL.missing(prediction)
    raw: Grid = [nan] * len(LEVELS)
    tried = set()
    # From the fewest inputs to the most, so that the last case that holds is the row's own.
    for with_all, with_band, with_point in product((False, True), repeat=3):
        points = raw_points(quantiles if with_all else {}, band if with_band else None, coverage)
        case = (with_all and bool(quantiles), frozenset(points), with_point and 0.5 not in points)
        grid = raw_grid(SQL, points, prediction if with_point else None)
        if grid is not None and case not in tried:
            tried.add(case)
            needs = zip(
                (has_all, has_band, has_point), (with_all, with_band, with_point), strict=True
            )
            holds = reduce(and_, (has for has, needed in needs if needed))
            raw = [SQL.where(holds, own, other) for own, other in zip(grid, raw, strict=True)]
    row = Row(either(SQL, prediction, raw[MIDDLE]), raw, ~SQL.missing(raw[MIDDLE]))
    return row, has_all | has_none


def _is_finite(value: Value) -> Value:
    return Expression("coalesce({}, true)", SQL.abs(value) < LARGEST)


def _is_scale(scale: Value) -> Value:
    return _is_finite(scale) & ~(either(SQL, scale, 0.0) < 0)
