from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from skfolio.datasets import load_sp500_dataset, load_sp500_index

from tests.validation.logs import NO_PRICES, log, model, noise
from trueband.settings.policy import Policy
from trueband.validation.screening import MEMORY, screen

DEAD = slice(150, 160)


def screened(rows, prices=NO_PRICES):
    found = screen(model(rows, prices=prices), Policy())
    (kept_out,), (prices,) = found.streams.values(), found.known.prices
    return SimpleNamespace(rows=found.known.rows, prices=prices, **vars(kept_out))


def blanked(rows, prices=NO_PRICES):
    """The index labels of the outcomes that are kept out."""
    lost = rows["outcome"].notna() & screened(rows, prices).rows["outcome"].isna()
    return sorted(rows.index[lost])


def returns(symbols=12, dates=200):
    return log(noise(dates, symbols), prediction=noise(dates, symbols, seed=1) / 10)


def load(symbols=1, dates=200):
    level = 5000 + 800 * np.sin(np.arange(dates) / 5)[:, None] + 0 * noise(dates, symbols)
    return log(level + 1e4 * noise(dates, symbols), prediction=level)


def sales(symbols=12, dates=200, rate=20.0, seed=0):
    rate = np.broadcast_to(rate, (dates, symbols))
    counts = np.random.default_rng(seed).poisson(rate).astype(float)
    table = pd.DataFrame(counts, pd.date_range("2020-01-06", periods=dates))
    return log(table.add_prefix("S"), prediction=rate.mean() + noise(dates, symbols))


def on(rows, dates):
    return rows["time"].isin(rows["time"].unique()[dates])


def until(rows, date):
    return rows[on(rows, slice(date))]


def priced(prices, horizon=5):
    """A log whose outcomes come from these prices, and the prices as rows."""
    rows = log(prices.shift(-horizon) / prices - 1, prediction=0.001, derived=True)
    due = pd.Series(prices.index).shift(-horizon).to_numpy()
    rows["outcome_time"] = np.repeat(due, prices.shape[1])
    return rows, log(prices, price=prices)[list(NO_PRICES)].dropna().assign(file="prices.csv")


def walk(symbols=12, dates=200):
    return 100 * np.exp(noise(dates, symbols).cumsum() / 2)


@pytest.mark.parametrize("column", ["outcome", "prediction", "lower", "upper"])
@pytest.mark.parametrize("value", [-999, 9999, -9999, 999999, 2147483647, 1e30, 1234567.0])
@pytest.mark.parametrize("make", [returns, load, sales])
def test_sentinels_are_kept_out_alone_or_in_a_row(make, value, column):
    rows = make(symbols=4).eval("lower = prediction - outcome.std()")
    rows["upper"] = 2 * rows["prediction"] - rows["lower"]
    bad = [201, 402, 406, 410, 414, 600, 601, 602, 603]
    rows.loc[bad, column] = value
    found = screened(rows)
    assert sorted(found.suspects["line"]) == [at + 2 for at in bad]
    assert found.suspects["reason"].str.contains(column).all()
    assert set(bad) <= set(blanked(rows))
    assert found.rows.drop(columns="outcome").equals(rows.drop(columns="outcome"))


@pytest.mark.parametrize(
    ("make", "value"),
    [(sales, -1), (sales, -99), (load, -1), (load, 999), (returns, -1.7), (returns, 99)],
)
def test_small_sentinels_and_impossible_returns(make, value):
    rows = make(symbols=1)
    rows.loc[[100, 101, 130], "outcome"] = value
    assert list(screened(rows).suspects["line"]) == [102, 103, 132]


@pytest.mark.parametrize("value", [-999, 999999, 1e30, 987654321])
@pytest.mark.parametrize("symbols", [1, 12])
@pytest.mark.parametrize("make", [returns, load, sales])
def test_a_sentinel_among_the_first_rows(make, symbols, value):
    for date in (0, 1, 4):
        rows = make(symbols)
        rows.loc[date * symbols, "outcome"] = value
        if symbols > 1 or date or value != 987654321:
            assert list(screened(rows).suspects["line"]) == [date * symbols + 2]


def test_a_new_symbol_may_be_of_any_size_that_was_forecast():
    rows = sales()
    new = rows["symbol"] == "S0"
    rows.loc[new, ["prediction", "outcome"]] *= 1e5
    assert screened(rows[~new | on(rows, slice(100, None))]).suspects.empty


