"""The totals and paths that a project declares are backtested, recorded and watched."""

import numpy as np
import pytest

import trueband
from tests.joint.conftest import as_log, forecasts, normal
from tests.long import long
from tests.projects import Project
from trueband.api import Inputs
from trueband.replay.declared import backtest_declared
from trueband.settings.project import ProjectFolder, Settings

pytestmark = pytest.mark.usefixtures("prefect_server")

WEIGHTS = {"s0": 1.0, "s1": -1.0}
DECLARED = {
    "totals": {"pair": {"weights": WEIGHTS, "horizons": [1]}, "lead": {"per": "symbol"}},
    "paths": {"ahead": {"symbols": "s2", "coverage": 0.9}},
}


@pytest.fixture
def log():
    """A hedge that breaks on 2020-07-19, while each symbol's own errors stay as they were."""
    return as_log(np.vstack([normal(200, 4, 2, rho=0.97), normal(60, 4, 2, seed=1)]))


def test_a_hedge_that_breaks_is_scored_as_served_and_alerts(log, tmp_path):
    project = Project.make(tmp_path, log, method="split", **DECLARED)
    project("run", as_of="2020-07-15")
    served = project.live()
    summary = project("monitor", as_of="2020-09-10")
    scores = trueband.Project(tmp_path).scores()

    pair, band = (
        scores[scores["model"] == "total:pair"],
        served.total(forecasts(range(2)), WEIGHTS).band(),
    )
    outcomes = log[log["horizon"] == 1].pivot(index="time", columns="symbol", values="outcome")
    assert len(pair) == 57
    assert pair["outcome"].tolist() == pytest.approx(
        (outcomes["s0"] - outcomes["s1"])[pair["time"]].tolist()
    )
    assert set(zip(pair["version"], pair["band_lower"], pair["band_upper"], strict=True)) == {
        (1, *band[:2])
    }

    ahead, path = scores[scores["model"] == "path:ahead"], served.path("s2", [0, 0], 0.9)
    own = log[log["symbol"] == "s2"].pivot(index="time", columns="horizon", values="outcome")
    held = ((own >= path.lower) & (own <= path.upper)).all(axis=1)[ahead["time"]]
    assert (
        ahead["outcome"].between(ahead["band_lower"], ahead["band_upper"]).tolist() == held.tolist()
    )

    states = {it["stream"]: it["state"] for it in project("status", code=3)["streams"]}
    assert states["total:pair/1"] == "breach"
    assert "breach" not in (states["total:lead/2"], states["path:ahead/2"], states["default/1"])
    assert ["total:pair" in it for it in summary["alerts"]] == [True]


@long
def test_daily_runs_a_catch_up_and_the_backtest_agree(log, tmp_path):
    daily = Project.make(tmp_path / "daily", log[log["time"] < "2020-07-08"], **DECLARED)
    daily("run", as_of="2020-06-29")
    late = daily.copy(tmp_path / "late")
    for date in ("06-30", "07-01", "07-02", "07-03"):
        daily("monitor", as_of=f"2020-{date}")
    late("monitor", as_of="2020-07-03")
    assert daily.live().artifact.file_hashes == late.live().artifact.file_hashes
    assert len(list((daily.folder / "artifacts" / "errors").iterdir())) == 2  # a refit each
    assert daily("verify")

    settings = ProjectFolder.open(daily.folder).settings
    inputs = Inputs.read(log[log["time"] < "2020-07-08"], None, settings.policy())
    declared, start = settings.declared(inputs.models), np.datetime64("2020-06-29")
    tested = backtest_declared(inputs.models["default"], settings.policy(), declared, start)
    scores = trueband.Project(daily.folder).scores().query("model != 'default'")
    both = scores.merge(tested, on=["model", "symbol", "time"])
    assert len(both) == len(scores) == 4 + 3 * 4 + 3
    for name in ("outcome", "band_lower", "band_upper"):
        np.testing.assert_allclose(both[f"{name}_x"], both[f"{name}_y"], rtol=1e-6)

    daily.configure(
        totals={"pair": {"weights": {"s0": 2.0}, "horizons": 1}, "odd": {"symbols": "zz"}}
    )
    daily("monitor", as_of="2020-07-03")
    pair = trueband.Project(daily.folder).scores(model="total:pair")
    assert len(pair) == 4
    assert (pair["band_upper"] > 1.5).all()
    assert "zz" in " ".join(daily("status", code=3)["problems"])
    daily("report")
    assert "total:odd" in (daily.folder / "reports" / "report.html").read_text()


def test_a_backtest_reports_each_of_them(log, tmp_path):
    project = Project.make(tmp_path, log, method="split", **DECLARED)
    pair, lead, ahead = project("backtest")["declared"]
    assert pair["alerts"][0]["as_of"] > "2020-07-19"
    assert lead["coverage"] == pytest.approx(0.8, abs=0.06)
    assert ahead["coverage"] == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"weights": WEIGHTS, "symbols": ["s0"]}, "Leave out `symbols`"),
        ({"horizons": ["soon"]}, "not a horizon"),
        ({"model": "c"}, r"\[totals.book\] names the model c"),
        ({}, "has no `model`. Give it one of a, b"),
    ],
)
def test_a_bad_declaration_is_refused(section, message):
    given = {"forecasts": {"source": "log.csv"}, "totals": {"book": section}}
    with pytest.raises(trueband.InputError, match=message):
        Settings.parse(given).declared({"a", "b"})
