import numpy as np
import pytest
from skfolio.datasets import load_sp500_dataset

from tests.validation.logs import failures, log, noise
from trueband.settings.policy import Gate
from trueband.validation.checks import check_prices, suspected_splits


def price_rows(prices):
    return log(prices, price=prices)[["symbol", "time", "price", "file", "line"]]


def check(rows, **options):
    options = {"as_of": rows["time"].max(), "gate": Gate(), "suites": None} | options
    return failures(check_prices(rows, **options))


def jumped(factor, symbols=1):
    prices = 100 * np.exp(noise().cumsum() / 4)
    prices.iloc[100:, :symbols] *= factor
    return price_rows(prices)


def test_real_prices_pass_through_2008_and_2020():
    assert check(price_rows(load_sp500_dataset().loc["2006":])) == {}


@pytest.mark.parametrize("value", [0, -1, np.nan, np.inf])
def test_an_impossible_price_is_critical(value):
    rows = jumped(1)
    rows.loc[25, "price"] = value
    (finding,) = check(rows).values()
    assert finding.severity == "critical"
    assert "line 27, S1 2020-01-03" in finding.message


@pytest.mark.parametrize("factor", [1 / 2, 1 / 3, 1 / 20, 10, 50])
def test_a_split_is_a_warning_while_it_is_new(factor):
    rows = jumped(factor)
    assert {name: f.severity for name, f in check(rows).items()} == {"adjusted": "warning"}
    assert check(rows, since=rows["time"].max()) == {}
    (split,) = suspected_splits(rows.sample(frac=1, random_state=0)).itertuples()
    assert (split.symbol, split.line) == ("S0", 1202)
    assert split.ratio == pytest.approx(1 / factor, rel=0.03)


@pytest.mark.parametrize(("factor", "symbols"), [(100, 1), (0.01, 1), (1000, 1), (300, 12)])
def test_a_change_of_unit_is_critical(factor, symbols):
    rows = jumped(factor, symbols)
    (finding,) = check(rows, since=rows["time"].max()).values()
    assert (finding.expectation, finding.severity) == ("units", "critical")
    assert "line 1202, S0 2020-05-20" in finding.message
    assert "units" not in check(rows, gate=Gate(unit_switch=5000))


def test_one_failed_bank_does_not_block():
    assert [finding.severity for finding in check(jumped(1 / 265)).values()] == ["warning"]


def test_a_fall_of_no_round_size_is_not_a_split():
    assert suspected_splits(jumped(0.41)).empty


def test_no_prices_is_critical():
    rows = jumped(1)
    assert list(check(rows.head(0), as_of=rows["time"].max())) == ["not_empty"]
