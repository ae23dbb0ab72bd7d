import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from tests.forecasters.panels import same, series, wave
from trueband.cli.main import main
from trueband.errors import InputError
from trueband.studies import simulations
from trueband.studies.forecasters import run_study

METHODS = ["aci", "agaci", "regime-aci", "adaptive"]


@pytest.fixture(scope="module")
def data():
    return simulations.two_regimes(700, stay=0.97)


@pytest.fixture(scope="module")
def study(data):
    return run_study(data, ["last", "ridge"], test_size=200)


def test_the_table_scores_the_last_values_of_the_series(data, study):
    assert study.results["method"].tolist() == 2 * METHODS
    assert (study.results["rows"] == 200).all()
    rows = study.bands.query("model == 'last' and method == 'aci'")
    outcome, lower, upper = data["value"].to_numpy()[-200:], rows["band_lower"], rows["band_upper"]
    missed = np.maximum(lower - outcome, 0) + np.maximum(outcome - upper, 0)
    assert study.results.loc[0, "rmse":"interval_score"].tolist() == pytest.approx(
        [
            np.sqrt(np.mean(np.diff(data["value"])[-200:] ** 2)),
            np.mean(missed == 0),
            np.median(upper - lower),
            np.mean(upper - lower + 20 * missed),
        ]
    )


def test_regimes_are_those_of_the_outcomes(data, study):
    table = study.regimes.query("model == 'last' and method == 'aci' and kind == 'true'")
    true = data["true_regime"]
    fresh = (true != true.shift()).rolling(5).max().tail(200).sum()
    expected = true.tail(200).value_counts().to_dict() | {"after a switch": fresh}
    assert dict(zip(table["regime"], table["rows"], strict=True)) == expected


def test_later_values_and_the_true_regime_change_no_earlier_band(data, study):
    changed = data.drop(columns="true_regime")
    changed.loc[600:, "value"] *= 10
    other = run_study(changed, ["ridge"], test_size=200)
    earlier, columns = "model == 'ridge' and time <= '1971-08-23'", ["band_lower", "band_upper"]
    assert data["time"][599] == pd.Timestamp("1971-08-23")
    same(study.bands.query(earlier)[columns], other.bands.query(earlier)[columns])


def test_the_command_writes_a_table_and_a_page_for_a_panel(tmp_path):
    pd.concat([wave().assign(symbol="<b>A"), wave(seed=1)]).to_csv(tmp_path / "w.csv", index=False)
    line = ["--series", str(tmp_path / "w.csv"), "--model", "last", "--out", str(tmp_path)]
    reply = json.loads(CliRunner().invoke(main, ["study", "forecasters", *line, "--json"]).stdout)
    results, page = pd.read_csv(tmp_path / "results.csv"), (tmp_path / "report.html").read_text()
    assert " ".join(results.columns[:6]) == "model method rmse coverage median_width interval_score"
    assert [row["rows"] for row in reply["results"]] == [160] * 4
    assert "<svg" in page
    assert "after a switch" in page
    assert "&lt;b&gt;A" in page
    assert "<b>" not in page


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"test_size": 390}, "400 dates, of which 390"),
        ({"coverage": 90}, "not a fraction"),
        ({"options": {"epochs": 3}}, "`epochs` is not an option"),
        ({"options": {"first_fit": 50}}, "`first_fit` is not an option"),
        ({"series": series(range(30))}, "longer series"),
    ],
)
def test_a_study_that_cannot_run_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        run_study(**{"series": wave(), "models": ["ridge"]} | given)


def test_lorenz_stays_on_its_attractor_and_changes_wing():
    made = simulations.lorenz(2000)
    assert made["value"].std() == pytest.approx(7.9, abs=0.5)
    assert 30 < (made["true_regime"] != made["true_regime"].shift()).sum() < 90


@pytest.mark.deep
def test_every_model_is_calibrated_on_the_regime_that_ds3m_infers(data):
    study = run_study(data, ["last", "ds3m"], test_size=100, options={"epochs": 2, "lags": 8})
    regimes = study.bands.groupby("time")["regime"]
    assert study.inferred_by == "ds3m"
    assert (regimes.size() == 8).all()
    assert (regimes.nunique() == 1).all()
