"""`trueband backtest`: how the policy would have done, date by date."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueband.cli.calibrating import feature_options, given_settings, limit_options
from trueband.cli.command import Reply, command
from trueband.cli.forecast import model_options
from trueband.cli.progress import progress
from trueband.cli.reading import Reading, chosen_source, outcome_options, reading_options
from trueband.errors import InputError

if TYPE_CHECKING:
    from trueband.settings.project import Settings


@command
@click.option("--forecasts", metavar="SRC", help="A forecast log (default: the project's).")
@click.option("--prices", metavar="SRC", help="Prices. Alone, they get the built-in forecasts.")
@click.option("--horizon", help="Steps, or a duration such as 5d (default: 5).")
@click.option("--coverage", type=float, multiple=True, help="Default: 0.8. May be repeated.")
@click.option(
    "--quantile",
    type=float,
    multiple=True,
    metavar="LEVEL",
    help="Add the quantile at this level, such as 0.05, to --out. May be repeated.",
)
@click.option("--method", multiple=True, help="Default: adaptive. Repeat it to compare methods.")
@click.option("--refit", type=click.Choice(["drift", "quarterly"]), help="Default: drift.")
@click.option("--start", metavar="DATE", help="The date of the first version.")
@click.option(
    "--option",
    multiple=True,
    metavar="NAME=VALUE",
    help="Any other setting, as in half_life=60 or monitor.window=90.",
)
@click.option("--dask", metavar="local|ADDRESS", help="Spread streams and methods over Dask.")
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Where to write bands."
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where to write the HTML report (default: beside --out).",
)
@feature_options
@limit_options
@outcome_options
@reading_options
def backtest(
    project: Path,
    forecasts: str | None,
    prices: str | None,
    actuals: str | None,
    method: tuple[str, ...],
    quantile: tuple[float, ...],
    start: str | None,
    option: tuple[str, ...],
    out: Path | None,
    report: Path | None,
    reading: Reading,
    **given: Any,
) -> Reply:
    """Replay the whole policy over a log, and write the bands that it would have served."""
    from trueband.comparison import compare
    from trueband.inputs.write import check_output, write_table
    from trueband.report.backtest import write_report
    from trueband.report.page import check_page
    from trueband.report.section import attempt
    from trueband.report.text import described

    named = {"forecasts": forecasts, "prices": prices, "actuals": actuals}
    if quantile and not out:
        raise InputError(
            "--quantile adds a column to the bands. Say where to write them with --out."
        )
    if report:
        check_page(report)
    if out:
        check_output(out)
        if out.resolve() in [Path(source).resolve() for source in named.values() if source]:
            raise InputError(f"{out} is an input. Give --out another name.")
        report = report or Path(str(out).removesuffix(".gz")).with_suffix(".html")
    settings, recipe = _settings(project, named, reading, given, model_options(option))
    with progress("Replaying"):
        comparison = compare(settings, project, method, start, recipe, quantile)
        if out:
            write_table(comparison.bands(), out)
        written = attempt(lambda: write_report(comparison, report)) if report else None
    cards = comparison.scorecards
    lines = described(comparison)
    lines += [f"Wrote the bands to {out}."] if out else []
    lines += [f"Report: {written}"] if written else []
    return Reply("\n".join(lines), {"out": out and str(out), "report": written, "streams": cards})


def _settings(
    folder: Path,
    named: dict[str, str | None],
    reading: Reading,
    given: dict[str, Any],
    options: dict[str, Any],
) -> "tuple[Settings, dict[str, Any]]":
    """Put the options over the project's settings. The recipe's come apart, for each method."""
    from trueband.settings.policy import Policy
    from trueband.settings.project import FILE_NAME, ProjectFolder, Settings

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
