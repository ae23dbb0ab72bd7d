"""A backtest with a lag gives each forecast the band of an earlier date's version."""

import numpy as np
import pytest

import trueband
from tests.panels import shock, simulate
from tests.projects import assert_same_bands

PANEL = simulate(100, 4, horizon=1, band=0.9, volatility=shock(100, 93, 4))
START = PANEL.dates[90]


@pytest.mark.parametrize("method", ["adaptive", "aci"])
def test_the_first_version_serves_two_dates_later(method):
    options = {"method": method, "horizon": 1, "coverage": [0.8, 0.9]}
    late = trueband.backtest(PANEL.log, start=START, lag=2, quantiles=0.1, **options)
    prompt = trueband.backtest(PANEL.log, start=START, **options)
    assert late["band_lower"].notna().tolist() == (late["time"] >= PANEL.dates[92]).tolist()

    rows = late[late["time"] == PANEL.dates[92]]
    first = trueband.fit(PANEL.log, as_of=START, **options)
    served = first.bands(rows[PANEL.log.columns], quantiles=0.1)
    assert_same_bands(rows, served)
    np.testing.assert_allclose(rows["quantile_0.1"], served["quantile_0.1"])
    np.testing.assert_allclose(
        rows["band_upper_90"], first.bands(rows[PANEL.log.columns], 0.9)["band_upper"]
    )
    if method == "aci":  # whose offsets are the same for every row of a date
        widths = [(it["band_upper"] - it["band_lower"]).to_numpy() for it in (late, prompt)]
        np.testing.assert_allclose(widths[0][8:], widths[1][:-8])


@pytest.mark.parametrize("lag", [-1, 0.5, "1d"])
def test_a_lag_is_a_number_of_dates(lag):
    with pytest.raises(trueband.InputError, match="`lag`"):
        trueband.backtest(PANEL.log, lag=lag)
