import numpy as np
import pandas as pd
import pytest

import trueband
from tests.panels import simulate
from tests.projects import Project, bounds

PANEL = simulate(330, 6, band=0.8, sizes=np.geomspace(0.3, 4, 6))


@pytest.fixture
def nowhere(tmp_path):
    """A folder that is no project."""
    PANEL.log.assign(note="mine").to_csv(tmp_path / "log.csv", index=False)
    PANEL.prices.to_parquet(tmp_path / "prices.parquet")
    return Project(tmp_path)


def test_it_keeps_the_logs_rows_and_gives_the_bands_of_the_python_call(nowhere, tmp_path):
    sources = ["--forecasts", tmp_path / "log.csv", "--prices", tmp_path / "prices.parquet"]
    methods = ["--method", "normalized", "--method", "split"]
    (card,) = nowhere("backtest", *sources, *methods, "--out", tmp_path / "bands.parquet")[
        "streams"
    ]
    bands = pd.read_parquet(tmp_path / "bands.parquet")

    assert bands["note"].eq("mine").all() and np.isnan(bands["band_lower"].iloc[0])
    expected = trueband.backtest(PANEL.log, PANEL.prices, method="normalized")
    np.testing.assert_allclose(bounds(bands), bounds(expected))
    assert list(card["methods"]) == ["normalized", "split", "volatility-scaled", "raw"]
    scored = bands.dropna()
    covered = scored["outcome"].between(scored["band_lower_split"], scored["band_upper_split"])
    assert card["methods"]["split"]["coverage"] == pytest.approx(covered.mean())
    assert card["methods"]["split"]["against_first"]["interval"][0] > 0


def test_the_text_has_every_figure(nowhere, tmp_path):
    text = nowhere.text(
        "backtest", "--forecasts", tmp_path / "log.csv", "--refit", "quarterly"
    ).stdout
    for figure in ("interval score", "quarter error", "worst quarter", "alerts", "Kupiec", "raw"):
        assert figure in text


def test_in_a_project_it_uses_that_projects_sources_and_recipe(tmp_path):
    project = Project.make(tmp_path, PANEL.log, method="cqr", coverage=[0.8, 0.9])
    cards = project("backtest")["streams"]
    assert [(card["coverage"], next(iter(card["methods"]))) for card in cards] == [
        (0.8, "cqr"),
        (0.9, "cqr"),
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--method", "splat"], "splat"),
        (["--coverage", "80"], "0.8"),
        (["--start", "May"], "--start"),
    ],
)
def test_a_wrong_option_is_named(nowhere, tmp_path, arguments, cause):
    assert (
        cause
        in nowhere("backtest", "--forecasts", tmp_path / "log.csv", *arguments, code=2)["error"]
    )


def test_it_never_overwrites_its_input(nowhere, tmp_path):
    log = tmp_path / "log.csv"
    assert "input" in nowhere("backtest", "--forecasts", log, "--out", log, code=2)["error"]


@pytest.mark.parametrize(
    ("log", "cause", "code"),
    [
        (PANEL.log.drop(columns="outcome"), "no outcome column", 2),
        (PANEL.log.assign(outcome=np.nan), "has an outcome yet", 2),
        (PANEL.log.head(48), "too short", 3),
    ],
)
def test_a_backtest_that_bands_no_row_fails_and_says_why(tmp_path, log, cause, code):
    log.to_csv(tmp_path / "log.csv", index=False)
    arguments = ["--forecasts", tmp_path / "log.csv", "--out", tmp_path / "bands.csv"]
    assert cause in Project(tmp_path)("backtest", *arguments, code=code)["error"]
    assert not (tmp_path / "bands.csv").exists()


@pytest.mark.parametrize("target", [["--target", "price"], ["--option", "target=price"]])
def test_it_takes_the_settings_of_the_python_call(tmp_path, target):
    prices = PANEL.prices.groupby("symbol").head(90)
    log = prices.rename(columns={"close": "pred"})
    log.to_parquet(tmp_path / "log.parquet")
    prices.to_parquet(tmp_path / "prices.parquet")
    sources = ["--forecasts", tmp_path / "log.parquet", "--prices", tmp_path / "prices.parquet"]
    options = [
        "--option=method=split",
        "--option=gate.min_dates=10",
        '--option=splits={"folds": 2}',
    ]
    Project(tmp_path)("backtest", *sources, *target, *options, "--out", tmp_path / "bands.parquet")
    settings = {"method": "split", "gate": {"min_dates": 10}, "splits": {"folds": 2}}
    expected = trueband.backtest(log, prices, target="price", **settings)
    np.testing.assert_allclose(
        bounds(pd.read_parquet(tmp_path / "bands.parquet")), bounds(expected)
    )


def test_a_declared_floor_holds_until_an_outcome_crosses_it(nowhere, tmp_path):
    log = PANEL.log.assign(outcome=PANEL.log["outcome"].abs())
    log.loc[1200, "outcome"] = -0.001
    log.to_csv(tmp_path / "log.csv", index=False)
    options = ["--method", "split", "--floor", "0", "--out", tmp_path / "bands.csv"]
    result = nowhere.text("backtest", "--forecasts", tmp_path / "log.csv", *options)
    lower = pd.read_csv(tmp_path / "bands.csv")["band_lower"]
    assert lower[:1200].min() == 0 > lower[1300:].max()
    assert "1 outcome below the `floor` of 0 (first: log.csv line 1202" in result.stderr


def test_the_worst_slice_is_in_the_summary_the_alerts_and_the_page(tmp_path):
    log = simulate(200, 20, horizon=1).log
    flag = np.random.default_rng(0).random(len(log)) < 0.05
    log = log.assign(event=np.where(flag, "<b>", "none"), outcome=log["outcome"] * (1 + 3 * flag))
    log.to_csv(tmp_path / "log.csv", index=False)
    given = ["backtest", "--forecasts", tmp_path / "log.csv", "--horizon", 1, "--by", "event"]
    text = Project(tmp_path).text(*given, "--report", tmp_path / "page.html").stdout
    assert "The worst slice is event <b>" in text and "1 alert," in text and "Lag 0" in text
    page = (tmp_path / "page.html").read_text()
    assert "For event &lt;b&gt;, coverage was" in page and "event <b>" not in page


def test_a_lag_and_a_shortfall_give_the_python_calls_columns_and_their_tests(tmp_path):
    log = simulate(90, 4, horizon=1).log
    log.to_parquet(tmp_path / "log.parquet")
    given = ["--forecasts", tmp_path / "log.parquet", "--horizon", 1, "--method", "aci"]
    out = tmp_path / "bands.parquet"
    found = Project(tmp_path)("backtest", *given, "--lag", 1, "--shortfall", 0.1, "--out", out)
    expected = trueband.backtest(log, method="aci", horizon=1, lag=1, shortfall=0.1)
    pd.testing.assert_series_equal(pd.read_parquet(out)["shortfall_0.1"], expected["shortfall_0.1"])
    assert found["lag"] == 1 and len(found["tails"]) == 4 and found["exceptions"]
