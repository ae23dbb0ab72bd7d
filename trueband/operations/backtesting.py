"""Replays a project's policy over a log, date by date."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trueband.comparison import compare
from trueband.errors import InputError
from trueband.inputs.write import check_output, write_table
from trueband.operations.reply import Reply
from trueband.operations.results import Backtest
from trueband.operations.sources import Reading, chosen_source, given_settings
from trueband.report.backtest import write_report
from trueband.report.page import check_page
from trueband.report.section import attempt
from trueband.report.text import described
from trueband.settings.policy import Policy
from trueband.settings.project import FILE_NAME, ProjectFolder, Settings


def backtest(
    project: Path,
    named: dict[str, str | None],
    reading: Reading,
    given: dict[str, Any],
    options: dict[str, Any],
    *,
    methods: Sequence[str],
    quantiles: Sequence[float],
    start: str | None,
    out: Path | None,
    report: Path | None,
) -> Backtest:
    """Backtest the project's sources, or those `named` by kind.

    `given` and then `options` are settings to put over the project's.
    """

    if report:
        check_page(report)
    if out:
        check_output(out)
        if out.resolve() in [Path(source).resolve() for source in named.values() if source]:
            raise InputError(f"{out} is an input. Give --out another name.")
        report = report or Path(str(out).removesuffix(".gz")).with_suffix(".html")
    settings, recipe = _settings(project, named, reading, given, options)
    comparison = compare(settings, project, methods, start, recipe, quantiles)
    if out:
        write_table(comparison.bands(), out)
    written = attempt(lambda: write_report(comparison, report)) if report else None
    cards = comparison.scorecards
    lines = described(comparison)
    lines += [f"Wrote the bands to {out}."] if out else []
    lines += [f"Report: {written}"] if written else []
    document = {"out": out and str(out), "report": written, "streams": cards}
    return Backtest.of(Reply("\n".join(lines), document), comparison=comparison)


def _settings(
    folder: Path,
    named: dict[str, str | None],
    reading: Reading,
    given: dict[str, Any],
    options: dict[str, Any],
) -> tuple[Settings, dict[str, Any]]:
    """Put the options over the project's settings. The recipe's come apart, for each method."""

    has_own_data, folder = named["forecasts"] or named["prices"], folder.resolve()
    if not has_own_data and not (folder / FILE_NAME).exists():
        raise InputError("Give --forecasts, --prices or both, or run this in a project.")
    own = ProjectFolder.open(folder).settings if (folder / FILE_NAME).exists() else None
    settings, recipe = own.model_dump() if own else {}, dict[str, Any]()
    before = {
        kind: source
        for kind, source in (own.sources() if own else {}).items()
        if named[kind] or not has_own_data
    }
    chosen = {kind: chosen_source(named[kind], before.get(kind), folder) for kind in named}
    settings |= dict.fromkeys(named) | reading.sources(chosen, folder)
    for name, value in (given_settings(given, settings) | options).items():
        if name == "refit":
            name = "monitor.refit"
        elif name.partition(".")[0] not in {*Policy.model_fields, "dask"}:
            name = f"recipe.{name}"
        section, _, key = name.partition(".")
        if section == "recipe" and (key or isinstance(value, dict)):
            recipe |= {key: value} if key else value
            continue
        if key or isinstance(value, dict):
            kept = settings.get(section)
            value = (kept if isinstance(kept, dict) else {}) | ({key: value} if key else value)
        settings[section] = value
    return Settings.parse(settings, "options"), recipe
