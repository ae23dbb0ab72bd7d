"""`trueband forecast`: an out-of-sample forecast log from prices or series."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.reading import reading_options
from trueband.errors import InputError
from trueband.forecasters import catalog
from trueband.inputs.names import BAR_COLUMNS
from trueband.operations.sources import Reading

if TYPE_CHECKING:
    import pandas as pd


@command
@click.option("--prices", metavar="SRC", help="Prices, whose forward returns are forecast.")
@click.option("--series", metavar="SRC", help="Any series, whose later values are forecast.")
@click.option("--model", default="cohort", show_default=True, help=", ".join(catalog.MODELS))
@click.option("--horizon", multiple=True, default=["5"], help="Steps ahead: 5 (default), or 1,5.")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), help="Forecast from this date on.")
@click.option("--option", multiple=True, metavar="NAME=VALUE", help="An option of the model.")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
@reading_options
def forecast(
    project: Path,
    prices: str | None,
    series: str | None,
    model: str,
    horizon: tuple[str, ...],
    since: datetime | None,
    option: tuple[str, ...],
    out: Path,
    reading: Reading,
) -> Reply:
    """Write a forecast log with a built-in model."""
    import pandas as pd

    from trueband.inputs.write import check_output, write_table

    if (prices is None) == (series is None):
        raise InputError("Give either --prices or --series.")
    check_output(out)
    if out.resolve() == Path(prices or series or "").resolve():
        raise InputError(f"{out} is the input. Give --out another name.")
    options = model_options(option)
    catalog.lookback(model, options)  # refuses a wrong model or option before any data is read
    data = read_history(reading, prices, series, [options["name"]] if model == "signal" else [])
    horizons = [steps for given in horizon for steps in given.split(",")]
    start = None if since is None else pd.Timestamp(since)
    log = catalog.forecast(model, data, horizons=horizons, since=start, options=options)
    if log.empty:
        raise InputError(
            f"No row{f' since {since:%Y-%m-%d}' if since else ''} has enough history for {model}: "
            f"the data has {data['time'].nunique()} dates, up to {data['time'].max()}. Nothing was "
            "written. Give more history, or see docs/forecasters.md for what each model needs."
        )
    write_table(log, out)
    first, last = log["time"].min(), log["time"].max()
    document = {
        "out": str(out),
        "model": model,
        "horizons": list(log["horizon"].unique()),
        "rows": len(log),
        "pending": int(log["outcome"].isna().sum()),
        "symbols": log["symbol"].nunique(),
        "first": first.isoformat(),
        "last": last.isoformat(),
    }
    return Reply(
        f"Wrote {len(log):,} {model} forecasts to {out}, from {first:%Y-%m-%d} to {last:%Y-%m-%d}. "
        f"Symbols: {document['symbols']:,}. Outcomes pending: {document['pending']:,}.",
        document,
    )


def read_history(
    reading: Reading, prices: str | None, series: str | None, signals: Sequence[str] = ()
) -> "pd.DataFrame":
    """The rows of whichever source was named, with those `signals` that are the user's columns."""
    from trueband.forecasters.signal_formulas import SIGNALS
    from trueband.inputs.read import read_prices, read_series
    from trueband.inputs.repeats import drop_repeats
    from trueband.inputs.signals import with_signals

    if prices is not None:
        source, own = reading.source(prices, "prices"), [n for n in signals if n not in SIGNALS]
        unused = () if set(signals) & set(SIGNALS) else BAR_COLUMNS
        return with_signals(drop_repeats(read_prices(source).accepted(), unused), source, own)
    return drop_repeats(read_series(reading.source(str(series), "series")).accepted())


def model_options(pairs: tuple[str, ...]) -> dict[str, Any]:
    """NAME=VALUE pairs. A value is JSON where it reads as JSON, and otherwise text."""
    options = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"--option {pair}: write NAME=VALUE, as in lags=48.")
        try:
            options[name] = json.loads(value)
        except json.JSONDecodeError:
            options[name] = value
    return options