def test_directions_and_an_open_ended_bound_are_no_sentinels():
    signs = log(np.sign(noise()), prediction=0.1)
    assert screened(signs).suspects.empty
    assert max(blanked(returns().assign(lower=-9999.0, upper=0.03))) < 10 * 12


@pytest.mark.parametrize("factor", [8, 60, 5000])
def test_a_lasting_shift_loses_at_most_its_first_value(factor):
    rows = load(symbols=4)
    rows.loc[on(rows, slice(150, None)) & (rows["symbol"] == "S1"), "outcome"] *= factor
    assert blanked(rows) == ([] if factor < 25 else [601])


def test_waves_dumps_promotions_and_stock_outs_pass():
    rate = np.full((200, 12), 20.0)
    rate[:, 0] = 2 + 5000 * np.exp(-(((np.arange(200) - 120) / 6) ** 2))
    rate[100, 1], rate[90:93, 2], rate[120:150, 3], rate[130:, 4] = 400, 300, 0, 0
    found = screened(sales(rate=rate))
    assert found.suspects.empty and found.paused < 3


@pytest.mark.parametrize("tails", [2, 3])
def test_heavy_tails_pass(tails):
    moves = 0.01 * np.random.default_rng(0).standard_t(tails, (1000, 50))
    assert len(blanked(log(0 * noise(1000, 50) + moves))) <= (10 if tails == 2 else 1)


@pytest.mark.parametrize("horizon", [1, 5, 60])
def test_real_crashes_pass(horizon):
    for prices in load_sp500_dataset().loc["2007":], load_sp500_index():
        found = screened(*priced(prices, horizon))
        assert found.suspects.empty and found.doubts.empty and not found.stale
        assert found.paused < 0.001 * prices.size


def broken(rows, fault, chosen):
    before = rows["outcome"].mask(chosen).groupby(rows["symbol"]).ffill()
    values = {"of 0": 0.0, "frozen": before, "equal": rows["prediction"], "neg": -rows["outcome"]}
    return rows.assign(outcome=rows["outcome"].mask(chosen, values[fault]))


@pytest.mark.parametrize("fault", ["of 0", "frozen", "equal", "neg"])
@pytest.mark.parametrize(
    ("make", "symbols"), [(returns, 1), (returns, 12), (load, 1), (load, 12), (sales, 12)]
)
def test_a_dead_feed_is_named_stale_and_kept_out(make, symbols, fault):
    rows = make(symbols)
    dead, prices = on(rows, DEAD), NO_PRICES
    if make is returns and fault == "neg":  # only prices can tell
        rows, prices = priced(walk(symbols), 1)
        rows["derived"] = False
    rows = broken(rows, fault, dead)
    assert fault in screened(until(rows, 160), prices).stale
    found = screened(rows, prices)
    assert found.stale is None
    assert found.suspects["reason"].str.contains(fault).all()
    assert dead[blanked(rows, prices)].sum() >= 0.9 * dead.sum()
    assert 0.9 * dead.sum() <= len(found.suspects) <= 1.02 * dead.sum()


def test_one_dead_symbol_does_not_make_a_panel_stale():
    rows = returns()
    found = screened(until(broken(rows, "of 0", on(rows, DEAD) & (rows["symbol"] == "S3")), 160))
    assert (found.stale, set(found.suspects["symbol"]), len(found.suspects)) == (None, {"S3"}, 9)


def test_a_second_outage_is_found_too():
    rows = returns()
    assert screened(
        until(broken(rows, "of 0", on(rows, DEAD) | on(rows, slice(110, 120))), 160)
    ).stale


def closed_shops():
    rate = np.full((200, 12), 20.0)
    rate[6::7] = rate[102:106] = rate[170] = 0  # Sundays, Easter and a holiday
    return sales(rate=rate)


def solar():
    hours = pd.date_range("2024-01-01", periods=24 * 40, freq="h")
    sun = np.maximum(np.sin((hours.hour.to_numpy() - 7) / 10 * np.pi), 0)[:, None].round(9)
    return log((sun * (100 + 500 * noise(len(hours), 3))).set_axis(hours), prediction=sun.mean())


def closed_market():
    prices = walk(dates=140).drop(index=walk().index[[60, 61, 100]])
    return priced(prices.asfreq("D").ffill(), 1)[0]


