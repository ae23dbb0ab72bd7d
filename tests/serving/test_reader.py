import gc
import hashlib
import json
import os
import subprocess
import sys
import time
import weakref
from datetime import date
from pathlib import Path

import pytest

from tests.registry.stores import damage
from tests.serving.artifacts import publish, stream
from trueband.errors import InputError, StoreError
from trueband.registry.times import seconds
from trueband.registry.versions import Registry
from trueband.serving.reader import Following, load


def reaches(calibration, version):
    for _ in range(3000):
        if calibration.version == version:
            return True
        time.sleep(0.01)
    return False


def test_a_project_folder_leads_to_its_store(tmp_path):
    publish(tmp_path / "artifacts", offset=1)
    publish(tmp_path / "elsewhere", offset=2)
    for settings, upper in [("", 1), ("[artifacts]\nstore = 'elsewhere'", 2)]:
        (tmp_path / "trueband.toml").write_text(settings)
        assert load(tmp_path).band("SPY", 0.0).upper == upper


def test_loading_and_banding_need_only_the_standard_library(folder):
    publish(folder)
    (folder.parent / "trueband.toml").write_text("")
    script = (
        "import trueband.serving.reader as reader, sys;"
        "print(reader.load(sys.argv[1], follow=True).band(symbol='SPY', prediction=0.0).upper)"
    )
    arguments = [sys.executable, "-S", "-c", script, folder.parent]  # -S: no site-packages
    assert subprocess.check_output(arguments, cwd=Path(__file__).parents[2]) == b"1.0\n"


def test_the_hash_can_be_checked_on_the_bytes_alone(folder):
    publish(folder)
    data = (folder / "versions/000001.json").read_bytes()
    assert hashlib.sha256(b"{" + data[75:]).hexdigest() == data[9:73].decode()


def test_the_document_is_the_stored_json_with_members_that_we_do_not_know(folder):
    publish(folder, stream(cap=3.0) | {"owner": "ops"})
    Registry(folder).widen(2, "gap", "2999-01-01")
    document = load(folder).document
    assert (
        json.dumps(document, separators=(",", ":")) == (folder / "versions/000002.json").read_text()
    )
    assert (document["streams"][0]["owner"], document["streams"][0]["fit"]["cap"]) == ("ops", 3)


def test_what_was_live_then(store):
    now = [seconds("2024-01-01T12:00")]
    registry = Registry(store, clock=lambda: now[0])
    for act in (lambda: publish(registry), lambda: publish(registry, offset=2), registry.rollback):
        act()
        now[0] += 86_400
    times = ["2024-01-01T12:00", date(2024, 1, 2), "2024-01-02T07:00-05:00", "2024-01-04"]
    assert [load(store, at=time).version for time in times] == [1, 1, 2, 1]
    with pytest.raises(InputError, match="history begins at 2024-01-01T12:00"):
        load(store, at="2024-01-01")


def test_bad_requests_for_a_version(folder):
    with pytest.raises(StoreError, match="no live version"):
        load(folder)
    publish(folder)
    with pytest.raises(StoreError, match=r"Version 9 .* missing"):
        load(folder, version=9)
    with pytest.raises(InputError, match="not a version number"):
        load(folder, version="../1")
    with pytest.raises(InputError, match="at most one"):
        load(folder, version=1, follow=True)


def test_an_unknown_format_is_refused_by_name_while_a_follower_carries_on(folder):
    publish(folder)
    following = Following(folder, poll_seconds=600)
    publish(folder, offset=2)
    path = folder / "versions/000002.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 3}))
    for act in (load, publish):
        with pytest.raises(StoreError, match="has format 3"):
            act(folder)
    following.refresh()
    assert (following.version, "has format 3" in following.notice) == (1, True)


def test_a_follower_keeps_the_last_good_version_and_recovers(store):
    publish(store)
    following = Following(store, poll_seconds=600)
    publish(store, offset=2)
    damage(store, "versions/000002.json")
    following.refresh()
    assert following.band("SPY", 0.0).upper == 1
    assert "Serving version 1" in following.notice
    publish(store, offset=3)
    following.refresh()
    assert (following.band("SPY", 0.0).upper, following.notice) == (3, None)


def test_a_follower_outlives_its_store(folder):
    publish(folder)
    following = load(folder, follow=True)
    folder.rename(folder.with_name("moved"))
    following.refresh()
    assert (following.version, "no live version" in following.notice) == (1, True)


def test_a_follower_moves_by_itself_and_ends_when_dropped(folder):
    publish(folder)
    following = Following(folder, poll_seconds=0.01)
    publish(folder, offset=2)
    assert reaches(following, 2)
    following.close()
    dropped = weakref.ref(Following(folder, poll_seconds=600))
    gc.collect()
    assert dropped() is None


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_keeps_following(folder):
    publish(folder)
    following = Following(folder, poll_seconds=0.01)
    if (worker := os.fork()) == 0:
        os._exit(0 if reaches(following, 2) else 1)
    publish(folder, offset=2)
    assert os.waitpid(worker, 0)[1] == 0
    following.close()
