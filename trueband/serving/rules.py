"""Finds the rule for one kind of row in an artifact: its stream, level, symbol and group."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from trueband.artifact.codec import Json
from trueband.artifact.hashing import check_format
from trueband.artifact.record import Artifact, Fit, Level, StreamRecord
from trueband.artifact.rule import unit
from trueband.errors import InputError
from trueband.registry.times import seconds
from trueband.settings.horizon import horizon_name

SUM_TOLERANCE = 0.02 + 1e-9  # of a row's probabilities, from 1
_MAX_KEPT = 100_000
_MAX_KEPT_LENGTH = 300


@dataclass(frozen=True, slots=True)
class Rule:
    """All that a band needs besides the row's own numbers. Times are seconds since 1970."""

    version: int | None
    anchor: str
    spread_from: str | None
    scale: float
    spread: float
    spread_weight: float
    floor: float
    unit: float  # for a row that gives no spread of its own
    lower: float
    upper: float
    limit: float  # a forecast further from zero is out of range
    fallback: bool
    saturated: bool
    threshold: float | None
    stale_after: float
    widen_until: float
    widen_by: float
    class_score: str | None
    class_limits: dict[str, float]


class Rules:
    """The rules of one artifact, each worked out when first asked for."""

    def __init__(self, artifact: Artifact) -> None:
        check_format(artifact.format, "The artifact")
        self.artifact, self.version = artifact, artifact.version
        self.name = f"version {self.version}" if self.version else "this calibration"
        self.stale_after = min(seconds(stream.stale_after) for stream in artifact.streams)
        # Keyed by the symbol alone where a call gives nothing else, which is the common case.
        self.kept: dict[object, Rule] = {}

    @cached_property
    def document(self) -> Json:
        return self.artifact.to_json()

    def find(self, symbol: Any, regime: Any, model: Any, horizon: Any, coverage: Any) -> Rule:
        """Find the rule for a row. None means that the row does not give that field."""
        alone = regime is model is horizon is coverage is None
        key = symbol if alone else (symbol, regime, model, horizon, coverage)
        with suppress(KeyError, TypeError):
            return self.kept[key]
        stream = self.stream(model, horizon)
        symbol, regime = text(symbol, "symbol") or implied_symbol(stream), text(regime, "regime")
        coverage = None if coverage is None else number(coverage, "coverage")
        rule = self.build(stream, coverage, symbol, regime)
        if len(self.kept) >= _MAX_KEPT:  # callers can invent symbols without end
            self.kept.clear()
        if len(repr(key)) <= _MAX_KEPT_LENGTH:
            with suppress(TypeError):
                self.kept[key] = rule
        return rule

    def stream(self, model: Any, horizon: Any) -> StreamRecord:
        """Find the one stream that matches. A model never borrows another's offsets."""
        model, horizon = text(model, "model"), text(horizon, "horizon")
        streams = self.artifact.streams
        if horizon is not None and not any(it.horizon == horizon for it in streams):
            horizon = horizon_name(horizon, nowcast=True)
        found = [
            it for it in streams if model in (None, it.model) and horizon in (None, it.horizon)
        ]
        if len(found) == 1:
            return found[0]
        known = ", ".join(it.name for it in (found or streams)[:20])
        if found:
            fields = differing_fields(found)
            raise InputError(
                f"Give `{'` and `'.join(fields)}`: {self.name} has several streams ({known})."
            )
        asked = {"model": model, "horizon": horizon}
        wanted = " and ".join(f"`{name}` {it!r}" for name, it in asked.items() if it is not None)
        raise InputError(f"No stream has {wanted}: {self.name} has {known}.")

    def level(self, stream: StreamRecord, coverage: float | None) -> Level:
        """Find the stream's offsets for a coverage. The first level is the default."""
        for level in stream.fit.levels:
            if coverage is None or abs(level.coverage - coverage) < 1e-9:
                return level
        known = ", ".join(f"{level.coverage:g}" for level in stream.fit.levels)
        raise InputError(f"`coverage` {coverage:g} was not calibrated: {self.name} has {known}.")

    def build(
        self, stream: StreamRecord, coverage: float | None, symbol: str | None, regime: str | None
    ) -> Rule:
        """Work a rule out. A symbol of None stands for any that the stream has not seen."""
        fit, level = stream.fit, self.level(stream, coverage)
        seen = symbol if symbol in fit.symbols else None
        state = fit.unseen if seen is None else fit.symbols[seen]
        classes = fit.classes or ()
        regime = state.regime if regime is None else regime
        by_group = {"class": classes, "symbol": [symbol], "regime": [regime]}
        names = by_group[fit.group_by] if fit.group_by else [None]
        own = [None if name is None else level.groups.get(name) for name in names]
        chosen = [offsets or level.pooled for offsets in own]
        limits = chosen if fit.group_by == "class" else chosen * len(classes)
        widening = None if classes else self.artifact.widening
        return Rule(
            version=self.version,
            anchor=fit.anchor,
            spread_from=fit.spread,
            scale=state.scale,
            spread=state.spread,
            spread_weight=fit.spread_weight,
            floor=fit.floor,
            unit=unit(state.scale, state.spread, fit.spread_weight, fit.floor),
            lower=chosen[0].lower,
            upper=chosen[0].upper,
            limit=_limit(fit, seen),
            fallback=seen is None or (fit.group_by is not None and not all(own)),
            saturated=any(offsets.saturated for offsets in chosen),
            threshold=level.confidence.threshold if level.confidence else None,
            stale_after=seconds(stream.stale_after),
            widen_until=seconds(widening.until) if widening else -math.inf,
            widen_by=widening.factor if widening else 1.0,
            class_score=fit.class_score,
            class_limits={name: it.upper for name, it in zip(classes, limits, strict=True)},
        )


def _limit(fit: Fit, symbol: str | None) -> float:
    expected = fit.expected_range
    limit = expected.symbols.get(symbol or "", expected.others) if expected else None
    return math.inf if limit is None else limit


def differing_fields(streams: Sequence[StreamRecord]) -> list[str]:
    """List which of "model" and "horizon" a row needs to pick one of these streams."""
    return [name for name in ("model", "horizon") if len({getattr(it, name) for it in streams}) > 1]


def implied_symbol(stream: StreamRecord) -> str:
    """Return the symbol of a row that names none."""
    symbols = stream.fit.symbols
    return next(iter(symbols)) if len(symbols) == 1 else "series"


def text(value: Any, field: str) -> str | None:
    """Spell a name as artifacts do: 7203 and 7203.0 are "7203"; NaN and "" are not given."""
    if value is None or isinstance(value, str):
        return value or None
    if not hasattr(value, "__float__"):
        raise InputError(f"`{field}` is {value!r}, which is not text.")
    return None if value != value else str(value).removesuffix(".0")


def number(value: Any, field: str) -> float:
    """Return a finite float, or raise an error that names the field."""
    if value is None:
        raise InputError(f"`{field}` is missing.")
    try:
        if not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"`{field}` is {value!r:.40}, which is not a finite number.")


def optional(value: Any, field: str) -> float | None:
    """Read a number that a row may leave out, as None or as NaN."""
    absent = value is None or (isinstance(value, float) and math.isnan(value))
    return None if absent else number(value, field)
