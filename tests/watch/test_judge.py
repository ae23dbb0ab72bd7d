import numpy as np
import pandas as pd
import pytest

from tests.long import long, mostly_long
from tests.panels import shock
from tests.scores import covering, hourly, scored, with_slices
from trueband.settings.policy import Monitor
from trueband.watch import slices
from trueband.watch.judge import judge
from trueband.watch.slices import cuts
from trueband.watch.windows import Windows, needed_since

MONITOR = Monitor()


def missing(below, above, dates, frequency="B", symbols=100, tied=0.0):
    """Scores in which each date has these very shares of outcomes below, above and on a bound."""
    scores = scored(dates, symbols, frequency=frequency).drop(columns="prediction")
    place = (scores["symbol"] + 0.5) / symbols
    edges = [place < below, place > 1 - above, place < below + tied]
    return scores.assign(outcome=np.select(edges, [-9, 9, scores["band_lower"]]))


def test_no_live_outcome_is_no_evidence():
    for scores in (
        scored(30)[:0],
        scored(30).assign(live=False),
        scored(30).assign(outcome=np.nan),
    ):
        found = judge(scores, MONITOR)
        assert (found.model.state, found.of("1").coverage, len(found.alerts)) == (
            "no evidence",
            None,
            0,
        )


@pytest.mark.parametrize(
    ("missed", "state"), [(0.2, "ok"), (0.22, "ok"), (0.1, "watch"), (0.4, "breach")]
)
def test_the_state_follows_the_misses(missed, state):
    found = judge(missing(missed / 2, missed / 2, 100), MONITOR)
    assert (found.model.state, found.model.dates) == (state, 60)
    assert found.model.coverage == pytest.approx(1 - missed)
    assert found.of("1") == found.model and len(found.alerts) == (state == "breach")


@pytest.mark.parametrize(("tied", "state"), [(0.3, "ok"), (0.05, "watch")])
def test_covering_too_much_only_through_ties_is_on_target(tied, state):
    assert judge(missing(0, 0.07, 60, tied=tied), MONITOR).model.state == state


def test_ok_needs_evidence():
    assert judge(missing(0.5, 0.45, 5, symbols=20), MONITOR).model.state == "breach"
    assert judge(missing(0.19, 0.19, 10, "W"), MONITOR).model.state in ("watch", "breach")
    assert judge(missing(0.1, 0.1, 3), MONITOR).model.state == "no evidence"
    lone = scored(10, 1).assign(outcome=[0, 0, 9, 0, 0, 0, 0, -9, 0, 0])
    assert judge(lone, MONITOR).model.state == "no evidence"
    states = [judge(scored(25, seed=seed), MONITOR).model.state for seed in range(10)]
    assert "no evidence" not in states and states.count("ok") >= 5


@pytest.mark.parametrize(("frequency", "window"), [("B", 60), ("W", 26), ("MS", 12), ("h", 360)])
def test_windows_follow_the_frequency(frequency, window):
    dates = pd.date_range("2020-01-01", periods=30, freq=frequency).to_numpy()
    assert Windows.of(dates, MONITOR).long == window


@pytest.mark.parametrize(("shares", "tail"), [((0.3, 0), "lower"), ((0, 0.3), "upper")])
def test_the_alert_names_the_tail(shares, tail):
    (alert,) = judge(missing(*shares, 60), MONITOR).alerts
    assert f"the {tail} tail" in alert.detail and alert.horizon == "1"


def test_a_set_has_no_tails():
    found = judge(missing(0, 0.2, 80), MONITOR, sets=["1"])
    assert (found.model.state, len(found.alerts)) == ("ok", 0)


def test_an_episode_alerts_once_and_the_next_one_again():
    volatility = shock(620, 200, 2.5, 100) * shock(620, 500, 2.5)
    found = judge(with_slices(scored(620, horizons=(1, 5), volatility=volatility)), MONITOR)
    assert len(found.alerts) == 2 and found.model.state == "breach"


def test_one_wild_week_of_a_panel_that_moves_together_is_chance():
    scores = scored(300, horizons=(5,), seed=1)
    scores.loc[24 * 250 : 24 * 255, "outcome"] -= 2.5
    assert not judge(scores, MONITOR).alerts


@pytest.mark.parametrize("seed", range(3))
def test_a_doubling_of_volatility_alerts_within_25_dates(seed):
    scores = scored(300, horizons=(5,), volatility=shock(300, 240, 2), seed=seed)
    (alert,) = judge(scores, MONITOR).alerts
    assert 240 < scores["scored_at"].unique().searchsorted(alert.as_of) <= 265


@pytest.mark.parametrize(("frequency", "before", "within"), [("B", 40, 8), ("MS", 12, 5)])
def test_a_shift_among_unrelated_series_does_not_pass_for_persistence(frequency, before, within):
    scores = scored(before + 8, 600, correlation=0, frequency=frequency)
    dates = scores["scored_at"].unique()
    found = judge(covering(scores, scores["scored_at"] >= dates[before], 0.6), MONITOR)
    assert found.model.state == "breach" and found.alerts[0].as_of <= dates[before + within - 1]


def test_every_symbol_twice_says_no_more():
    scores = scored(300, volatility=shock(300, 240, 1.6))
    (once,), (twice,) = (judge(it, MONITOR).alerts for it in (scores, pd.concat([scores] * 2)))
    assert abs(once.as_of - twice.as_of).days <= 3