@pytest.mark.parametrize(
    "make",
    [closed_shops, solar, closed_market, lambda: sales(3, rate=0.2), lambda: sales(1, rate=1)],
)
def test_ordinary_pauses_are_never_stale(make):
    rows = make()
    assert screened(rows).suspects.empty
    assert not any(screened(until(rows, date)).stale for date in range(100, 110))


def test_dry_spells_limits_and_long_returns_that_turn_are_real():
    rng, season = np.random.default_rng(0), np.sin(np.arange(700) / 58)[:, None]
    rain = (rng.random((700, 12)) < 0.35 + 0.3 * season) * np.abs(noise(700))
    full = np.minimum(100, 92 + 12 * season + 50 * noise(700))
    index = load_sp500_index()
    trend = log(index.shift(-60) / index - 1, prediction=0.024)
    for rows in log(rain, prediction=0.01), log(full, prediction=90.0), trend:
        assert screened(rows).suspects.empty


def test_shops_that_close_on_sundays_can_still_go_stale():
    rows = closed_shops()
    assert screened(until(broken(rows, "of 0", on(rows, DEAD)), 160)).stale


@pytest.mark.parametrize(("make", "sure"), [(returns, False), (load, True)])
@pytest.mark.parametrize("symbols", [1, 12])
def test_predictions_that_turn_to_zero_are_named(make, symbols, sure):
    rows = make(symbols)
    rows.loc[on(rows, DEAD), "prediction"] = 0.0
    found = screened(rows)
    named = found.suspects if sure else found.doubts
    assert named["reason"].str.contains("prediction of 0").sum() == 10 * symbols
    assert len(blanked(rows)) == sure * 10 * symbols
    always = screened(rows.assign(prediction=0.0))
    assert always.suspects.empty and always.doubts.empty


def test_negated_returns_are_doubted_if_the_model_knew_their_sign():
    rows = log(noise(), prediction=noise() + noise(seed=1))
    assert screened(rows).doubts.empty
    rows = broken(rows, "neg", on(rows, DEAD))
    assert set(screened(rows).doubts["reason"]) == {"an outcome that looks negated"}
    assert not blanked(rows)


def moves(prices):
    return np.log(prices.pivot(index="time", columns="symbol", values="price")).diff()


@pytest.mark.parametrize("derived", [True, False])
@pytest.mark.parametrize(
    ("dates", "factor", "spanning"),
    [(slice(100, None), 0.5, 5), (slice(100, 101), 100, 6), (slice(100, 102), 0.1, 7)],
    ids=["split", "spike", "long spike"],
)
def test_a_suspect_price_gives_no_false_return(dates, factor, spanning, derived):
    table = walk()
    table.iloc[dates, 0] *= factor
    rows, prices = priced(table)
    found = screened(rows.assign(derived=derived), prices)
    assert blanked(rows, prices) == [12 * date for date in range(95, 95 + spanning)]
    assert found.suspects.query("source == 'prices'")["line"].iloc[0] == 1202
    false = (moves(found.prices) - moves(priced(walk())[1])).abs() > 1e-12
    assert false.sum().sum() == (1 if spanning == 5 else 2)
    assert moves(found.prices).abs().max().max() < 0.05


def test_a_stock_that_halves_in_turbulent_days_passes():
    own, market = walk(), walk()
    own.iloc[97:, 0] *= np.cumprod([0.85, 1.1, 0.8, 0.5] + [1] * 99)
    market.iloc[100:] *= np.array([0.5] + [0.91] * 11)
    assert not blanked(*priced(own)) and not blanked(*priced(market))


@pytest.mark.parametrize("symbols", [1, 12])
def test_repeated_prices_are_stale(symbols):
    table = walk(symbols)
    table.iloc[DEAD] = np.nan
    assert "stale price" in screened(*priced(table.ffill().iloc[:160])).stale
    rows, prices = priced(table.ffill())
    found = screened(rows, prices)
    assert found.stale is None
    assert blanked(rows, prices) == list(range(146 * symbols, 160 * symbols))
    assert (moves(found.prices).iloc[150:161] == 0).all(axis=None)


def test_sound_outcomes_stay_in_while_prices_are_stale():
    table = walk()
    table.iloc[DEAD] = np.nan
    rows = priced(walk())[0].assign(derived=False)
    assert len(blanked(rows, priced(table.ffill())[1])) < 0.2 * 14 * 12


