"""What the default method reads of returns: their ranges, their squares and their trend."""

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import BOUNDS, width
from tests.panels import shock, simulate, with_ranges

PANEL = simulate(330, 4, horizon=1)
DATES, PRICES = PANEL.dates, with_ranges(PANEL.prices)
ASKED = {"horizon": 1, "quantiles": [0.01, 0.99], "shortfall": 0.025}
SERVED = [*BOUNDS, "quantile_0.01", "quantile_0.99", "shortfall_0.025"]


@pytest.fixture(scope="module")
def calm():
    return trueband.backtest(PANEL.log, PRICES, **ASKED)


def on(bands, date):
    return bands[bands["time"] == DATES[date]]


def test_a_wide_range_widens_that_evenings_band_and_no_earlier_one(calm):
    wild = trueband.backtest(PANEL.log, with_ranges(PANEL.prices, shock(330, 300, 4, 1)), **ASKED)
    before = calm["time"] < DATES[300]
    pd.testing.assert_frame_equal(wild[before][SERVED], calm[before][SERVED])
    assert width(on(wild, 300)) > 1.3 * width(on(calm, 300))


@pytest.mark.parametrize("span", [(0, 280), (280, 330)])
def test_ranges_that_start_or_stop_do_not_move_the_width(calm, span):
    given = PRICES["date"].between(DATES[span[0]], DATES[span[1] - 1])
    partly = trueband.backtest(PANEL.log, PRICES.assign(high=PRICES["high"].where(given)), **ASKED)
    late = calm["time"] >= DATES[280]
    assert width(partly[late]) == pytest.approx(width(calm[late]), rel=0.1)


def test_prices_and_ranges_that_come_later_change_no_earlier_band():
    plain, late = trueband.backtest(PANEL.log, **ASKED), PRICES["date"] >= DATES[300]
    pairs = [
        (plain, PRICES[late]),
        (
            trueband.backtest(PANEL.log, PANEL.prices, **ASKED),
            PRICES.assign(low=PRICES["low"][late]),
        ),
    ]
    for without, prices in pairs:
        found = trueband.backtest(PANEL.log, prices, **ASKED)
        np.testing.assert_allclose(found[~late][SERVED], without[~late][SERVED], rtol=1e-9)


def test_impossible_ranges_count_as_none():
    broken = PRICES.assign(low=np.where(PRICES.index % 2, 0.0, 2 * PRICES["high"]))
    found, plain = (trueband.fit(PANEL.log, it, horizon=1) for it in (broken, PANEL.prices))
    assert found.band("S00", 0.0)[:2] == plain.band("S00", 0.0)[:2]


@pytest.mark.parametrize("prices", [PRICES, None], ids=["prices", "log alone"])
def test_serving_gives_the_backtests_tails(prices):
    bands = trueband.backtest(PANEL.log, prices, start=DATES[300], **ASKED)
    fitted = trueband.fit(PANEL.log, prices, horizon=1, as_of=DATES[300])
    today = on(bands, 300)
    served = fitted.bands(today[["symbol", "prediction"]], quantiles=[0.01, 0.99], shortfall=0.025)
    np.testing.assert_allclose(served[SERVED], today[SERVED], rtol=1e-9)


def test_a_long_rise_deepens_the_lower_tail_alone():
    def skew(drift):
        log = PANEL.log.assign(outcome=PANEL.log["outcome"] + drift * (PANEL.log.index >= 4 * 270))
        found = trueband.fit(log, horizon=1).distribution("S00", 0.0)
        low, inner, outer, high = map(found.quantile, (0.01, 0.1, 0.9, 0.99))
        return (inner - low) / (high - outer)

    assert skew(0.003) > 1.1 * skew(-0.003)
