import re

import pandas as pd

from tests.panels import shock, simulate
from tests.projects import Project
from tests.report.pages import AWKWARD, Page, awkward_log, class_log
from trueband.report.page import number


def test_the_report_lies_beside_the_bands_and_agrees_with_them(tmp_path):
    out = tmp_path / "bands.csv.gz"
    panel = simulate(300, 5, band=0.8, volatility=shock(300, 200, 4))
    project = Project.make(tmp_path, panel.log, panel.prices)
    reply = project("backtest", "--method", "split", "--method", "aci", "--out", out)
    assert reply["report"] == str(tmp_path / "bands.html")
    rows = pd.read_csv(out).dropna(subset=["outcome", "band_lower"])
    held = rows["outcome"].between(rows["band_lower"], rows["band_upper"])
    page, by_symbol = Page(reply["report"]), held.groupby(rows["symbol"]).mean()
    assert page.headline == f"Coverage would have been {held.mean():.1%}, against a target of 80%"
    assert f"{by_symbol.idxmin()} {by_symbol.min():.1%}" in page.text
    for name, figures in reply["streams"][0]["methods"].items():
        assert f"{name} {figures['coverage']:.1%}" in page.text
    assert ">drift refit</text>" in page.html
    assert "Splits and embargo" in page.text
    assert "Expectations" not in page.text
    page.assert_self_contained()


def backtested(folder, log, **settings):
    reply = Project.make(folder, log, **settings)("backtest", "--report", folder / "page.html")
    return Page(reply["report"])


def test_several_streams_and_levels_with_awkward_names(tmp_path):
    page = backtested(tmp_path, awkward_log(140), method="split", coverage=[0.8, 0.9])
    assert " of 8 streams and levels would have been within 3 points" in page.headline
    assert f"{AWKWARD}/5 90%" in page.text
    assert "<i>" not in page.html
    page.assert_self_contained()


def test_a_classifier_is_compared_by_the_size_of_its_sets(tmp_path):
    page = backtested(tmp_path, class_log())
    assert "Mean set size" in page.text
    assert "Interval score" not in page.text


def test_a_history_too_short_to_score_says_so(tmp_path):
    assert "too short" in Project.make(tmp_path, simulate(8).log)("backtest", code=3)["error"]


def test_one_series_that_never_moves_is_drawn(tmp_path):
    log = simulate(160, 1).log.assign(prediction=1.0, outcome=1.0).drop(columns="symbol")
    page = backtested(tmp_path, log, method="split")
    assert page.headline.startswith("Coverage would have been 100.0%")
    assert "Bands and outcomes of series in default/5" in page.charts


def test_no_report_is_written_unasked_or_over_data(tmp_path):
    project = Project.make(tmp_path, simulate(60).log)
    assert project("backtest")["report"] is None
    refused = project("backtest", "--report", tmp_path / "forecasts.parquet", code=2)
    assert "ends in .html" in refused["error"]


def test_quantiles_are_written_and_their_pinball_loss_stands_beside_raw(tmp_path):
    project, out = Project.make(tmp_path, simulate(150, 4, band=0.8).log), tmp_path / "bands.csv"
    options = ["--method", "cqr", "--quantile", "0.1", "--quantile", "0.9"]
    assert "--out" in project("backtest", *options, code=2)["error"]
    text = project.text("backtest", *options, "--out", out).stdout
    rows, page = pd.read_csv(out).dropna(), Page(tmp_path / "bands.html")
    for name, columns in {
        "cqr": ("quantile_0.1", "quantile_0.9"),
        "raw": ("lower", "upper"),
    }.items():
        low, high = (rows["outcome"] - rows[column] for column in columns)
        loss = (low * (0.1 - (low < 0)) + high * (0.9 - (high < 0))).mean() / 2
        assert re.search(rf"{name} +{loss:.4g} ", text)
        assert f"{number(loss)} for {name}" in page.text
    kinds = [chart.split()[0] for chart in page.charts]
    assert (kinds.count("Reliability"), kinds.count("Fan")) == (1, 1)


def test_many_horizons_get_one_table_and_one_of_them_is_drawn(tmp_path):
    log = simulate(90, 4, band=0.8).log
    log = log.assign(outcome_time=log["time"] + pd.Timedelta("1D"), model=AWKWARD)
    log = pd.concat([log.assign(horizon=horizon) for horizon in range(1, 15)])
    project, out = Project.make(tmp_path, log, method="split"), tmp_path / "bands.csv"
    lines = project.text("backtest", "--out", out).stdout.splitlines()
    rows, page = pd.read_csv(out).dropna(), Page(tmp_path / "bands.html")
    covered = f"{rows['outcome'].between(rows['band_lower'], rows['band_upper']).mean():.1%}"
    assert len(lines) < 30 and ["All", covered] in [line.split()[:2] for line in lines]
    assert f"9 to 10 {covered}" in page.text and "Each of the 14 horizons" in page.text
    assert page.text.count("Methods side by side") == 1
    assert "by horizon." in page.text and "<i>" not in page.html
    page.assert_self_contained()


def test_a_short_history_is_marked_provisional(tmp_path):
    project = Project.make(
        tmp_path, simulate(30, 200, horizon=1, correlation=0).log, method="split", horizon=1
    )
    assert "Provisional" in project.text("backtest", "--report", tmp_path / "page.html").stdout
    page = Page(tmp_path / "page.html")
    assert "Provisional" in page.text and page.tone != "good"
