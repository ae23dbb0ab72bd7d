"""When a short history gets its first version."""

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.conformal.streams import model, series
from trueband.conformal.quantile import TooFewError
from trueband.evaluation.evidence import evaluate
from trueband.evaluation.splits import plan_splits


def monthly(dates, symbols, horizons=(1,), common=0.0):
    """Residuals of which a share `common` of the variance is the date's."""
    random = np.random.default_rng(0)
    times = pd.date_range("2020-01-01", periods=dates + max(horizons), freq="MS")
    noise = np.sqrt(1 - common) * random.normal(size=(len(times), symbols))
    outcome = 50 + noise + np.sqrt(common) * random.normal(size=(len(times), 1))
    parts = [
        pd.DataFrame(
            {
                "symbol": np.tile(np.arange(symbols), dates).astype(str),
                "time": times[:dates].repeat(symbols),
                "horizon": horizon,
                "prediction": 50.0,
                "outcome": outcome[horizon : horizon + dates].ravel(),
                "outcome_time": times[horizon : horizon + dates].repeat(symbols),
            }
        )
        for horizon in horizons
    ]
    return pd.concat(parts, ignore_index=True)


def first_date(log, **options):
    """The number, from 1, of the first date on which every row has a band."""
    banded = trueband.backtest(log, **options).groupby("time")["band_lower"]
    return int((banded.count() == banded.size()).argmax()) + 1


def test_unrelated_symbols_need_fewer_dates_than_those_that_move_together():
    shops, funds = first_date(monthly(14, 300)), first_date(monthly(14, 24, common=0.6))
    assert shops == 5 < funds <= first_date(monthly(14, 24, common=1)) <= 11


def test_a_lone_series_of_eight_dates_is_told_what_it_needs():
    with pytest.raises(TooFewError, match=r"on 7 dates .* needs 10 dates \(for a provisional"):
        trueband.backtest(monthly(8, 1))


def test_min_dates_keeps_its_meaning():
    assert first_date(monthly(20, 300), gate={"min_dates": 5}) == 5 + 11 + 1


def test_other_methods_start_early_only_on_much_evidence():
    assert first_date(monthly(14, 400), method="split") < 12
    assert first_date(monthly(45, 24, common=0.6), method="split") == 30 + 11 + 1


def test_all_horizons_start_together_and_a_run_agrees_with_the_backtest():
    log = monthly(12, 100, horizons=(1, 3, 6))
    first = first_date(log)
    history, policy = model(log)
    times = log["time"].unique()
    before, on = (plan_splits(history, policy, times[it]) for it in (first - 2, first - 1))
    assert first == 5
    assert all(isinstance(it, TooFewError) for it in before.values())
    assert not any(isinstance(it, TooFewError) for it in on.values())


def test_a_short_check_is_purged_and_embargoed_by_the_horizon():
    log = monthly(12, 100, horizons=(1, 3, 6))
    history, policy = model(log)
    plans = plan_splits(history, policy, log["time"].max())
    assert plans.pop("6") is None
    for horizon, found in evaluate(history, plans, policy).items():
        rows = plans[horizon].rows()
        known = rows["known"][rows["role"] == "calibration"].max()
        assert rows["issued"][rows["role"] == "holdout"].min() - known > int(horizon)
        assert found.splits.by == "symbol and time"
        assert found.evidence.levels[0].calibrated.coverage == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(("dates", "provisional"), [(40, True), (41, False)])
def test_a_fit_is_provisional_until_the_usual_check_is_possible(dates, provisional):
    log = series(np.random.default_rng(0).normal(size=dates))
    (stream,) = trueband.fit(log, horizon=1, method="split").artifact.streams
    assert stream.fit.provisional is provisional
