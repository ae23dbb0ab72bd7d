"""The options that say what a calibration may use, and what the outcome can be."""

from collections.abc import Callable

import click

from trueband.cli.command import Reply

_FEATURE_OPTIONS = (
    click.option(
        "--feature",
        "features",
        multiple=True,
        metavar="COL",
        help="A column known at issue, of numbers or names, that bands may depend on. Repeatable.",
    ),
    click.option(
        "--categorical",
        multiple=True,
        metavar="COL",
        help="A feature whose values are names even where they are numbers. Repeatable.",
    ),
)
_LIMIT_OPTIONS = (
    click.option("--floor", metavar="NUMBER|none", help="The least outcome (default: inferred)."),
    click.option("--cap", metavar="NUMBER|none", help="The greatest outcome (default: inferred)."),
    click.option(
        "--integer/--no-integer",
        default=None,
        help="Whether outcomes are whole numbers (default: inferred).",
    ),
)


def feature_options(body: Callable[..., Reply]) -> Callable[..., Reply]:
    """Add --feature and --categorical to a command."""
    for option in reversed(_FEATURE_OPTIONS):
        option(body)
    return body


def limit_options(body: Callable[..., Reply]) -> Callable[..., Reply]:
    """Add --floor, --cap and --integer to a command."""
    for option in reversed(_LIMIT_OPTIONS):
        option(body)
    return body
