import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import trueband
from trueband.cli.main import main
from trueband.forecasters.catalog import forecast
from trueband.studies.signal_markets import market
from trueband.studies.signal_protocols import METHODS
from trueband.studies.signals import Options, run_study

SMALL = market(symbols=4, dates=520)
HERE = Options(jobs=1)
FORMULA = "=1+<b>1"


@pytest.mark.long
def test_a_signal_planted_in_the_calm_regime_is_found():
    study = run_study(market(symbols=16, dates=1500, pull=0.1), ["MR_5", "SkewFade_60"], HERE)
    rows = study.results.set_index(["signal", "method"])
    assert study.advice["MR_5"] in set(METHODS) - {"split"}
    assert study.advice["SkewFade_60"] == "no evidence"
    assert rows["significant"]["MR_5"][["normalized", "regime", "chosen"]].all()
    assert not rows["significant"]["MR_5", "split"]
    assert rows["recommended"].sum() == 1
    assert rows["coverage"].between(0.77, 0.83).all()


@pytest.mark.long
def test_random_walks_show_no_lift():
    studies = [
        run_study(market(symbols=8, dates=500, seed=seed), ["MR_20", "Mom_60"], HERE)
        for seed in range(4)
    ]
    assert not any(study.results["significant"].any() for study in studies)


def test_walk_forward_trades_what_the_pipeline_would_select():
    rows = run_study(SMALL, ["MR_20"], HERE).results.set_index("method")
    log = forecast("MR_20", SMALL, horizons=[5], options={"first_fit": 125})
    options = {"top_share": 0.2, "refit": "quarterly", "start": SMALL["time"].unique()[250]}
    for method, recipe in METHODS.items():
        made = trueband.backtest(log, SMALL, method=method, **options, **recipe)
        made = made.dropna(subset="band_lower")
        assert rows["selected"][method] == made["band_selected"].mean()
        made = made[made["band_selected"]].dropna(subset="outcome")
        covered = made["outcome"].between(made["band_lower"], made["band_upper"])
        assert rows["selected_coverage"][method] == covered.mean()
        assert rows["hit_rate"][method] == (made["prediction"] * made["outcome"] > 0).mean()


def test_later_prices_change_no_walk_forward_profit():
    cut = SMALL["time"].unique()[470]
    changed = SMALL.copy()
    changed[changed["time"] > cut] = market(symbols=4, dates=520, seed=1)
    before, after = (
        run_study(data, ["Keltner_20"], HERE).profits["walk-forward"] for data in (SMALL, changed)
    )
    pd.testing.assert_frame_equal(before[:cut], after[:cut], check_exact=True)
    assert not before.equals(after)


def test_costs_lower_every_sharpe_ratio():
    free, dear = (
        run_study(SMALL, ["MR_5"], Options(jobs=1, cost_bps=cost)).results for cost in (0, 20)
    )
    assert (dear["sharpe"] < free["sharpe"])[:-1].all()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    closes = SMALL[["time", "symbol", "close"]].assign(zero=0.0, words="up")
    closes[FORMULA] = np.random.default_rng(0).normal(size=len(closes))
    closes["ended"] = closes[FORMULA].where(closes["time"] < "2010-09-01")
    closes.to_csv("closes.csv", index=False)
    hourly = closes.assign(time=closes["time"] + pd.to_timedelta(closes.index % 4, "h"))
    hourly.to_parquet("hourly.parquet")
    line = ["study", "signals", "--prices", "closes.csv", "--out", "out"]
    return lambda more: CliRunner().invoke(main, [*line, *more.split()])


def test_the_command_runs_both_protocols_on_closes_and_own_columns(run, tmp_path):
    result = run(f"--signal MR_5,GapFade,zero,ended,{FORMULA} --protocol both --jobs 2 --json")
    reply = json.loads(result.stdout)
    assert list(reply["skipped"]) == ["GapFade", "zero", "ended"]
    results = pd.read_csv("out/results.csv")
    assert " ".join(results.columns[:6]) == "signal method protocol sharpe lift significant"
    assert results["significant"].dtype == bool
    assert results["protocol"].value_counts().to_dict() == {"walk-forward": 16, "published": 14}
    assert set(results["signal"]) == {"MR_5", f"'{FORMULA}"}
    np.testing.assert_allclose(results["lift"], results["sharpe"] - results["raw_sharpe"])
    published = results.query("protocol == 'published' and signal == 'MR_5'").set_index("method")
    assert published["selected"].tolist() == pytest.approx([0.2] * 7, abs=0.005)
    assert published["note"].dropna().index.tolist() == ["normalized", "regime", "weighted"]
    profits = pd.read_parquet("out/profits.parquet").groupby("protocol")["time"].nunique()
    assert profits.to_dict() == {"published": 104, "walk-forward": 270}
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 4
    assert "GapFade needs open" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--start 2011-01-01", "needs 500 dates"),
        ("--start 2030-01-01", "the prices have 0"),
        ("--horizon 20", "needs 1,000 dates"),
        ("--top-share 20", "`top_share` is 20"),
        ("--cost-bps nan", "`cost_bps`"),
        ("--signal MR_7", "no column `MR_7`"),
        ("--signal words", "cannot be read"),
        ("--signal close", "a column of prices"),
        ("--signal Keltner_20", "Keltner_20 needs high and low"),
        ("--prices hourly.parquet", "needs daily bars"),
    ],
)
def test_bad_input_is_refused(run, tmp_path, more, message):
    result = run(more)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not list(tmp_path.glob("out/*"))
