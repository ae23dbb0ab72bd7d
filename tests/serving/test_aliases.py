import pandas as pd
import pytest

from tests.registry.test_models import models
from tests.serving.artifacts import candidate
from tests.serving.parity import assert_same_bands
from trueband.artifact.build import build_artifact
from trueband.errors import InputError
from trueband.operations.actions import rollback
from trueband.registry.versions import Registry
from trueband.serving.reader import load


def publish(store, aliases, **uppers):
    made, registry = candidate(*models(**uppers)), Registry(store)
    built = build_artifact(streams=made.streams, config={}, trigger=made.trigger, aliases=aliases)
    return registry.publish(built, expected=registry.pointer())


def test_callers_stay_as_they_are_through_an_upgrade(folder, tmp_path):
    rows = pd.DataFrame({"model": ["champion", None], "symbol": "SPY", "prediction": 0.0})
    for champion, uppers in [
        ("v1", {"v1": 1}),
        ("v1", {"v1": 1, "v2": 2}),
        ("v2", {"v1": 1, "v2": 2}),
    ]:
        assert publish(folder, {"champion": champion}, **uppers).published
        expected = [uppers[champion]] * 2
        assert load(folder).bands(rows)["band_upper"].tolist() == expected
    for table in (rows, rows.drop(columns="model")):
        assert assert_same_bands(folder, table, tmp_path)["upper"].tolist() == [2, 2]
    assert "champion now stands for v1" in str(rollback(folder))


def test_default_comes_before_champion_for_requests_with_no_model(folder):
    publish(folder, {"champion": "v2", "default": "default"}, default=1, v2=2)
    assert [load(folder).band("SPY", 0.0, model=it).upper for it in (None, "champion")] == [1, 2]


def test_an_alias_to_a_model_that_is_not_served_fails_and_alerts(folder):
    publish(folder, {"champion": "v2"}, v1=1)
    calibration = load(folder)
    assert "'v2', which is not served" in calibration.artifact.alerts[0]
    assert calibration.band("SPY", 0.0, model="v1").upper == 1
    for model in ("champion", None):
        with pytest.raises(InputError, match="not served"):
            calibration.band("SPY", 0.0, model=model)


def test_an_alias_may_take_a_models_name_only_once_that_is_retired(folder):
    with pytest.raises(InputError, match="could mean either"):
        publish(folder, {"v1": "v2"}, v1=1, v2=2)
    publish(folder, {"v1": "v2"}, v2=2)
    assert load(folder).band("SPY", 0.0, model="v1").upper == 2


def test_actions_take_an_alias_and_do_not_drop_one_unasked(folder):
    publish(folder, {}, v1=1, v2=2)
    publish(folder, {"champion": "v2"}, v1=3, v2=4)
    with pytest.raises(InputError, match="remove alias champion"):
        rollback(folder)
    assert rollback(folder, model="champion").pinned_models == {"v2": 1}
    assert load(folder).band("SPY", 0.0).upper == 2
