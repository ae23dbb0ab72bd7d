import pandas as pd

from tests.panels import shock, simulate
from tests.projects import Project
from tests.report.pages import AWKWARD, Page, awkward_log, class_log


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
