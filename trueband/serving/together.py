"""Serves totals and paths: the forecasts' own distributions, joined by past errors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from math import isfinite
from typing import Any

import numpy as np

from trueband.artifact.aliases import resolve
from trueband.artifact.record import StreamRecord
from trueband.errors import InputError, StoreError
from trueband.horizon import by_length, horizon_name
from trueband.inputs.names import listed
from trueband.joint.errors import PastErrors
from trueband.joint.outcomes import SUM_LEVELS, Marginal, band_coverage, weighted_sum
from trueband.joint.scenarios import FEW, Copula
from trueband.serving import members
from trueband.serving.answers import Distribution, PathBands
from trueband.serving.fields import OVERFLOW, clock_reading, fraction, text
from trueband.serving.members import WEIGHT, Arguments
from trueband.serving.rules import Rule, Rules

Distribute = Callable[..., Distribution]
_FLAGS = ("fallback", "stale", "saturated", "widened", "out_of_range", "provisional")


def total(
    rules: Rules,
    distribute: Distribute,
    given: Any,
    weights: Any,
    stream: Arguments,
    reading: Mapping[str, Any],
) -> Distribution:
    """Answer `Calibration.total`. `members.read_members` says what the last two are."""
    column = weights if isinstance(weights, str) else WEIGHT
    read = members.read_members(rules, given, column, stream, reading)
    if not (forecasts := read.forecasts):
        raise InputError("`forecasts` is empty. A total needs at least one.")
    found, parts = _distributions(rules, distribute, forecasts)
    _refuse_strangers(rules, found)
    weights = members.read_weights(weights, read, [str(rule.symbol) for rule in found], rules)
    if weights == [1.0]:
        return parts[0]
    copula = _copula(rules, [rule.stream for rule in found])
    _refuse_other_dates(forecasts, copula.errors.period)
    held = [place for place, weight in enumerate(weights) if weight] or [0]
    marginals = [
        Marginal((str(rule.symbol), rule.stream.horizon), it._levels, it._values, it._limits)
        for rule, it in ((found[place], parts[place]) for place in held)
    ]
    parts, weights = [parts[it] for it in held], [weights[it] for it in held]
    with np.errstate(all="ignore"):
        values, limits, scenarios = weighted_sum(copula, marginals, weights)
    if not isfinite(sum(values)):
        raise InputError(f"{OVERFLOW} Or one of `weights` is.")
    flags = {flag: any(getattr(it, flag) for it in parts) for flag in _FLAGS}
    flags["fallback"] |= scenarios.borrowed
    flags["provisional"] |= scenarios.dates < FEW
    return Distribution(
        version=rules.version,
        **flags,
        _levels=SUM_LEVELS,
        _values=values,
        _limits=limits,
        _centre=sum(weight * it._centre for weight, it in zip(weights, parts, strict=True)),
        _thresholds=dict.fromkeys(parts[0]._thresholds),
        _rows=min(scenarios.dates, *(it._rows for it in parts)),
    )


def path(
    rules: Rules,
    distribute: Distribute,
    common: Arguments,
    numbers: Arguments,
    others: Arguments,
    horizons: Any,
    coverage: float | None,
) -> PathBands:
    """Answer `Calibration.path`.

    Args:
        common: What all horizons share.
        numbers: The arguments with a number for each horizon.
        others: `quantiles`, `features`, `regime` and `target_time`.
    """
    names = _horizons(rules, common["model"], horizons, numbers)
    own = {name: members.along(it, name, names) for name, it in numbers.items()}
    own["prediction"] = own.pop("predictions")
    own |= {
        "quantiles": members.mappings_along(others["quantiles"], "quantiles", names),
        "features": members.mappings_along(others["features"], "features", names, shared=True),
        "regime": members.along(others["regime"], "regime", names, shared=True),
        "target_time": members.along(others["target_time"], "target_time", names),
        "horizon": names,
    }
    order = sorted(range(len(names)), key=lambda place: by_length(names[place]))
    forecasts = [common | {name: it[place] for name, it in own.items()} for place in order]
    return path_of(rules, distribute, forecasts, coverage)


def path_of(
    rules: Rules, distribute: Distribute, forecasts: Sequence[Arguments], coverage: float | None
) -> PathBands:
    """Band one symbol's forecasts so that all hold together. They keep their order."""
    found, parts = _distributions(rules, distribute, forecasts)
    coverage = found[0].coverage if coverage is None else fraction(coverage, "coverage")
    horizons = tuple(rule.stream.horizon for rule in found)
    if repeated := [it for place, it in enumerate(horizons) if it in horizons[:place]]:
        raise InputError(f"The path has the horizon {repeated[0]} twice. Give each once.")
    copula = _copula(rules, [rule.stream for rule in found])
    _refuse_other_dates(forecasts, copula.errors.period)
    each, scenarios = band_coverage(
        copula, [(str(found[0].symbol), it) for it in horizons], coverage
    )
    bands = [
        replace(
            it,
            fallback=it.fallback or scenarios.borrowed,
            provisional=it.provisional or scenarios.dates < FEW,
        ).band(each)
        for it in parts
    ]
    return PathBands(bands, horizons, coverage, each)