@pytest.fixture(scope="module")
def troubled():
    """Every kind of fault in one stream, with outcomes that arrive out of order."""
    rng, table = np.random.default_rng(0), walk(6, 700)
    for date in rng.integers(20, 680, 8):
        table.iloc[date:, rng.integers(6)] /= 2
        table.iloc[date + 7 : date + 7 + rng.integers(2, 12), : rng.integers(1, 9)] = np.nan
    rows, prices = priced(table.ffill())
    rows["prediction"] = rng.normal(0, 0.002, len(rows))
    for column in ("outcome", "prediction"):
        rows.loc[rng.choice(len(rows) - 30, 40), column] = rng.choice([-999, 40, 41, 7e5, -1.5], 40)
    rows.loc[on(rows, slice(400, 412)), "outcome"] = 0.0
    late = rng.choice(len(rows), 200)
    rows.loc[late, "outcome_time"] += pd.to_timedelta(rng.integers(1, 20, 200), "D")
    return rows, prices


def test_verdicts_use_only_what_was_known(troubled):
    rows, prices = troubled
    whole = screened(rows, prices)
    for moment in rows["time"].unique()[30::23]:
        known = rows[rows["time"] <= moment].copy()
        pending = ~(known["outcome_time"] <= moment)
        known.loc[pending, ["outcome", "outcome_time"]] = np.nan, pd.NaT
        then = screened(known, prices[prices["time"] <= moment])
        assert then.rows["outcome"][~pending].equals(whole.rows["outcome"][known.index][~pending])
        assert then.prices.equals(whole.prices.loc[then.prices.index])


def test_verdicts_depend_on_neither_order_nor_start(troubled):
    rows, prices = troubled
    whole, dates = screened(rows, prices), rows["time"].unique()
    assert MEMORY <= 250
    for start in (0, 57, 155, 400):
        parts = (it[it["time"] >= dates[start]].sample(frac=1, random_state=0) for it in troubled)
        found, settled = screened(*parts), dates[start + MEMORY]
        kept = found.rows[found.rows["time"] >= settled]
        assert kept.equals(rows.assign(outcome=whole.rows["outcome"]).loc[kept.index])
        np.testing.assert_allclose(
            moves(found.prices)[settled:], moves(whole.prices)[settled:], rtol=0, atol=1e-14
        )


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_verdicts_are_free_of_units(unit):
    rows = broken(load(4), "frozen", on(load(4), DEAD))
    rows.loc[300, "outcome"] = 7.7e7
    scaled = rows.assign(outcome=unit * rows["outcome"], prediction=unit * rows["prediction"])
    assert blanked(scaled) == blanked(rows) == [300, *range(600, 640)]


@pytest.mark.parametrize("symbols", [1, 12])
def test_streams_together_are_judged_as_each_alone(symbols):
    rows, prices = returns(symbols), priced(walk(symbols))[1]
    prices = prices.assign(
        price=prices["price"].mask(on(prices, slice(90, None)), lambda it: it / 2)
    )
    streams = [
        until(broken(rows, "of 0", on(rows, DEAD)), 160),
        rows[on(rows, slice(30, None, 2))],
        broken(rows, "frozen", on(rows, DEAD)),
        rows.assign(prediction=rows["prediction"].mask(on(rows, DEAD), 0.0), derived=True),
        rows.assign(outcome=rows["outcome"].mask(rows.index == 100, -999)),
    ]
    together = screen(model(*streams, prices=prices), Policy())
    assert [bool(it.stale) for it in together.streams.values()] == [True, *[False] * 4]
    for own, (horizon, found) in zip(streams, together.streams.items(), strict=True):
        alone = screened(own.reset_index(drop=True), prices)
        assert together.known[horizon].rows.equals(alone.rows)
        assert found.suspects.equals(alone.suspects) and found.doubts.equals(alone.doubts)
        assert (found.stale, found.paused) == (alone.stale, alone.paused)


def test_the_start_of_a_symbol_is_not_judged_by_the_end_of_another():
    rows = load(2)
    rows.loc[[1, 3, 5, 7, 9], "outcome"] = 5000.0
    rows.loc[[61, 63, 65, 67, 69], "outcome"] = 5000.5
    other_end = rows.assign(
        outcome=rows["outcome"].mask(rows.index == 398, rows["outcome"].round())
    )
    assert blanked(rows) == blanked(other_end)


def test_streams_with_nothing_to_judge():
    rows, prices = priced(walk())
    for part in rows.head(0), rows.head(1), rows.assign(outcome=np.nan, outcome_time=pd.NaT):
        assert screened(part, prices).rows is part
        assert screened(part, prices.head(1)).suspects.empty
