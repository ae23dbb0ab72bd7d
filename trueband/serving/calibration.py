"""Bands and sets from one artifact. Single rows need the standard library alone."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from math import inf, isfinite
from typing import TYPE_CHECKING, Any, NamedTuple

from trueband.artifact.codec import Json
from trueband.artifact.record import Artifact
from trueband.artifact.rule import unit
from trueband.errors import InputError
from trueband.serving.rules import SUM_TOLERANCE, Rule, Rules, number, optional, text

if TYPE_CHECKING:
    from datetime import date

    import pandas as pd

_new = tuple.__new__  # a third of the time of Band(...)


class Band(NamedTuple):
    """One calibrated band, the version that made it, and its flags.

    Attributes:
        fallback: The symbol or group was unseen, so pooled values were used.
        stale: The stream is past the time by which it should have been replaced.
        collapsed: The bounds would have crossed, so both are their midpoint.
        saturated: The method asked for more than its past scores could give.
        widened: A manual widening is in force.
        confidence: The size of the prediction over the band's half-width.
        selected: Whether that is among the `top_share` highest. None without that setting.
        out_of_range: The prediction or a raw bound is far beyond the stream's past forecasts
            and outcomes, as a price sent for a return would be.
    """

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
    out_of_range: bool


class ClassSet(NamedTuple):
    """The classes that cannot be ruled out at the coverage. There may be none."""

    classes: tuple[str, ...]
    version: int | None
    fallback: bool
    stale: bool
    saturated: bool


class Calibration:
    """Serves bands and sets from one artifact. `trueband.load` and `trueband.fit` return one.

    Args:
        artifact: A published version, or an unpublished candidate.
        clock: Gives the seconds since 1970, which decide staleness and when a widening ends.

    Attributes:
        notice: Why the reader had to settle for an older version than the live one, if it did.
    """

    def __init__(self, artifact: Artifact, clock: Callable[[], float] = time.time) -> None:
        self._rules = Rules(artifact)
        self._clock = clock
        self.notice: str | None = None

    def __repr__(self) -> str:
        streams = ", ".join(stream.name for stream in self.artifact.streams)
        return f"<Calibration version={self.version} as_of={self.artifact.as_of} {streams}>"

    @property
    def artifact(self) -> Artifact:
        """The artifact being served, as a typed record."""
        return self._rules.artifact

    @property
    def document(self) -> Json:
        """The artifact as the JSON that the store holds."""
        return self._rules.document

    @property
    def version(self) -> int | None:
        """The version's number. None for a candidate."""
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
        """Return the calibrated band for one forecast.

        Args:
            symbol: What the forecast is for. A stream of one series needs none.
            prediction: The point forecast, if the stream was fitted on those.
            lower, upper: The raw band, if the stream was fitted on those.
            scale: The model's own measure of this forecast's uncertainty.
            regime: The row's regime. By default, the symbol's latest.
            model, horizon: The stream. Either may be left out if that leaves only one.
            coverage: One of the calibrated levels. By default, the first.

        Raises:
            InputError: The stream or coverage is unknown, or a number is missing or not finite.
        """
        # This runs once a request, so the common case makes no Python call.
        # `trueband.serving.tables` has the same steps on arrays.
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
        row_unit = rule.unit if scale is lower is None else _row_unit(rule, lower, upper, scale)
        out_of_range = prediction is not None and abs(prediction) > rule.limit
        if lower is not None or upper is not None:
            out_of_range = out_of_range or _beyond(lower, rule.limit) or _beyond(upper, rule.limit)

        low -= row_unit * rule.lower
        high += row_unit * rule.upper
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
                           rule.saturated, widened, confidence, selected, out_of_range))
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
        """Return the set of classes for one classification.

        Args:
            probabilities: The probability of each of the stream's classes. They sum to 1.
            symbol, regime, model, horizon, coverage: As in `band`.
        """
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
        issued: str | date | None = None,
        calendar: str | None = None,
    ) -> pd.DataFrame:
        """Return the rows and columns of a table, plus `band_lower`, `band_upper` and the flags.

        Args:
            table: A data frame or a file of forecasts. One bad row refuses all of it.
            coverage: One of the calibrated levels. By default, the first.
            model, horizon: The stream of rows that name none.
            columns: Our column names mapped to yours, such as {"prediction": "yhat"}.
            issued: When rows that have only a target time were issued. By default, at the
                version's as-of date.
            calendar: What a step is, to count horizons from times, if the version records none.
        """
        from trueband.inputs.read import read_requests

        requests = read_requests(
            table,
            columns=columns,
            version=self.artifact,
            calendar=calendar,
            issued=issued,
            horizon=horizon,
        )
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
        """Like `bands`, but return only the `band_*` columns, of rows with our names and types."""
        from trueband.serving.tables import band_columns

        return band_columns(self._rules, rows, self._clock(), coverage, model, horizon)


def _raw_anchors(rule: Rule, lower: float | None, upper: float | None) -> tuple[float, float]:
    if rule.anchor == "classes":
        raise InputError("This stream gives sets, not bands: it needs `probabilities`.")
    low, high = sorted((number(lower, "lower"), number(upper, "upper")))
    return (low, high) if rule.anchor == "band" else ((low + high) / 2,) * 2


def _beyond(bound: Any, limit: float) -> bool:
    try:
        return bound is not None and bool(abs(bound) > limit)
    except TypeError:  # a bound that the band is made from has been checked by now
        return False


def _row_unit(rule: Rule, lower: float | None, upper: float | None, scale: float | None) -> float:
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
    return unit(rule.scale, spread, rule.spread_weight, rule.floor)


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
    """Score one class as `class_scores` does an array, rounding as NumPy rounds."""
    raw = 1 - chance if score == "lac" else sum(other for other in chances if other >= chance)
    return round(raw * 1e12) / 1e12
