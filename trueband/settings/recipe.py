"""The recipe: everything that decides which bands come out of given data."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, field_validator

from trueband.settings.section import Section

Method = Literal[
    "adaptive", "split", "normalized", "cqr", "regime", "weighted", "aci", "agaci", "dtaci", "pid"
]
METHODS: tuple[str, ...] = get_args(Method)
ONLINE_METHODS = ("adaptive", "aci", "agaci", "dtaci", "pid")


class Recipe(Section):
    """A method and its options. An option left as None is chosen by the method."""

    method: Method = "adaptive"
    coverage: Annotated[tuple[float, ...], Field(min_length=1, max_length=20)] = (0.8,)
    tails: Literal["symmetric", "separate"] | None = None
    anchor: Literal["prediction", "band"] | None = None
    scaled: bool | None = None
    per: Literal["stream", "regime", "symbol", "class"] | None = None
    window: Annotated[int, Field(ge=2)] | None = None
    half_life: Annotated[float, Field(gt=0)] = 63
    rate: Annotated[float, Field(ge=0, le=1)] | None = None
    forecast_scores: bool = False
    widen_only: bool = False
    bootstrap: bool = False
    class_score: Literal["lac", "aps"] = "lac"
    flat: Annotated[float, Field(ge=0)] | None = None
    top_share: Annotated[float, Field(gt=0, lt=1)] | None = None

    @field_validator("method", mode="before")
    @classmethod
    def _in_any_case(cls, given: Any) -> Any:
        return given.strip().lower() if isinstance(given, str) else given

    @field_validator("coverage", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return given if isinstance(given, list | tuple) else (given,)

    @field_validator("coverage")
    @classmethod
    def _fractions(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        for level in levels:
            if not 0 < level < 1:
                raise ValueError(f"{level:g} is not a fraction between 0 and 1, such as 0.8.")
        return tuple(dict.fromkeys(levels))
