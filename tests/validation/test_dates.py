import numpy as np
import pandas as pd
import pytest

from tests.validation.logs import log, noise
from trueband.errors import InputError
from trueband.validation.dates import last_time, refuse_future_strays, stray_rows

YEAR = pd.DateOffset(years=1)


def on(dates, symbols=3):
    return log(noise(len(dates), symbols).set_axis(dates))


def test_the_last_time_is_of_what_was_issued_priced_or_known():
    rows = on(pd.date_range("2024-01-01", periods=9)).drop(columns="outcome_time")
    rows["target_time"] = rows["time"] + pd.Timedelta(days=5)
    rows.loc[rows["time"] > "2024-01-06", "outcome"] = np.nan
    assert str(last_time([rows])) == "2024-01-11 00:00:00"
    actuals = pd.DataFrame(
        {"time": pd.to_datetime(["2024-01-10", "2024-02-01"]), "value": [0, np.nan]}
    ).assign(known_at=pd.to_datetime(["2024-01-12", None]))
    assert str(last_time([rows, actuals])) == "2024-01-12 00:00:00"
    assert last_time([rows.head(0), pd.DataFrame()]) is None


@pytest.mark.parametrize("column", ["time", "outcome_time"])
@pytest.mark.parametrize("back", [1, 100])
@pytest.mark.parametrize("symbols", [1, 12])
def test_a_year_ahead_is_refused_by_line(column, back, symbols):
    rows = log(noise(symbols=symbols))
    at = len(rows) - back * symbols
    rows.loc[at, column] += YEAR
    with pytest.raises(InputError, match=f"1 row .*log.csv line {at + 2},"):
        refuse_future_strays([log(noise()), rows])


@pytest.mark.parametrize("date", ["1970-01-01", "2010-03-02"])
def test_an_early_row_is_a_stray_but_is_not_refused(date):
    rows = log(noise())
    rows.loc[500, "time"] = pd.Timestamp(date)
    assert stray_rows(rows)[["line", "ahead"]].to_numpy().tolist() == [[502, False]]
    refuse_future_strays([rows])


@pytest.mark.parametrize(
    "dates",
    [
        pd.date_range("2022-10-01", "2023-03-01").union(pd.DatetimeIndex(["2023-10-01"])),
        pd.date_range("2020-01-01", periods=30, freq="MS"),
        pd.date_range("2000-01-01", periods=12, freq="YS").delete(-2),
        pd.date_range("2020-01-01", periods=2),
    ],
    ids=["a season resumes", "monthly", "yearly with a gap", "short"],
)
@pytest.mark.parametrize("days", [1, 730])
def test_real_gaps_and_long_horizons_are_not_strays(dates, days):
    rows = on(dates)
    rows["outcome_time"] = rows["time"] + pd.Timedelta(days=days)
    assert stray_rows(rows).empty