def _distributions(
    rules: Rules, distribute: Distribute, forecasts: Sequence[Arguments]
) -> tuple[list[Rule], list[Distribution]]:
    found, parts = [], []
    for place, own in enumerate(forecasts):
        try:
            found.append(members.rule_of(rules, own))
            parts.append(distribute(**own))
        except InputError as error:
            named = ", ".join(f"{it} {own[it]}" for it in ("symbol", "horizon") if own.get(it))
            raise InputError(
                f"{error} See forecast {place + 1}{f' ({named})' if named else ''}."
            ) from None
    return found, parts


def _refuse_strangers(rules: Rules, found: Sequence[Rule]) -> None:
    """A total has no pooled stand-in for how a symbol moves with the others."""
    models = list(dict.fromkeys(rule.stream.model for rule in found))
    if len(models) > 1:
        raise InputError(f"The forecasts are of the models {listed(models)}. A total is of one.")
    streams = [it for it in rules.artifact.streams if it.model == models[0]]
    unknown = {
        str(rule.symbol): None
        for rule in found
        if rule.fallback and not any(rule.symbol in it.fit.symbols for it in streams)
    }
    if unknown:
        raise InputError(
            f"The total has the unknown symbol{'s' * (len(unknown) > 1)} {listed(list(unknown))}: "
            f"{rules.name} has no history to show how that moves with the others. Correct the "
            "name, or leave it out until its outcomes have been logged."
        )


def _refuse_other_dates(forecasts: Sequence[Arguments], period: int) -> None:
    given = (own.get("time") for own in forecasts)
    times = [it.replace(tzinfo=None) for time in given if (it := clock_reading(time, "time"))]
    if times and max(times) - min(times) >= timedelta(seconds=period):
        raise InputError(
            f"The forecasts were issued from {min(times)} to {max(times)}. A total or a path is of "
            "one date of issue. `time` is when a forecast was made, not what it is for."
        )


def _horizons(rules: Rules, model: Any, given: Any, numbers: Arguments) -> list[str]:
    """Find the horizons that a path's values are for: those named, or else all of the model's."""
    model = resolve(rules.artifact, text(model, "model"))
    streams = [it for it in rules.artifact.streams if model in (None, it.model)]
    if not streams:
        rules.stream(model, None)  # which says what there is
    known = sorted({it.horizon for it in streams}, key=by_length)
    if given is None:
        labels = (members.named_horizons(it, known) for it in numbers.values())
        return next(filter(None, labels), known)
    if isinstance(given, str) or not hasattr(given, "__len__") or not len(given):
        raise InputError(f"`horizons` is {given!r:.40}. Give a list, such as [1, 2, 3].")
    return [horizon_name(it, nowcast=True) for it in given]


def _copula(rules: Rules, streams: Sequence[StreamRecord]) -> Copula:
    """Read the model's past errors, the first time that they are needed."""
    digest = max(streams, key=lambda stream: stream.as_of).fit.errors
    if digest is None:
        raise InputError(
            f"Model {streams[0].model} has no past errors in {rules.name}, as in any version from "
            "trueband 0.1. Totals and paths need them. The next `trueband run` publishes them, and "
            "bands are served meanwhile."
        )
    if digest not in rules.copulas:
        if (data := rules.artifact.file(digest)) is None:
            raise StoreError(
                f"Totals and paths need the file errors/{digest}.bin beside {rules.name}, and it "
                "is missing or altered. Bands do not. Copy it from a backup, or `trueband run` "
                "writes it again. A version must be opened with `trueband.load` to find it."
            )
        rules.copulas[digest] = Copula(PastErrors.from_bytes(data))
    copula: Copula = rules.copulas[digest]
    return copula
