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
from trueband.steps.describe import HEADER, figures_row

if TYPE_CHECKING:
    from trueband.settings.project import Settings


@command
@click.option("--forecasts", metavar="SRC", help="A forecast log (default: the project's).")
@click.option("--prices", metavar="SRC", help="Prices. Alone, they get the built-in forecasts.")
@click.option("--horizon", help="Steps, or a duration such as 5d (default: 5).")
@click.option("--coverage", type=float, multiple=True, help="Default: 0.8. May be repeated.")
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

    named = {"forecasts": forecasts, "prices": prices, "actuals": actuals}
    if report:
        check_page(report)
    if out:
        check_output(out)
        if out.resolve() in [Path(source).resolve() for source in named.values() if source]:
            raise InputError(f"{out} is an input. Give --out another name.")
        report = report or Path(str(out).removesuffix(".gz")).with_suffix(".html")
    settings, recipe = _settings(project, named, reading, given, model_options(option))
    with progress("Replaying"):
        comparison = compare(settings, project, method, start, recipe)
        if out:
            write_table(comparison.bands(), out)
        written = attempt(lambda: write_report(comparison, report)) if report else None
    cards = comparison.scorecards
    lines = [line for card in cards for line in _card(card)]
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
    from trueband.settings.project import FILE_NAME, Project, Settings

    has_own_data, folder = named["forecasts"] or named["prices"], folder.resolve()
    if not has_own_data and not (folder / FILE_NAME).exists():
        raise InputError("Give --forecasts, --prices or both, or run this in a project.")
    own = Project.open(folder).settings if (folder / FILE_NAME).exists() else None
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


def _card(card: dict[str, Any]) -> list[str]:
    title = f"Stream {card['model']}/{card['horizon']} at {100 * card['coverage']:.4g}%"
    methods = card["methods"]
    if not methods:
        return [f"{title}: the history is too short for any band to be scored.", ""]
    name, first = next(iter(methods.items()))
    lines = [
        f"{title}: {first['rows']:,} forecasts on {first['dates']:,} dates, "
        f"{card['first'][:10]} to {card['last'][:10]}",
        HEADER,
        *(figures_row(*pair) for pair in methods.items()),
        "",
        f"{'quarter error':>34}{'worst quarter':>15}{'refits a year':>15}{'alerts':>8}",
        *(_steadiness_row(*pair) for pair in methods.items()),
        "",
    ]
    for other, figures in methods.items():
        if against := figures["against_first"]:
            span = against["interval"]
            within = f" (95% interval {span[0]:+.1%} to {span[1]:+.1%})" if span else ""
            lines.append(
                f"  Interval score of {other} against {name}: {against['difference']:+.1%}{within}"
            )
        if "set_size" in figures:
            lines.append(f"  Mean set size of {other}: {figures['set_size']:.2f}")
    worst = ", ".join(f"{symbol} {share:.1%}" for symbol, share in first["worst_symbols"].items())
    return [
        *lines,
        f"  Symbols furthest from target under {name}: {worst}",
        *_tests(first["tests"]),
        "",
    ]


def _steadiness_row(name: str, figures: dict[str, Any]) -> str:
    error, worst = figures["quarter_error"], figures["worst_quarter"]
    cells = ("-", "-") if error is None else (f"{100 * error:.2f} points", f"{worst:.1%}")
    row = f"  {name:<17}{cells[0]:>15}{cells[1]:>15}"
    if "refits" in figures:
        row += f"{figures['refits_a_year']:>15.1f}{len(figures['alerts']):>8}"
    return row


def _tests(tests: dict[str, Any]) -> list[str]:
    if not tests["symbols"]:
        return ["  No symbol has enough non-overlapping outcomes for Kupiec or Christoffersen."]
    lines = [
        f"  Of {tests['symbols']} symbols' non-overlapping outcomes, at 5%, Kupiec rejects "
        f"{tests['kupiec_rejected']} and Christoffersen {tests['christoffersen_rejected']}."
    ]
    if any(tests["basel"].values()):
        zones = ", ".join(f"{count} {zone}" for zone, count in tests["basel"].items())
        lines.append(f"  Basel traffic light on each one's last 250: {zones}.")
    return lines
