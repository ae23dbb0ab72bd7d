"""What every command shares: --project, --json, one reply, and exit codes."""

import functools
import json
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trueband.cli.capped import surviving_aborts
from trueband.errors import TruebandError
from trueband.memory import within_memory
from trueband.operations.reply import Reply as Reply
from trueband.runtime.startup import seldom_collecting


def command(body: Callable[..., Reply]) -> click.Command:
    """Make a command of a function that takes `project` and its own options."""

    @functools.wraps(body)
    def invoke(as_json: bool, **options: Any) -> None:
        _log_to_stderr()
        try:
            with surviving_aborts(), within_memory(), seldom_collecting():
                reply = body(**options)
        except (TruebandError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            reply = Reply("", {"error": str(error)}, getattr(error, "exit_code", 2))
        if as_json:
            click.echo(json.dumps(reply.document, indent=2, allow_nan=False, default=str))
        elif reply.text:
            click.echo(reply.text)
        sys.exit(reply.exit_code)

    made = click.command(body.__name__.replace("_", "-"))(invoke)
    made.params += [
        click.Option(
            ["--project"],
            type=click.Path(file_okay=False, path_type=Path),
            default=".",
            help="The project folder (default: here).",
        ),
        click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON document."),
    ]
    return made


def _log_to_stderr() -> None:
    logger = logging.getLogger("trueband")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False
