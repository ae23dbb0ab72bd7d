import errno
import itertools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.registry.stores import damage
from tests.serving.artifacts import publish
from trueband.errors import InputError, StoreError
from trueband.registry.opening import open_store
from trueband.registry.versions import Pointer, Publication, Registry
from trueband.serving.reader import load


def run_writers(store, offsets, kill_at=0):
    writers = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.registry.writer", store, str(offset), str(kill_at)],
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for offset in offsets
    ]
    assert all(writer.stdout.readline() == "ready\n" for writer in writers)
    for writer in writers:
        print(file=writer.stdin, flush=True)
    return [writer.communicate(timeout=120)[0].strip() for writer in writers]


def filling_disk(fails_at):
    syncs = itertools.count(1)

    def sync(_):
        if next(syncs) >= fails_at:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return sync


def served(registry):
    return registry.live().streams[0].fit.levels[0].pooled.upper


def test_a_kill_at_each_write_leaves_a_whole_version_and_a_true_history(store):
    registry = Registry(store)
    publish(registry, offset=1)
    outcomes = set()
    for step in itertools.count(1):
        old, new = step, step + 1
        (said,) = run_writers(store, [new], kill_at=step)
        pointer = registry.pointer()
        assert pointer.fault is None
        assert pointer.version == served(registry) == registry.history(1)[0]["live"]
        outcomes.add({old: "old", new: "new"}[pointer.version])
        assert publish(registry, offset=new).live == new  # an orphan is reused, not duplicated
        if said:
            break
    assert step > 4
    assert outcomes == {"old", "new"}
    assert [entry["live"] for entry in registry.history()] == list(range(1, new + 1))
    assert registry.verify_hashes() == []


def test_of_racing_publishers_one_wins_and_none_is_lost(store):
    registry = Registry(store)
    publish(registry, offset=1)
    said = run_writers(store, [2, 3, 4])
    assert sorted(said) == ["False", "False", "True"]
    assert served(registry) == 2 + said.index("True")
    assert sorted(row["status"] for row in registry.versions()) == [
        "held",
        "held",
        "live",
        "superseded",
    ]
    assert len(registry.history()) == 4
    assert registry.verify_hashes() == []


def test_racing_publishers_of_equal_content_write_one_version(store):
    assert sorted(run_writers(store, [2, 2])) == ["False", "True"]
    assert [row["status"] for row in Registry(store).versions()] == ["live"]


@pytest.mark.parametrize("before_write", [1, 2, 3])
def test_a_rollback_between_the_writes_of_a_publish_holds(store, before_write):
    publisher, operator = Registry(store), Registry(store)
    for offset in (1, 2):
        publish(publisher, offset=offset)
    write, writes = publisher.store.write, itertools.count(1)

    def interrupted(*arguments):
        if next(writes) == before_write:
            operator.rollback()
        return write(*arguments)

    publisher.store.write = interrupted
    assert "pinned" in publish(publisher, offset=3).held
    assert operator.pointer() == Pointer(1, pinned=True)


def test_writes_are_conditional(store):
    opened = open_store(store)
    assert not opened.write("a.json", b"0", "some tag")
    assert opened.write("a.json", b"1", None)
    assert not opened.write("a.json", b"2", None)
    tag = opened.read("a.json").tag
    assert opened.write("a.json", b"3", tag)
    assert not opened.write("a.json", b"4", tag)
    assert opened.read("a.json").data == b"3"


@pytest.mark.parametrize("fails_at", [1, 3, 5])
def test_a_full_disk_leaves_the_old_version(folder, monkeypatch, fails_at):
    publish(folder, offset=1)
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space left"):
        patch.setattr(os, "fsync", filling_disk(fails_at))
        publish(folder, offset=2)
    assert load(folder).version == 1
    assert not (folder / ".draft").exists()
    assert publish(folder, offset=2) == Publication(2, True, 2)


@pytest.mark.parametrize("fails_at", [6, 7])
def test_a_disk_that_fills_after_the_pointer_moved_is_no_failure(folder, monkeypatch, fails_at):
    publish(folder, offset=1)
    monkeypatch.setattr(os, "fsync", filling_disk(fails_at))
    assert publish(folder, offset=2) == Publication(2, True, 2)
    assert Registry(folder).history(1)[0]["live"] == 2


@pytest.mark.parametrize("data", [b"", b'{"half', b"[]", b"{}", b"\xff\x00", b'{"live": 2}'])
def test_a_corrupt_pointer_loses_neither_the_pin_nor_the_history(folder, data):
    registry = Registry(folder)
    for offset in (1, 2):
        publish(registry, offset=offset)
    registry.rollback()
    damage(folder, "live.json", data)
    assert (load(folder).version, "pointer" in load(folder).notice) == (1, True)
    assert publish(registry, offset=3).live == 1
    assert [it["action"] for it in registry.history()][2:] == ["rollback", "repair", "hold"]
    assert registry.verify_hashes() == []


@pytest.mark.parametrize("restored", [True, False], ids=["from a backup", "deleted"])
def test_an_outdated_or_missing_pointer_yields_to_the_history(folder, restored):
    publish(folder, offset=1)
    backup = (folder / "live.json").read_bytes()
    publish(folder, offset=2)
    (folder / "live.json").unlink()
    if restored:
        (folder / "live.json").write_bytes(backup)
    assert load(folder).version == 2
    assert publish(folder, offset=2) == Publication(2, False, 2)
    assert load(folder).notice is None


def test_a_corrupt_live_version_falls_back_past_rolled_back_ones_and_is_replaced(store):
    registry = Registry(store)
    for offset in (1, 2):
        publish(registry, offset=offset)
    registry.rollback()
    registry.release()
    publish(registry, offset=3)
    damage(store, "versions/000003.json")
    assert load(store).version == 1
    assert "Version 3" in load(store).notice
    with pytest.raises(StoreError, match=r"Version 3 .* corrupt"):
        load(store, version=3)
    with pytest.raises(StoreError, match="corrupt"):
        registry.promote(3)
    assert publish(registry, offset=3) == Publication(4, True, 4)
    assert load(store).notice is None
    statuses = [row["status"] for row in registry.versions()]
    assert statuses == ["superseded", "rolled back", "corrupt", "live"]


def test_rolling_back_a_corrupt_version_pins_the_one_before_it(folder):
    for offset in (1, 2, 3):
        publish(folder, offset=offset)
    damage(folder, "versions/000003.json")
    assert Registry(folder).rollback() == Pointer(2, pinned=True)


def test_a_corrupt_only_version_is_an_error_until_the_next_publish(folder):
    publish(folder)
    (folder / "versions/000001.json").unlink()
    with pytest.raises(StoreError, match=r"Version 1 .* missing"):
        load(folder)
    assert publish(folder) == Publication(2, True, 2)


def test_a_widening_outlives_damage_to_its_version(folder):
    publish(folder)
    Registry(folder).widen(2, "gap", "2999-01-01")
    damage(folder, "versions/000002.json")
    publish(folder)
    assert load(folder).band("SPY", 0.0)[:2] == (-2, 2)


def test_a_missing_bucket_and_an_unknown_scheme_are_explained(bucket):
    with pytest.raises(StoreError, match="NoSuchBucket"):
        load("s3://absent/artifacts")
    with pytest.raises(InputError, match="s3://"):
        load("gs://bucket/artifacts")
