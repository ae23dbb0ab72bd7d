import pytest

import trueband
from tests.evaluation.test_readiness import monthly
from tests.projects import Project
from trueband.steps.describe import describe


def test_a_short_wide_panel_is_served_provisionally_as_in_the_backtest(tmp_path):
    log = monthly(12, 100, horizons=(1, 6))
    times, project = log["time"].unique(), Project.make(tmp_path, log)
    assert "on 3 dates have a known outcome" in project("run", as_of=times[3], code=3)["error"]

    summary = project("run", as_of=times[4])
    assert [it["provisional"] for it in summary["streams"]] == [True, True]
    assert [bool(it["evidence"]) for it in summary["streams"]] == [True, False]
    assert "allows no held-out check yet" in describe(summary)

    assert project("monitor", as_of=times[11])["state"] != "stale"
    last = trueband.backtest(log).query("time == time.max()")
    served = trueband.load(tmp_path).bands(last[log.columns])
    assert served["band_upper"].tolist() == pytest.approx(last["band_upper"].tolist(), rel=1e-9)
    project("verify")
    project("report")
    project("splits", "--out", str(tmp_path / "folds.csv"))
