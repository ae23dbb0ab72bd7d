"""The day that a price belongs to, and when it is known, however it is stamped."""

import numpy as np
import pandas as pd
import pytest

from tests.sql.logs import closes, forecasts, known
from trueband.errors import InputError
from trueband.settings.source import Source

# Summer time starts within these days, in New York and three weeks later in Europe.
DAYS = pd.bdate_range("2024-02-26", periods=35, unit="us")
RETURNS = np.append(2 / (100 + np.arange(33.0)), [np.nan] * 2)
NEW_YORK, TOKYO = "America/New_York", "Asia/Tokyo"


def stamps(clock="0h", zone=None, shown=None, days=DAYS):
    """Days at a local time, as text with the offset of their own zone or of another."""
    times = (days + pd.Timedelta(clock)).tz_localize(zone)
    return (times.tz_convert(shown) if shown else times).astype(str)


SPELLINGS = {
    "dates": stamps(),
    "New York midnight": stamps("0h", NEW_YORK),
    "Tokyo midnight": stamps("0h", TOKYO),
    "New York midnight in UTC": stamps("0h", NEW_YORK, "UTC"),
    "16:00": stamps("16h"),
    "16:00 in New York": stamps("16h", NEW_YORK),
    "16:00 in New York, in UTC": stamps("16h", NEW_YORK, "UTC"),
    "20:00 in New York": stamps("20h", NEW_YORK),
    "10:00 in Sydney": stamps("10h", "Australia/Sydney"),
}


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("zoned", [False, True])
def test_a_plain_date_starts_from_that_days_close_and_a_live_row_is_no_close(zoned, live):
    spellings = {name: it for name, it in SPELLINGS.items() if bool(it[0][19:]) == zoned}
    log = pd.concat(forecasts(DAYS, name) for name in spellings)
    prices = pd.concat(
        closes([*times, *[f"2024-04-15 11:23:45{times[-1][19:]}"] * live], name)
        for name, times in spellings.items()
    )
    rows, quotes = known(log, prices, horizon="2")
    np.testing.assert_allclose(rows["outcome"], np.tile(RETURNS, len(spellings)))
    assert len(quotes) == len(log)
    for name, times in spellings.items():
        closed = (
            DAYS if name.endswith("midnight") else pd.to_datetime(times, utc=True).tz_convert(None)
        )
        assert rows["outcome_time"][rows["symbol"] == name][:33].tolist() == closed[2:].tolist()


@pytest.mark.parametrize("zones", [[None], [NEW_YORK, TOKYO]])
def test_a_time_of_day_finds_the_close_of_its_local_day(zones):
    times = {f"{clock} {zone}": stamps(clock, zone) for clock in ("9h", "22h") for zone in zones}
    log = pd.concat(forecasts(own, name) for name, own in times.items())
    rows, _ = known(log, pd.concat(closes(DAYS, name) for name in times), horizon="2")
    np.testing.assert_allclose(rows["outcome"], np.tile(RETURNS, len(times)))
    assert (rows["outcome_time"][:: len(DAYS)] == DAYS[3]).all()


def test_a_bare_target_date_waits_for_its_close():
    rows, _ = known(forecasts(DAYS[:-2], target_date=DAYS[2:]), closes(stamps("16h")))
    np.testing.assert_allclose(rows["outcome"], RETURNS[:-2])
    assert rows["outcome_time"][0] == DAYS[2] + pd.Timedelta("16h")


def test_an_early_close_counts_once_its_symbol_has_gone_on():
    times = (DAYS + pd.Timedelta("16h")).to_numpy().copy()
    times[6] -= np.timedelta64(3, "h")
    rows, _ = known(forecasts(DAYS), closes(times), horizon="2")
    np.testing.assert_allclose(rows["outcome"], RETURNS)
    assert rows["outcome_time"][3:6].tolist() == [times[5], times[7], times[7]]


def test_plain_dates_count_days_on_the_bars_of_a_session():
    bars = pd.concat([closes(stamps("10h")).assign(close=7.0), closes(stamps("16h"))])
    rows, _ = known(forecasts(DAYS), bars, horizon="2")
    np.testing.assert_allclose(rows["outcome"], RETURNS)
    assert rows["outcome_time"][0] == DAYS[3]


