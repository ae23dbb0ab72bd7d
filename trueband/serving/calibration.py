"""Bands, distributions and sets from one artifact. Single rows need the standard library alone."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from math import inf, isfinite
from typing import TYPE_CHECKING, Any

from trueband.artifact.codec import Json
from trueband.artifact.grid import finish, interpolate
from trueband.artifact.ops import SCALARS
from trueband.artifact.record import Artifact
from trueband.errors import InputError
from trueband.serving import row
from trueband.serving.answers import Band, ClassSet, Distribution, PathBands
from trueband.serving.fields import OVERFLOW, number, optional, text
from trueband.serving.quantiles import widened_grid
from trueband.serving.rules import SUM_TOLERANCE, Rule, Rules

if TYPE_CHECKING:
    from datetime import date

    import pandas as pd

_new = tuple.__new__  # a third of the time of Band(...)


class Calibration:
    """Serves one artifact. `trueband.load` and `trueband.fit` return one.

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

    def rule(self, symbol: Any, regime: Any, model: Any, horizon: Any, coverage: Any) -> Rule:
        """Find the stream, symbol and coverage that serve a request with these fields."""
        return self._rules.find(symbol, regime, model, horizon, coverage)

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
        time: str | date | None = None,
        target_time: str | date | None = None,
        quantiles: Mapping[Any, float | None] | None = None,
        features: Mapping[str, Any] | None = None,
    ) -> Band:
        """Return the calibrated band for one forecast.

        Args:
            symbol: What the forecast is for. A stream of one series needs none.
            prediction: The point forecast, if the stream was fitted on those.
            lower, upper: The raw band, if the stream was fitted on those.
            scale: The model's own measure of this forecast's uncertainty.
            regime: The row's regime, if the log had one.
            model, horizon: The stream. Either may be left out if that leaves only one.
                `model` may be an alias. With none, the alias `default` or `champion` applies.
            coverage: By default, the first target. Only the default method serves others too.
            time, target_time: When the forecast was issued, and the time that it is for, on the
                clock of the log. Either tells the default method the target's hour, day or month.
            quantiles: The raw quantiles by level, such as {0.1: -0.01, 0.9: 0.01}.
            features: The value of each feature that the version was fitted with.

        Raises:
            InputError: The stream, coverage or a feature is unknown, or a number is missing or
                not finite.
        """
        # This runs once a request, so the common case of offsets makes no Python call.
        # `trueband.serving.tables` has the same steps on arrays.
        alone = regime is model is horizon is coverage is None
        try:
            rule = self._rules.kept[symbol if alone else (symbol, regime, model, horizon, coverage)]
        except (KeyError, TypeError):
            rule = self._rules.find(symbol, regime, model, horizon, coverage)

        fallback, anchor = rule.fallback, rule.anchor
        quick = None
        bare = lower is upper is scale is None and quantiles is features is None
        if anchor == "model" and bare:
            shortcut = rule.shortcut or rule.find_shortcut()
            if shortcut:
                if type(prediction) is not float or not isfinite(prediction):
                    prediction = optional(prediction, "prediction")
                quick = prediction is not None and shortcut.band(prediction)
        if not quick and (anchor == "model" or quantiles is not None or features is not None):
            forecast = row.read_forecast(rule, prediction, lower, upper, quantiles, features)
            prediction, lower, upper, _, _ = forecast
        if quick:
            low, high = quick
        elif anchor == "prediction":
            if type(prediction) is not float or not isfinite(prediction):
                prediction = number(prediction, "prediction")
            low = high = prediction
        elif rule.formula:
            _, values, prediction, fallback = row.conditional_quantiles(
                rule, rule.formula, forecast, scale, time, target_time
            )
            low, high = interpolate(values, rule.tails[0]), interpolate(values, rule.tails[1])
        else:
            prediction = optional(prediction, "prediction")
            low, high = row.raw_anchors(rule, lower, upper)
        out_of_range = prediction is not None and abs(prediction) > rule.limit
        if lower is not None or upper is not None:
            out_of_range = out_of_range or row.beyond((lower, upper), rule.limit)

        if anchor != "model":
            unit = rule.unit if scale is lower is None else row.row_unit(rule, lower, upper, scale)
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
            raise InputError(OVERFLOW)
        floor, cap, integer = rule.limits
        if integer or low < floor or high > cap:
            low, high = finish(SCALARS, low, *rule.limits), finish(SCALARS, high, *rule.limits)
            half = (high - low) * 0.5

        size = abs(low + half if prediction is None else prediction)
        confidence = size / half if half else 0.0
        selected = None if rule.threshold is None else confidence >= rule.threshold
        stale = now > rule.stale_after
        # fmt: off
        return _new(Band, (low, high, rule.version, fallback, stale, collapsed, rule.saturated,
                           widened, confidence, selected, out_of_range, rule.provisional))
        # fmt: on

    def distribution(
        self,
        symbol: str | int | None = None,
        prediction: float | None = None,
        *,
        lower: float | None = None,
        upper: float | None = None,
        scale: float | None = None,
        regime: str | int | None = None,
        model: str | None = None,
        horizon: str | int | None = None,
        time: str | date | None = None,
        target_time: str | date | None = None,
        quantiles: Mapping[Any, float | None] | None = None,
        features: Mapping[str, Any] | None = None,
    ) -> Distribution:
        """Return the calibrated distribution of one forecast: any quantile, band or probability.

        The arguments are those of `band`.

        Raises:
            InputError: As for `band`, or the stream has no distribution, as in format 1.
        """
        rule = self._rules.find(symbol, regime, model, horizon, None)
        forecast = row.read_forecast(rule, prediction, lower, upper, quantiles, features)
        levels, values, centre, fallback = (
            row.conditional_quantiles(rule, rule.formula, forecast, scale, time, target_time)
            if rule.formula
            else row.offset_quantiles(rule, forecast, scale)
        )
        now = self._clock()
        if widened := now < rule.widen_until:
            values, levels = widened_grid(values, levels, rule.widen_by)
        return Distribution(
            version=rule.version,
            fallback=fallback,
            stale=now > rule.stale_after,
            saturated=rule.saturated,
            widened=widened,
            out_of_range=row.beyond((centre, forecast.lower, forecast.upper), rule.limit),
            provisional=rule.provisional,
            _levels=levels,
            _values=values,
            _limits=rule.limits,
            _centre=centre,
            _rows=rule.stream.refit.rows or 0,
            _thresholds={
                it.coverage: it.confidence.threshold if it.confidence else None
                for it in rule.stream.fit.levels
            },
        )

    def total(
        self,
        forecasts: Any,
        weights: Any = None,
        *,
        model: str | None = None,
        horizon: str | int | None = None,
        columns: dict[str, str] | None = None,
        issued: str | date | None = None,
        calendar: str | None = None,
    ) -> Distribution:
        """Return the distribution of a weighted sum of outcomes, such as a portfolio's return.

        Args:
            forecasts: One model's forecasts of one date, for any symbols and horizons. A data frame
                or a file as for `bands`, or a list of dicts with the arguments of `distribution`.
            weights: A number for each forecast, a mapping or a Series by symbol, or the name of a
                column. By default the column `weight`, or without one 1 for each.
            model, horizon, columns, issued, calendar: As in `bands`.

        Raises:
            InputError: As for `distribution`, or a symbol is unknown, or the weights do not match
                the forecasts, or the version is older than totals.
            StoreError: The version's file of past errors is missing or altered.
        """
        from trueband.serving.together import total

        held = copy(self)  # one version throughout, also while following a store
        stream = {"model": model, "horizon": horizon}
        reading = {"columns": columns, "issued": issued, "calendar": calendar}
        return total(held._rules, held.distribution, forecasts, weights, stream, reading)

    def path(
        self,
        symbol: str | int | None = None,
        predictions: Any = None,
        coverage: float | None = None,
        *,
        lower: Any = None,
        upper: Any = None,
        scale: Any = None,
        regime: Any = None,
        model: str | None = None,
        horizons: Sequence[str | int] | None = None,
        time: str | date | None = None,
        target_time: Any = None,
        quantiles: Any = None,
        features: Any = None,
    ) -> PathBands:
        """Return a band for each horizon, such that one symbol's whole path stays inside them.

        Args:
            symbol, model, time: As in `band`.
            predictions, lower, upper, scale, target_time: A value for each horizon, shortest
                first, or a mapping by horizon.
            coverage: The chance that no outcome leaves its band. By default, the first target.
            horizons: Those that the values are for. By default, all of the model's.
            quantiles: A mapping by level for each horizon, or one such as {0.1: [...], 0.9: [...]}.
            features, regime: Likewise. A single value stands for all horizons.

        Raises:
            InputError: As for `distribution`, or the values do not match the horizons, or the
                version is older than paths.
            StoreError: As for `total`.
        """
        from trueband.serving.together import path

        held = copy(self)
        return path(
            held._rules,
            held.distribution,
            {"symbol": symbol, "model": model, "time": time},
            {"predictions": predictions, "lower": lower, "upper": upper, "scale": scale},
            dict(quantiles=quantiles, features=features, regime=regime, target_time=target_time),  # noqa: C408
            horizons,
            coverage,
        )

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
        quantiles: float | Sequence[float] = (),
        shortfall: float | Sequence[float] = (),
    ) -> pd.DataFrame:
        """Return the rows and columns of a table, plus `band_lower`, `band_upper` and the flags.

        Args:
            table: A data frame or a file of forecasts. One bad row refuses all of it.
            coverage: As in `band`.
            model, horizon: The stream of rows that name none.
            columns: Our column names mapped to yours, such as {"prediction": "yhat"}.
            issued: When rows that have only a target time were issued. By default, at the
                version's as-of date.
            calendar: What a step is, to count horizons from times, if the version records none.
            quantiles: Levels, such as [0.01, 0.5], that each add a column such as `quantile_0.01`.
            shortfall: Levels, such as 0.025, that each add the mean beyond that quantile, as
                `shortfall_0.025`.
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
        added = self.band_columns(
            requests.accepted(),
            coverage,
            model=model,
            horizon=horizon,
            quantiles=quantiles,
            shortfall=shortfall,
        )
        return requests.output(added)

    def band_columns(
        self,
        rows: pd.DataFrame,
        coverage: float | None = None,
        *,
        model: str | None = None,
        horizon: str | int | None = None,
        quantiles: float | Sequence[float] = (),
        shortfall: float | Sequence[float] = (),
    ) -> pd.DataFrame:
        """Like `bands`, but return only the added columns, of rows with our names and types.

        Raw quantiles are columns such as `q0.1`, and features columns such as `feature:earnings`.
        """
        import pandas as pd

        from trueband.serving.tables import band_columns

        added = band_columns(
            self._rules, rows, self._clock(), coverage, model, horizon, quantiles, shortfall
        )
        return pd.DataFrame(added, rows.index, copy=False)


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
    """Score one class as a table's are, rounding as NumPy rounds."""
    ahead = (other for other in chances if other > chance or (other == chance and score == "aps"))
    return round((1 - chance if score == "lac" else sum(ahead)) * 1e12) / 1e12
