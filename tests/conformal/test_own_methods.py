"""Methods as objects: their options, and those that users write."""

import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trueband
from examples import moving_scale
from examples.moving_scale import MovingScale
from tests.conformal.streams import BOUNDS, series
from tests.panels import simulate
from trueband.conformal import base
from trueband.conformal.calibrator import Calibrator
from trueband.conformal.window import InSample
from trueband.settings.policy import Policy
from trueband.settings.recipe import METHODS, Recipe

LOG = simulate(80, 4).log
# A recipe as release 0.1.0 stored it, with every method's options.
STORED = {
    **dict.fromkeys(("tails", "anchor", "scaled", "per", "window", "rate", "flat", "top_share")),
    **dict.fromkeys(("forecast_scores", "widen_only", "bootstrap"), False),
    **{"coverage": [0.8], "half_life": 63.0, "class_score": "lac"},
}


@pytest.mark.parametrize(
    ("method", "option", "value"),
    [
        ("split", "half_life", 2),
        ("split", "rate", 0.9),
        ("agaci", "rate", 0.1),
        ("aci", "forecast_scores", True),
        ("pid", "bootstrap", True),
        ("adaptive", "scaled", True),
        ("normalized", "scaled", False),
        ("cqr", "anchor", "prediction"),
        ("weighted", "half_life", -1),
        (MovingScale(), "tails", "separate"),
    ],
)
def test_an_option_that_does_not_apply_is_refused_by_name(method, option, value):
    with pytest.raises(trueband.InputError, match=f"`{option}` is"):
        Policy.from_options(method=method, **{option: value})


@pytest.mark.parametrize("method", METHODS)
def test_a_recipe_of_the_first_release_is_read_without_what_it_ignored(method):
    recipe = Recipe.from_stored(STORED | {"method": method})
    assert recipe == Recipe(method=method.upper())
    ignored = Policy.from_stored({"recipe": STORED | {"method": method, "half_life": 9.0}}).recipe
    assert ignored.options == ({"half_life": 9} if method == "weighted" else {})
    assert Recipe.parse(ignored.model_dump(mode="json")) == ignored


def test_methods_that_are_compared_each_get_the_options_that_they_have():
    project = Recipe(method="weighted", half_life=20, per="symbol", coverage=0.9)
    recipes = project.variants(["adaptive", "weighted", "aci"], {"rate": 0.1})
    assert {recipe.coverage for recipe in recipes} == {(0.9,)}
    assert [recipe.options for recipe in recipes] == [
        {"rate": 0.1},
        {"per": "symbol", "half_life": 20},
        {"per": "symbol", "rate": 0.1},
    ]
    with pytest.raises(trueband.InputError, match=r"`half_life` is not an option .* weighted"):
        project.variants(["split", "aci"], {})


def test_a_method_is_an_object_a_path_or_an_entry_point(monkeypatch):
    path = "examples.moving_scale:MovingScale"
    point = EntryPoint("Moving", path, base.ENTRY_POINTS)
    monkeypatch.setattr(base, "entry_points", lambda group: [point])
    expected = trueband.fit(LOG, method=MovingScale(rate=0.1)).artifact.streams[0]
    assert (expected.method, expected.recipe["rate"]) == (path, 0.1)
    for name in (path, "Moving"):
        found = trueband.fit(LOG, method=name, rate=0.1).artifact.streams[0]
        assert (found.method, found.fit) == (name, expected.fit)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("splat", "Choose one of adaptive, split"),
        ("nowhere:Method", "PYTHONPATH"),
        ("json:loads", "not a subclass"),
        (MovingScale, "an instance"),
    ],
)
def test_what_is_no_method_is_refused(method, message):
    with pytest.raises(trueband.InputError, match=message):
        Policy.from_options(method=method)


def test_a_method_that_serves_no_finite_band_is_refused():
    class Unbounded(MovingScale):
        def in_sample(self, stream, window, state):
            return InSample.of(stream, window.rows, stream.offsets(window.date, 1.0))

        def serve(self, stream, date, state):
            return stream.offsets(date, np.inf)

    with pytest.raises(trueband.RefusedError, match=r"Unbounded\.serve"):
        trueband.backtest(LOG, method=Unbounded())


class Together(Calibrator):
    """One offset, from the residuals of all horizons."""

    def fit(self, windows):
        sizes = [np.abs(it.stream.residuals(it.rows)) for it in windows.values()]
        self.states["offset"] = trueband.conformal_quantile(np.concatenate(sizes), 0.9)
        served = self.serve({horizon: it.date for horizon, it in windows.items()})
        return {name: InSample.of(it.stream, it.rows, served[name]) for name, it in windows.items()}

    def serve(self, dates):
        return {it: self.streams[it].offsets(dates[it], self.states["offset"]) for it in dates}


def test_horizons_can_share_a_fit():
    class Shared(trueband.Method):
        def calibrator(self, streams):
            return Together(streams)

    log = pd.concat([series(range(1, 11), horizon=1), series(range(11, 21), horizon=2)])
    calibration = trueband.fit(log, method=Shared(), coverage=0.9)
    assert [calibration.band(prediction=0.0, horizon=it).upper for it in (1, 2)] == [19, 19]


def test_the_example_is_short_and_is_the_one_in_the_docs():
    text = Path(moving_scale.__file__).read_text(encoding="utf-8")
    docs = Path(__file__).parents[2] / "docs" / "own-method.md"
    assert len(text.splitlines()) < 60
    assert text[text.index("import numpy") :] in docs.read_text(encoding="utf-8")
    assert trueband.backtest(LOG, method=MovingScale())[BOUNDS].notna().any(axis=None)


def test_settings_without_a_methods_options_need_no_numpy():
    code = (
        "import sys; from trueband.settings.policy import Policy; "
        "Policy.from_stored(Policy.from_options(method='cqr').model_dump()); "
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
