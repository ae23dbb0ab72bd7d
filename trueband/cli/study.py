"""`trueband study`: experiments that compare models and methods, each with its own report."""

import json
from pathlib import Path

import click

from trueband.cli.command import Reply, command
from trueband.cli.forecast import model_options, read_history
from trueband.cli.reading import reading_options
from trueband.cli.study_signals import signals
from trueband.errors import InputError
from trueband.forecasters import catalog
from trueband.operations.sources import Reading


@click.group()
def study() -> None:
    """Compare models and methods, and write a report."""


@command
@click.option("--series", metavar="SRC", help="Your series, in place of a simulated one.")
@click.option("--simulate", type=click.Choice(["lorenz", "two-regimes"]), help="Default: lorenz.")
@click.option("--test-size", type=int, help="Dates to test on (default: a fifth, up to 1000).")
@click.option("--model", multiple=True, help="Models, as in ridge,ds3m (default: all eight).")
@click.option("--coverage", type=float, default=0.9, show_default=True)
@click.option("--option", multiple=True, metavar="NAME=VALUE", help="For each model that has it.")
@click.option("--dask", metavar="local|ADDRESS", help="Fit the models on a Dask cluster.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@reading_options
def forecasters(
    project: Path,
    series: str | None,
    simulate: str | None,
    test_size: int | None,
    model: tuple[str, ...],
    coverage: float,
    option: tuple[str, ...],
    dask: str | None,
    out: Path,
    reading: Reading,
) -> Reply:
    """Cross the sequence forecasters with four ways to calibrate them."""
    from trueband.inputs.address import shown
    from trueband.studies import simulations
    from trueband.studies.forecasters import BASELINES, DEEP, run_study
    from trueband.studies.forecasters_page import write_study

    if series and simulate:
        raise InputError("Give either --series or --simulate.")
    models, skipped = [name.strip() for given in model for name in given.split(",")], []
    if not models:
        models = list(BASELINES)
        for deep in DEEP:
            try:
                catalog.load(deep)
                models.append(deep)
            except InputError as error:
                click.echo(f"Skipped. {error}", err=True)
                skipped.append(deep)
    if series:
        name, data = Path(shown(series)).name, read_history(reading, None, series)
    elif simulate == "two-regimes":
        name, data = "a simulated two-regime series", simulations.two_regimes()
    else:
        name, data = "a simulated Lorenz system", simulations.lorenz()
    out.mkdir(parents=True, exist_ok=True)  # fails now, if it will, and not after the training
    made = run_study(
        data,
        models,
        test_size=test_size,
        coverage=coverage,
        options=model_options(option),
        dask=dask,
    )
    page = write_study(made, out, name, skipped)
    table = made.results.loc[:, "model":"interval_score"]
    results = json.loads(made.results.to_json(orient="records", double_precision=15))
    return Reply(
        f"{table.to_string(index=False, float_format='{:.4g}'.format)}\n\nReport: {page}",
        {"out": str(out), "report": str(page), "skipped": skipped, "results": results},
    )


study.add_command(forecasters)
study.add_command(signals)
