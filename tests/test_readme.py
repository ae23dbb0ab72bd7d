"""The README and the tutorials, run as they are written.

After a change to what they print, `REWRITE_DOCS=1 pytest tests/test_readme.py` shows it in them.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tomllib
from contextlib import chdir
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from click.testing import CliRunner
from prefect.runner import Runner

import trueband
from trueband.cli.demo import END, Block, blocks, page, play
from trueband.cli.main import main
from trueband.settings.project import Settings

ROOT = Path(__file__).parents[1]
NUMBER = re.compile(r"(?<![\w.-])[-+]?\d[\d,]*(?:\.\d+)?(?![\d-])")
OUTPUT = re.compile(r"^```text\n.*?^```", re.DOTALL | re.MULTILINE)


def excerpt(printed, shown):
    """As much of `printed` as is shown. A first or last line of `...` stands for the rest."""
    lines, kept = printed.strip("\n").splitlines(), shown.splitlines()
    if kept[:1] == ["..."]:
        lines = ["...", *lines[1 - len(kept) :]]
    elif kept[-1:] == ["..."]:
        lines = [*lines[: len(kept) - 1], "..."]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def assert_alike(printed, shown):
    """Words are the same, and figures as near as another CPU's arithmetic leaves them."""
    assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split(), printed
    for ours, theirs in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        last_digit = 10.0 ** -len(theirs.partition(".")[2])
        close = pytest.approx(float(theirs.replace(",", "")), rel=0.02, abs=1.01 * last_digit)
        assert float(ours.replace(",", "")) == close, printed


def check_page(path, printed, folder):
    """Compare each `text` block with what the block before it printed."""
    markdown, results, outputs, last = path.read_text(), iter(printed), [], ""
    for block in blocks(markdown):
        if block.language == "text":
            outputs.append((excerpt(last, block.code), block.code))
        else:
            last = next(results).replace(f"{folder}/", "")
    assert next(results, None) is None
    if "REWRITE_DOCS" in os.environ:
        path.write_text(OUTPUT.sub(lambda _: f"```text\n{outputs.pop(0)[0]}```", markdown))
    for output in outputs:
        assert_alike(*output)


def steps(folder):
    return [it["printed"] for it in json.loads((folder / "demo.json").read_text())["steps"]]


def schedule(block):
    """Run `trueband schedule`, up to where it would wait. test_schedule.py goes on from there."""

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Runner, "start", AsyncMock())
        return play(block, {})


def serve_and_ask(serve, curl):
    """Run the two commands, on a port that is free."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    command = [sys.executable, "-m", *serve.code.replace("8000", port).split()]
    patient = f"{curl.code.strip()} --retry 60 --retry-delay 1 --retry-connrefused --noproxy '*'"
    with subprocess.Popen(command) as server:
        try:
            return subprocess.check_output(patient.replace("8000", port), shell=True, text=True)
        finally:
            server.terminate()


def test_the_readme_and_the_tutorials_that_it_plays(tmp_path, monkeypatch, prefect_server):
    monkeypatch.chdir(tmp_path)
    recipe = re.search(r"\$\(BIN\)/(trueband .*)", (ROOT / "Makefile").read_text())[1]
    printed, names = [], {}
    for language, code in blocks((ROOT / "README.md").read_text()):
        # The environment that these two lines make or test is the one that we are in.
        code = re.sub(r"(?m)^(make test|source \.venv).*\n", "", code.replace("make demo", recipe))
        if language == "csv":
            assert_alike(excerpt(Path("power/forecasts.csv").read_text(), code), code)
            printed.append("")
        elif language != "text":
            printed.append(play(Block(language, code), names))
    schedules, serves, asks, _ = blocks(page("planning").partition(END)[2])
    with chdir("power"):
        rest = [schedule(schedules), "", serve_and_ask(serves, asks)]

    check_page(ROOT / "README.md", printed, tmp_path)
    for tutorial, folder, more in (("risk", "demo", []), ("planning", "power", rest)):
        path = ROOT / "docs" / "tutorials" / f"{tutorial}.md"
        check_page(path, steps(tmp_path / folder) + more, tmp_path / folder)
    assert "played before" in CliRunner().invoke(main, ["demo"]).stdout
    assert "is not empty" in CliRunner().invoke(main, ["demo", "power"]).stderr


def test_every_page_that_the_code_or_a_page_names_is_there():
    """`make docs` checks the links within the site. These lead into it, or out of it."""
    for file in (*ROOT.glob("*.md"), *ROOT.glob("trueband/**/*.py"), *ROOT.glob("benchmarks/*.py")):
        pattern = r"\]\((?!http)([^)#]+)" if file.suffix == ".md" else r"(docs/[\w/-]+\.md)"
        for target, anchor in re.findall(rf"{pattern}#?([\w-]*)", file.read_text()):
            assert (ROOT / target).exists(), (file.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (ROOT / target).read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
                assert anchor in slugs, (file.name, target, anchor)


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: trueband\.(\w+)$", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(listed) == trueband.__all__


def test_the_settings_page_shows_the_defaults():
    shown = tomllib.loads(
        re.search("```toml(.*?)```", (ROOT / "docs/settings.md").read_text(), re.DOTALL)[1]
    )
    assert Settings.parse(shown) == Settings.parse(
        {name: shown[name] for name in ("forecasts", "prices", "actuals")}
    )
