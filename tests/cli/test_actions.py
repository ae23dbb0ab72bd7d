import json

import pytest

from tests.serving.artifacts import publish
from tests.serving.parity import invoke
from trueband.registry.versions import Registry
from trueband.serving.reader import load


@pytest.fixture
def registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trueband.toml").write_text("")
    for offset in (1, 2):
        publish(tmp_path, offset=offset)
    return Registry(tmp_path)


def test_rollback_release_and_promote(registry):
    reply = json.loads(invoke("rollback", "--reason", "too narrow", "--json").stdout)
    assert reply == {"version": 1, "previous": 2, "pinned": True, "widening": None}
    assert registry.history()[-1]["reason"] == "too narrow"
    assert "not pinned" in invoke("release").stdout
    assert "Version 2 is live, in place of version 1." in invoke("promote", 2).stdout


@pytest.mark.parametrize("until", ["3d", "2999-01-01T12:00+02:00"])
def test_widen_and_the_notice_when_it_is_undone(registry, until):
    widened = invoke("widen", "--factor", 1.5, "--reason", "election", "--until", until)
    assert "Widened 1.5 times until" in widened.stdout
    assert load(".").band("SPY", 0.0).upper == 3
    assert "ends the widening of version 3" in invoke("promote", 1).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["promote", 9], "Version 9"),
        (["widen", "--factor", 2, "--reason", "x", "--until", 3], "not a time"),
        (["widen", "--factor", 2, "--reason", "x", "--until", "9999999w"], "9999"),
        (["rollback", "--project", "nowhere"], "no trueband.toml"),
    ],
)
def test_a_refused_action_changes_nothing(registry, arguments, message):
    result = invoke(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert len(registry.history()) == 2
