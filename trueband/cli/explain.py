"""`trueband explain`: what was served for a symbol, and why that wide."""

from pathlib import Path

import click

from trueband.cli.command import Reply, command


@command
@click.argument("symbol")
@click.option("--at", metavar="TIME", help="The date or time (UTC) of issue (default: the last).")
@click.option("--model", help="A model or an alias (default: the champion, or the first).")
@click.option("--horizon", help="Default: the shortest.")
@click.option("--coverage", type=float, help="Of the band (default: the first).")
def explain(
    project: Path,
    symbol: str,
    at: str | None,
    model: str | None,
    horizon: str | None,
    coverage: float | None,
) -> Reply:
    """Show what was served for a symbol, by which version, and what made it that wide."""
    from trueband.operations import explaining
    from trueband.operations.arguments import time_text

    time = time_text(at, "--at")
    return explaining.explain(
        project, symbol, time, model=model, horizon=horizon, coverage=coverage
    )
