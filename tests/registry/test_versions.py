import json
import math
from dataclasses import replace

import pytest

from tests.serving.artifacts import candidate, level, offsets, publish, stream
from trueband.artifact.record import Trigger
from trueband.errors import InputError, RefusedError
from trueband.registry.store import Folder
from trueband.registry.times import seconds
from trueband.registry.versions import Pointer, Publication, Registry
from trueband.serving.reader import load


def publish_several(store, count):
    registry = Registry(store)
    for offset in range(1, count + 1):
        publish(registry, offset=offset)
    return registry


def statuses(registry):
    return [row["status"] for row in registry.versions()]


def test_an_empty_store_has_nothing_and_is_not_created_by_reading(folder):
    registry = Registry(folder)
    assert (registry.pointer(), registry.live()) == (Pointer(None), None)
    assert registry.versions() == registry.history() == registry.verify_hashes() == []
    assert not folder.exists()


def test_publish_roll_back_release_and_list(store, monkeypatch):
    monkeypatch.setenv("TRUEBAND_USER", "on-call")
    registry = publish_several(store, 2)
    assert registry.live().parent == 1
    assert registry.rollback("too narrow") == Pointer(1, pinned=True)
    assert publish(registry, offset=3).live == 1
    assert statuses(registry) == ["live", "rolled back", "held"]
    assert registry.release() == Pointer(1)
    assert publish(registry, offset=3) == Publication(3, True, 3)
    assert [(it["action"], it["version"], it["live"]) for it in registry.history()] == [
        ("publish", 1, 1),
        ("publish", 2, 2),
        ("rollback", 1, 1),
        ("hold", 3, 1),
        ("release", 1, 1),
        ("publish", 3, 3),
    ]
    assert registry.history()[2].items() >= {"who": "on-call", "reason": "too narrow"}.items()
    assert registry.verify_hashes() == []


def test_equal_content_writes_nothing_whatever_its_provenance_or_stream_order(folder):
    registry = Registry(folder)
    publish(registry, stream("a"), stream("b"))
    files = {path: path.read_bytes() for path in folder.rglob("*.json")}
    again = candidate(stream("b"), stream("a"))
    again = replace(again, code_version="9", alerts=("x",), data=replace(again.data, batch=99))
    assert registry.publish(again, expected=registry.pointer()) == Publication(1, False, 1)
    assert {path: path.read_bytes() for path in folder.rglob("*.json")} == files


def test_a_return_to_earlier_content_is_a_successor(folder):
    publish_several(folder, 2)
    assert publish(folder, offset=1) == Publication(3, True, 3)


def test_an_older_as_of_is_held_and_written_once(folder):
    publish(folder, as_of="2020-03-02")
    first, second = (publish(folder, as_of="2020-01-02") for _ in range(2))
    assert first == second
    assert (first.version, first.published, first.live) == (2, False, 1)
    assert "version 1 is newer" in first.held
    assert len(Registry(folder).history()) == 2
    assert Registry(folder).promote(2) == Pointer(2)


@pytest.mark.parametrize("held_before", [False, True])
def test_a_correction_goes_live_though_it_is_older_and_equals_a_past_version(folder, held_before):
    registry, corrected = Registry(folder), candidate(as_of="2020-03-02")
    publish(registry, as_of="2020-03-02")
    publish(registry, as_of="2021-03-02", offset=9)
    if held_before:
        assert registry.publish(corrected, expected=registry.pointer()).live == 2
    done = registry.publish(corrected, expected=registry.pointer(), corrects=True)
    assert done == Publication(3, True, 3)
    assert (registry.live().parent, load(folder).band("SPY", 0.0).upper) == (2, 1)


def test_a_correction_does_not_lift_a_pin(folder):
    registry = publish_several(folder, 2)
    pinned = registry.rollback()
    older = candidate(as_of="2020-01-02")
    assert "pinned" in registry.publish(older, expected=pinned, corrects=True).held


def test_a_pointer_that_moved_meanwhile_is_left_alone(folder):
    registry = publish_several(folder, 1)
    expected = registry.pointer()
    publish(folder, offset=2)
    late = registry.publish(candidate(offset=3), expected=expected)
    assert (late.version, late.live) == (3, 2)
    assert "moved to version 2" in late.held


def test_catching_up_moves_the_pointer_once(folder):
    registry = publish_several(folder, 1)
    expected = registry.pointer()
    for offset in (2, 3):
        assert registry.publish(candidate(offset=offset), expected=expected, promote=False).held
    assert registry.publish(candidate(offset=4), expected=expected) == Publication(4, True, 4)
    assert registry.rollback().version == 1


