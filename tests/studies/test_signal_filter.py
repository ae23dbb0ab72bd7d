"""The confidence filter, from a signal's log to a served band."""

import numpy as np
import pandas as pd
import pytest

import trueband
from trueband.forecasters.catalog import forecast
from trueband.studies.signal_markets import market

PRICES = market(symbols=10, dates=900, pull=0.15)


@pytest.fixture(scope="module")
def log():
    """One slope throughout, so that past confidences are like later ones."""
    return forecast("MR_5", PRICES, horizons=[5], options={"refit_every": 900})


@pytest.mark.parametrize("method", ["split", "normalized", "cqr", "regime", "aci", "adaptive"])
def test_a_threshold_from_the_past_selects_about_its_share(log, method):
    made = trueband.backtest(log, PRICES, method=method, top_share=0.2, refit="quarterly")
    made = made.dropna(subset="band_lower")
    half = (made["band_upper"] - made["band_lower"]) / 2
    np.testing.assert_allclose(made["band_confidence"], made["prediction"].abs() / half)
    assert made["band_selected"].mean() == pytest.approx(0.2, abs=0.05)


def test_serving_selects_what_the_backtest_does(log):
    day, options = log["time"].unique()[500], {"method": "normalized", "top_share": 0.2}
    calibration = trueband.fit(log, PRICES, as_of=day, **options)
    made = trueband.backtest(log, PRICES, start=day, **options).query("time == @day")
    served = [
        calibration.band(symbol=row.symbol, prediction=row.prediction) for row in made.itertuples()
    ]
    assert [band.confidence for band in served] == pytest.approx(made["band_confidence"].tolist())
    assert [band.selected for band in served] == made["band_selected"].tolist()
    sizes = [calibration.band(symbol="S00", prediction=size).selected for size in (0, -0.1, 0.1)]
    assert sizes == [False, True, True]


def test_ties_leave_no_threshold_and_the_artifact_says_why(log):
    over_signal = log.assign(prediction=0.002 * log["signal"], scale=log["signal"].abs())
    calibration = trueband.fit(over_signal, method="normalized", top_share=0.2)
    stored = calibration.document["streams"][0]["fit"]["levels"][0]["confidence"]
    assert stored["threshold"] is None
    assert "rounding would pick" in stored["note"]
    assert calibration.band(symbol="S00", prediction=0.002, scale=1).selected is None


def test_a_rare_event_cannot_fill_the_share():
    events = forecast("FadeBO_60", PRICES, horizons=[5])
    made = trueband.backtest(events, PRICES, method="normalized", top_share=0.4)
    assert made["band_lower"].notna().any()
    assert pd.isna(made["band_selected"]).all()
