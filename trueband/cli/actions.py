"""`trueband promote`, `rollback`, `release` and `widen`: what an operator does to the pointer."""

from pathlib import Path
from typing import Any

import click

from trueband.cli.command import Reply, command
from trueband.cli.versions import VERSION, store_of, store_option
from trueband.operations import actions

_reason_option = click.option("--reason", help="Why, for the history.")
_model_option = click.option("--model", help="Only this model or alias (default: all).")
_yes_option = click.option(
    "--yes", "confirm", is_flag=True, help="Go ahead even if a model or stream is then not served."
)


@command
@click.argument("version", type=VERSION)
@_reason_option
@_yes_option
@store_option
def promote(project: Path, store: str | None, **options: Any) -> Reply:
    """Make a version live, and lift its pin."""
    return _reply(actions.promote(store_of(project, store), **options))


@command
@click.option("--to", type=VERSION, metavar="VERSION", help="Go back as far as this version.")
@_model_option
@_reason_option
@_yes_option
@store_option
def rollback(project: Path, store: str | None, **options: Any) -> Reply:
    """Restore the version that was live before, and pin it."""
    return _reply(actions.rollback(store_of(project, store), **options))


@command
@_model_option
@_reason_option
@store_option
def release(project: Path, store: str | None, **options: Any) -> Reply:
    """Lift a rollback's pin, so that new versions go live again."""
    return _reply(actions.release(store_of(project, store), **options))


@command
@click.option("--factor", required=True, type=float, help="How many times as wide, such as 1.5.")
@click.option("--reason", required=True, help="Why, for the history and the artifact.")
@click.option("--until", required=True, help="When it ends: a time (UTC), or a length such as 3d.")
@_model_option
@store_option
def widen(project: Path, store: str | None, **options: Any) -> Reply:
    """Stretch the bands until a given time."""
    return _reply(actions.widen(store_of(project, store), **options))


def _reply(result: actions.ActionResult) -> Reply:
    return Reply(str(result), result.to_json())
