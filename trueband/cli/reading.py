"""The options of every command that reads a table, and the sources that they describe."""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueband.cli.command import Reply
from trueband.errors import InputError
from trueband.inputs import address, names
from trueband.inputs.names import Kind

if TYPE_CHECKING:
    from trueband.settings.source import Source

_SETTINGS: dict[str, dict[str, Any]] = {
    "table": {"metavar": "NAME", "help": "The table to read from a database."},
    "query": {"metavar": "SQL", "help": "The query to read from a database."},
    "sheet": {"metavar": "NAME", "help": "The sheet to read from a workbook."},
    "shape": {"metavar": "long|wide", "help": "wide: a column a symbol."},
    "decimal": {"metavar": "MARK", "help": "The decimal mark, where 1,234 reads both ways."},
    "date_order": {"metavar": "dmy|mdy|ymd", "help": "The order, where 01/02/24 reads both ways."},
    "timezone": {"metavar": "ZONE", "help": "The zone of times that state none."},
    "raw_coverage": {"metavar": "LEVEL", "help": "Which raw band to read, if there are several."},
}
_PREFIXES = ("forecasts.", "prices.")


@dataclass(frozen=True)
class Reading:
    """How the user said to read. A value that starts with `prices.` or `forecasts.` is for one."""

    columns: tuple[str, ...] = ()
    settings: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def given(self) -> bool:
        return bool(self.columns) or any(self.settings.values())

    def source(self, given: "str | Path | Source", kind: Kind = "forecasts") -> "Source":
        """The Source for a path or an address, or a project's own with these options on top."""
        return self._source(given, kind, self._columns(kind))

    def pair(
        self,
        forecasts: "str | Path | Source | None",
        prices: "str | Path | Source | None",
        folder: Path = Path(),
    ) -> "tuple[Source | None, Source | None]":
        """The Sources of a command that reads both. Each --column goes where it fits."""
        if forecasts is None or prices is None:
            return (
                None if forecasts is None else self.source(forecasts, "forecasts"),
                None if prices is None else self.source(prices, "prices"),
            )
        log, quotes = self._columns("forecasts"), self._columns("prices")
        for ours in [ours for ours in log if quotes.get(ours) == log[ours]]:
            fits_log, fits_quotes = (_is_column(ours, kind) for kind in ("forecasts", "prices"))
            if fits_log and fits_quotes and log[ours]:
                fits_log = _has_column(self._source(forecasts, "forecasts", {}), log[ours], folder)
                fits_quotes = _has_column(self._source(prices, "prices", {}), log[ours], folder)
            if fits_log != fits_quotes:
                del (quotes if fits_log else log)[ours]
        return self._source(forecasts, "forecasts", log), self._source(prices, "prices", quotes)

    def _columns(self, kind: Kind) -> dict[str, str]:
        pairs = [pair.partition("=") for pair in _meant_for(kind, self.columns)]
        for ours, equals, _ in pairs:
            if not equals:
                raise InputError(f"--column {ours}: write OURS=THEIRS, as in symbol=Ticker.")
        return {ours.strip(): theirs.strip() for ours, _, theirs in pairs}

    def _source(
        self, given: "str | Path | Source", kind: Kind, columns: dict[str, str]
    ) -> "Source":
        from trueband.settings.source import Source

        known: dict[str, Any] = (
            given.model_dump() if isinstance(given, Source) else {"source": str(given)}
        )
        changed = {
            name: value for name in self.settings for value in _meant_for(kind, self.settings[name])
        }
        if changed.keys() & {"table", "query"}:
            known |= {"table": None, "query": None}
        # An option also displaces the project's other names for the same thing.
        displaced = {"lower", "upper"} if "raw_coverage" in changed else set()
        if columns.keys() & set(names.PRICE_COLUMNS):
            displaced |= set(names.PRICE_COLUMNS)
        kept = {
            ours: theirs
            for ours, theirs in names.own_names(known.get("columns", {}), kind).items()
            if ours not in displaced and not (theirs and theirs in columns.values())
        }
        columns = kept | names.own_names(columns, kind)
        return Source.parse(known | changed | {"columns": columns}, "options")


def _meant_for(kind: Kind, values: tuple[str, ...]) -> list[str]:
    """The values for every source, then those for this one, which therefore win."""
    own = "prices." if kind == "prices" else "forecasts."
    shared = [value for value in values if not value.startswith(_PREFIXES)]
    return shared + [value.removeprefix(own) for value in values if value.startswith(own)]


def _is_column(ours: str, kind: Kind) -> bool:
    try:
        return bool(names.own_names({ours: ""}, kind))
    except InputError:
        return False


def chosen_source(
    given: str | None, before: "Source | None", folder: Path
) -> "Source | str | None":
    """The source that was named, else the project's. A new one keeps the settings that fit it."""
    if given is None:
        return before
    given = address.portable(given, folder)
    if before is None or before.source == given:
        return before or given
    moved = before.model_copy(update={"source": given, "date_order": None})
    if not address.is_database(address.expanded(given)):
        moved = moved.model_copy(update={"table": None, "query": None})
    columns = {}
    for ours, theirs in before.columns.items():
        if names.folded(theirs) not in names.KNOWN:
            with suppress(InputError):
                if not theirs or _has_column(moved, theirs, folder):
                    columns[ours] = theirs
    return moved.model_copy(update={"columns": columns})


def _has_column(source: "Source", theirs: str, folder: Path) -> bool:
    """Whether a source, or its first file, has this column."""
    from trueband.inputs.sources import load

    sheet, _ = next(load(source.model_copy(update={"columns": {"time": theirs}}), folder))
    return bool(names.matching(theirs, list(sheet.cells.columns.get_level_values(0).map(str))))


column_option = click.option(
    "--column",
    multiple=True,
    metavar="OURS=THEIRS",
    help="Name a column, as in symbol=Ticker. A value that starts with `prices.` or "
    "`forecasts.` is for that source alone, in any option on how to read.",
)


def reading_options(body: Callable[..., Reply]) -> Callable[..., Reply]:
    """Add --column and its kin to a command, which gets them as one argument, `reading`."""

    @functools.wraps(body)
    def gathered(column: tuple[str, ...], **options: Any) -> Reply:
        settings = {name: options.pop(name) for name in _SETTINGS}
        return body(reading=Reading(column, settings), **options)

    for name, described in reversed(_SETTINGS.items()):
        click.option(f"--{name.replace('_', '-')}", multiple=True, **described)(gathered)
    return column_option(gathered)
