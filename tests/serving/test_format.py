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
SCHEMA = json.loads(files("trueband.artifact").joinpath("artifact.schema.json").read_bytes())
EXAMPLES = {
    "cases": ARTIFACT,
    "distributions": json.loads((PORTS / "distributions.json").read_bytes()),
}
CASES = [
    pytest.param(artifact, case, id=case["case"])
    for name, artifact in EXAMPLES.items()
    for case in map(json.loads, (PORTS / f"{name}.jsonl").read_text().splitlines())
]


@pytest.mark.parametrize(("artifact", "case"), CASES)
def test_each_input_gives_its_output(artifact, case):
    calibration = Calibration(Artifact.from_json(artifact), clock=lambda: seconds(case["clock"]))
    given, output = case["input"], case["output"] | {"version": 2}
    serve = calibration.classes if "probabilities" in given else calibration.band
    if field := output.get("error"):
        with pytest.raises(InputError, match=f"`{field}`"):
            serve(**given)
        return
    if "quantiles" in output:
        whole = calibration.distribution(**{it: given[it] for it in given.keys() - {"coverage"}})
        for name, read in {"quantiles": whole.quantile, "cdf": whole.cdf}.items():
            expected = output.pop(name)
            assert {at: read(float(at)) for at in expected} == pytest.approx(expected, abs=1e-9)
    answer = json.loads(json.dumps(serve(**given)._asdict()))
    is_exact = artifact is ARTIFACT or "classes" in output
    assert answer == (output if is_exact else pytest.approx(output, abs=1e-9))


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
    for example in EXAMPLES.values():
        jsonschema.validate(example, SCHEMA)
    stream = ARTIFACT["streams"][0]
    for change in ({"levels": []}, {"anchor": "classes"}, {"unseen": {"scale": -1, "spread": 0}}):
        broken = ARTIFACT | {"streams": [stream | {"fit": stream["fit"] | change}]}
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(broken, SCHEMA)
