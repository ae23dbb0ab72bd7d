import pandas as pd
import pytest

from tests.inputs.samples import assert_same_log, make_log, saved, values
from trueband.errors import InputError
from trueband.inputs.read import read_forecasts, read_prices

LOG = make_log()


def times_of(folder, cells, **options):
    text = "date\tclose\n" + "".join(f"{cell}\t1\n" for cell in cells)
    return read_prices(saved(folder, text, **options))


@pytest.mark.parametrize(
    "form",
    [
        *("%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y", "%y/%m/%d", "%Y/%m/%d"),
        *("%Y%m%d", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%d%b%Y", "%Y.%m.%d"),
        *("%m/%d/%Y 12:00:00 AM", "%Y-%m-%dT00:00:00.000Z", "%d/%m/%Y 0:00", "%y%m%d", "%m%d%Y"),
    ],
)
def test_date_spellings(tmp_path, form):
    assert_same_log(read_forecasts(saved(tmp_path, LOG.to_csv(date_format=form))), LOG)


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        (["1704153600", "1704205800"], ["2024-01-02", "2024-01-02 14:30:00"]),
        (["1704153600000"], ["2024-01-02"]),
        (["1704153600000000000"], ["2024-01-02"]),
        (["45293", "45293.5"], ["2024-01-02", "2024-01-02 12:00:00"]),
        (["1999", "2000"], ["1999-01-01", "2000-01-01"]),
        (["202312", "202401"], ["2023-12-01", "2024-01-01"]),
        (["2023-12", "Jan 2024", "02/2024"], ["2023-12-01", "2024-01-01", "2024-02-01"]),
        (["2023Q4", "2024-Q1"], ["2023-10-01", "2024-01-01"]),
        (["0", "1", "2000"], ["1970-01-01", "1970-01-02", "1975-06-24"]),
        (["1/31/48", "1/31/24"], ["1948-01-31", "2024-01-31"]),
        (["1/31/2024 4:05 PM"], ["2024-01-31 16:05:00"]),
        (
            ["2024-01-02 09:30:00-05:00", "2024-01-02T15:00Z"],
            ["2024-01-02 14:30:00", "2024-01-02 15:00:00"],
        ),
        (
            ["31.01.2024 09:30 CET", "2024-01-31 09:30+0530"],
            ["2024-01-31 08:30:00", "2024-01-31 04:00:00"],
        ),
        (["2024-03-08 00:00:00-05:00", "2024-03-11 00:00:00-04:00"], ["2024-03-08", "2024-03-11"]),
        (["2024-01-04 00:00:00+09:00"], ["2024-01-04"]),
    ],
)
def test_times(tmp_path, cells, times):
    assert values(times_of(tmp_path, cells), "time") == times


@pytest.mark.parametrize(
    "cell",
    [
        "Jan 5",
        "13",
        "2024-01-02 25:00",
        "2024-01-02 09:30 XYZ",
        "today",
        "2024-0",
        "2024-01-02T10+01",
        "2024-01-02 10:00+99:00",
        "2024-13-01",
    ],
)
def test_a_time_is_never_completed_by_a_guess(tmp_path, cell):
    table = times_of(tmp_path, ["2024-01-01", cell, "2024-01-03"])
    assert table.rejected["line"].tolist() == [3]


def test_dates_that_all_read_both_ways_need_the_setting(tmp_path):
    cells = ["01/02/2024", "01/03/2024"]
    with pytest.raises(InputError, match=r"both day first and month first.*01/02/2024.*date_order"):
        times_of(tmp_path, cells)
    assert values(times_of(tmp_path, cells, date_order="dmy"), "time") == [
        "2024-02-01",
        "2024-03-01",
    ]
    assert values(times_of(tmp_path, cells, date_order="mdy"), "time") == [
        "2024-01-02",
        "2024-01-03",
    ]


def test_one_file_is_never_read_in_two_orders(tmp_path):
    table = times_of(tmp_path, ["13/01/2024", "14/01/2024", "01/15/2024"])
    assert table.rejected["line"].tolist() == [4]


def test_dates_that_a_spreadsheet_half_converted_are_refused(tmp_path):
    cells = [pd.Timestamp("2024-11-01"), pd.Timestamp("2024-12-01"), "15/01/2024"]
    pd.DataFrame({"date": cells, "close": 1}).to_excel(tmp_path / "prices.xlsx")
    with pytest.raises(InputError, match="swapped their day and month"):
        read_prices(tmp_path / "prices.xlsx")


def test_one_file_of_a_folder_settles_the_order_of_another(tmp_path):
    saved(tmp_path, "date,close\n01/02/2024,1\n", "A.csv")
    saved(tmp_path, "date,close\n13/02/2024,1\n", "B.csv")
    assert values(read_prices(tmp_path), "time") == ["2024-02-01", "2024-02-13"]


def test_each_market_keeps_its_own_dates(tmp_path):
    for name, zone in {"7203": "Asia/Tokyo", "SPY": "America/New_York"}.items():
        index = pd.DatetimeIndex(["2024-01-04"], tz=zone, name="Date")
        pd.DataFrame({"Close": [1.0]}, index).to_parquet(tmp_path / f"{name}.parquet")
    assert values(read_prices(tmp_path), "time") == ["2024-01-04", "2024-01-04"]


