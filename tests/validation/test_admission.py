"""A run, `fit` and `backtest` refuse the same data in the same words."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.validation.logs import failures, log, model, noise
from tests.validation.test_screening import (
    DEAD,
    NO_PRICES,
    broken,
    load,
    on,
    priced,
    returns,
    until,
    walk,
)
from trueband.settings.policy import Gate, Policy
from trueband.validation.admission import (
    admit,
    check_actuals,
    check_prices,
    refuse_critical,
    settle,
)
from trueband.validation.screening import refuse_unusable


def admitted(rows, prices=NO_PRICES, since=None, **options):
    options = {"as_of": rows["time"].max(), "suites": None} | options
    checks = admit(model(rows, prices=prices), Policy(), since=[since], **options).checks
    findings, options = settle(checks.values())[0], options | {"since": since}
    return findings + (check_prices(prices, gate=Gate(), **options) if len(prices) else [])


def changed(rows, chosen, **values):
    return rows.assign(**{name: rows[name].mask(chosen, value) for name, value in values.items()})


def in_percent(rows, dates=slice(150, None)):
    return changed(rows, on(rows, dates), outcome=100 * rows["outcome"])


ROWS, (DERIVED, PRICES) = returns(), priced(walk())
REFUSED = {
    "percent": (in_percent(ROWS), NO_PRICES),
    "percent today": (in_percent(ROWS, slice(199, None)), NO_PRICES),
    "percent in one series": (in_percent(returns(1), slice(196, None)), NO_PRICES),
    "percent among codes": (
        changed(in_percent(ROWS), ROWS.index % 31 == 0, outcome=1e30),
        NO_PRICES,
    ),
    "infinite": (changed(ROWS, ROWS.index % 700 == 9, outcome=np.inf), NO_PRICES),
    "no forecast": (changed(ROWS, ROWS.index == 9, prediction=np.nan), NO_PRICES),
    "repeats": (pd.concat([ROWS, ROWS.tail(1)], ignore_index=True), NO_PRICES),
    "early outcome": (changed(ROWS, ROWS.index == 9, outcome_time=ROWS["time"]), NO_PRICES),
    "zero price": (ROWS, changed(PRICES, PRICES.index == 2399, price=0.0)),
    "pence": (ROWS, changed(PRICES, on(PRICES, slice(150, None)), price=100 * PRICES["price"])),
    "other symbols": (ROWS, PRICES.assign(symbol="X" + PRICES["symbol"].astype(str))),
    "not returns": (DERIVED.assign(prediction=100.0), PRICES),
}


@pytest.mark.parametrize("case", REFUSED)
def test_fit_refuses_what_a_run_does(case):
    rows, prices = REFUSED[case]
    with pytest.raises(trueband.RefusedError) as in_a_run:
        refuse_critical(admitted(rows, prices))
    with pytest.raises(trueband.RefusedError) as in_a_fit:
        refuse_unusable(model(rows.sample(frac=1, random_state=0), prices=prices), Policy())
    assert str(in_a_fit.value) == str(in_a_run.value)


@pytest.mark.parametrize("column", ["outcome", "prediction"])
@pytest.mark.parametrize("value", [-999, 1e30, 123456])
def test_sentinels_are_no_switch_of_units(column, value):
    one_date, one_symbol = on(ROWS, slice(150, 151)), on(ROWS, DEAD) & (ROWS["symbol"] == "S1")
    for chosen in (one_date, one_symbol):
        found = refuse_unusable(model(changed(ROWS, chosen, **{column: value})), Policy())
        assert len(found.streams["1"].suspects) == chosen.sum()


def test_a_spike_in_a_price_is_no_switch_of_units():
    for price in (100 * PRICES["price"], 999999.0):
        prices = changed(PRICES, PRICES.index == 1200, price=price)
        assert set(failures(admitted(DERIVED, prices))) == {"adjusted", "suspects"}


def test_a_suspect_is_told_once_and_in_the_same_words_everywhere(caplog):
    rows = changed(ROWS, ROWS.index == 1200, outcome=-999)
    (finding,) = failures(admitted(rows)).values()
    assert finding.severity == "warning" and "log.csv line 1202, S0 2020-05-20" in finding.message
    assert not failures(admitted(rows, since=pd.Timestamp("2020-05-21")))
    refuse_unusable(model(rows), Policy())
    assert caplog.messages == [finding.message]


def test_a_stale_feed_is_told_whatever_is_new():
    rows = until(broken(ROWS, "of 0", on(ROWS, DEAD)), 160)
    assert list(failures(admitted(rows, since=pd.Timestamp("2030-01-01")))) == ["feed_alive"]


def test_actuals_have_their_own_suites(tmp_path):
    rows = log(noise(), value=noise())[["symbol", "time", "value", "file", "line"]]
    options = {"as_of": rows["time"].max(), "suites": tmp_path}
    assert not failures(check_actuals(rows, **options))
    positive = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "value"}}
    positive["kwargs"]["min_value"] = 0
    (tmp_path / "actuals_sales.json").write_text(json.dumps({"expectations": [positive]}))
    rows.loc[25, "value"] = np.inf
    failed = failures(check_actuals(rows, **options))
    assert [finding.suite for finding in failed.values()] == ["actuals", "actuals_sales.json"]


def widths(rows):
    bands = trueband.backtest(rows[["symbol", "time", "prediction", "outcome"]], horizon=1)
    return bands["band_upper"] - bands["band_lower"]


@pytest.mark.parametrize(
    ("make", "symbols", "value"), [(returns, 12, 999999), (load, 1, 2147483647)]
)
def test_a_sentinel_leaves_the_bands_as_they_were(make, symbols, value):
    rows = make(symbols)
    bad = rows.index == 150 * symbols
    assert widths(changed(rows, bad, outcome=value)).equals(
        widths(changed(rows, bad, outcome=np.nan))
    )


@pytest.mark.parametrize(("make", "symbols"), [(returns, 12), (returns, 1), (load, 1)])
def test_the_bands_hold_while_the_feed_is_dead(make, symbols):
    rows = make(symbols)
    dead, silent = (
        broken(rows, "of 0", on(rows, DEAD)),
        changed(rows, on(rows, DEAD), outcome=np.nan),
    )
    width, expected = (widths(it).groupby(rows["time"]).mean() for it in (dead, silent))
    assert (width.iloc[151:161] > 0.85 * width.iloc[150]).all()
    assert (width / expected).iloc[151:161].between(0.9, 1.1).all()


def test_a_fit_does_not_import_great_expectations():
    code = (
        "import sys, pandas as pd, trueband\n"
        "log = pd.DataFrame({'time': pd.date_range('2024-01-01', periods=40), 'prediction': 0})\n"
        "trueband.fit(log.assign(outcome=[*range(39), -999]), method='split', horizon=1)\n"
        "assert 'great_expectations' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "code for a missing value" in done.stderr
