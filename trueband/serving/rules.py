"""From an artifact to the rule for one kind of row: its stream, level, symbol and group."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from trueband.errors import InputError
from trueband.registry.document import Document, check_format
from trueband.registry.times import seconds
from trueband.settings.horizon import horizon_name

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

    def __init__(self, document: Document) -> None:
        check_format(document, "The artifact")
        self.document = document
        self.version: int | None = document.get("version")
        self.name = f"version {self.version}" if self.version else "this calibration"
        self.stale_after = min(_stale_after(stream) for stream in document["streams"])
        # Keyed by the symbol alone where a call gives nothing else, which is the common case.
        self.kept: dict[object, Rule] = {}

    def find(self, symbol: Any, regime: Any, model: Any, horizon: Any, coverage: Any) -> Rule:
        """The rule for a row. None means that the row does not give that field."""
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

    def stream(self, model: Any, horizon: Any) -> Document:
        """The one stream that matches. A model never borrows another's offsets."""
        model, horizon = text(model, "model"), text(horizon, "horizon")
        horizon = horizon and horizon_name(horizon)
        streams: list[Document] = self.document["streams"]
        found = [
            it
            for it in streams
            if model in (None, it["model"]) and horizon in (None, it["horizon"])
        ]
        if len(found) == 1:
            return found[0]
        known = ", ".join(f"{it['model']}/{it['horizon']}" for it in (found or streams)[:20])
        if found:
            fields = [it for it in ("model", "horizon") if len({each[it] for each in found}) > 1]
            raise InputError(
                f"Give `{'` and `'.join(fields)}`: {self.name} has several streams ({known})."
            )
        asked = {"model": model, "horizon": horizon}
        wanted = " and ".join(f"`{name}` {it!r}" for name, it in asked.items() if it is not None)
        raise InputError(f"No stream has {wanted}: {self.name} has {known}.")

    def level(self, stream: Document, coverage: float | None) -> Document:
        """The stream's offsets for a coverage. The first level is the default."""
        levels: list[Document] = stream["fit"]["levels"]
        for level in levels:
            if coverage is None or abs(level["coverage"] - coverage) < 1e-9:
                return level
        known = ", ".join(f"{level['coverage']:g}" for level in levels)
        raise InputError(f"`coverage` {coverage:g} was not calibrated: {self.name} has {known}.")

    def build(
        self, stream: Document, coverage: float | None, symbol: str | None, regime: str | None
    ) -> Rule:
        """Work a rule out. A symbol of None stands for any that the stream has not seen."""
        fit, level = stream["fit"], self.level(stream, coverage)
        state = fit["symbols"].get(symbol, fit["unseen"])
        groups = level["groups"]
        classes = fit.get("classes") or []
        if fit["group_by"] == "class":
            names = classes
        else:
            regime = state.get("regime") if regime is None else regime
            names = [{"symbol": symbol, "regime": regime}.get(fit["group_by"])]
        chosen = [groups.get(name, level["pooled"]) for name in names]
        pooled = fit["group_by"] is not None and any(name not in groups for name in names)
        limits = chosen if fit["group_by"] == "class" else chosen * len(classes)
        widening = None if classes else self.document.get("widening")
        return Rule(
            version=self.version,
            anchor=fit["anchor"],
            spread_from=fit["spread"],
            scale=state["scale"],
            spread=state["spread"],
            spread_weight=fit["spread_weight"],
            floor=fit["floor"],
            unit=max(state["scale"] + fit["spread_weight"] * state["spread"], fit["floor"]),
            lower=chosen[0]["lower"],
            upper=chosen[0]["upper"],
            fallback=pooled or symbol not in fit["symbols"],
            saturated=any(offsets["saturated"] for offsets in chosen),
            threshold=(level.get("confidence") or {}).get("threshold"),
            stale_after=_stale_after(stream),
            widen_until=seconds(widening["until"]) if widening else -math.inf,
            widen_by=widening["factor"] if widening else 1.0,
            class_score=fit.get("class_score"),
            class_limits={name: it["upper"] for name, it in zip(classes, limits, strict=True)},
        )


def implied_symbol(stream: Document) -> str:
    """The symbol of a row that names none."""
    symbols: dict[str, Document] = stream["fit"]["symbols"]
    return next(iter(symbols)) if len(symbols) == 1 else "series"


def _stale_after(stream: Document) -> float:
    return seconds(stream["stale_after"]) if stream.get("stale_after") else math.inf


def text(value: Any, field: str) -> str | None:
    """A name as artifacts spell it: 7203 and 7203.0 are "7203"; NaN and "" are not given."""
    if value is None or isinstance(value, str):
        return value or None
    if not hasattr(value, "__float__"):
        raise InputError(f"`{field}` is {value!r}, which is not text.")
    return None if value != value else str(value).removesuffix(".0")


def number(value: Any, field: str) -> float:
    """A finite float, or an error that names the field."""
    if value is None:
        raise InputError(f"`{field}` is missing.")
    try:
        if not isinstance(value, bool) and math.isfinite(value):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"`{field}` is {value!r:.40}, which is not a finite number.")


def optional(value: Any, field: str) -> float | None:
    """A number that a row may leave out, as None or as NaN."""
    absent = value is None or (isinstance(value, float) and math.isnan(value))
    return None if absent else number(value, field)
