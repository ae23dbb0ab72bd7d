import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.validation.logs import check, log, model, noise
from trueband.errors import InputError
from trueband.settings.policy import Gate
from trueband.validation.checks import check_forecasts, settle

BETWEEN = {
    "type": "expect_column_values_to_be_between",
    "kwargs": {"column": "outcome", "max_value": 0.2},
}


@pytest.fixture
def rows():
    rows = log(noise())
    rows.loc[25, "outcome"] = 0.25
    return rows


def suite(*expectations):
    return json.dumps({"name": "mine", "expectations": expectations})


@pytest.mark.parametrize(
    ("given", "severity"),
    [({}, "critical"), ({"severity": "warning"}, "warning"), ({"severity": "info"}, "warning")],
)
def test_a_project_suite_runs_on_the_whole_window(rows, tmp_path, given, severity):
    (tmp_path / "forecasts_desk.json").write_text(suite(BETWEEN | given), encoding="utf-8-sig")
    (tmp_path / "prices.json").write_text(suite(BETWEEN))
    (finding,) = check(rows, suites=tmp_path, since=rows["time"].max()).values()
    assert (finding.suite, finding.severity) == ("forecasts_desk.json", severity)
    assert "on 1 row (first: log.csv line 27, S1 2020-01-03)" in finding.message


def test_a_suite_exported_by_great_expectations_runs(rows, tmp_path):
    import great_expectations as gx

    expectation = gx.expectations.ExpectColumnValuesToMatchRegex(column="symbol", regex=r"^S\d$")
    exported = gx.ExpectationSuite("mine", [expectation]).to_json_dict()
    exported["expectations"][0]["id"] = "0b6a7c9e-0000-4000-8000-000000000000"
    (tmp_path / "forecasts.json").write_text(json.dumps(exported))
    (finding,) = check(rows, suites=tmp_path).values()
    assert "on 400 rows" in finding.message


def test_the_example_in_the_manual_runs(rows, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "validation.md").read_text(encoding="utf-8")
    (tmp_path / "forecasts.json").write_text(re.search(r"```json(.*?)```", manual, re.DOTALL)[1])
    assert check(rows, suites=tmp_path) == {}
    assert len(check(rows.assign(outcome=rows["outcome"] * 10), suites=tmp_path)) == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"expectations": [', "not valid JSON"),
        ("[]", "not a suite"),
        ('{"expectation": []}', "not a suite"),
        (suite(BETWEEN, BETWEEN | {"type": "expect_colum_x"}), "expectation 2 .*expect_colum_x"),
        (suite(BETWEEN | {"kwargs": {"column": "outcome", "maximum": 1}}), "expectation 1"),
        (suite(BETWEEN | {"severity": "fatal"}), "expectation 1"),
        (suite("text"), "expectation 1"),
        (suite(BETWEEN | {"kwargs": {"column": "outcom", "max_value": 1}}), "The columns are"),
        (
            suite(BETWEEN | {"kwargs": {"column": "outcome", "max_value": {"$PARAMETER": "top"}}}),
            "cannot be run",
        ),
    ],
)
def test_a_broken_suite_is_an_error(rows, tmp_path, capfd, text, words):
    (tmp_path / "forecasts.json").write_text(text)
    with pytest.raises(InputError, match=rf"forecasts\.json.*{words}"):
        check(rows, suites=tmp_path)
    assert capfd.readouterr() == ("", "")


def test_a_misnamed_suite_is_an_error_and_no_folder_is_not(rows, tmp_path):
    assert check(rows, suites=tmp_path / "absent") == {}
    (tmp_path / "forcasts.json").write_text(suite(BETWEEN))
    with pytest.raises(InputError, match="would never run"):
        check(rows, suites=tmp_path)


def test_threads_get_their_own_results(rows):
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(check, [rows, rows.assign(outcome=np.inf)] * 2)
    assert [list(result) for result in results] == [[], ["finite"]] * 2


def test_great_expectations_is_imported_late():
    code = "import sys, trueband.validation.checks; print('great_expectations' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_among_streams_a_failure_is_that_of_the_one_at_fault(rows):
    options = {"as_of": rows["time"].max(), "gate": Gate(), "suites": None}
    streams = [rows, rows.assign(outcome=np.inf), pd.concat([rows, rows.tail(1)])]
    together = settle(check_forecasts(model(*streams), **options))
    assert together == [settle(check_forecasts(model(it), **options))[0] for it in streams]
    failed = [[it.expectation for it in own if not it.passed] for own in together]
    assert failed == [[], ["finite"], ["keys_unique"]]


def test_an_expectation_that_needs_scipy_runs(rows, tmp_path):
    partition = {"values": sorted(rows["symbol"].unique())}
    partition["weights"] = [1 / len(partition["values"])] * len(partition["values"])
    kwargs = {"column": "symbol", "partition_object": partition, "threshold": 0.1}
    kind = "expect_column_kl_divergence_to_be_less_than"
    (tmp_path / "forecasts.json").write_text(suite({"type": kind, "kwargs": kwargs}))
    assert check(rows, suites=tmp_path) == {}
