"""The sources that an operation reads: those named, how to read them, and settings over them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trueband.errors import InputError
from trueband.inputs import address, names
from trueband.inputs.names import Kind

if TYPE_CHECKING:
    from trueband.settings.source import Source

KINDS: tuple[Kind, ...] = ("forecasts", "prices", "actuals")
_PREFIXES = tuple(f"{kind}." for kind in KINDS)
# Settings that mean something for one kind of source only.
_ONLY_FOR: dict[str, Kind] = {"lag": "actuals"}


@dataclass(frozen=True)
class Reading:
    """How the user said to read. A value with a prefix such as `prices.` is for one source."""

    columns: tuple[str, ...] = ()
    settings: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def given(self) -> bool:
        return bool(self.columns) or any(self.settings.values())

    def source(self, given: "str | Path | Source", kind: Kind = "forecasts") -> "Source":
        """The Source for a path or an address, or a project's own with these options on top."""
        self._refuse_unused([kind])
        return self._source(given, kind, self._columns(kind))

    def sources(
        self, given: "Mapping[Any, str | Path | Source | None]", folder: Path = Path()
    ) -> "dict[str, Source]":
        """The Source of each kind that is given. Each --column goes to those that have it."""
        from trueband.settings.source import with_own_settings

        named: dict[Kind, str | Path | Source] = {
            kind: source for kind in KINDS if (source := given.get(kind)) is not None
        }
        self._refuse_unused(list(named))
        columns = {kind: self._columns(kind) for kind in named}
        for ours, theirs in _pairs([it for it in self.columns if not it.startswith(_PREFIXES)]):
            offered = [kind for kind in named if columns[kind][ours] == theirs]
            fitting = [kind for kind in offered if _is_column(ours, kind)]
            if len(fitting) > 1 and theirs:
                plain = {kind: self._source(named[kind], kind, {}) for kind in fitting}
                fitting = [
                    it for it in fitting if _has_column(plain[it], theirs, folder)
                ] or fitting
            for kind in set(offered) - set(fitting or offered):
                del columns[kind][ours]
        return with_own_settings({it: self._source(named[it], it, columns[it]) for it in named})

    def _refuse_unused(self, kinds: list[Kind]) -> None:
        """An option for a source that is not read would otherwise be ignored in silence."""
        read = set(map(_prefix, kinds))
        for name, values in {"column": self.columns, **self.settings}.items():
            for value in values:
                prefixed = [kind for kind in KINDS if value.startswith(f"{kind}.")]
                for kind in {*prefixed, *([_ONLY_FOR[name]] if name in _ONLY_FOR else [])}:
                    if f"{kind}." not in read:
                        raise InputError(
                            f"--{name.replace('_', '-')} {value} is for {kind}, and none are read."
                        )

    def _columns(self, kind: Kind) -> dict[str, str]:
        return dict(_pairs(_meant_for(kind, self.columns)))

    def _source(
        self, given: "str | Path | Source", kind: Kind, columns: dict[str, str]
    ) -> "Source":
        from trueband.settings.source import Source

        known: dict[str, Any] = (
            given.model_dump() if isinstance(given, Source) else {"source": str(given)}
        )
        changed = {
            name: value
            for name, values in self.settings.items()
            for value in _meant_for(kind, values)
            if _ONLY_FOR.get(name, kind) == kind or value not in values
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


def _pairs(columns: list[str]) -> list[tuple[str, str]]:
    """Our name and theirs in each --column. The last word on a name counts."""
    pairs = [pair.partition("=") for pair in columns]
    for ours, equals, _ in pairs:
        if not equals:
            raise InputError(f"--column {ours}: write OURS=THEIRS, as in symbol=Ticker.")
    return list({ours.strip(): theirs.strip() for ours, _, theirs in pairs}.items())


def _prefix(kind: Kind) -> str:
    return f"{kind}." if kind in KINDS else "forecasts."


def _meant_for(kind: Kind, values: tuple[str, ...]) -> list[str]:
    """The values for every source, then those for this one, which therefore win."""
    own = _prefix(kind)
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
    from trueband.settings.source import unfit_settings

    if given is None:
        return before
    given = address.portable(given, folder)
    if before is None or before.source == given:
        return before or given
    moved = before.model_copy(update={"source": given, "date_order": None})
    if not address.is_database(address.expanded(given)):
        moved = moved.model_copy(update={"table": None, "query": None})
    moved = moved.model_copy(update=dict.fromkeys(unfit_settings(moved)))
    columns = {}
    for ours, theirs in before.columns.items():
        if names.folded(theirs) not in names.KNOWN:
            with suppress(InputError):
                if not theirs or _has_column(moved, theirs, folder):
                    columns[ours] = theirs
    return moved.model_copy(update={"columns": columns})


def _has_column(source: "Source", theirs: str, folder: Path) -> bool:
    """Whether a source, or its first file, has this column."""
    from trueband.inputs.compound_keys import has_columns

    return has_columns(theirs, header_of(source, {"time": theirs}, folder))


def header_of(source: "Source", columns: dict[str, str], folder: Path) -> list[str]:
    """The names in a source's first file. `columns` helps to find its header below any title."""
    from trueband.inputs.sources import load

    sheet, _ = next(load(source.model_copy(update={"columns": columns}), folder))
    return list(sheet.cells.columns.get_level_values(0).map(str))


def given_settings(options: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as settings to put over those `before`.

    --feature replaces the list of features. --categorical adds its columns to that list.
    """
    given = {name: it for name, it in options.items() if it not in (None, (), "")}
    if given.keys() & {"features", "categorical"}:
        named = given.get("categorical", ())
        features = {*given.get("features", before.get("features", ())), *named}
        categorical = features & {*named, *before.get("categorical", ())}
        given |= {"features": sorted(features), "categorical": sorted(categorical)}
    return given
