"""When to refit, how to hold data out, and what the gate demands."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from trueband.conformal.limits import Cap, Floor, Limits
from trueband.errors import InputError
from trueband.horizon import duration, horizon_name
from trueband.settings.calendar import calendar_name
from trueband.settings.recipe import Recipe
from trueband.settings.section import Section

MOST_FEATURES = 20
Count = Annotated[int, Field(ge=1)]
Horizon = Annotated[str, BeforeValidator(horizon_name)]


def _has_unit(step: str) -> str:
    if duration(step) is None:
        raise ValueError(f"{step} needs a unit, as in 1d or 1h.")
    return step


class Monitor(Section):
    """The triggers of a refit, and the thresholds of an alert. Lengths count dates."""

    refit: Literal["drift", "quarterly"] = "drift"
    every_months: Annotated[int, Field(ge=1, le=120)] = 3
    window: Annotated[int, Field(ge=5)] = 60
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.03
    spike: Annotated[float, Field(gt=1)] = 2.0
    recent: Annotated[int, Field(ge=5)] = 30
    cooldown: Count = 15
    significance: Annotated[float, Field(gt=0)] = 3.5
    stale_days: Annotated[float, Field(gt=0)] | None = None


class Splits(Section):
    """The held-out check. Lengths count dates."""

    folds: Annotated[int, Field(ge=2, le=20)] = 4
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.3
    embargo: Annotated[int, Field(ge=0)] | None = None


class Gate(Section):
    """What a candidate must show before it is published."""

    min_dates: Count | None = None  # unset: 30, or fewer where each date says enough
    worse_by: Annotated[float, Field(ge=0)] = 0.02
    unit_switch: Annotated[float, Field(gt=1)] = 30


class Policy(Section):
    """All the settings that a fit depends on. Artifacts record them."""

    horizon: Horizon = "5"
    target: Literal["return", "log_return", "price"] = "return"
    step: Annotated[Horizon, AfterValidator(_has_unit)] = "1d"
    calendar: Annotated[str, BeforeValidator(calendar_name)] | None = None
    features: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # the features whose values are names, even if numbers
    floor: Floor = None
    cap: Cap = None
    integer: bool | None = None
    recipe: Recipe = Recipe()
    monitor: Monitor = Monitor()
    splits: Splits = Splits()
    gate: Gate = Gate()

    @field_validator("features", "categorical", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return () if given is None else (given,) if isinstance(given, str) else given

    @field_validator("features", "categorical")
    @classmethod
    def _column_names(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        """Sort the names, so that their order changes no fit."""
        names = tuple(sorted({name.strip() for name in given}))
        if "" in names:
            raise ValueError("a name is empty. Give the name of a column.")
        if len(names) > MOST_FEATURES:
            raise ValueError(
                f"{len(names)} is over the limit of {MOST_FEATURES}. Keep those that tell most "
                "about the size of an error."
            )
        return names

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if others := sorted(set(self.categorical) - set(self.features)):
            raise ValueError(f"`categorical` names `{others[0]}`. Name it in `features` too.")
        floor, cap, _ = self.limits
        if floor is not None and cap is not None and floor >= cap:
            raise ValueError(f"`floor` is {floor:g}, which is not below `cap`, {cap:g}.")
        return self

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """From keyword arguments: `refit`, the recipe's options, and the other settings by name."""
        given = {name: options.pop(name) for name in cls.model_fields if name in options}
        if "refit" in options:
            given["monitor"] = {**given.get("monitor", {}), "refit": options.pop("refit")}
        policy = cls.parse(given | {"recipe": {**given.get("recipe", {}), **options}}, "options")
        policy.refuse_unread_features()
        return policy

    def refuse_unread_features(self, recipes: Sequence[Recipe] = ()) -> None:
        """Refuse features unless the method reads them, or one of those that are compared does."""
        recipes = recipes or [self.recipe]
        if self.features and not any(recipe.build().reads_features for recipe in recipes):
            raise InputError(
                f"The method {recipes[0].method} reads no features, so `{self.features[0]}` would "
                "be ignored. Remove `features`, or use the method adaptive."
            )

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Read the `config` of an artifact or a warehouse. See `Recipe.from_stored`."""
        others = {name: value for name, value in stored.items() if name != "recipe"}
        recipe = Recipe.from_stored(stored.get("recipe", {}))
        return cls.parse(others, "the stored settings").model_copy(update={"recipe": recipe})

    @property
    def window(self) -> int:
        """The dates of outcomes in the rolling window."""
        return self.recipe.window_length

    @property
    def limits(self) -> Limits:
        """The declared bounds of the outcome."""
        floor = -math.inf if self.floor == "none" else self.floor
        return Limits(floor, math.inf if self.cap == "none" else self.cap, self.integer)

    @property
    def step_length(self) -> timedelta:
        return duration(self.step) or timedelta(days=1)
