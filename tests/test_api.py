import doctest

import numpy as np
import pandas as pd
import polars as pl
import pytest

import trueband
from tests.conformal.streams import BOUNDS, series
from tests.panels import simulate
from trueband import api, estimators
from trueband.conformal import quantile

LOG, PRICES, DATES = simulate(120, 6)


@pytest.mark.parametrize("module", [api, estimators, quantile])
def test_the_examples_in_docstrings_run(module):
    result = doctest.testmod(module)
    assert (result.failed, result.attempted > 0) == (0, True)


def test_a_backtest_keeps_the_logs_rows_columns_and_index_repeats_too():
    log = pd.concat([LOG, LOG.tail(2)]).rename(columns={"prediction": "guess"}).assign(note="x")
    bands = trueband.backtest(log, columns={"prediction": "guess"}, start=DATES[80])
    pd.testing.assert_frame_equal(bands.drop(columns=BOUNDS), log)
    assert (bands["band_lower"].notna() == (log["time"] >= DATES[80])).all()
    pd.testing.assert_frame_equal(bands.iloc[-2:], bands.iloc[-4:-2])


def test_outcomes_from_prices_and_other_kinds_of_table_give_the_same_bands(tmp_path):
    expected = trueband.backtest(LOG, PRICES)[BOUNDS]
    PRICES.to_parquet(tmp_path / "prices.parquet")
    log = pl.from_pandas(LOG.drop(columns="outcome"))
    np.testing.assert_allclose(
        trueband.backtest(log, tmp_path / "prices.parquet")[BOUNDS], expected
    )


def test_streams_do_not_touch_each_other():
    other = LOG.assign(model="other", outcome=10 * LOG["outcome"])
    both = trueband.backtest(pd.concat([other, LOG.assign(model="ours")], ignore_index=True))
    np.testing.assert_array_equal(both[len(LOG) :][BOUNDS], trueband.backtest(LOG)[BOUNDS])


@pytest.mark.parametrize("method", ["adaptive", "split"])
def test_a_fit_as_of_a_date_is_the_first_version_of_a_backtest_from_it(method):
    calibration = trueband.fit(LOG, PRICES, method=method, as_of=DATES[90])
    bands = trueband.backtest(LOG, PRICES, method=method, start=DATES[90])
    today = LOG["time"] == DATES[90]
    np.testing.assert_allclose(calibration.bands(LOG[today])[BOUNDS], bands[today][BOUNDS])


def test_shuffled_rows_give_the_same_document():
    shuffled = LOG.sample(frac=1, random_state=0), PRICES.sample(frac=1, random_state=1)
    assert trueband.fit(*shuffled).document == trueband.fit(LOG, PRICES).document


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (LOG, {"coverage": 80}, "fraction"),
        (LOG, {"metod": "aci"}, "Did you mean `method`"),
        (LOG, {"method": "cqr"}, "no lower and upper"),
        (LOG, {"per": "regime"}, "`per` is 'regime'.* for the method adaptive"),
        (LOG, {"as_of": "2001-01-01"}, "no forecasts by"),
        (series([1, np.inf]), {}, "line"),
        (LOG.assign(scale=-1.0), {}, "scale"),
        (LOG.assign(outcome_time=LOG["time"]), {}, "outcome_time"),
        (LOG, {"prices": PRICES.assign(symbol="X" + PRICES["symbol"])}, "Spell them alike"),
        (LOG.drop(columns="outcome").assign(prediction=100.0), {"prices": PRICES}, "decimals"),
    ],
)
def test_bad_input_is_refused_with_what_to_do(log, options, message):
    with pytest.raises(trueband.InputError, match=message):
        trueband.fit(log, **options)


def test_a_log_with_no_outcome_yet_is_refused():
    with pytest.raises(trueband.RefusedError, match="there are 0"):
        trueband.fit(LOG.assign(outcome=np.nan))


def test_the_result_can_be_edited_and_the_callers_frames_stay_as_they_were():
    days = pd.date_range("2024-01-01", periods=80, unit="us")
    log = pd.DataFrame({"time": days, "prediction": 0.0, "outcome": [-0.01, 0.02] * 40})
    log.loc[50, "outcome"] = -999
    prices = pd.DataFrame({"date": days, "close": np.repeat([100.0, 50.0], 40) + np.arange(80) % 3})
    before = log.copy(), prices.copy()
    bands = trueband.backtest(log, prices, method="split", horizon=1, quantiles=0.5)
    bands.loc[0, ["outcome", "band_lower", "quantile_0.5"]] = 7.0
    assert log.equals(before[0]) and prices.equals(before[1])
