"""Actions on one model, and moves that would take a model away from its callers."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

from tests.registry.stores import damage
from tests.serving.artifacts import FUTURE, candidate, level, offsets, publish, stream
from tests.serving.parity import invoke
from trueband.errors import InputError
from trueband.operations.actions import promote, release, rollback, widen
from trueband.registry.versions import Registry
from trueband.serving.reader import load


def models(**uppers):
    return [stream(name, levels=[level(offsets(float(it)))]) for name, it in uppers.items()]


def served(store, version=None):
    found = load(store, version)
    return {it: found.band("SPY", 0.0, model=it).upper for it in found.artifact.models}


@pytest.fixture
def three(folder):
    for number in (1, 2, 3):
        publish(folder, *models(a=number, b=10 * number))
    return folder


def test_one_model_is_pinned_while_the_other_is_published(three):
    result = rollback(three, model="a")
    assert (result.version, result.pinned, result.pinned_models) == (4, False, {"a": 2})
    assert served(three) == {"a": 2, "b": 30}
    assert publish(three, *models(a=4, b=40)).published
    assert not publish(three, *models(a=5, b=40)).published
    assert (served(three), served(three, 3)) == ({"a": 2, "b": 40}, {"a": 3, "b": 30})
    assert release(three, model="b").pinned_models == {"a": 2}
    assert release(three, model="a").pinned_models == {}
    publish(three, *models(a=5, b=40))
    assert (served(three), load(three).artifact.restored) == ({"a": 5, "b": 40}, {})
    assert Registry(three).verify_hashes() == []


def test_a_models_rollback_never_returns_to_what_it_left(three):
    rollback(three, model="a")
    release(three)
    publish(three, *models(a=4, b=40))
    widen(three, 2, reason="gap", until="1d", model="b")
    assert [rollback(three, model="a").pinned_models["a"] for _ in range(2)] == [2, 1]
    assert served(three) == {"a": 1, "b": 80}
    with pytest.raises(InputError, match="Nothing to roll back"):
        rollback(three, model="a")
    assert rollback(three, to=3, model="a").pinned_models == {"a": 3}


def test_releasing_one_model_leaves_a_whole_pin_on_the_others(three):
    rollback(three)
    assert release(three, model="b").pinned_models == {"a": 2}
    publish(three, *models(a=4, b=40))
    assert served(three) == {"a": 2, "b": 40}


def test_a_models_pin_outlives_an_approval_and_damage_but_not_another_version(three):
    rollback(three, model="a")
    held = publish(three, *models(a=4), stream("b", refitted="2020-03-01"), approval=True)
    assert promote(three, held.version).pinned_models == {"a": 2}
    damage(three, f"versions/{held.version:06d}.json")
    publish(three, *models(a=5, b=50))
    assert served(three) == {"a": 2, "b": 50}
    assert "Model a is no longer pinned" in str(promote(three, 3))


def test_one_model_is_widened_until_its_time(three):
    widen(three, 2, reason="gap", until=timedelta(days=1), model="a")
    publish(three, *models(a=4, b=40))
    assert served(three) == {"a": 8, "b": 40}
    assert load(three, at=FUTURE).band("SPY", 0.0, model="a").upper == 4
    assert "ends model a's own" in str(widen(three, 3, reason="all", until="5d"))
    with pytest.raises(InputError, match="Every model is widened until"):
        widen(three, 4, reason="gap", until="1d", model="a")
    widen(three, 4, reason="gap", until="6d", model="a")
    assert served(three) == {"a": 16, "b": 120}


def test_a_reader_of_format_1_cannot_miss_a_models_widening(folder):
    registry = Registry(folder)
    registry.publish(replace(candidate(), format=1), expected=registry.pointer())
    widen(folder, 2, reason="gap", until="1d", model="default")
    assert (registry.live().format, json.loads((folder / "live.json").read_text())["format"]) == (
        2,
        1,
    )


@pytest.mark.parametrize(
    ("arguments", "lost"),
    [
        (["rollback"], "model b, stream a/1"),
        (["promote", 1], "model b, stream a/1"),
        (["rollback", "--model", "a"], "stream a/1"),
        (["rollback", "--model", "b"], "model b"),
    ],
)
def test_a_move_that_removes_what_is_served_needs_confirming(folder, arguments, lost):
    publish(folder, stream("a"))
    publish(folder, stream("a"), stream("a", "1"), stream("b"))
    refused = invoke(*arguments, "--store", folder)
    assert (refused.exit_code, f"would remove {lost}, so" in refused.stderr) == (2, True)
    assert len(Registry(folder).history()) == 2
    assert f"No longer served: {lost}." in invoke(*arguments, "--store", folder, "--yes").stdout
    release(folder, model="b" if "b" in arguments else None)
    publish(folder, stream("a"), stream("a", "1"), stream("b"))
    assert len(load(folder).artifact.streams) == 3


@pytest.mark.parametrize(
    "action", ["rollback", "release", "widen --factor 2 --reason x --until 1d"]
)
def test_an_unknown_model_is_refused(three, action):
    result = invoke(*action.split(), "--model", "c", "--store", three)
    assert (result.exit_code, "serves a, b" in result.stderr) == (2, True)
