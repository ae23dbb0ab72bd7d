import json

import pandas as pd
import pytest

from tests.long import mostly_long
from tests.panels import shock, simulate
from tests.projects import Project, assert_same_bands

QUARTERLY = {"refit": "quarterly"}


def test_a_quiet_day_publishes_nothing_and_has_no_evidence_at_first(published, panel):
    summary = published("monitor", as_of=panel.dates[203])
    assert (summary["published"], summary["drift"], summary["refitted"]) == (False, False, False)
    assert summary["state"] == published("status")["state"] == "no evidence"
    assert published("monitor", as_of=panel.dates[206])["state"] != "ok"


def test_a_missed_quarter_is_made_up_once(tmp_path, panel):
    project = Project.make(tmp_path, panel.log, method="split", monitor=QUARTERLY)
    project("run", as_of="2018-06-15")
    summary = project("monitor", as_of="2018-07-20")

    assert [(it["as_of"][:10], it["cause"]) for it in summary["streams"][0]["refits"]] == [
        ("2018-07-02", "quarter")
    ]
    assert project.live().document["trigger"]["cause"] == "quarter"
    assert not project("monitor", as_of="2018-07-23")["refitted"]


def test_a_breach_alerts_once_and_names_the_tail(tmp_path, inbox):
    address, messages = inbox
    panel = simulate(260, 10)
    falling = panel.log["outcome"] - 0.03 * (panel.log["time"] >= panel.dates[200])
    project = Project.make(
        tmp_path,
        panel.log.assign(outcome=falling),
        method="split",
        monitor=QUARTERLY,
        notify=address,
    )
    project("run", as_of=panel.dates[198])
    for date in panel.dates[[225, 230, 235]]:
        summary = project("monitor", as_of=date)

    assert summary["state"] == "breach" and not project("status", code=3)["healthy"]
    assert len(messages) == 1
    assert "lower tail" in messages[0] and "Version 1 is live" in messages[0]
    assert address not in json.dumps(project.live().document)
    rolling = project.query("from rolling_coverage order by as_of")
    assert rolling["below"].iloc[-1] > 0.4 and rolling["regime"].notna().any()


def test_an_alert_that_could_not_be_sent_is_sent_later(published, panel, inbox):
    address, messages = inbox
    published.configure(notify="nowhere://")
    published("monitor", as_of="2019-06-01", code=3)
    published.configure(notify=address)
    published("monitor", as_of="2019-06-02", code=3)
    published("monitor", as_of="2019-06-03", code=3)
    assert "".join(messages).count("No outcome has arrived") == 1


@pytest.mark.parametrize("still_reporting", mostly_long([[], ["S00"]], ["S00"]))
def test_outcomes_that_stop_make_it_stale(published, panel, still_reporting):
    stopped = (panel.log["time"] > panel.dates[205]) & ~panel.log["symbol"].isin(still_reporting)
    published.write(panel.log.assign(outcome=panel.log["outcome"].mask(stopped)))
    assert published("monitor", as_of=panel.dates[225], code=3)["state"] == "stale"
    assert published("status", code=3)["state"] == "stale"

    published.write(panel.log)
    assert published("monitor", as_of=panel.dates[226])["state"] != "stale"
    assert len(published.query("from scores where live")) == 10 * 22


def test_a_dead_feed_goes_stale_by_the_clock(published):
    assert published("monitor", code=3)["state"] == "stale"


@pytest.mark.long
def test_outcomes_that_always_come_a_day_late_are_each_scored_once(tmp_path, panel):
    def as_delivered(date):
        log = panel.log[panel.log["time"] <= panel.dates[date]]
        return log.assign(outcome=log["outcome"].mask(log["time"] > panel.dates[date - 6]))

    project = Project.make(tmp_path, as_delivered(200), method="aci")
    project("run")
    for date in range(201, 209):
        project.write(as_delivered(date))
        project("monitor", as_of=panel.dates[date])

    scores = project.query("from scores where live order by time")
    assert scores["time"].unique().tolist() == panel.dates[200:203].tolist() and len(scores) == 30
    assert scores["scored_at"].unique().tolist() == panel.dates[205:208].tolist()
    assert project("verify")["ok"]


def test_a_volatility_spike_widens_the_bands_before_any_outcome_shows_it(tmp_path):
    panel = simulate(260, 10, volatility=shock(260, 201, 6))
    project = Project.make(tmp_path, panel.log, panel.prices, method="split")
    project("run", as_of=panel.dates[200])
    before = project.live().band("S00", 0.0).upper
    summary = project("monitor", as_of=panel.dates[204])

    assert summary["drift"] and project.live().document["trigger"]["cause"] == "volatility"
    assert project.live().band("S00", 0.0).upper > before


def test_a_new_model_waits_for_its_own_history_and_borrows_nothing(tmp_path, panel):
    newer = panel.log[panel.log["time"] >= panel.dates[195]]
    log = pd.concat(
        [panel.log.assign(model="v1"), newer.assign(model="v2", outcome=3 * newer["outcome"])]
    )
    project = Project.make(tmp_path, log, method="split", monitor=QUARTERLY)
    assert project("run", as_of=panel.dates[200])["streams"][1]["waiting"]
    with pytest.raises(ValueError, match="v2"):
        project.live().band("S00", 0.0, model="v2")

    project("monitor", as_of=panel.dates[255])
    old, new = (project.live().band("S00", 0.0, model=model).upper for model in ("v1", "v2"))
    assert project.live().document["trigger"]["cause"] == "new_stream" and new > 2 * old

    project.configure(retired=["v1"])
    project("monitor", as_of=panel.dates[255])
    assert project.live().band("S00", 0.0).upper == new


def test_a_rollback_holds_and_the_monitor_scores_the_bands_that_it_kept_live(tmp_path, panel):
    project = Project.make(tmp_path, panel.log, panel.prices)
    project("run", as_of=panel.dates[200])
    project("monitor", as_of=panel.dates[201])
    project("rollback")
    project("monitor", as_of=panel.dates[203])
    summary = project("run", as_of=panel.dates[212])

    assert not summary["published"] and summary["live"] == 1
    assert json.loads(project.text("status", "--json").stdout)["pinned"]
    scores = project.query(f"from scores where time > '{panel.dates[201]}'")
    assert_same_bands(
        scores, project.live().bands(scores[["symbol", "prediction", "lower", "upper"]])
    )
    assert project("verify", summary["version"])["ok"]

    project("release")
    assert project("monitor", as_of=panel.dates[212])["published"]


def test_in_approval_mode_a_refit_waits_and_daily_updates_flow(tmp_path, panel):
    project = Project.make(tmp_path, panel.log, artifacts={"approval": True})
    assert project("run", as_of=panel.dates[200])["held"]
    project("promote", 1)
    assert project("monitor", as_of=panel.dates[201])["published"]
    assert project("run", as_of=panel.dates[202])["live"] == 2
