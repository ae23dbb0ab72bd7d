"""The forecaster study: every model under every calibration, one step ahead, on the same rows.

The dates fall into three spans. Each model is fitted on the first and forecasts the second, which
gives the calibration its first errors. It is then fitted on both, and forecasts the test span.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import trueband
from trueband.conformal.quantile import TooFewError
from trueband.errors import InputError
from trueband.evaluation.metrics import Scored, measure
from trueband.forecasters import catalog
from trueband.runtime.parallel import fan_out
from trueband.settings.recipe import Recipe

BASELINES = ("last", "ridge", "boosting")
DEEP = ("ds3m", "s4", "cpd", "mcdropout", "gp")
METHODS: dict[str, dict[str, Any]] = {
    "aci": {"method": "aci"},
    "agaci": {"method": "agaci"},
    "regime-aci": {"method": "aci", "per": "regime", "scaled": True, "tails": "separate"},
    "adaptive": {"method": "adaptive"},
}
NOTHING_TO_COMPARE = (
    "No test row has a forecast and a band from every model, so there is nothing to compare. "
    "Give a longer series, a smaller --test-size or a lower --coverage."
)
AFTER_SWITCH = 5  # steps
FEWEST_BEFORE, FEWEST_TESTED = 300, 20  # dates
_ROW = ["symbol", "time"]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    """`bands` has a row for each test forecast and method, and the tables summarise it."""

    bands: pd.DataFrame
    results: pd.DataFrame
    regimes: pd.DataFrame
    coverage: float
    spans: tuple[int, int, int]  # dates of training, warm-up and test
    inferred_by: str  # ds3m, or volatility where that was not run


def run_study(
    series: pd.DataFrame,
    models: Sequence[str],
    *,
    test_size: int | None = None,
    coverage: float = 0.9,
    options: dict[str, Any] | None = None,
    dask: str | None = None,
) -> Study:
    """`series` has symbol, time, value and perhaps true_regime. An option goes where it fits."""
    Recipe.parse({"coverage": coverage}, "options")
    series = series.dropna(subset="value").astype({"symbol": str}).sort_values(_ROW)
    spans = _spans(series["time"].nunique(), test_size)
    jobs = _options_by_model(models, options or {})
    logs = dict(
        zip(jobs, fan_out(partial(_log_of, series, spans), jobs.items(), dask), strict=True)
    )
    start = np.unique(series["time"])[-spans[2] - 1]
    regimes = _regimes(series, logs.get("ds3m"), start)
    parts = []
    for model, log in logs.items():
        log = log[[*_ROW, "prediction", "outcome", *log.columns.intersection(["scale"])]]
        log = log.merge(regimes, on=_ROW)
        given = log.drop(columns=regimes.columns.difference([*_ROW, "regime"]))
        for method, recipe in METHODS.items():
            _log.info("Calibrating %s with %s", model, method)
            try:
                made = trueband.backtest(given, coverage=coverage, horizon=1, **recipe)
            except TooFewError:
                raise InputError(NOTHING_TO_COMPARE) from None
            made = log.join(made[["band_lower", "band_upper"]])
            parts.append(made[made["time"] >= start].assign(model=model, method=method))
    bands = pd.concat(parts, ignore_index=True).dropna(subset=["outcome", "band_lower"])
    bands = bands[bands.groupby(_ROW)["model"].transform("size") == len(parts)]
    if bands.empty:
        raise InputError(NOTHING_TO_COMPARE)
    inferred_by = "ds3m" if "ds3m" in logs else "volatility"
    return Study(bands, *_tables(bands, coverage), coverage, spans, inferred_by)


def _spans(dates: int, test_size: int | None) -> tuple[int, int, int]:
    test = min(1000, dates // 5) if test_size is None else test_size
    if test < FEWEST_TESTED or dates - test < FEWEST_BEFORE:
        raise InputError(
            f"The study needs a test span of at least {FEWEST_TESTED} dates, and {FEWEST_BEFORE} "
            f"before it. The series has {dates:,} dates, of which {test:,} would be tested. "
            "Give a longer series, or another --test-size."
        )
    warm_up = min(500, (dates - test) // 3)
    return dates - test - warm_up, warm_up, test


def _options_by_model(models: Sequence[str], options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    jobs = {model: _fitting(model, options) for model in models}
    taken = {name for own in jobs.values() for name in own} - {"first_fit", "refit_every"}
    if unused := sorted(set(options) - taken):
        raise InputError(
            f"`{unused[0]}` is not an option that the study can pass to {', '.join(models)}."
        )
    for model, own in jobs.items():
        catalog.lookback(model, own)  # refuses a wrong value before any model is trained
    return jobs


def _fitting(model: str, options: dict[str, Any]) -> dict[str, Any]:
    known = catalog.load(model).Options.model_fields
    return {name: value for name, value in options.items() if name in known}


def _log_of(
    series: pd.DataFrame, spans: tuple[int, int, int], job: tuple[str, dict[str, Any]]
) -> pd.DataFrame:
    """One model's forecasts over the warm-up and the test span, from one fit each."""
    (model, options), dates = job, np.unique(series["time"])
    _log.info("Forecasting with %s", model)
    logs: list[pd.DataFrame] = []
    for trained, length in ((spans[0], spans[1]), (spans[0] + spans[1], spans[2])):
        schedule = _fitting(model, {"first_fit": trained, "refit_every": len(dates)})
        since = pd.Timestamp(dates[trained - 1])
        log = catalog.forecast(model, series, horizons=[1], since=since, options=options | schedule)
        logs.append(log[log["time"] < dates[trained + length - 1]])
    return pd.concat(logs, ignore_index=True)


