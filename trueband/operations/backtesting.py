"""Replays a project's policy over a log, date by date."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from trueband.artifact.codec import Json
from trueband.comparison import compare
from trueband.errors import InputError
from trueband.evaluation import risk
from trueband.inputs.write import check_output, write_table
from trueband.operations.backtesting_declared import declared_figures
from trueband.operations.reply import Reply
from trueband.operations.results import Backtest
from trueband.operations.sources import Reading, chosen_source, given_settings
from trueband.replay.watched import Watched
from trueband.report.backtest import write_report
from trueband.report.page import check_page
from trueband.report.section import attempt
from trueband.report.text import described, tail_lines
from trueband.settings.policy import Policy
from trueband.settings.project import FILE_NAME, ProjectFolder, Settings
from trueband.watch.figures import worst_of


def backtest(
    project: Path,
    named: dict[str, str | None],
    reading: Reading,
    given: dict[str, Any],
    options: dict[str, Any],
    *,
    methods: Sequence[str],
    quantiles: Sequence[float],
    shortfall: Sequence[float] = (),
    lag: int = 0,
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
    settings, recipe = settings_with(project, named, reading, given, options)
    comparison = compare(settings, project, methods, start, recipe, quantiles, shortfall, lag)
    if out:
        write_table(comparison.bands(), out)
    written = attempt(lambda: write_report(comparison, report)) if report else None
    cards = comparison.scorecards
    lines = described(comparison)
    document: Json = {"out": out and str(out), "report": written, "lag": lag, "streams": cards}
    document["models"] = [_model(*pair) for pair in comparison.watched.items()]
    document["common_rows"] = comparison.rivals
    if quantiles or shortfall:
        tests = risk.tail_tests(tails := comparison.tails())
        lines += [*tail_lines(tests), ""]
        document |= {"tails": _records(tests), "exceptions": _records(risk.exceptions(tails))}
    policy = comparison.policy
    told, document["declared"] = declared_figures(settings, comparison.inputs, policy, start, lag)
    lines += told
    lines += [f"Wrote the bands to {out}."] if out else []
    lines += [f"Report: {written}"] if written else []
    return Backtest.of(Reply("\n".join(lines), document), comparison=comparison)


def _model(model: str, watched: Watched) -> Json:
    worst, alerts = worst_of(watched.slices), watched.judgement.alerts
    return {
        "model": model,
        "worst_slice": worst and {it: getattr(worst, it) for it in worst._fields if it != "breach"},
        "alerts": [
            {"as_of": it.as_of.isoformat(), "horizon": it.horizon, "detail": it.detail}
            for it in alerts
        ],
        "slices": _records(watched.slices),
    }


def _records(table: pd.DataFrame) -> list[Json]:
    records: list[Json] = json.loads(
        table.to_json(orient="records", date_format="iso", double_precision=15)
    )
    return records


def settings_with(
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
    if has_own_data and not named["forecasts"]:  # built-in forecasts have no columns to slice by
        settings["by"] = ()
    settings |= dict.fromkeys(named) | reading.sources(chosen, folder)
    for name, value in (given_settings(given, settings) | options).items():
        if name == "refit":
            name = "monitor.refit"
        elif name.partition(".")[0] not in {*Policy.model_fields, "dask", "by"}:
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
