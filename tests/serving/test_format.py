"""The files that ports to other languages are checked against."""

import json
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

from tests.serving.artifacts import publish
from trueband.artifact.hashing import content_hash, seal
from trueband.artifact.record import Artifact
from trueband.errors import InputError
from trueband.registry.times import seconds
from trueband.serving.calibration import Calibration

PORTS = Path(__file__).parents[2] / "docs" / "ports"
ARTIFACT = json.loads((PORTS / "artifact.json").read_bytes())
CASES = [json.loads(line) for line in (PORTS / "cases.jsonl").read_text().splitlines()]
SCHEMA = json.loads(files("trueband.artifact").joinpath("artifact.schema.json").read_bytes())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["case"])
def test_each_input_gives_its_output(case):
    calibration = Calibration(Artifact.from_json(ARTIFACT), clock=lambda: seconds(case["clock"]))
    serve = calibration.classes if "probabilities" in case["input"] else calibration.band
    if field := case["output"].get("error"):
        with pytest.raises(InputError, match=f"`{field}`"):
            serve(**case["input"])
    else:
        answer = json.loads(json.dumps(serve(**case["input"])._asdict()))
        assert answer == case["output"] | {"version": 2}


def test_the_hashes_of_format_1_do_not_change():
    assert seal(ARTIFACT) == (ARTIFACT["hash"], (PORTS / "artifact.json").read_bytes())
    assert content_hash(Artifact.from_json(ARTIFACT)) == ARTIFACT["content_hash"]


def test_a_first_version_has_every_member_that_the_schema_requires(folder):
    publish(folder)
    jsonschema.validate(json.loads((folder / "versions/000001.json").read_bytes()), SCHEMA)


@pytest.mark.parametrize("horizon", ["0", "-1", "12", "90min"])
def test_the_schema_accepts_nowcasts_and_any_method(horizon):
    stream = ARTIFACT["streams"][0] | {"horizon": horizon, "method": "my.own-method"}
    jsonschema.validate(ARTIFACT | {"streams": [stream]}, SCHEMA)


def test_the_schema_accepts_the_example_and_refuses_a_fit_that_cannot_serve():
    jsonschema.validate(ARTIFACT, SCHEMA)
    stream = ARTIFACT["streams"][0]
    for change in ({"levels": []}, {"anchor": "classes"}, {"unseen": {"scale": -1, "spread": 0}}):
        broken = ARTIFACT | {"streams": [stream | {"fit": stream["fit"] | change}]}
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(broken, SCHEMA)
