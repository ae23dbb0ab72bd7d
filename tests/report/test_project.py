import json
import re

import numpy as np
import pandas as pd
import pytest

from tests.panels import simulate
from tests.projects import Project
from tests.report.pages import AWKWARD, LONG, Page, class_log
from trueband.report import drawings


def reported(project, *options):
    return Page(project("report", *options)["report"])


def test_a_first_report_has_the_held_out_evidence_and_a_labelled_warm_up(lived):
    page, level = lived.first_page, lived.first["streams"][0]["evidence"]["levels"][0]
    assert lived.first["report"] == str(lived.project.folder / "reports" / "report.html")
    assert page.headline.endswith("No served band has an outcome yet")
    assert f"never saw, the 80% bands covered {level['calibrated']['coverage']:.1%}" in page.text
    assert f"the raw bands covered {level['raw']['coverage']:.1%}" in page.text
    assert "Rolling coverage in the warm-up" in page.text
    assert "Served, " not in page.text


def test_the_verdict_comes_first_and_every_part_follows(lived):
    page = lived.page
    parts = (
        *(
            page.headline,
            "Rolling coverage",
            "Refits and alerts",
            "Slices",
            "Raw beside calibrated",
        ),
        *(
            "Quantiles",
            "Tails and width",
            "Regimes",
            "Worst symbols",
            "The bands of",
            "Splits and embargo",
        ),
        *("Embargo: 10 dates", "Expectations", "Versions", "Limits"),
    )
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert "warm-up" not in page.text
    assert ">refit</text>" in page.html
    page.assert_self_contained()


def test_served_figures_are_those_of_the_warehouse_without_the_warm_up(lived):
    rows = lived.project.query("from scores where live")
    held = rows["outcome"].between(rows["band_lower"], rows["band_upper"])
    raw = rows["outcome"].between(rows["lower"], rows["upper"])
    text = lived.page.text
    assert f"the served bands covered {held.mean():.1%} of {len(rows):,} outcomes" in text
    assert f"the raw bands covered {raw.mean():.1%}" in text
    for column in ("symbol", "regime"):
        shares, before = held.groupby(rows[column]).mean(), raw.groupby(rows[column]).mean()
        worst = shares.idxmin()
        assert f"{worst} {shares[worst]:.1%} {before[worst]:.1%}" in text
    assert f"The bands of {held.groupby(rows['symbol']).mean().idxmin()}" in text


def test_the_chart_draws_the_rolling_coverage_that_the_monitor_stored(project, monkeypatch):
    drawn = {}
    monkeypatch.setattr(
        drawings, "coverage", lambda axes, **given: drawn.update(given) or paint(axes)
    )

    def paint(axes):
        axes.plot(drawn["rolling"]["coverage"], label="coverage")

    project("report")
    stored = project.query("from rolling_coverage where regime is null order by as_of")[
        -len(drawn["rolling"]) :
    ]
    (health,) = json.loads((project.folder / "status.json").read_text())["streams"]
    assert len(stored) > 100
    assert drawn["rolling"]["coverage"].iloc[-1] == pytest.approx(health["coverage"])
    assert drawn["rolling"]["policy"].iloc[-1] == pytest.approx(health["policy_coverage"])
    assert [it[1].isoformat() for it in drawn["gaps"]] == [health["gap"]["last"]]
    assert list(drawn["rolling"].index) == list(stored["as_of"])
    assert list(drawn["rolling"]["coverage"]) == pytest.approx(list(stored["covered"]))
    assert len(drawn["events"]) == len(
        project.query(f"from events where as_of >= '{stored['as_of'].min()}'")
    )


def test_the_verdict_gives_what_was_served_then_the_gap_then_the_policy(lived):
    (health,) = json.loads((lived.project.folder / "status.json").read_text())["streams"]
    gap, text = health["gap"], lived.page.text
    parts = (
        f"a gap of {gap['dates']} dates with no run",
        f"Over the last 60 dates, the 80% bands that were served covered {health['coverage']:.1%}",
        f"It covered {gap['coverage']:.1%} of those forecasts",
        "Not served. With a run on each date, the policy would have covered "
        f"{gap['policy_coverage']:.1%} in that gap",
        "Rolling coverage",
        f"all rows at 80% {health['coverage']:.1%}",
    )
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert lived.page.tone != "good"


