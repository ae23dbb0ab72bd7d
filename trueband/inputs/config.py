"""Write trueband.toml, keeping the comments and the settings that are already there."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit

from trueband.atomic import replacing
from trueband.errors import InputError
from trueband.horizon import horizon_name
from trueband.inputs.address import secrets, shown
from trueband.inputs.table import Table
from trueband.settings.policy import Policy
from trueband.settings.project import FILE_NAME, Settings, toml_text
from trueband.settings.recipe import METHODS, Recipe
from trueband.settings.source import Source

_NEW_FILE = f"""\
# The settings of a trueband project. Relative paths start at this folder.

# How long after a forecast its outcome is known: a number of steps, or a duration
# such as "5d". A `horizon` or `outcome_time` column in the log takes precedence.
horizon = 5

[recipe]
# One of: {", ".join(METHODS)}.
method = "adaptive"
# The share of outcomes that a band should hold. For several bands: [0.8, 0.95].
coverage = 0.8
"""
_REMARKS = {
    "source": "A file, folder, glob, s3:// address or database URL.",
    "date_order": "How a date such as 01/02/2024 is read.",
    "lag": "How long after its time a value is reported.",
    "raw_coverage": "Which of the log's raw bands is read.",
}


class ConfigFile:
    """A project's settings file, or a new one. Nothing is written before `save`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        text = toml_text(self.path) if self.path.exists() else ""
        self._document: Any = tomlkit.parse(text or _NEW_FILE)

    def _given(self) -> dict[str, Any]:
        return tomllib.loads(tomlkit.dumps(self._document))

    def policy(self) -> Policy:
        given = self._given()
        return Policy.parse({k: given[k] for k in given if k in Policy.model_fields}, FILE_NAME)

    def source(self, kind: str) -> Source | None:
        given = self._given().get(kind)
        return None if given is None else Source.parse(given, f"{self.path}, [{kind}]")

    def set_recipe(
        self, horizon: str | None, coverage: Sequence[float], method: str | None
    ) -> None:
        """Change the settings that are given."""
        self.policy()  # a malformed [recipe] gets its own message
        if horizon is not None:
            name = horizon_name(horizon)
            self._document["horizon"] = int(name) if name.isdigit() else name
        if method is not None:
            self._document.setdefault("recipe", {})["method"] = Recipe.parse(
                {"method": method}, "options"
            ).method
        if coverage:
            levels = list(coverage) if len(coverage) > 1 else coverage[0]
            self._document.setdefault("recipe", {})["coverage"] = levels

    def set_policy(self, **settings: Any) -> None:
        """Change top-level settings, such as `calendar`, and write each in its one spelling."""
        policy = Policy.parse(dict(self.policy()) | settings, "options").model_dump(mode="json")
        _update(
            self._document,
            {name: None if policy[name] == [] else policy[name] for name in settings},
        )

    def by(self) -> tuple[str, ...]:
        """The columns whose slices are watched."""
        given = self._given().get("by", ())
        return (given,) if isinstance(given, str) else tuple(given)

    def set_by(self, columns: Sequence[str]) -> None:
        _update(self._document, {"by": list(columns) or None})

    def set_source(self, kind: str, source: Source, table: Table, password_variable: str) -> None:
        """Record a source and how it was read, so that later files are read the same way."""
        if len(set(secrets(source.source))) > 1:
            raise InputError(
                f"{shown(source.source)} holds more than one secret, and none is saved. Put the "
                "address in an environment variable, and give '${NAME}' with the single quotes."
            )
        settings = source.model_dump(exclude={"columns"}) | {
            "source": shown(source.source, f"${{{password_variable}}}"),
            "date_order": source.date_order or table.date_order,
        }
        # Classes and quantiles are left to be found, since a new one may appear. "" would turn a
        # column off.
        found = {
            ours: name.strip()
            for ours, name in table.mapping.items()
            if not re.match(r"p_|q\d", ours)
        }
        columns = {ours: name for ours, name in found.items() if name} | source.columns
        section = self._document.setdefault(kind, tomlkit.table())
        _update(section, settings)
        if "columns" not in section:
            section["columns"] = tomlkit.table().comment('Ours = "yours". "" leaves one out.')
        _update(section["columns"], dict.fromkeys(section["columns"]) | columns)

    def save(self) -> None:
        settings = Settings.parse(self._given(), FILE_NAME)
        settings.refuse_unread_features([settings.recipe, *settings.recipes.values()])
        with replacing(self.path) as draft:
            draft.write_text(tomlkit.dumps(self._document), encoding="utf-8")


def _update(section: Any, settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if value is None:
            section.pop(name, None)
        elif name not in section and name in _REMARKS:
            section[name] = tomlkit.item(value).comment(_REMARKS[name])
        elif section.get(name) != value:
            section[name] = value
