"""The README's commands, run as they are written."""

import re
import shlex
import tomllib
from pathlib import Path

from click.testing import CliRunner

from trueband.cli.main import main
from trueband.settings.project import Settings

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)


def test_the_commands_lead_from_the_demo_to_a_served_band(tmp_path, monkeypatch, prefect_server):
    monkeypatch.chdir(tmp_path)
    recipe = re.search(r"\$\(BIN\)/(trueband .*)", (ROOT / "Makefile").read_text())[1]
    lines = [
        line.replace("make demo", recipe) for block in blocks("sh") for line in block.splitlines()
    ]
    printed = {}
    for program, *words in (shlex.split(line, comments=True) for line in lines):
        if program == "trueband":
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            printed[words[0]] = result.stdout
    names = {}
    exec(blocks("python")[0], names)

    assert -0.2 < names["band"].lower < 0 < names["band"].upper < 0.2
    assert "Published version 1" in printed["run"]
    raw, served, daily = map(
        int, re.findall(r"(\d+)%", re.search("  2020-03 .*", printed["demo"])[0])
    )
    assert raw < 55 and min(served, daily) > 65
    assert "The last column was not served" in printed["demo"]
    assert re.search("2020-0[23]-.. +refit +(Volatility|Recent moves|Coverage)", printed["demo"])


def test_every_link_between_the_pages_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
                assert anchor in slugs, (page.name, target, anchor)


def test_the_settings_page_shows_the_defaults():
    shown = tomllib.loads(
        re.search("```toml(.*?)```", (ROOT / "docs/settings.md").read_text(), re.DOTALL)[1]
    )
    assert Settings.parse(shown) == Settings.parse(
        {name: shown[name] for name in ("forecasts", "prices", "actuals")}
    )
