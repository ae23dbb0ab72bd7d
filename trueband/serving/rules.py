"""Finds the rule for one kind of row in an artifact: its stream, level, symbol and group."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from trueband.artifact.aliases import resolve
from trueband.artifact.codec import Json
from trueband.artifact.conditional import Conditional
from trueband.artifact.grid import tails
from trueband.artifact.hashing import check_format
from trueband.artifact.record import Artifact, Fit, Level, QuantileOffsets, StreamRecord
from trueband.artifact.rule import unit
from trueband.errors import InputError
from trueband.horizon import horizon_name
from trueband.registry.times import seconds
from trueband.serving.compiled import Formula, Shortcut
from trueband.serving.fields import fraction, number, text

SUM_TOLERANCE = 0.02 + 1e-9  # of a row's probabilities, from 1
_YOUNG = 0.5  # the `youth` of a series with 10 outcomes
_MAX_KEPT = 100_000
_MAX_KEPT_LENGTH = 300


@dataclass(slots=True)
class Rule:
    """All that a band needs besides the row's own numbers. Times are seconds since 1970."""

    version: int | None
    stream: StreamRecord
    symbol: str | None
    regime: str | None
    group: str | None  # None where the offsets are pooled
    features: Sequence[str]
    formula: Formula | None  # of a conditional fit
    coverage: float
    tails: tuple[float, float]
    limits: tuple[float, float, bool]  # the outcome's floor and cap, and whether it is whole
    anchor: str  # "model" for a conditional fit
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
    provisional: bool
    threshold: float | None
    stale_after: float
    widen_until: float
    widen_by: float
    class_score: str | None
    class_limits: dict[str, float]
    shortcut: Shortcut | Literal[False] | None = None  # None until it is asked for

    def find_shortcut(self) -> Shortcut | Literal[False]:
        """Return the quick way to this rule's bands, if its formula has one."""
        if self.shortcut is None and self.formula:
            made = self.formula.shortcut(self.symbol, self.regime, self.tails, self.limits)
            self.shortcut = made or False
        return self.shortcut or False


class Rules:
    """The rules of one artifact, each worked out when first asked for."""

    def __init__(self, artifact: Artifact) -> None:
        check_format(artifact.format, "The artifact")
        self.artifact, self.version = artifact, artifact.version
        self.name = f"version {self.version}" if self.version else "this calibration"
        self.stale_after = min(seconds(stream.stale_after) for stream in artifact.streams)
        self._formulas = {
            it.name: Formula(it.fit.conditional) for it in artifact.streams if it.fit.conditional
        }
        # Keyed by the symbol alone where a call gives nothing else, which is the common case.
        self.kept: dict[object, Rule] = {}
        self.copulas: dict[str, Any] = {}  # of `trueband.serving.together`, by their files' hashes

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
        model, horizon = resolve(self.artifact, text(model, "model")), text(horizon, "horizon")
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
                + " An alias `champion` would serve requests that name no model."
                * ("model" in fields)
            )
        asked = {"model": model, "horizon": horizon}
        wanted = " and ".join(f"`{name}` {it!r}" for name, it in asked.items() if it is not None)
        raise InputError(f"No stream has {wanted}: {self.name} has {known}.")

    def level(self, stream: StreamRecord, coverage: float | None) -> Level:
        """Find the stream's offsets for a coverage. A conditional fit serves any coverage."""
        for level in stream.fit.levels:
            if coverage is None or abs(level.coverage - coverage) < 1e-9:
                return level
        if stream.fit.conditional:
            return Level(coverage=fraction(coverage, "coverage"))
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
        model = fit.conditional
        regime = state.regime if regime is None and not model else regime
        by_group = {"class": classes, "symbol": [symbol], "regime": [regime]}
        names = by_group[fit.group_by] if fit.group_by else [None]
        own = [None if name is None else level.groups.get(name) for name in names]
        chosen = [offsets or level.pooled for offsets in own]
        limits = chosen if fit.group_by == "class" else chosen * len(classes)
        widening = None if classes else self.artifact.widening_of(stream.model)
        pooled = fit.group_by is not None and not all(own)
        if model:
            pooled = bool(model.regimes) and regime not in model.regimes
        return Rule(
            version=self.version,
            stream=stream,
            symbol=symbol,
            regime=regime,
            group=names[0] if own[0] else None,
            features=self.artifact.config.get("features", ()),
            formula=self._formulas.get(stream.name),
            coverage=level.coverage,
            tails=tails(level.coverage),
            limits=fit.bounds.limits,
            anchor="model" if model else fit.anchor,
            spread_from=fit.spread,
            scale=state.scale,
            spread=state.spread,
            spread_weight=fit.spread_weight,
            floor=fit.floor,
            unit=unit(state.scale, state.spread, fit.spread_weight, fit.floor),
            lower=chosen[0].lower,
            upper=chosen[0].upper,
            limit=_limit(fit, seen),
            fallback=seen is None or pooled,
            saturated=any(offsets.saturated for offsets in chosen),
            provisional=fit.provisional or (model is not None and _is_young(model, symbol)),
            threshold=level.confidence.threshold if level.confidence else None,
            stale_after=-math.inf if symbol in fit.stale_symbols else seconds(stream.stale_after),
            widen_until=seconds(widening.until) if widening else -math.inf,
            widen_by=widening.factor if widening else 1.0,
            class_score=fit.class_score,
            class_limits={name: it.upper for name, it in zip(classes, limits, strict=True)},
        )


def quantile_record(stream: StreamRecord) -> QuantileOffsets:
    """Return a stream's offsets for quantiles, or say why it has none."""
    if stream.fit.anchor == "classes":
        raise InputError(f"Stream {stream.name} gives sets, so it has no quantiles.")
    if stream.fit.quantiles is None:
        raise InputError(
            f"Stream {stream.name} has bands but no distribution, as in any version of format 1. "
            "The next `trueband run` publishes one. Until then, ask for bands, and give no "
            "`quantiles`."
        )
    return stream.fit.quantiles


def _is_young(model: Conditional, symbol: str | None) -> bool:
    state = model.state(symbol, None)
    return not state["unit"] or state.get("youth", 0.0) > _YOUNG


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
