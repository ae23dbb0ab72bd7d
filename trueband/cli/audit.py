"""`trueband splits` and `verify`: how a version was made, and whether it can be made again."""

from pathlib import Path

import click

from trueband.cli.command import Reply, command


@command
@click.option("--version", type=int, help="Default: the live one.")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
def splits(project: Path, version: int | None, out: Path) -> Reply:
    """Write the folds behind a version's held-out evidence."""
    from trueband.operations import audit

    return audit.splits(project, version, out)


@command
@click.argument("version", type=int, required=False)
def verify(project: Path, version: int | None) -> Reply:
    """Check every hash, and rebuild a version (default: the live one) from the data it knew."""
    from trueband.operations import audit

    return audit.verify(project, version)
