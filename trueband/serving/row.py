"""The quantiles of one forecast, in floats. `trueband.serving.tables` does the same on arrays."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from math import inf, isnan, nan
from typing import Any, NamedTuple

from trueband.artifact.features import category_name, feature_number
from trueband.artifact.grid import LEVELS
from trueband.artifact.lead import target_clock
from trueband.artifact.ops import SCALARS
from trueband.artifact.rule import unit
from trueband.artifact.terms import MIDDLE, Row, raw_grid, raw_points
from trueband.errors import InputError
from trueband.serving import fields
from trueband.serving.compiled import Formula
from trueband.serving.fields import number, optional, optional_scale
from trueband.serving.quantiles import band_levels, from_offsets, reads_raw, starts
from trueband.serving.rules import Rule, quantile_record

GIVES_SETS = "This stream gives sets, not bands: it needs `probabilities`."


class Forecast(NamedTuple):
    """The fields of one request. None stands for a number that it does not give."""

    prediction: float | None
    lower: float | None
    upper: float | None
    quantiles: Mapping[float, float]
    features: Mapping[str, Any]


class Quantiles(NamedTuple):
    """A forecast's quantiles at some levels, before they are widened, bounded and rounded."""

    levels: tuple[float, ...]
    values: Sequence[float]
    centre: float
    fallback: bool


def read_forecast(
    rule: Rule, prediction: Any, lower: Any, upper: Any, quantiles: Any, features: Any
) -> Forecast:
    """Check a request, and fill its point and its band from its quantiles as a log's are."""
    if rule.anchor == "classes":
        raise InputError(GIVES_SETS)
    prediction, fit = optional(prediction, "prediction"), rule.stream.fit
    lower, upper = optional(lower, "lower"), optional(upper, "upper")
    raw = {} if quantiles is None else fields.raw_quantiles(quantiles)
    if raw:
        if prediction is not None and not uses_quantiles(rule):
            raise InputError(
                f"Stream {rule.stream.name} was calibrated without raw quantiles, so it cannot use "
                "`quantiles`. Leave them out, or log them and run again."
            )
        prediction = raw.get(0.5) if prediction is None else prediction
        if lower is upper is None and (levels := band_levels(fit)):
            lower, upper = map(raw.get, levels)
    known = {} if features is None else fields.known_features(features, rule.features)
    return Forecast(prediction, lower, upper, raw, known)


def uses_quantiles(rule: Rule) -> bool:
    """Whether a forecast's raw quantiles can move its distribution."""
    if model := rule.stream.fit.conditional:
        return reads_raw(model)
    return not {"prediction", "midpoint"}.issuperset(quantile_record(rule.stream).starts)


def conditional_quantiles(
    rule: Rule, formula: Formula, forecast: Forecast, scale: Any, time: Any, target_time: Any
) -> Quantiles:
    """Evaluate the default method's formula on one forecast."""
    prediction, lower, upper, quantiles, features = forecast
    model, raw = formula.model, None
    if quantiles or lower is not None or upper is not None:
        band = None if lower is None or upper is None else (lower, upper)
        raw = raw_grid(SCALARS, raw_points(quantiles, band, model.band_coverage), prediction)
    if prediction is None:
        if raw is None:
            raise InputError(
                "`prediction` is missing. Give it, or `lower` and `upper`, or two `quantiles`."
            )
        prediction = raw[MIDDLE]
    numbers = {name: _feature_number(features.get(name), name) for name in model.numbers}
    names = {name: category_name(features.get(name)) for name in model.categories}
    clock = _clock(rule, time, target_time) if model.reads_clock else None
    fallback = (
        rule.fallback
        or (clock is None and model.reads_clock)
        or any(map(isnan, numbers.values()))
        or any(value not in model.categories[name] for name, value in names.items())
    )
    row = Row(prediction, raw, raw is not None, optional_scale(scale) or 0.0, numbers)
    state, effects = model.state(rule.symbol, clock), model.effects(clock, rule.regime, names)
    try:
        found = formula.quantiles(row, state, effects, *rule.limits[:2])
    except (ArithmeticError, ValueError):
        raise InputError(fields.OVERFLOW) from None
    return _checked(Quantiles(LEVELS, found, prediction, fallback))


def _clock(rule: Rule, time: Any, target_time: Any) -> datetime | None:
    times = fields.clock_reading(time, "time"), fields.clock_reading(target_time, "target_time")
    try:
        return target_clock(*times, rule.stream.fit.lead)
    except (OverflowError, ValueError):
        raise InputError(f"`time` is {time}, so the forecast is for no year up to 9999.") from None


def _feature_number(value: Any, name: str) -> float:
    if (found := feature_number(value)) is None:
        raise InputError(f"`features` has {value!r:.40} for {name!r}, which is no finite number.")
    return found


def offset_quantiles(rule: Rule, forecast: Forecast, scale: Any) -> Quantiles:
    """Place the quantiles of any method that serves offsets."""
    record, (prediction, lower, upper, quantiles, _) = quantile_record(rule.stream), forecast
    if rule.anchor == "prediction":
        number(prediction, "prediction")
    else:
        raw_anchors(rule, lower, upper)
    low, high = (nan, nan) if lower is None or upper is None else sorted((lower, upper))
    middle = (low + high) / 2
    numbers: dict[Any, float] = {"lower": low, "upper": high, "midpoint": middle}
    numbers["prediction"] = nan if prediction is None else prediction
    numbers |= quantiles
    offsets = record.groups.get(rule.group or "", record.pooled)
    values = from_offsets(SCALARS, record, numbers, row_unit(rule, lower, upper, scale), offsets)
    fallback = rule.fallback or any(map(isnan, starts(record, numbers)))
    centre = middle if prediction is None else prediction
    return _checked(Quantiles(record.levels, values, centre, fallback))


def _checked(quantiles: Quantiles) -> Quantiles:
    if not sum(map(abs, quantiles.values)) < inf:
        raise InputError(fields.OVERFLOW)
    return quantiles


def raw_anchors(rule: Rule, lower: float | None, upper: float | None) -> tuple[float, float]:
    """Return what the two offsets start from, where that is the raw band or its middle."""
    if rule.anchor == "classes":
        raise InputError(GIVES_SETS)
    low, high = sorted((number(lower, "lower"), number(upper, "upper")))
    return (low, high) if rule.anchor == "band" else ((low + high) / 2,) * 2


def row_unit(rule: Rule, lower: float | None, upper: float | None, scale: float | None) -> float:
    """Return the unit of a row's offsets, from its own spread where it has one."""
    spread = None
    if rule.spread_from == "scale":
        spread = optional_scale(scale)
    elif rule.spread_from == "band":
        lower, upper = optional(lower, "lower"), optional(upper, "upper")
        spread = None if lower is None or upper is None else abs(upper - lower) / 2
    if spread is None:
        return rule.unit
    return unit(rule.scale, spread, rule.spread_weight, rule.floor)


def beyond(numbers: Iterable[Any], limit: float) -> bool:
    """Whether any of a row's numbers is out of range."""
    try:
        return any(value is not None and abs(value) > limit for value in numbers)
    except TypeError:  # a bound that the band is made from has been checked by now
        return False
