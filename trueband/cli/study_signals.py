"""`trueband study signals`: which conformal method, if any, suits which trading signal."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.forecast import read_history
from trueband.cli.reading import reading_options
from trueband.operations.sources import Reading


@command
@click.option("--prices", required=True, metavar="SRC", help="Daily bars, or closes alone.")
@click.option("--start", type=click.DateTime(["%Y-%m-%d"]), help="Leave out earlier prices.")
@click.option(
    "--signal",
    multiple=True,
    default=["all"],
    help="Built-in signals or your own columns, as in MR_5,Mom_60 or all,my_alpha (default: all).",
)
@click.option(
    "--protocol",
    type=click.Choice(["walk-forward", "published", "both"]),
    help="Default: the first.",
)
@click.option("--horizon", type=int, help="Days that a trade is held (default: 5).")
@click.option("--coverage", type=float, help="Of the bands (default: 0.8).")
@click.option("--top-share", type=float, help="The share of forecasts to trade (default: 0.2).")
@click.option("--cost-bps", type=float, help="Basis points on each amount traded (default: 2).")
@click.option("--jobs", type=int, help="Processes on this machine (default: one a core).")
@click.option("--dask", metavar="local|ADDRESS", help="Test the signals on a Dask cluster.")
@click.option("--out", required=True, type=click.Path(file_okay=False, path_type=Path))
@reading_options
def signals(
    project: Path,
    prices: str,
    start: datetime | None,
    signal: tuple[str, ...],
    dask: str | None,
    out: Path,
    reading: Reading,
    **given: Any,
) -> Reply:
    """Test whether trading only the most confident forecasts helps a signal."""
    from trueband.forecasters.signal_formulas import SIGNALS
    from trueband.inputs.address import shown
    from trueband.studies.signals import Options, run_study
    from trueband.studies.signals_page import headline, summary, write_study

    options = Options.parse({k: v for k, v in given.items() if v is not None}, "options")
    asked = [name.strip() for names in signal for name in names.split(",") if name.strip()]
    names = list(
        dict.fromkeys(it for name in asked for it in (SIGNALS if name == "all" else [name]))
    )
    data = read_history(reading, prices, None, names)
    out.mkdir(parents=True, exist_ok=True)  # fails now, if it will, and not after the work
    study = run_study(data[data["time"] >= start] if start else data, names, options, dask)
    page = write_study(study, out, Path(shown(prices)).name)
    lines = [
        summary(study).to_string(index=False, float_format="{:.2f}".format),
        "",
        *(f"Skipped: {name} {why}." for name, why in study.skipped.items()),
        *(f"{protocol}: {headline(study, protocol)}." for protocol in study.profits),
        f"Report: {page}",
    ]
    document = {
        "out": str(out),
        "report": str(page),
        "skipped": study.skipped,
        "advice": study.advice,
        "results": json.loads(study.results.to_json(orient="records", double_precision=15)),
    }
    return Reply("\n".join(lines), document)