def test_monthly_counts_get_a_window_of_a_year_their_worst_slice_and_no_word_of_markets(
    prefect_server, tmp_path
):
    months = pd.date_range("2010-01-01", periods=90, freq="MS")
    log = pd.MultiIndex.from_product([range(60), months], names=["symbol", "time"]).to_frame(False)
    north = log["symbol"] < 10
    mean = np.where(north & (log["time"] >= months[72]), 9, 3)
    log = log.assign(
        region=np.where(north, "north", "south"),
        prediction=3.0,
        outcome=np.random.default_rng(0).poisson(mean),
        outcome_time=log["time"] + pd.DateOffset(months=1),
    )
    project = Project.make(tmp_path, log, horizon=1, by=["region"])
    project("run", as_of=months[70].date())
    project("monitor", as_of=months[-1].date())
    (health,) = json.loads((tmp_path / "status.json").read_text())["streams"]
    page, served = reported(project), "the 80% bands that were served covered"
    assert f"Over the last 12 dates, {served} {health['coverage']:.1%}" in page.text
    assert "a window of up to 12 dates" in page.text
    assert "Worst slice. For region “north”" in page.text
    assert "region: north *" in page.text
    assert "lay just on a bound" in page.text
    assert page.tone == {"breach": "bad", "watch": "warn"}[health["state"]]
    assert not re.search("market|volatil|crash|return|delist|price", page.text, re.IGNORECASE)


def test_an_entry_that_is_no_stream_of_the_version_is_listed_with_its_reason(project):
    path = project.folder / "status.json"
    status = json.loads(path.read_text())
    total = {"stream": "book", "state": "breach", "reason": "It missed.", "refused": None}
    status["streams"].append(total | {"stale_days": 7})
    path.write_text(json.dumps(status))
    page = reported(project)
    assert page.tone == "bad"
    assert "book: breach. It missed." in page.text


def test_served_figures_outlast_a_change_of_method_and_ignore_its_warm_up(lived, project):
    served = len(project.query("from scores where live"))
    project.configure(method="aci", gate={"worse_by": 10})
    page = Page(project("run", as_of=lived.dates[-2].date())["report"])
    assert "method aci" in page.text
    assert f"of {served:,} outcomes" in page.text


def test_a_refused_stream_that_no_version_has_is_listed_first(project):
    path = project.folder / "status.json"
    status = json.loads(path.read_text())
    refused = {"stream": "new/5", "refused": "Its units changed.", "coverage": None}
    status["streams"].append(status["streams"][0] | refused)
    path.write_text(json.dumps(status))
    page = reported(project)
    assert (page.headline, page.tone) == ("The gate refused an update", "bad")
    assert "new/5: refused. Its units changed." in page.text
    assert "not in this version default/5" in page.text


def test_a_quiet_monitor_leaves_the_report_alone(lived, project):
    (project.folder / "reports" / "report.html").unlink()
    summary = project("monitor", as_of=lived.dates[-2].date())
    assert (summary["refitted"], summary["report"]) == (False, None)
    assert not list((project.folder / "reports").iterdir())


def test_a_report_that_cannot_be_written_does_not_fail_the_run(project):
    (project.folder / "reports" / "report.html").unlink()
    (project.folder / "reports" / "report.html").mkdir()
    result = project.text("run", "--json")
    summary = json.loads(result.stdout)
    assert (result.exit_code, summary["published"], summary["report"]) == (0, True, None)
    assert "the report was not written" in result.stderr
    assert "cannot be written" in project("report", code=2)["error"]


def test_a_pin_and_a_widening_are_in_the_verdict_with_their_reasons_as_text(project):
    project("rollback", "--reason", f"back {AWKWARD}")
    project("widen", "--factor", "1.5", "--reason", f"wide {AWKWARD}", "--until", "2999-01-01")
    page = reported(project)
    verdict = page.text[: page.text.index("Rolling coverage")]
    assert "Version 3 is pinned by a rollback" in verdict
    assert f"widened 1.5 times until 2999-01-01 UTC: wide {AWKWARD}" in verdict
    assert "2 rolled back" in page.text
    assert f"back {AWKWARD}" in page.text
    assert AWKWARD not in page.html


