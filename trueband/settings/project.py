"""A project: a folder with trueband.toml, the warehouse, artifacts and reports."""

import re
import tomllib
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from trueband.errors import InputError
from trueband.settings import joint
from trueband.settings.policy import Policy
from trueband.settings.recipe import Recipe
from trueband.settings.schedule import Pause, Schedule
from trueband.settings.section import Section
from trueband.settings.source import Source, with_own_settings

FILE_NAME = "trueband.toml"
SERVED = "served"  # the folder that `serve --log` writes, and the monitor reads


def toml_text(path: Path) -> str:
    """The text of a settings file, once it is known to be TOML."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        tomllib.loads(text)
        return text
    except UnicodeDecodeError:
        fault = "TOML must be in the encoding UTF-8. Save the file again as UTF-8."
    except tomllib.TOMLDecodeError as error:
        fault = str(error)
    # Raised out here, since both errors hold the whole file, with any password in it.
    raise InputError(f"{path}: {fault}")


class Forecaster(Section):
    """The built-in model that writes the log when the project has no forecasts."""

    model: str = "cohort"
    options: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)


class Artifacts(Section):
    """Where versions are kept, and whether a person must approve a refit."""

    store: str = "artifacts"
    approval: bool = False


class Settings(Policy):
    """The contents of trueband.toml."""

    dask: str | None = None
    notify: str | tuple[str, ...] | None = Field(default=None, repr=False)  # it may hold a token
    retired: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    recipes: dict[str, Recipe] = {}  # noqa: RUF012 (by model, in place of `recipe`)
    aliases: dict[str, str] = {}  # noqa: RUF012
    pauses: tuple[Pause, ...] = ()
    totals: dict[str, joint.Total] = {}  # noqa: RUF012
    paths: dict[str, joint.Path] = {}  # noqa: RUF012
    forecasts: Source | None = None
    prices: Source | None = None
    actuals: Source | None = None
    forecaster: Forecaster = Forecaster()
    artifacts: Artifacts = Artifacts()
    schedule: Schedule = Schedule()

    @field_validator("by", mode="before")
    @classmethod
    def _one_column_or_several(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else given

    @model_validator(mode="after")
    def _sources_fit(self) -> Self:
        if self.actuals and not self.forecasts:
            raise ValueError("[actuals] are the outcomes of a forecast log. Add [forecasts].")
        if self.features and not self.forecasts:
            raise ValueError("`features` are columns of a forecast log. Add [forecasts].")
        if set(self.by) - {"symbol"} and not self.forecasts:
            raise ValueError("`by` names columns of a forecast log. Add [forecasts].")
        for kind, source in self.sources().items():
            if source.lag and kind != "actuals":
                raise ValueError(f"`{kind}.lag` cannot be used: only [actuals] have a lag.")
        if self.forecasts is None and self.prices is None:
            raise ValueError("there is no data to read. Add [forecasts], [prices] or both.")
        return self

    def sources(self) -> dict[str, Source]:
        """The sources that are set, by kind."""
        given = {"forecasts": self.forecasts, "prices": self.prices, "actuals": self.actuals}
        return {kind: source for kind, source in given.items() if source}

    def policy(self, model: str | None = None) -> Policy:
        """The settings that a fit depends on, without sources or their credentials.

        A `model` with a recipe of its own takes from `recipe` only the coverage, if it names none.
        """
        fields = {name: getattr(self, name) for name in Policy.model_fields}
        if recipe := self.recipes.get(model or ""):
            if "coverage" not in recipe.model_fields_set:
                recipe = recipe.model_copy(update={"coverage": self.recipe.coverage})
            fields["recipe"] = recipe
        if self.features and self.recipes and not fields["recipe"].build().reads_features and model:
            fields |= {"features": (), "categorical": ()}
        return Policy(**fields)

    def declared(self, models: Collection[str]) -> list[joint.Declared]:
        """The totals and paths, each with the one of these models that it is of."""
        return joint.declared(self.totals, self.paths, self.aliases, models)

    def refuse_unknown_models(self, models: Collection[str]) -> None:
        """Refuse a recipe or a pause for a model that the log does not have."""
        named = {it.model: "[[pauses]]" for it in self.pauses} | dict.fromkeys(
            self.recipes, "[recipes]"
        )
        for name, section in named.items():
            if name not in (None, *models, *self.retired):
                raise InputError(
                    f"{section} names the model {name}, which the log does not have. The models "
                    f"are: {', '.join(sorted(models))}."
                )


@dataclass(frozen=True)
class ProjectFolder:
    """A project folder and its settings. Relative paths in the settings start at the folder."""

    folder: Path
    settings: Settings

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        path = Path(folder).resolve() / FILE_NAME
        if not path.is_file():
            raise InputError(
                f"{path.parent} has no {FILE_NAME}. "
                "Name a project with --project, or make one with `trueband init`."
            )
        settings = Settings.parse(tomllib.loads(toml_text(path)), str(path))
        settings.refuse_unread_features([settings.recipe, *settings.recipes.values()])
        return cls(path.parent, settings.model_copy(update=with_own_settings(settings.sources())))

    def with_columns(self, columns: dict[str, dict[str, str]]) -> Self:
        """The project with another mapping of columns for some of its sources."""
        sources = {
            kind: getattr(self.settings, kind).model_copy(update={"columns": mapping})
            for kind, mapping in columns.items()
        }
        return type(self)(self.folder, self.settings.model_copy(update=sources))

    @property
    def slug(self) -> str:
        """The project's name on a Prefect server, which other projects may share."""
        name = re.sub("[^a-z0-9]+", "-", self.folder.name.lower()).strip("-") or "project"
        return f"{name}-{zlib.crc32(bytes(self.folder)):08x}"

    @property
    def store(self) -> str:
        """The artifact store: a local folder, or an s3:// address."""
        store = self.settings.artifacts.store
        return store if "://" in store else str(self.folder / store)

    @property
    def warehouse(self) -> Path:
        return self.folder / "trueband.duckdb"

    @property
    def served(self) -> Path:
        """Where `trueband serve --log` writes what it served."""
        return self.folder / SERVED

    @property
    def reports(self) -> Path:
        return self.folder / "reports"

    @property
    def status(self) -> Path:
        """The last check's verdict, apart from the warehouse so that a probe never waits."""
        return self.folder / "status.json"

    @property
    def suites(self) -> Path:
        """The user's own expectation suites."""
        return self.folder / "expectations"
