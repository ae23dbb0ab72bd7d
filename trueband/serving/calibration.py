"""Bands and sets from one artifact. Single rows need the standard library alone."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from math import inf, isfinite
from typing import TYPE_CHECKING, Any, NamedTuple

from trueband.errors import InputError
from trueband.registry.document import Document
from trueband.serving.rules import Rule, Rules, number, optional, text

if TYPE_CHECKING:
    import pandas as pd

SUM_TOLERANCE = 0.02 + 1e-9
_new = tuple.__new__  # a third of the time of Band(...)


class Band(NamedTuple):
    """One calibrated band. docs/serving.md explains the flags."""

    lower: float
    upper: float
    version: int | None
    fallback: bool
    stale: bool
    collapsed: bool
    saturated: bool
    widened: bool
    confidence: float
    selected: bool | None


class ClassSet(NamedTuple):
    """The classes that cannot be ruled out at the coverage. There may be none."""

    classes: tuple[str, ...]
    version: int | None
    fallback: bool
    stale: bool
    saturated: bool


class Calibration:
    """A published version or an unpublished candidate, ready to serve.

    `notice` says why, when the reader had to settle for an older version than the live one.
    """

    def __init__(self, document: Document, clock: Callable[[], float] = time.time) -> None:
        self._rules = Rules(document)
        self._clock = clock
        self.notice: str | None = None

    def __repr__(self) -> str:
        streams = ", ".join(f"{it['model']}/{it['horizon']}" for it in self.document["streams"])
        return f"<Calibration version={self.version} as_of={self.document['as_of']} {streams}>"

    @property
    def document(self) -> Document:
        return self._rules.document

    @property
    def version(self) -> int | None:
        return self._rules.version

    @property
    def stale(self) -> bool:
        """Whether any stream is past the time by which it should have been replaced."""
        return self._clock() > self._rules.stale_after

    def band(
        self,
        symbol: str | int | None = None,
        prediction: float | None = None,
        lower: float | None = None,
        upper: float | None = None,
        scale: float | None = None,
        regime: str | int | None = None,
        model: str | None = None,
        horizon: str | int | None = None,
        coverage: float | None = None,
    ) -> Band:
        """The band for one forecast. `trueband.serving.tables` has the same steps on arrays."""
        # This runs once a request, so the common case makes no Python call.
        alone = regime is model is horizon is coverage is None
        try:
            rule = self._rules.kept[symbol if alone else (symbol, regime, model, horizon, coverage)]
        except (KeyError, TypeError):
            rule = self._rules.find(symbol, regime, model, horizon, coverage)

        if rule.anchor == "prediction":
            if type(prediction) is not float or not isfinite(prediction):
                prediction = number(prediction, "prediction")
            low = high = prediction
        else:
            prediction = optional(prediction, "prediction")
            low, high = _raw_anchors(rule, lower, upper)
        unit = rule.unit if scale is lower is None else _unit(rule, lower, upper, scale)

        low -= unit * rule.lower
        high += unit * rule.upper
        collapsed = low > high
        if collapsed:
            low = high = (low + high) / 2
        now = self._clock()
        widened = now < rule.widen_until
        if widened:
            extra = (rule.widen_by - 1) * (high - low) / 2
            low, high = low - extra, high + extra
        half = (high - low) * 0.5
        if not half < inf:
            raise InputError(
                "The band overflows: `prediction`, `lower`, `upper` or `scale` is huge."
            )

        size = abs(low + half if prediction is None else prediction)
        confidence = size / half if half else 0.0
        selected = None if rule.threshold is None else confidence >= rule.threshold
        stale = now > rule.stale_after
        # fmt: off
        return _new(Band, (low, high, rule.version, rule.fallback, stale, collapsed,
                           rule.saturated, widened, confidence, selected))
        # fmt: on

    def classes(
        self,
        symbol: str | int | None = None,
        probabilities: Mapping[Any, float] | None = None,
        regime: str | int | None = None,
        model: str | None = None,
        horizon: str | int | None = None,
        coverage: float | None = None,
    ) -> ClassSet:
        """The set for one classification, from the probability of each class."""
        rule = self._rules.find(symbol, regime, model, horizon, coverage)
        if rule.anchor != "classes":
            raise InputError("This stream gives bands, not sets: it takes no `probabilities`.")
        chances = _chances(rule, probabilities)
        members = tuple(
            name
            for (name, limit), chance in zip(rule.class_limits.items(), chances, strict=True)
            if _class_score(chance, chances, rule.class_score) <= limit
        )
        stale = self._clock() > rule.stale_after
        return ClassSet(members, rule.version, rule.fallback, stale, rule.saturated)

    def bands(
        self,
        table: Any,
        coverage: float | None = None,
        *,
        model: str | None = None,
        horizon: str | int | None = None,
        columns: dict[str, str] | None = None,
    ) -> pd.DataFrame:
        """The rows and columns of a table or file, plus `band_lower`, `band_upper` and the flags.

        `model` and `horizon` stand in where rows give none. `columns` maps our names to yours.
        """
        from trueband.inputs.read import read_requests

        requests = read_requests(table, columns=columns)
        added = self.band_columns(requests.accepted(), coverage, model=model, horizon=horizon)
        return requests.output(added)

    def band_columns(
        self,
        rows: pd.DataFrame,
        coverage: float | None = None,
        *,
        model: str | None = None,
        horizon: str | int | None = None,
    ) -> pd.DataFrame:
        """Only the `band_*` columns, for rows that already have trueband's names and types."""
        from trueband.serving.tables import band_columns

        return band_columns(self._rules, rows, self._clock(), coverage, model, horizon)


def _raw_anchors(rule: Rule, lower: float | None, upper: float | None) -> tuple[float, float]:
    if rule.anchor == "classes":
        raise InputError("This stream gives sets, not bands: it needs `probabilities`.")
    low, high = sorted((number(lower, "lower"), number(upper, "upper")))
    return (low, high) if rule.anchor == "band" else ((low + high) / 2,) * 2


def _unit(rule: Rule, lower: float | None, upper: float | None, scale: float | None) -> float:
    spread = None
    if rule.spread_from == "scale":
        spread = optional(scale, "scale")
        if spread is not None and spread < 0:
            raise InputError(f"`scale` is {spread:g}, and cannot be negative.")
    elif rule.spread_from == "band":
        lower, upper = optional(lower, "lower"), optional(upper, "upper")
        spread = None if lower is None or upper is None else abs(upper - lower) / 2
    if spread is None:
        return rule.unit
    return max(rule.scale + rule.spread_weight * spread, rule.floor)


def _chances(rule: Rule, probabilities: Mapping[Any, float] | None) -> list[float]:
    given = (
        probabilities.items()
        if probabilities is not None and hasattr(probabilities, "items")
        else ()
    )
    named = {text(name, "probabilities"): chance for name, chance in given}
    if named.keys() != rule.class_limits.keys():
        raise InputError(f"`probabilities` must have the classes {', '.join(rule.class_limits)}.")
    chances = [number(named[name], f"probabilities.{name}") for name in rule.class_limits]
    if not 0 <= min(chances) <= max(chances) <= 1 or abs(sum(chances) - 1) > SUM_TOLERANCE:
        raise InputError("`probabilities` must each lie between 0 and 1, and sum to 1.")
    return chances


def _class_score(chance: float, chances: list[float], score: str | None) -> float:
    """`trueband.conformal.classes` for one class, rounded as NumPy rounds."""
    raw = 1 - chance if score == "lac" else sum(other for other in chances if other >= chance)
    return round(raw * 1e12) / 1e12