def test_a_live_last_row_moves_no_date(tmp_path):
    cells = ["2024-01-04 00:00+09:00", "2024-01-05 00:00+09:00", "2024-01-05 08:23+09:00"]
    table = times_of(tmp_path, cells)
    assert values(table, "time") == ["2024-01-04", "2024-01-05", "2024-01-04 23:23:00"]
    assert values(table, "utc_offset") == [None, None, pd.Timedelta("9h")]


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_hourly_data_passes_through_midnight(tmp_path, zone):
    hours = pd.date_range("2024-01-02", periods=49, freq="h", tz="America/New_York")
    table = times_of(tmp_path, hours, timezone=zone)
    assert table.rows["time"].tolist() == hours.tz_convert(None).tolist()


def test_a_midnight_issue_of_hourly_forecasts_is_an_instant():
    targets = pd.date_range("2024-01-02 01:00", periods=3, freq="h", tz="Europe/Berlin")
    log = pd.DataFrame({"cutoff": targets[0].normalize(), "ds": targets, "yhat": 1.0})
    assert set(values(read_forecasts(log), "time")) == {"2024-01-01 23:00:00"}


@pytest.mark.parametrize("counts", [(1, 1, 1, 1), (9, 1, 0, 0), (0, 3, 6, 0), (1, 0, 0, 9)])
def test_each_epoch_is_read_in_its_own_unit(tmp_path, counts):
    days = pd.date_range("2024-12-30", periods=sum(counts))
    units = [
        unit for unit, n in zip(("s", "ms", "us", "ns"), counts, strict=True) for _ in range(n)
    ]
    cells = [day.as_unit(unit).asm8.astype(int) for day, unit in zip(days, units, strict=True)]
    assert times_of(tmp_path, cells).accepted()["time"].tolist() == days.tolist()


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("start", ["1962-01-02", "1970-01-02"])
def test_epochs_may_run_back_past_1973(tmp_path, unit, start):
    days = pd.date_range(start, "2024-01-01", freq="20D", unit=unit)
    assert times_of(tmp_path, days.astype(int)).accepted()["time"].tolist() == days.tolist()


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m", "452%d"])
@pytest.mark.parametrize("spelt", [4, 10, 16])
@pytest.mark.parametrize("unit", ["s", "ms"])
def test_other_numbers_beside_epochs_are_refused(tmp_path, form, spelt, unit):
    days = pd.date_range("2023-01-01", periods=20, freq="32D", unit=unit)
    table = times_of(tmp_path, [*days[:spelt].strftime(form), *days[spelt:].astype(int)])
    assert len(table.rejected)


def test_epochs_are_in_utc_whatever_the_local_zone(tmp_path):
    table = times_of(tmp_path, ["1704294000", "1704380400"], timezone="Asia/Tokyo")
    assert values(table, "time") == ["2024-01-04", "2024-01-05"]


def test_an_outcome_stays_after_its_forecast_in_any_zone(tmp_path):
    text = "time,outcome_time,prediction\n2024-01-02 22:00-05:00,2024-01-03 00:00-05:00,1\n"
    table = read_forecasts(saved(tmp_path, text))
    assert values(table, "time", "outcome_time") == [("2024-01-03 03:00:00", "2024-01-03 05:00:00")]


def test_times_with_and_without_a_zone_need_the_setting(tmp_path):
    cells = ["2024-01-02 09:30-05:00", "2024-07-02 09:30"]
    with pytest.raises(InputError, match="`timezone`"):
        times_of(tmp_path, cells)
    table = times_of(tmp_path, cells, timezone="America/New_York")
    assert values(table, "time") == ["2024-01-02 14:30:00", "2024-07-02 13:30:00"]


@pytest.mark.parametrize("cell", ["2024-01-02", "2024-01-02 05:00Z", "2024-01-02 00:00Z"])
def test_the_markets_zone_keeps_daily_data_on_its_dates(tmp_path, cell):
    assert values(times_of(tmp_path, [cell], timezone="America/New_York"), "time") == ["2024-01-02"]


def test_the_repeated_hour_is_read_as_the_later_one(tmp_path):
    table = times_of(tmp_path, ["2024-11-03 01:30"], timezone="America/New_York")
    assert values(table, "time") == ["2024-11-03 06:30:00"]


def test_a_date_column_and_a_clock_column_make_one_time(tmp_path):
    text = "Date,Time,Close\n01/31/2024,09:30,1\n01/31/2024,09:35,2\n"
    table = read_prices(saved(tmp_path, text))
    assert values(table, "time") == ["2024-01-31 09:30:00", "2024-01-31 09:35:00"]


def test_periods_are_read_as_their_first_day():
    frame = pd.DataFrame({"close": [1.0]}, pd.period_range("2024-03", periods=1, freq="M"))
    assert values(read_prices(frame), "time") == ["2024-03-01"]
