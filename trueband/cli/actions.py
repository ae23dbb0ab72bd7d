"""`trueband promote`, `rollback`, `release` and `widen`: what an operator does to the pointer."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from trueband.cli.command import Reply, command
from trueband.cli.versions import VERSION, store_of, store_option, widening_text
from trueband.errors import InputError
from trueband.horizon import duration
from trueband.registry.times import stamp
from trueband.registry.versions import Pointer, Registry, in_force

_reason_option = click.option("--reason", help="Why, for the history.")


@command
@click.argument("version", type=VERSION)
@_reason_option
@store_option
def promote(project: Path, version: int, reason: str | None, store: str | None) -> Reply:
    """Make a version live, and lift any pin."""
    return _act(store_of(project, store), lambda registry: registry.promote(version, reason))


@command
@click.option("--to", type=VERSION, metavar="VERSION", help="Go back as far as this version.")
@_reason_option
@store_option
def rollback(project: Path, to: int | None, reason: str | None, store: str | None) -> Reply:
    """Restore the version that was live before, and pin it."""
    return _act(store_of(project, store), lambda registry: registry.rollback(reason, to))


@command
@_reason_option
@store_option
def release(project: Path, reason: str | None, store: str | None) -> Reply:
    """Lift a rollback's pin, so that new versions go live again."""
    return _act(store_of(project, store), lambda registry: registry.release(reason))


@command
@click.option("--factor", required=True, type=float, help="How many times as wide, such as 1.5.")
@click.option("--reason", required=True, help="Why, for the history and the artifact.")
@click.option("--until", required=True, help="When it ends: a time (UTC), or a length such as 3d.")
@store_option
def widen(project: Path, factor: float, reason: str, until: str, store: str | None) -> Reply:
    """Stretch every band until a given time."""
    length = None
    with suppress(InputError):  # then it is a time, or is refused as one
        length = duration(until)
    end = stamp(time.time() + length.total_seconds()) if length else until
    return _act(store_of(project, store), lambda registry: registry.widen(factor, reason, end))


def _act(store: str, action: Callable[[Registry], Pointer]) -> Reply:
    registry = Registry(store)
    before = registry.live()
    pointer = action(registry)
    if pointer.version is None:
        raise InputError(f"{registry.store.address} has no live version.")
    after = registry.read(pointer.version)
    previous = before.version if before else None
    moved = f", in place of version {previous}" if previous not in (None, pointer.version) else ""
    lines = [
        f"Version {pointer.version} is live{moved}.",
        "It is pinned: new versions are held until `trueband release`."
        if pointer.pinned
        else "It is not pinned: the next `run` or `monitor` may replace it.",
    ]
    if widening := in_force(after.widening, time.time()):
        lines.append(widening_text(widening))
    elif before and in_force(before.widening, time.time()):
        lines.append(f"This ends the widening of version {previous}. `trueband widen` renews it.")
    document = {"version": pointer.version, "previous": previous, "pinned": pointer.pinned}
    return Reply(
        "\n".join(lines), document | {"widening": after.widening and after.widening.to_json()}
    )
