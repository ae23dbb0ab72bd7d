import json

import numpy as np
import pandas as pd
import pytest

from tests.validation.logs import check, log, noise

PLACE = "(first: log.csv line 27, S1 2020-01-03)"


@pytest.fixture
def rows():
    return log(noise())


def test_a_clean_log_passes_in_silence(rows, capfd):
    assert check(rows) == {}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("column", "value", "expectation"),
    [
        ("outcome", np.inf, "finite"),
        ("prediction", -np.inf, "finite"),
        ("scale", 1e300, "finite"),
        ("prediction", np.nan, "forecast_present"),
        ("lower", -0.1, "forecast_present"),
        ("scale", -1.0, "scale_not_negative"),
        ("outcome_time", pd.Timestamp("2020-01-03"), "outcome_after_forecast"),
    ],
)
def test_a_bad_value_is_critical_and_located(rows, column, value, expectation):
    rows.loc[[25, 900], column] = value
    (finding,) = check(rows.set_axis(rows.index[::-1])).values()
    assert (finding.expectation, finding.severity) == (expectation, "critical")
    assert finding.message.startswith("2 rows with")
    assert PLACE in finding.message


def test_rows_before_since_are_only_context(rows):
    rows.loc[25, "outcome"] = np.inf
    assert check(rows, since=pd.Timestamp("2020-01-06")) == {}
    assert check(rows, since=pd.Timestamp("2030-01-01")) == {}
    assert list(check(rows, since=pd.Timestamp("2020-01-03"))) == ["finite"]


def test_repeated_keys(rows):
    rows.loc[26, "symbol"] = "S1"
    assert PLACE in check(rows)["keys_unique"].message


@pytest.mark.parametrize("column", ["symbol", "time"])
def test_empty_keys(rows, column):
    rows.loc[25, column] = None
    assert "line 27" in check(rows)["keys_present"].message


def test_a_missing_column_is_named(rows):
    assert "missing: outcome." in check(rows.drop(columns="outcome"))["schema"].message


def test_no_rows_is_critical(rows):
    assert check(rows.head(0), as_of=rows["time"].max())["not_empty"].severity == "critical"


def test_one_pending_row_with_untyped_empty_columns_passes(rows):
    empty = dict.fromkeys(["outcome", "outcome_time", "lower", "upper", "scale", "file", "line"])
    assert check(rows.head(1).assign(**empty)) == {}


@pytest.mark.parametrize(
    ("up", "down", "passes"),
    [
        (0.5, 0.48, True),
        (1, 0, True),
        (0.5, 0.47, False),
        (60, 40, False),
        (1.1, -0.1, False),
        (1.0, None, False),
        (1.0, np.nan, False),
    ],
)
def test_probabilities(rows, up, down, passes):
    rows = rows.assign(prediction=np.nan, outcome=np.nan, label="up", probabilities='{"up": 1}')
    rows.loc[25, "probabilities"] = json.dumps({"up": up, "down": down})
    assert list(check(rows)) == ([] if passes else ["probabilities"])


@pytest.mark.parametrize(
    ("frequency", "days", "fresh"),
    [("B", 4, True), ("B", 8, False), ("h", 3, True), ("MS", 40, True), ("MS", 70, False)],
)
def test_freshness_follows_the_calendar_of_the_data(frequency, days, fresh):
    rows = log(noise().set_axis(pd.date_range("2000-01-03", periods=200, freq=frequency)))
    failed = check(rows, as_of=rows["time"].max() + pd.Timedelta(days=days))
    assert {name: f.severity for name, f in failed.items()} == (
        {} if fresh else {"freshness": "warning"}
    )


def test_half_a_delivery_is_a_warning(rows):
    (finding,) = check(rows.iloc[:-6]).values()
    assert finding.severity == "warning"
    assert finding.message.startswith("6 of 12 recent symbols have no forecast on 2020-10-06")


def test_stocks_are_not_missing_at_the_weekend():
    rows = log(noise().set_axis(pd.date_range(end="2020-10-04", periods=200)))
    assert check(rows[(rows["time"].dt.day_of_week < 5) | (rows["symbol"] == "S0")]) == {}


def test_a_delisting_passes():
    rows = log(noise(symbols=3))
    gone = (rows["symbol"] == "S0") & (rows["time"] > "2020-09-22")
    rows.loc[gone, ["outcome", "overdue"]] = np.nan, True
    assert check(rows[~(gone & (rows["time"] > "2020-09-29"))]) == {}


def test_outcomes_that_stop_are_a_warning(rows):
    rows.loc[2280:, ["outcome", "overdue"]] = np.nan, True
    (finding,) = check(rows, as_of=rows["outcome_time"].max()).values()
    assert finding.severity == "warning"
    assert finding.message.startswith("120 of 240 recent rows")


def test_an_outcome_that_is_not_due_yet_is_not_missing():
    rows = log(noise())
    pending = rows["time"] > rows["time"].max() - pd.Timedelta(days=14)
    rows = rows.assign(outcome=rows["outcome"].mask(pending), overdue=pending)
    assert "outcomes_complete" in check(rows)
    assert check(rows.assign(outcome_time=rows["time"] + pd.Timedelta(days=14))) == {}
