"""The parts of a width come to the width that is served, with nothing left unexplained."""

import math
from dataclasses import replace

import numpy as np
import pytest

import trueband
from tests.panels import simulate
from tests.serving.artifacts import conditional, publish
from trueband.artifact.record import Widening
from trueband.operations.widths import Part, largest_change, multiplies, parts_of, width_steps
from trueband.serving.rules import Rules

LOG = simulate(90, 4, horizon=1, band=0.9, sizes=np.array([1, 1, 2, 4])).log


def explained(artifact, symbol, factor=None, coverage=None, **request):
    widening = factor and Widening(factor=factor, reason="a test", until="9999-01-01T00:00:00Z")
    artifact = replace(artifact, widening=widening)
    rule = Rules(artifact).find(symbol, None, None, None, coverage)
    parts = parts_of(width_steps(rule, request, bool(factor)))
    band = trueband.Calibration(artifact).band(symbol, coverage=coverage, **request)
    assert sum(it.adds for it in parts) == pytest.approx(band.upper - band.lower, abs=1e-12)
    if all(it.factor is not None for it in parts):
        assert math.prod(it.factor for it in parts) == pytest.approx(band.upper - band.lower)
    return {it.name: it for it in parts}


@pytest.mark.parametrize(
    ("options", "first", "has"),
    [
        ({}, "unit", "shape"),
        ({"method": "split", "anchor": "prediction"}, "unit", "offset"),
        ({"method": "split", "anchor": "band"}, "raw band", "offset"),
        ({"method": "aci", "per": "symbol"}, None, "group"),
    ],
)
def test_a_method_s_parts_come_to_its_width(options, first, has):
    artifact = trueband.fit(LOG, horizon=1, **options).artifact
    request = {"prediction": 0.001, "lower": -0.02, "upper": 0.03}
    parts = explained(artifact, "S03", **request)
    assert has in parts and first in (None, next(iter(parts)))
    assert not parts.keys() & {"bounds", "rounding", "widen only", "scale limit", "widening"}
    assert explained(artifact, "S03", 1.5, **request)["widening"].factor == pytest.approx(1.5)
    explained(artifact, "never seen", **request)


@pytest.mark.parametrize("zeros", [False, True])
def test_every_step_of_the_default_method_is_a_part(zeros, tmp_path):
    publish(tmp_path, conditional(zeros=zeros))
    artifact, random, names = trueband.load(tmp_path).artifact, np.random.default_rng(0), set()
    for symbol in [*artifact.streams[0].fit.symbols, "new"] * 8:
        prediction, half = random.exponential(2, 2).tolist()
        request = {"lower": prediction - half, "upper": prediction + half, "scale": half}
        request["target_time"] = f"2024-03-04T{random.integers(24):02}:00"
        coverage, factor = random.choice([0.5, 0.8, 0.98]), random.choice([None, 2.0])
        names |= explained(
            artifact, symbol, factor, coverage, prediction=prediction, **request
        ).keys()
    assert names >= {"newcomer's unit", "calendar", "raw spread", "raw quantiles", "tails' misses"}
    assert names >= ({"chance of a zero", "rounding", "bounds"} if zeros else set())
    assert "widen only" not in names


def test_a_band_of_no_width_is_told_as_a_sum():
    parts = parts_of([("unit", 0.0), ("offset", 2.0), ("bounds", 1.0), ("rounding", 1.0)])
    assert parts == [Part("unit", 0, 0), Part("offset", None, 2), Part("bounds", 0.5, -1)]
    assert not multiplies(parts)


def test_the_largest_change_is_by_ratio_and_in_the_way_that_the_width_moved():
    before = parts_of([("unit", 100.0), ("prices", 100.0), ("calendar", 200.0)])
    now = parts_of([("unit", 160.0), ("prices", 272.0), ("calendar", 272.0)])
    assert largest_change(now, before) == "prices"
    assert largest_change(now, now) is None
