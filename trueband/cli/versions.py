"""`trueband versions`, `show` and `diff`: what the store holds."""

from pathlib import Path

import click

from trueband.cli.command import Reply, command
from trueband.operations import showing
from trueband.operations import versions as stored
from trueband.operations.versions import store_of as store_of

VERSION = click.IntRange(min=1)
store_option = click.option(
    "--store", metavar="STORE", help="An artifact folder or s3:// address, in place of a project."
)
at_option = click.option("--at", metavar="TIME", help="The version that was live then (UTC).")


@command
@click.option("--last", default=100, type=click.IntRange(min=0), help="How many (100; 0 for all).")
@click.option("--history", is_flag=True, help="Print who did what, when and why instead.")
@store_option
def versions(project: Path, last: int, history: bool, store: str | None) -> Reply:
    """List the versions, or the history of the pointer."""
    return stored.versions(store_of(project, store), last, history=history)


@command
@click.argument("version", required=False, type=VERSION)
@at_option
@store_option
def show(project: Path, version: int | None, at: str | None, store: str | None) -> Reply:
    """Describe a version (default: the live one). --json prints the artifact."""
    return showing.show(store_of(project, store), version, at)


@command
@click.argument("old", required=False, type=VERSION)
@click.argument("new", required=False, type=VERSION)
@store_option
def diff(project: Path, old: int | None, new: int | None, store: str | None) -> Reply:
    """Compare two versions. NEW defaults to the live one, and OLD to its parent."""
    return stored.diff(store_of(project, store), old, new)
