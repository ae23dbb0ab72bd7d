"""`trueband backtest`: how the policy would have done, date by date."""

from pathlib import Path
from typing import Any

import click

from trueband.cli.calibrating import feature_options, limit_options
from trueband.cli.command import Reply, command
from trueband.cli.forecast import model_options
from trueband.cli.progress import progress
from trueband.cli.reading import Reading, outcome_options, reading_options
from trueband.errors import InputError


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
@click.option(
    "--shortfall",
    type=float,
    multiple=True,
    metavar="LEVEL",
    help="Add the expected shortfall at this level, such as 0.025, to --out. May be repeated.",
)
@click.option("--by", multiple=True, metavar="COL", help="A column to slice by. Repeatable.")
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
    shortfall: tuple[float, ...],
    start: str | None,
    option: tuple[str, ...],
    out: Path | None,
    report: Path | None,
    reading: Reading,
    **given: Any,
) -> Reply:
    """Replay the whole policy over a log, and write the bands that it would have served.

    --lag N, with no unit, bands each forecast with the version of N dates before (default: 0).
    """
    from trueband.operations import backtesting

    for name, levels in (("--quantile", quantile), ("--shortfall", shortfall)):
        if levels and not out:
            raise InputError(
                f"{name} adds a column to the bands. Say where to write them with --out."
            )
    # With a unit, --lag is the actuals', as on every command.
    lags = reading.settings["lag"]
    lag = [0, *(int(it) for it in lags if it.isdecimal())][-1]
    of_actuals = tuple(it for it in lags if not it.isdecimal())
    with progress("Reading"):
        return backtesting.backtest(
            project,
            {"forecasts": forecasts, "prices": prices, "actuals": actuals},
            Reading(reading.columns, reading.settings | {"lag": of_actuals}),
            given,
            model_options(option),
            methods=method,
            quantiles=quantile,
            shortfall=shortfall,
            lag=lag,
            start=start,
            out=out,
            report=report,
        )
