"""The options of every command that reads a table."""

import functools
from collections.abc import Callable
from typing import Any

import click

from trueband.cli.command import Reply
from trueband.operations.sources import Reading as Reading

_SETTINGS: dict[str, dict[str, Any]] = {
    "table": {"metavar": "NAME", "help": "The table to read from a database."},
    "query": {"metavar": "SQL", "help": "The query to read. A file is the table `source`."},
    "sheet": {"metavar": "NAME", "help": "The sheet to read from a workbook."},
    "shape": {"metavar": "long|wide", "help": "wide: a column a symbol."},
    "decimal": {"metavar": "MARK", "help": "The decimal mark, where 1,234 reads both ways."},
    "date_order": {"metavar": "dmy|mdy|ymd", "help": "The order, where 01/02/24 reads both ways."},
    "timezone": {"metavar": "ZONE", "help": "The zone of times that state none."},
    "encoding": {"metavar": "NAME", "help": "The encoding of text files, such as cp1251."},
    "lag": {"metavar": "DURATION", "help": "How long after its time an actual is reported."},
    "raw_coverage": {"metavar": "LEVEL", "help": "Which raw band to read, if there are several."},
}


column_option = click.option(
    "--column",
    multiple=True,
    metavar="OURS=THEIRS",
    help="Name a column, as in symbol=Ticker or symbol=store,item. A value that starts with "
    "`forecasts.`, `prices.` or `actuals.` is for that source alone, in any option on how to read.",
)


calendar_option = click.option(
    "--calendar",
    metavar="NAME",
    help="What a step from issue to target is: weekdays, days, weeks, months, quarters, years, "
    "or a duration such as 1h.",
)
_OUTCOME_OPTIONS = (
    click.option("--actuals", metavar="SRC", help="Outcomes, by symbol and target time."),
    calendar_option,
    click.option(
        "--target",
        type=click.Choice(["return", "log_return", "price"]),
        help="What is forecast, where outcomes come from prices (default: return).",
    ),
    click.option("--step", metavar="DURATION", help="How often bands are updated (default: 1d)."),
)


def outcome_options(body: Callable[..., Reply]) -> Callable[..., Reply]:
    """Add --actuals, --calendar, --target and --step to a command."""
    for option in reversed(_OUTCOME_OPTIONS):
        option(body)
    return body


def reading_options(body: Callable[..., Reply]) -> Callable[..., Reply]:
    """Add --column and its kin to a command, which gets them as one argument, `reading`."""

    @functools.wraps(body)
    def gathered(column: tuple[str, ...], **options: Any) -> Reply:
        settings = {name: options.pop(name) for name in _SETTINGS}
        return body(reading=Reading(column, settings), **options)

    for name, described in reversed(_SETTINGS.items()):
        click.option(f"--{name.replace('_', '-')}", multiple=True, **described)(gathered)
    return column_option(gathered)
