import sys

import numpy as np
import pandas as pd
import pytest

from tests.forecasters.panels import check_no_look_ahead, prices, rmse, same, series, wave
from trueband.errors import InputError
from trueband.forecasters.catalog import forecast, lookback
from trueband.forecasters.panel import Panel
from trueband.forecasters.walk import Schedule, walk_forward

LIGHT = ["cohort", "last", "ridge", "boosting"]


@pytest.mark.parametrize("model", ["last", "ridge", "boosting"])
@pytest.mark.parametrize("cut", [199, 215])
def test_the_future_changes_nothing(model, cut):
    check_no_look_ahead(model, wave(260), cut, [1], {"lags": 8})
    check_no_look_ahead(model, prices(symbols=2, dates=260), cut, [4], {"lags": 8})


def test_a_listing_just_before_a_fit_brings_none_of_its_later_values_into_it():
    young = series(np.r_[np.zeros(199), 1, np.ones(60)], "young").iloc[197:]
    shocked = wave(260)
    shocked.loc[200, "value"] += 5
    check_no_look_ahead("ridge", pd.concat([shocked, young]), 201, [1], {})


def test_outcomes_follow_each_symbols_own_calendar():
    data = pd.concat([series([100, 110, 121, 242], "A"), series([10, 20, None, 5], "B")])
    log = forecast(
        "last", data.rename(columns={"value": "price"}), horizons=[1], options={"lags": 1}
    )
    assert log["symbol"].tolist() == ["A", "B", "A", "A", "B"]
    np.testing.assert_allclose(log["outcome"], [0.1, -0.75, 1, np.nan, np.nan])
    assert (log["prediction"] == 0).all()


def test_last_repeats_the_value_with_a_random_walks_spread():
    log = forecast("last", series([0, 3, 6, 9, 12, 15, 18]), horizons=[4], options={"lags": 2})
    assert log.iloc[0][["horizon", "prediction", "scale", "outcome"]].tolist() == ["4", 6, 6, 18]


@pytest.mark.parametrize("model", ["ridge", "boosting"])
def test_a_baseline_learns_a_wave_at_each_horizon(model):
    log = forecast(model, wave(399), horizons=[1, 6])
    assert log.groupby("horizon").apply(rmse).max() < 0.2


@pytest.mark.parametrize("model", LIGHT)
def test_forecasts_scale_with_the_data(model):
    small, large = (
        forecast(model, wave(260).eval(f"value = value * {k}"), horizons=[2]) for k in (1, 1024)
    )
    assert rmse(large) == pytest.approx(1024 * rmse(small), rel=0.02)


@pytest.mark.parametrize("model", LIGHT)
def test_flat_prices_give_finite_forecasts_and_a_positive_scale(model):
    log = forecast(model, prices(symbols=2, dates=230).assign(price=7.0), horizons=[1])
    assert len(log)
    assert (log["prediction"] == 0).all()
    assert "scale" not in log or (log["scale"] > 0).all()


@pytest.mark.parametrize("model", LIGHT)
def test_too_little_history_gives_an_empty_log(model):
    for data, since in ((wave(15), None), (wave(260), pd.Timestamp("2030"))):
        log = forecast(model, data, horizons=[30], since=since)
        assert log.empty
        assert {"symbol", "time", "prediction", "outcome"} <= set(log)


def test_a_daily_run_repeats_the_rows_of_a_full_one_across_refits():
    options = {"first_fit": 100, "refit_every": 50}
    full = forecast("ridge", wave(260), horizons=[2], options=options)
    for day in (148, 149, 150):
        data = wave(260).iloc[: day + 1]
        daily = forecast("ridge", data, horizons=[2], since=data["time"].max(), options=options)
        same(
            daily.drop(columns="outcome"),
            full[full["time"] == data["time"].max()].drop(columns="outcome"),
        )


def test_training_ends_before_validation_and_validation_before_the_first_forecast():
    panel, seen = Panel.of(wave(450)), []

    def fit(examples, options):
        seen.append([examples.training[-1], examples.validation[0], examples.validation[-1]])
        return lambda rows: {"prediction": np.zeros(len(rows))}

    log = walk_forward(fit, panel, 5, 0, Schedule())
    assert seen == [[158, 163, 194], [318, 323, 394]]
    assert log.index.tolist() == list(range(199, 450))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"model": "lstm"}, "not a forecaster. Choose from cohort"),
        ({"horizons": ["5d"]}, "count steps"),
        ({"horizons": [0]}, "not a horizon"),
        ({"options": {"neighbors": 5}}, "Did you mean `neighbours`"),
        ({"data": wave().iloc[:0]}, "nothing to forecast"),
        ({"data": wave().drop(columns="value")}, "either `price` or `value`"),
        ({"data": pd.concat([wave(), wave().tail(2)])}, "2 rows repeat"),
        ({"data": series([1, np.inf])}, "infinite value"),
        ({"data": prices().assign(price=0.0)}, "not above zero"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        forecast(**{"model": "cohort", "data": wave(), "horizons": [1]} | given)


@pytest.mark.parametrize("model", ["ds3m", "s4", "cpd", "mcdropout", "gp"])
def test_a_deep_model_says_how_to_install_its_extra(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setitem(sys.modules, "gpytorch", None)
    for module in (model, "training"):
        monkeypatch.delitem(sys.modules, f"trueband.forecasters.{module}", raising=False)
    with pytest.raises(InputError, match=r"pip install .*\[deep\]"):
        lookback(model)