def _regimes(series: pd.DataFrame, ds3m: pd.DataFrame | None, start: np.datetime64) -> pd.DataFrame:
    """For each forecast, the regime inferred at issue and, in a simulation, its outcome's own."""
    if ds3m is not None:
        regimes = ds3m.filter([*_ROW, "regime"])
    else:
        recent = catalog.forecast("last", series, horizons=[1], options={"lags": 10})
        usual = recent[recent["time"] < start].groupby("symbol")["scale"].median()
        turbulent = recent["scale"] > recent["symbol"].map(usual)
        regimes = recent.filter(_ROW).assign(regime=np.where(turbulent, "1", "0"))
    if "true_regime" in series:
        true = series[_ROW].assign(true_regime=series.groupby("symbol")["true_regime"].shift(-1))
        regimes = regimes.merge(true, on=_ROW)
    for column in regimes.columns.difference(_ROW):
        before = regimes.groupby("symbol")[column].shift()
        run = (before.notna() & (regimes[column] != before)).groupby(regimes["symbol"]).cumsum()
        age = regimes.groupby([regimes["symbol"], run]).cumcount()
        regimes[f"{column}_is_new"] = (run > 0) & (age < AFTER_SWITCH)
    return regimes


def _tables(bands: pd.DataFrame, coverage: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    results, regimes = [], []
    for (model, method), rows in bands.groupby(["model", "method"], sort=False):
        scored = Scored(
            rows["outcome"].to_numpy(),
            rows["band_lower"].to_numpy(),
            rows["band_upper"].to_numpy(),
            pd.factorize(rows["symbol"])[0],
            pd.factorize(rows["time"], sort=True)[0],
            coverage,
            delay=1,
        )
        key, figures = {"model": model, "method": method}, measure(scored)
        low, high = figures["coverage_interval"] or (np.nan, np.nan)
        own = {
            "rmse": np.sqrt(np.mean((rows["outcome"] - rows["prediction"]) ** 2)),
            "coverage": figures["coverage"],
            "median_width": np.median(scored.upper - scored.lower),
            "interval_score": figures["interval_score"],
        }
        results.append(key | own | {"coverage_low": low, "coverage_high": high, "rows": len(rows)})
        for kind, column in (("true", "true_regime"), ("inferred", "regime")):
            if column in rows:
                groups = {name: rows[column] == name for name in sorted(set(rows[column]))}
                groups["after a switch"] = rows[f"{column}_is_new"]
                regimes += [
                    key
                    | {"kind": kind, "regime": name, "rows": int(chosen.sum())}
                    | {"coverage": scored.covered[chosen].mean()}
                    for name, chosen in groups.items()
                    if chosen.any()
                ]
    return pd.DataFrame(results), pd.DataFrame(regimes)