def test_a_damaged_store_is_the_verdict(project):
    (project.folder / "artifacts" / "versions" / "000002.json").write_text("{")
    page = reported(project)
    assert (page.headline, page.tone) == ("The artifact store is damaged", "bad")
    assert "Version 1 is live" in page.text
    assert "2 corrupt" in page.text


def test_without_a_warehouse_the_artifact_still_makes_a_report(project):
    (project.folder / "trueband.duckdb").unlink()
    assert "Held-out coverage" in reported(project).text


def test_a_project_with_no_version_says_what_to_do(tmp_path):
    project = Project.make(tmp_path, simulate(30).log)
    page = reported(project)
    assert page.headline == "No version is live"
    assert "trueband run publishes the first" in page.text
    assert not (tmp_path / "trueband.duckdb").exists()


def test_a_first_version_that_awaits_approval_shows_its_evidence(prefect_server, tmp_path):
    log = simulate(200, 1).log.drop(columns="symbol")
    project = Project.make(tmp_path, log, method="split", artifacts={"approval": True})
    page = Page(project("run")["report"])
    assert page.headline == "No version is live"
    assert "Version 1 awaits approval" in page.text
    assert "Held-out coverage" in page.text
    assert "the split is by time alone" in page.text


def test_a_classifier_has_sets_and_no_tails(prefect_server, tmp_path):
    project = Project.make(tmp_path, class_log())
    project("run", as_of="2018-09-03")
    page = Page(project("run")["report"])
    assert "the 80% sets that were served covered" in page.text
    assert not any(word in page.text for word in ("Tails and", "Interval score", "The bands of"))


def test_streams_past_the_cap_are_listed_and_can_be_asked_for(awkward, tmp_path):
    page = Page(awkward.path)
    assert "Of 4 streams, this page draws 3" in page.text
    assert page.text.count("calibrated 95%") == 6  # served and held out, for each
    assert (page.text.count("raw 80%"), page.text.count("raw 95%")) == (6, 0)
    assert "they do not rank the models" in page.text
    assert "y/5" in page.text
    assert "Rolling coverage of y/5" not in page.charts
    options = ("--stream", "y/5", "--symbol", f"S03{AWKWARD}", "--out", tmp_path / "y.html")
    assert (
        f"Bands and outcomes of S03{AWKWARD} in y/5" in reported(awkward.project, *options).charts
    )


def test_names_stay_text(awkward):
    page = Page(awkward.path)
    assert f"Stream {AWKWARD}/5" in page.text
    assert f"Rolling coverage of {LONG}/5" in page.charts
    assert "<i>" not in page.html
    page.assert_self_contained()


def test_a_first_report_with_no_warm_up_still_has_regimes_and_splits(awkward):
    text = awkward.first_page.text
    assert all(part in text for part in ("Held-out coverage", "Regimes", "Splits and embargo"))
    assert {chart.split()[0] for chart in awkward.first_page.charts} == {"Reliability", "Fan"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--stream", "other/5"), "There is no stream other/5. The streams are: default/5."),
        (("--symbol", "ZZZ"), "No stream has the symbol ZZZ"),
        (("--out", "trueband.toml"), "ends in .html"),
    ],
)
def test_a_slip_is_refused(lived, options, message):
    assert message in lived.project("report", *options, code=2)["error"]


def test_a_model_gets_one_table_over_its_horizons_and_a_fan_of_them(prefect_server, tmp_path):
    log = pd.concat(
        [simulate(150, 4, horizon=n, band=0.8).log.assign(horizon=n) for n in (1, 2, 10)]
    )
    reply = Project.make(tmp_path, log)("run")
    page = Page(reply["report"])
    held = {it["horizon"]: it["evidence"]["levels"][0]["calibrated"] for it in reply["streams"]}
    places = [page.text.index(f" {n} {held[n]['coverage']:.1%} ") for n in ("1", "2", "10")]
    assert places == sorted(places)
    assert page.text.count("Splits and embargo") == 1
    assert "what this version gives the latest forecasts" in page.text
    assert "Reliability of the quantiles of default" in page.charts
