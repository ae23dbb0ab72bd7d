"""Machine code that is kept on disk must never outlive the source that it was made from."""

import importlib
import sys

import numba
import pytest

CALLEE = """
from trueband.compiled import compiled
RATE = {rate}
@compiled
def scaled(value):
    return {body}
"""
CALLER = """
from trueband.compiled import compiled
from callee import scaled
@compiled
def twice(value):
    return 2 * scaled(value)
"""


@pytest.fixture
def twice(tmp_path, monkeypatch):
    """Imports the caller afresh, after writing the module that it calls."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "caller.py").write_text(CALLER)

    def load(rate=3, body="RATE * value"):
        (tmp_path / "callee.py").write_text(CALLEE.format(rate=rate, body=body))
        importlib.invalidate_caches()
        for name in ("caller", "callee"):
            monkeypatch.delitem(sys.modules, name, raising=False)
        return importlib.import_module("caller").twice

    return load


def test_machine_code_is_reused_until_anything_that_it_calls_changes(twice):
    assert twice()(1) == 6
    again = twice()
    assert again(1) == 6 and again._machine_code.stats.cache_hits
    assert twice(rate=4)(1) == 8
    assert twice(rate=4, body="RATE + value")(1) == 10


def test_with_no_folder_to_keep_it_in_a_loop_still_runs(twice, monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert twice()(1) == 6