def test_one_event_at_168_horizons_is_one_alert():
    scores = hourly(200)
    found = judge(covering(scores, scores["scored_at"] > "2010-06-15", 0.3), MONITOR)
    assert [it.horizon for it in found.alerts] == [None]
    assert {it.state for it in found.horizons.values()} == {"breach"}


def test_of_168_calibrated_horizons_few_are_watched():
    found = judge(hourly(200, persistence=0.3), MONITOR)
    assert found.model.state == "ok"
    assert sum(it.state != "ok" for it in found.horizons.values()) <= 8


def test_one_hour_at_half_is_named_and_marks_only_its_horizons():
    scores = hourly(150, 48, persistence=0.3)
    found = judge(covering(scores, scores["target_clock"].dt.hour == 17, 0.4), MONITOR)
    assert "hour 17:00" in found.model.reason and len(found.alerts) == 1
    assert [name for name, it in found.horizons.items() if it.state == "breach"] == ["18", "42"]


SLICES = {
    "earnings 1": lambda it: it["by:earnings"] == 1,
    "sector 3": lambda it: it["by:sector"] == 3,
    "volume very high": lambda it: it["by:volume"] > it["by:volume"].quantile(0.95),
    "forecast size very low": lambda it: it["prediction"] < -1.645,
    "weekday Friday": lambda it: it["target_clock"].dt.day_of_week == 4,
}


@pytest.mark.parametrize("name", SLICES)
def test_a_slice_that_covers_half_is_named_within_60_dates(name):
    scores = with_slices(scored(60, 100, correlation=0.1))
    found = judge(covering(scores, SLICES[name](scores), 0.5), MONITOR)
    assert (found.model.state, found.model.worst.name) == ("breach", name)
    assert len(found.alerts) == 1


def test_a_further_level_is_watched():
    scores = scored(100, levels=(0.8, 0.98), correlation=0.1)
    scores.loc[scores["coverage"] == 0.98, ["band_lower", "band_upper"]] = -1.6, 1.6
    verdict = judge(scores, MONITOR).of("1")
    assert (verdict.state, verdict.worst.target) == ("breach", 0.98)


def test_a_lasting_fault_in_a_slice_does_not_hide_a_crash():
    scores = with_slices(scored(300, 40, volatility=shock(300, 260, 3)))
    alerts = judge(covering(scores, scores["by:earnings"] == 1, 0.2), MONITOR).alerts
    assert alerts[0].finding.by == "earnings" and alerts[-1].as_of.year == 2011


def test_daily_runs_on_the_dates_that_they_need_find_what_a_backtest_does():
    settings, volatility = Monitor(window=15), shock(260, 150, 3, 20) * shock(260, 235, 3)
    scores = with_slices(scored(260, horizons=(1, 3), volatility=volatility))
    dates, shuffled = scores["scored_at"].unique(), scores.sample(frac=1, random_state=0)
    whole, daily = judge(scores, settings), []
    for before, date in zip(dates[139::10], dates[149::10], strict=False):
        since = needed_since(dates[dates <= date], before, settings)
        last = judge(shuffled[shuffled["scored_at"].between(since, date)], settings)
        daily += [it for it in last.alerts if it.as_of > before]
    assert since > dates[50] and len(daily) == 2
    assert (daily, last.model, last.horizons) == (whole.alerts, whole.model, whole.horizons)


def test_later_values_move_no_row_to_another_bin():
    scores, date = with_slices(scored(100, 5)), np.arange(500) // 5
    later = scores.assign(**{"by:volume": scores["by:volume"].where(date < 50, 1e6)})
    for one, other in zip(cuts(scores, date, 60), cuts(later, date, 60), strict=True):
        np.testing.assert_array_equal(one.codes[:250], other.codes[:250])


SHAPES = [{"horizons": (5,)}, {"horizons": (1, 5, 20)}, {"counts": True}, {"levels": (0.8, 0.99)}]


@pytest.mark.parametrize("shape", mostly_long(SHAPES, SHAPES[0]))
def test_calibrated_panels_raise_at_most_one_alert_in_four_years(shape):
    panels = (with_slices(scored(1008, seed=seed, **shape), seed) for seed in range(6))
    assert sum(len(judge(it, MONITOR).alerts) for it in panels) <= 6


@long
def test_168_horizons_raise_no_more():
    assert sum(len(judge(hourly(1460, seed=seed), MONITOR).alerts) for seed in range(4)) <= 4


@pytest.mark.parametrize("kinds", [1, 25, 40, 5000])
def test_bins_are_those_of_each_windows_own_sorted_values(kinds):
    random, window = np.random.default_rng(kinds), 6
    date = random.choice(np.r_[0:20, 30:50], 300)
    values = np.where(random.random(300) < 0.1, np.nan, random.integers(kinds, size=300))
    values[0] = 0.5
    codes, few = slices._bins(values, date, window)
    for row in np.flatnonzero(np.isfinite(values)):
        days = [values[(date == it) & np.isfinite(values)] for it in date[row] - np.arange(window)]
        shares = (np.arange(slices.SKETCH) + 0.5) / slices.SKETCH
        recent = np.sort(
            [np.sort(it)[(shares * len(it)).astype(int)] for it in days if len(it)], None
        )
        edges = recent[(len(recent) * slices.EDGES).astype(int)]
        assert codes[row] == (sum(values[row] > edges) + sum(values[row] >= edges)) // 2
        assert few[date[row]] == (len(set(recent)) <= slices.MOST_CODES and 0.5 not in recent)
