import json
import math
from dataclasses import replace

import pandas as pd
import pytest

import trueband
from tests.panels import simulate
from tests.serving import artifacts
from tests.validation.logs import failures
from trueband.artifact.record import StreamRecord
from trueband.settings.policy import Gate
from trueband.validation.checks import check_candidate, check_splits


def split_failures(held="B", start=111, by_symbol=True, rows=4):
    folds = pd.DataFrame(
        [
            (0, "calibration", "B", 0, 95, 100),
            (0, "holdout", "A", 120, 200, 205),
            (1, "calibration", "A", 0, 95, 100),
            (1, "holdout", held, start, 200, 205),
        ],
        columns=["fold", "role", "symbol", "first_issued", "last_issued", "last_known"],
    )
    return failures(check_splits(folds.head(rows), by_symbol=by_symbol, embargo=10, suites=None))


def test_the_holdout_starts_strictly_after_the_embargo():
    assert split_failures(start=111) == {}
    assert "fold 1 starts 10 dates after" in split_failures(start=110)["embargo"].message


def test_a_symbol_has_one_role_unless_the_split_is_by_time():
    assert "(first: A)" in split_failures(held="A")["symbols_disjoint"].message
    assert split_failures(held="A", by_symbol=False) == {}


@pytest.mark.parametrize("rows", [0, 3])
def test_a_fold_needs_both_roles(rows):
    assert list(split_failures(rows=rows)) == ["both_roles"]


def stream(dates=30, interval=(0.7, 0.81), lower=1.1, scale=0.01, **fit):
    pooled = {"lower": 1.3, "upper": 1.2, "saturated": False}
    level = {"coverage": 0.8, "pooled": pooled, "groups": {"low": pooled | {"lower": lower}}}
    measured = {"rows": 99, "dates": 33, "coverage": 0.75, "coverage_interval": interval}
    symbols = {"SPY": {"scale": scale, "spread": 0.0, "regime": "low"}}
    members = artifacts.stream(**{"symbols": symbols, "levels": [level]} | fit)
    members["refit"]["dates"] = dates
    members["evidence"] = {"levels": [{"coverage": 0.8, "calibrated": measured, "raw": None}]}
    return StreamRecord.from_json(members)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"interval": None},
        {"lower": -1.2},
        {"lower": -5, "anchor": "band"},
        {"scale": 0.0, "floor": 1e-9},
        {"anchor": "classes", "lower": None, "symbols": {}, "unseen": None},
    ],
)
def test_a_sound_candidate_passes(changes):
    assert failures(check_candidate(stream(**changes), gate=Gate(), suites=None)) == {}


@pytest.mark.parametrize(
    ("changes", "severity", "words"),
    [
        ({"dates": 29}, "critical", "29 dates with known outcomes, and 30 are needed"),
        ({"lower": math.inf}, "critical", "group low, is inf"),
        ({"lower": math.nan}, "critical", "group low, is nan"),
        ({"scale": math.nan}, "critical", "scale of SPY is nan"),
        ({"scale": 0.0}, "critical", "scale of SPY is 0"),
        ({"lower": -1.3}, "critical", "group low is crossed"),
        ({"interval": (0.7, 0.79)}, "warning", "70.0% to 79.0%"),
    ],
)
def test_a_faulty_candidate_is_explained(changes, severity, words):
    (finding,) = failures(check_candidate(stream(**changes), gate=Gate(), suites=None)).values()
    assert finding.severity == severity
    assert words in finding.message


def test_a_project_can_demand_heldout_coverage(tmp_path):
    kwargs = {"column": "heldout_coverage", "min_value": 0.78}
    suite = {"expectations": [{"type": "expect_column_min_to_be_between", "kwargs": kwargs}]}
    (tmp_path / "candidate.json").write_text(json.dumps(suite))
    (finding,) = failures(check_candidate(stream(), gate=Gate(), suites=tmp_path)).values()
    assert "failed with the value 0.75" in finding.message


def test_a_conditional_fit_must_be_finite_and_uncrossed():
    (record,) = trueband.fit(simulate(60, 6).log).artifact.streams
    model = record.fit.conditional

    def faults(**changes):
        fit = replace(record.fit, conditional=replace(model, **changes))
        return failures(check_candidate(replace(record, fit=fit), gate=Gate(), suites=None))

    assert faults() == {}
    state = [*model.symbols["S01"][:-1], math.nan]
    assert "symbols.S01 is nan" in faults(symbols={"S01": state})["finite"].message
    swapped = (model.shape[1], model.shape[0], *model.shape[2:])
    assert "0.005 quantile" in faults(shape=swapped)["quantiles_valid"].message