@pytest.mark.parametrize("zone", [None, NEW_YORK])
@pytest.mark.parametrize("every", [1, 24])
def test_hourly_prices_pass_through_midnight(zone, every):
    hours = pd.date_range("2024-01-01", periods=100, freq="h", unit="us", tz=zone)
    prices = closes(hours.append(hours[-1:] + pd.Timedelta("23min")))
    rows, _ = known(forecasts(hours[::every]), prices, horizon="4")
    expected = np.append(4 / (100 + np.arange(96.0)), [np.nan] * 4)
    np.testing.assert_allclose(rows["outcome"], expected[::every])


@pytest.mark.parametrize(
    ("zone", "shown"), [(TOKYO, "UTC"), ("Europe/London", "UTC"), ("Europe/Berlin", NEW_YORK)]
)
@pytest.mark.parametrize("side", ["prices", "forecasts"])
def test_eastern_midnights_in_another_zone_need_the_setting(tmp_path, zone, shown, side):
    times, path = stamps("0h", zone, shown if side == "prices" else "UTC"), tmp_path / "data.csv"
    (closes if side == "prices" else forecasts)(times).to_csv(path, index=False)

    def outcomes(**options):
        source = Source(source=str(path), **options)
        pair = (forecasts(DAYS), source) if side == "prices" else (source, closes(DAYS))
        return known(*pair, horizon="2")[0]["outcome"]

    with pytest.raises(InputError, match=rf"`timezone` under \[{side}\]"):
        outcomes()
    np.testing.assert_allclose(outcomes(timezone=zone), RETURNS)


def test_eastern_midnights_need_no_setting_where_both_sides_have_them():
    times = stamps("0h", TOKYO, "UTC")
    np.testing.assert_allclose(
        known(forecasts(times), closes(times), horizon="2")[0]["outcome"], RETURNS
    )


@pytest.mark.parametrize("seed", range(8))
def test_other_markets_and_live_rows_change_no_outcome(seed):
    rng = np.random.default_rng(seed)
    zoned = [times for name, times in SPELLINGS.items() if name != "16:00"]
    own = zoned[seed % len(zoned)]
    log = forecasts(stamps("9h", NEW_YORK) if seed % 3 == 2 else DAYS)
    others = [closes(zoned[at], f"M{at}") for at in rng.choice(len(zoned), 2, replace=False)]
    others.append(closes(stamps("0h", TOKYO, "UTC"), "EAST"))
    others.append(
        closes(pd.date_range(DAYS[3], periods=99, freq="h", tz=NEW_YORK).astype(str), "H")
    )
    day, minute = rng.choice(["2024-04-12", "2024-04-15"]), rng.integers(1, 60)
    others.append(closes([f"{day} 13:{minute:02}:07{own[-1][19:] or '-04:00'}"]))
    grown = pd.concat([closes(own), *others]).sample(frac=1, random_state=seed)
    horizon, as_of = rng.choice(["3", "2d"]), rng.choice([None, DAYS[20], DAYS[-1]])

    (before, quotes), (after, more) = (
        known(log, it, as_of, horizon) for it in (closes(own), grown)
    )
    decided = ["outcome", "outcome_time", "overdue"]
    pd.testing.assert_frame_equal(after[decided], before[decided])
    assert sorted(more["time"][more["symbol"] == "A"]) == sorted(quotes["time"])


def test_one_forecast_with_a_time_of_day_delays_no_other():
    late = forecasts([DAYS[-1] + pd.Timedelta("11h")])
    log = pd.concat([forecasts(DAYS), late, forecasts(stamps("9h"), "B")]).astype({"time": str})
    rows, quotes = known(log, pd.concat([closes(DAYS), closes(DAYS, "B")]), horizon="2")
    assert rows["outcome_time"][:33].tolist() == DAYS[2:].tolist()
    assert sorted(quotes["time"][quotes["symbol"] == "A"]) == DAYS.tolist()
