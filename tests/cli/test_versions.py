import json
import subprocess
import sys

import pytest

from tests.serving.artifacts import conditional, level, offsets, publish, stream
from tests.serving.parity import invoke
from trueband.registry.times import seconds
from trueband.registry.versions import Registry


@pytest.fixture
def registry(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trueband.toml").write_text("")
    publish(Registry(tmp_path, clock=lambda: seconds("2024-01-01T09:30")), stream())
    symbols = {name: {"scale": 1.5, "spread": 0.5, "regime": "low"} for name in ("SPY", "GLD")}
    publish(tmp_path, stream(levels=[level(offsets(1.0, 2.5))], symbols=symbols), stream("v2"))
    return Registry(tmp_path)


def test_versions_shows_the_pin_and_a_reason_stays_on_its_line(registry):
    registry.rollback("first\nsecond", confirm=True)
    lines = invoke("versions").stdout.splitlines()
    assert lines[1].split() == ["1", "live", "2020-03-02", "2024-01-01", "09:30", "split", "manual"]
    assert "rolled back" in lines[2]
    assert "pinned" in lines[3]
    assert r"'first\nsecond'" in invoke("versions", "--history").stdout
    listed = json.loads(invoke("versions", "--last", 1, "--json").stdout)
    assert (listed["live"], [it["version"] for it in listed["versions"]]) == (1, [2])


def test_versions_imports_no_table_library(registry):
    script = (
        "import sys; from trueband.cli.versions import versions;"
        "import atexit; atexit.register(lambda: print({'pandas', 'numpy'} & set(sys.modules)));"
        "versions([])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_show_the_live_a_numbered_and_a_past_version(registry):
    assert json.loads(invoke("show", "--json").stdout) == registry.read(2).to_json()
    assert invoke("show", 1).stdout == invoke("show", "--at", "2024-01-02").stdout
    assert "default/5: split, 2 symbols" in invoke("show", 1).stdout
    assert invoke("show", "--at", "2023-12-31").exit_code == 2


def test_diff_defaults_to_the_live_version_and_its_parent(registry):
    assert invoke("diff").stdout.splitlines() == [
        "Version 1 -> 2",
        "  stream v2/5 added",
        "default/5",
        "  80%.pooled.upper: 2 -> 2.5",
        "  symbols added: GLD",
        "  symbols removed: TLT",
        "  symbols changed: 1 (median ratio of scales 1.5)",
    ]
    assert "No difference" in invoke("diff", 1, 1).stdout
    assert json.loads(invoke("diff", 2, 1, "--json").stdout)["streams_removed"] == ["v2/5"]


def test_show_diff_and_versions_describe_the_default_method(registry, tmp_path):
    publish(tmp_path, conditional(zeros=True, provisional=True))
    shown = invoke("show").stdout
    assert "reads raw quantiles, scale, the target's hour" in shown
    assert "Bands are whole and at least 0." in shown
    assert ("Provisional" in shown, "offset" in shown) == (True, False)
    assert "adaptive (provisional)" in invoke("versions").stdout
    moved = conditional(zeros=True, conditional={"stretch": 0.3, "calendar": {}, "seasons": {}})
    publish(tmp_path, moved)
    assert invoke("diff").stdout.splitlines()[2:] == [
        "  conditional.stretch: 0.1 -> 0.3",
        "  provisional: True -> -",
        "  43 values of the model changed; --json has them",
        "  symbols changed: 1 (median ratio of scales 1)",
    ]


def test_show_does_not_rank_models_and_has_no_column_for_a_raw_band_that_is_not_there(registry):
    assert "`trueband compare default v2`" in invoke("show").stdout
    assert "compare" not in invoke("show", 1).stdout
    assert "raw" not in invoke("show").stdout
