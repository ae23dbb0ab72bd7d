import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import skew

from tests.forecasters.panels import check_no_look_ahead, prices, wave
from trueband.cli.main import main
from trueband.errors import InputError
from trueband.forecasters.catalog import forecast
from trueband.forecasters.panel import Panel
from trueband.forecasters.signal import signal_values
from trueband.forecasters.signal_formulas import SIGNALS, Bars
from trueband.studies.signal_markets import market

BARS = market(symbols=3, dates=330)
QUOTES = ["close", "open", "high", "low"]


def values(data, name):
    return signal_values(Bars(Panel.of(data)), name)


def by_hand(bars):
    """Every signal on the last bar, from the formulas in the docs."""
    c, o, h, low = (np.log(bars[name].to_numpy()) for name in QUOTES)
    r, volume = np.diff(c), bars["volume"].to_numpy()
    true_range = np.maximum(h[1:], c[:-1]) - np.minimum(low[1:], c[:-1])
    surge, top, bottom = volume[-1] / volume[-21:-1].mean(), h[-21:-1].max(), low[-21:-1].min()

    def z(x):
        return (x[-1] - x.mean()) / x.std(ddof=1)

    def average(n):
        mean = c[0]
        for value in c:
            mean += 2 / (n + 1) * (value - mean)
        return mean

    return {
        **{f"MR_{n}": -z(c[-n:]) for n in (5, 20, 60)},
        **{f"RetZ_{n}": -z((c[n:] - c[:-n])[-60:]) for n in (5, 20)},
        **{f"SkewFade_{n}": -skew(r[-n:], bias=False) for n in (20, 60)},
        "AccelFade_20": -(r[-20:].sum() - r[-40:-20].sum()) / (r[-60:].std(ddof=1) * 40**0.5),
        **{f"Keltner_{n}": (average(n) - c[-1]) / true_range[-n:].mean() for n in (20, 60)},
        **{
            f"FadeBO_{n}": int(c[-1] < c[-n - 1 : -1].min()) - int(c[-1] > c[-n - 1 : -1].max())
            for n in (20, 60)
        },
        "VolShock_20": -np.sign(r[-1]) * (surge - 1) * (surge > 1.5),
        "GapFade": (c[-2] - o[-1]) / r[-61:-1].std(ddof=1),
        **{f"Mom_{n}": r[-n:].sum() for n in (5, 20, 60)},
        "RangeBO_20": (c[-1] - (top + bottom) / 2) / ((top - bottom) / 2),
    }


def test_all_eighteen_follow_their_formulas():
    one = BARS[BARS["symbol"] == "S00"]
    expected = pd.DataFrame([by_hand(one[: last + 1]) for last in range(100, 330)])
    assert list(expected) == list(SIGNALS)
    assert len(SIGNALS) == 18
    for name in SIGNALS:
        assert expected[name].any()
        np.testing.assert_allclose(values(BARS, name)[100:330], expected[name], atol=1e-6)


@pytest.mark.parametrize("name", SIGNALS)
def test_the_future_changes_nothing(name):
    check_no_look_ahead(name, BARS, 168, [5], {"first_fit": 100})


@pytest.mark.parametrize("name", SIGNALS)
def test_a_split_and_a_later_dividend_change_nothing(name):
    before_split = np.where(BARS["time"] < "2010-08-01", 4, 1)
    quoted = BARS.assign(price=0.9 * BARS["price"], **{q: BARS[q] * before_split for q in QUOTES})
    np.testing.assert_allclose(values(quoted, name), values(BARS, name), atol=1e-6)


@pytest.mark.parametrize("name", SIGNALS)
def test_a_price_that_stands_still_forecasts_nothing(name):
    still = BARS.assign(**dict.fromkeys(["price", "volume", *QUOTES], 7.0))
    log = forecast(name, still, horizons=[5])
    assert len(log) == 3 * 81
    assert (log["prediction"] == 0).all()


def test_beta_is_the_slope_on_outcomes_known_an_embargo_before_its_fit():
    data = prices(symbols=2, dates=330)
    data["mine"] = np.random.default_rng(1).normal(size=len(data))
    log = forecast("signal", data, horizons=[5], options={"name": "mine"})
    wide = data.pivot(index="time", columns="symbol")
    outcome = wide["price"].shift(-5) / wide["price"] - 1
    for fitted, rows in ((249, 2 * 63), (312, 2 * 18)):
        x, y = (table[: fitted - 14].to_numpy().ravel() for table in (wide["mine"], outcome))
        assert np.isclose(log["beta"], x @ y / (x @ x), rtol=1e-12, atol=0).sum() == rows
    np.testing.assert_allclose(log["prediction"], log["beta"] * log["signal"])


def test_beta_absorbs_a_signals_sign_and_unit():
    data = BARS.sort_values(["symbol", "time"]).assign(mine=-100 * values(BARS, "MR_5"))
    ours = forecast("MR_5", data, horizons=[5])
    theirs = forecast("signal", data, horizons=[5], options={"name": "mine"})
    np.testing.assert_allclose(theirs["prediction"], ours["prediction"])
    np.testing.assert_allclose(theirs["beta"], ours["beta"] / -100)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ("Keltner_20", prices(), "needs `high` and `low`.*warehouse keeps only the adjusted close"),
        ("VolShock_20", BARS.assign(volume=0.0), "needs `volume`"),
        ("GapFade", BARS.drop(columns="close").eval("price = 0.9 * price"), "needs `close`"),
        ("MR_5", wave(), "needs prices"),
        ("MR_7", prices(), "such as MR_20"),
        ("signal", prices(), "`name` is missing"),
    ],
)
def test_what_cannot_be_computed_is_refused(model, data, message):
    with pytest.raises(InputError, match=message):
        forecast(model, data, horizons=[5])


def test_the_command_reads_a_column_of_the_users_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = prices(symbols=2, dates=300).rename(columns={"symbol": "Name"})
    data["my alpha"] = np.where(data.index % 7, data.index / 4, np.nan)
    data.sample(frac=1, random_state=0).to_csv("p.csv", index=False, sep=";", decimal=",")
    line = ["forecast", "--prices", "p.csv", "--column", "symbol=Name", "--out", "log.parquet"]
    line += ["--model", "signal", "--option"]
    assert CliRunner().invoke(main, [*line, "name=my alpha"]).exit_code == 0
    log = pd.read_parquet("log.parquet")
    assert log["signal"].tolist() == data["my alpha"][2 * 249 :].dropna().tolist()
    refused = CliRunner().invoke(main, [*line, "name=my alfa"])
    assert refused.exit_code == 2
    assert "Did you mean `my alpha`" in refused.stderr