def test_approval_holds_refits_and_lets_their_daily_updates_through(folder):
    assert publish(folder, approval=True).live is None
    Registry(folder).promote(1)
    assert publish(folder, stream(floor=0.1), approval=True).published
    assert "approval" in publish(folder, stream(refitted="2020-03-02"), approval=True).held
    assert "approval" in publish(folder, stream(), stream("new"), approval=True).held


def test_rollbacks_go_further_back_and_never_forward(folder):
    registry = publish_several(folder, 3)
    assert [registry.rollback().version for _ in range(2)] == [2, 1]
    with pytest.raises(InputError, match="Nothing to roll back to"):
        registry.rollback()
    assert registry.promote(3) == Pointer(3, pinned=False)
    assert registry.rollback().version == 1


def test_a_rollback_to_a_named_version_moves_once(folder):
    registry = publish_several(folder, 5)
    assert registry.rollback(to=5) == Pointer(5, pinned=True)
    assert registry.rollback(to=2) == Pointer(2, pinned=True)
    with pytest.raises(InputError, match="no intact version 4"):
        registry.rollback(to=4)
    assert registry.rollback().version == 1


def test_promoting_the_pinned_version_lifts_the_pin_and_keeps_the_way_back(folder):
    registry = publish_several(folder, 3)
    registry.rollback()
    assert registry.promote(2) == registry.pointer() == Pointer(2)
    assert registry.rollback().version == 1


def test_a_widening_is_carried_until_it_expires(folder):
    now = [seconds("2020-03-02")]
    registry = Registry(folder, clock=lambda: now[0])
    publish(registry)
    assert registry.widen(1.5, "election", "2020-03-05") == Pointer(2)
    assert registry.widen(1.5, "election", "2020-03-05") == Pointer(2)
    assert registry.live().trigger == Trigger(cause="widening", detail="election")
    assert publish(registry) == Publication(2, False, 2)
    publish(registry, offset=2)
    assert load(folder, at="2020-03-04").band("SPY", 0.0)[:2] == (-3, 3)
    assert load(folder, at="2020-03-05").band("SPY", 0.0)[:2] == (-2, 2)
    now[0] = seconds("2020-03-05")
    publish(registry, offset=3)
    assert registry.live().widening is None


def test_a_pinned_version_can_be_widened_and_stays_pinned(folder):
    registry = publish_several(folder, 2)
    registry.rollback()
    assert registry.widen(2, "gap", "2999-01-01") == Pointer(3, pinned=True)
    assert load(folder).band("SPY", 0.0)[:2] == (-2, 2)


@pytest.mark.parametrize(
    ("factor", "reason", "until", "message"),
    [
        (1, "x", "2999-01-01", "factor"),
        (math.nan, "x", "2999-01-01", "factor"),
        (150, "x", "2999-01-01", "factor"),
        (2, " ", "2999-01-01", "reason"),
        (2, "x", "2001-01-01", "has passed"),
        (2, "x", "soon", "not a time"),
    ],
)
def test_a_bad_widening_is_refused(folder, factor, reason, until, message):
    registry = publish_several(folder, 1)
    with pytest.raises(InputError, match=message):
        registry.widen(factor, reason, until)
    assert statuses(registry) == ["live"]


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_number_that_json_lacks_is_refused_by_its_path(folder, value):
    with pytest.raises(RefusedError, match=r"streams\.0\.fit\.levels\.0\.pooled\.upper"):
        publish(folder, stream(levels=[level(offsets(1.0, value))]))
    assert not folder.exists()


def test_verify_names_each_altered_or_missing_file(folder):
    registry = publish_several(folder, 4)
    first, second = (folder / f"versions/00000{number}.json" for number in (1, 2))
    first.write_text(first.read_text().replace('"upper":1.0', '"upper":1.1'))
    second.unlink()
    (folder / "history/000003.json").unlink()
    third = folder / "versions/000003.json"
    third.write_text(json.dumps(json.loads(third.read_text()), indent=2))  # harmless
    faults = registry.verify_hashes()
    assert [" ".join(fault.split()[:3]) for fault in faults] == [
        "History entry 3",
        "Version 1 in",
        "Version 2 in",
    ]


def test_daily_work_does_not_read_the_whole_store(folder, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    registry = publish_several(folder, 150)
    reads, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key: reads.append(key) or read(self, key))
    publish(registry, offset=0.5)
    load(folder)
    load(folder, at="2999-01-01")
    assert len(set(reads)) < 20
    reads.clear()
    assert [row["version"] for row in registry.versions(last=2)] == [150, 151]
    assert len(reads) < 75
    assert {key for key in reads if key.startswith("versions")} == {"versions/000151.json"}
