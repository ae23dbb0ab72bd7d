import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from trueband.artifact.build import build_artifact
from trueband.artifact.hashing import content_hash, seal
from trueband.artifact.record import Artifact, ExpectedRange, Provenance, SymbolState, Trigger
from trueband.artifact.rule import unit

ROOT = Path(__file__).parents[2]
STORED = [ROOT / "docs/ports/artifact.json", *ROOT.glob("tests/formats/format_1/*/versions/*.json")]


def released():
    return json.loads((ROOT / "tests/formats/format_1/artifacts/versions/000002.json").read_text())


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_a_stored_artifact_is_written_back_as_it_was(path):
    stored = json.loads(path.read_text())
    artifact = Artifact.from_json(stored)
    assert json.dumps(artifact.to_json()) == json.dumps(stored)
    assert content_hash(artifact) == artifact.content_hash
    assert seal(artifact.to_json()) == (artifact.hash, path.read_bytes())
    assert pickle.loads(pickle.dumps(artifact)) == artifact


def test_members_are_typed_all_the_way_down():
    stream = Artifact.from_json(released()).stream("default/5")
    assert stream.fit.symbols["S00"] == SymbolState(scale=0.01334904194727686, spread=0.0)
    assert stream.fit.levels[0].groups["S04"].upper == 1.5706863660390242
    assert stream.evidence.at(0.8).regimes["low"].calibrated.rows == 70
    assert stream.splits.held_out == (("S00", "S02"), ("S01", "S04"), ("S03",))


def test_unknown_members_outlast_a_change():
    stored = released() | {"signature": "abc"}
    stored["streams"][0]["fit"]["cap"] = 1.0
    changed = replace(Artifact.from_json(stored), version=9).to_json()
    assert changed == stored | {"version": 9}


def test_fits_that_differ_only_in_their_range_are_equal():
    fit = Artifact.from_json(released()).streams[0].fit
    assert replace(fit, expected_range=ExpectedRange(symbols={}, others=2.0)) == fit
    assert replace(fit, floor=2.0) != fit


def test_a_candidate_sums_up_its_streams():
    first = Artifact.from_json(released()).streams[0]
    later = {"as_of": "2018-07-01T00:00:00", "stale_after": "2018-07-08T00:00:00"}
    data = Provenance(fingerprint="00", batch=7)
    second = replace(first, horizon="0", alerts=("Look.",), data=data, **later)
    built = build_artifact(streams=[first, second], config={}, trigger=Trigger(cause="first"))
    assert (built.as_of, built.stale_after) == (second.as_of, first.stale_after)
    assert (built.alerts, built.data.batch) == (("default/0: Look.",), 7)
    assert Artifact.from_json(json.loads(json.dumps(built.to_json()))) == built


def test_the_unit_is_the_same_on_floats_and_arrays():
    scale, spread = np.array([1.0, 0.0, np.nan]), np.array([4.0, 0.1, 1.0])
    singly = [unit(*pair, 0.5, 0.1) for pair in zip(scale.tolist(), spread.tolist(), strict=True)]
    np.testing.assert_array_equal(singly, [3.0, 0.1, np.nan])
    np.testing.assert_array_equal(unit(scale, spread, 0.5, 0.1), singly)
