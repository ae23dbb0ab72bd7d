"""The columns of `forecasts` that the query reads, and how it reads each."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from trueband.artifact.aliases import default_alias
from trueband.artifact.features import MISSING_MARKS, PREFIX
from trueband.artifact.record import Artifact
from trueband.errors import InputError
from trueband.inputs.names import quantile_columns
from trueband.inputs.quantiles import quantile_name
from trueband.serving.expressions import Expression, sql_text
from trueband.serving.rules import differing_fields
from trueband.serving.sql_table import band_streams

_TEXT = ("model", "horizon", "symbol", "regime")
_NUMBERS = ("prediction", "lower", "upper", "scale")
_TIMES = ("time", "target_time")
_OURS = (*_TEXT, *_NUMBERS, *_TIMES)
# PostgreSQL has no `try_cast`, so only text that matches one of these is cast.
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?[0-2]?\d?\d)?$"
_DAY = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_DAY = r"(\d\d(0[48]|[2468][048]|[13579][26])|2000)-02-29"
_TIME = rf"^([1-9]\d\d\d-({_DAY})|{_LEAP_DAY})([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?)?$"


@dataclass(frozen=True)
class Columns:
    """The columns that `forecasts` must have, and those that are read if it has them."""

    required: list[str]
    optional: list[str]
    features: list[str]  # the version's

    @classmethod
    def of(cls, artifact: Artifact, chosen: Collection[str] | None) -> Self:
        """Check the columns that a user has chosen, or list those that the version's log had."""
        features = list(artifact.config.get("features", ()))
        required, optional = _usual(artifact, features) if chosen is None else (list(chosen), [])
        known = {*_OURS, *features, *(PREFIX + it for it in features), *quantile_columns(required)}
        if unknown := sorted(set(required) - known):
            raise InputError(
                f"`{unknown[0]}` is not one of {', '.join([*_OURS, *features])}, or a raw quantile "
                "such as q0.1."
            )
        if absent := [name for name in _needed_names(artifact) if name not in required]:
            raise InputError(f"The forecasts need `{absent[0]}`, since this version has several.")
        return cls(required, optional, features)

    def cells(self) -> dict[str, str]:
        """Write the SQL that takes each input from `forecasts`, by working name."""
        found = {f"tb_{name}_cell": _name(self._column(name)) for name in _TEXT}
        for name, column in self._numbers().values():
            found[name] = f"nullif(cast({self._column(column)} as double precision), 'NaN')"
        for name in _TIMES:
            # A cast would move a time with an offset to UTC, and the clock is the local one.
            text = f"nullif(cast({self._column(name)} as varchar), '')"
            local = rf"regexp_replace({text}, '(:\d\d(\.\d*)?)(Z|[+-]\d.*)$', '\1')"
            found[f"tb_{name}_cell"] = local
        for place, name in enumerate(self.features):
            found[f"tb_feature_name_{place}"] = _category(self._column(PREFIX + name, name))
        return found

    def absent(self) -> str:
        """Write a null for each optional column."""
        names = {name.lower(): _quoted(name) for name in [*self.optional, "tb_nothing"]}
        return ", ".join(f"cast(null as varchar) as {name}" for name in names.values())

    def numbers(self) -> dict[str | float, Expression]:
        """Refer to each number of a forecast: by name, or a raw quantile by its level."""
        return {key: Expression(name) for key, (name, _) in self._numbers().items()}

    def inputs(self) -> dict[str, str]:
        """Write the SQL that reads the numbers, times and features from the `cells`."""
        found = {name: name for name, _ in self._numbers().values()}
        faults = []
        for name in _TIMES:
            cell = f"tb_{name}_cell"
            # ISO text may stop at the minute, and DuckDB's cast of that needs the seconds.
            whole = rf"regexp_replace({cell}, '([T ]\d\d:\d\d)$', '\1:00')"
            found[f"tb_{name}"] = (
                f"case when {cell} ~ '{_TIME}' then cast({whole} as timestamp) end"
            )
            faults.append(f"coalesce(not {cell} ~ '{_TIME}', false)")
        found["tb_bad_time"] = " or ".join(faults)
        missing = ", ".join(sql_text(it) for it in sorted(MISSING_MARKS) if it.isascii())
        for place in range(len(self.features)):
            name = f"tb_feature_name_{place}"
            is_number = f"lower({name}) ~ '{_NUMBER}'"
            found |= {
                name: name,
                f"tb_feature_number_{place}": (
                    f"case when {is_number} then cast({name} as double precision) end"
                ),
                f"tb_bad_feature_{place}": (
                    f"coalesce(not {is_number} and lower({name}) not in ({missing}), false)"
                ),
            }
        return found

    def _numbers(self) -> dict[str | float, tuple[str, str]]:
        raw = quantile_columns([*self.required, *self.optional])
        levels: dict[str | float, tuple[str, str]] = {
            level: (f"tb_raw_{place}", it) for place, (it, level) in enumerate(raw.items())
        }
        return {**{name: (f"tb_{name}", name) for name in _NUMBERS}, **levels}

    def _column(self, *names: str) -> str:
        for name in names:
            if name in self.required:
                return f"tb_f.{_quoted(name)}"
            if name in self.optional:
                return _quoted(name)
        return "null"


def _usual(artifact: Artifact, features: list[str]) -> tuple[list[str], list[str]]:
    streams = band_streams(artifact)
    used, optional = set(_needed_names(artifact)), dict.fromkeys(["model", "horizon"])
    for stream in streams:
        fit = stream.fit
        if set(fit.symbols) != {"series"}:
            used.add("symbol")
        optional |= dict.fromkeys(map(quantile_name, fit.raw_levels))
        if fit.conditional:
            optional |= dict.fromkeys([*_NUMBERS, "regime", *_TIMES, *features])
            continue
        optional |= dict.fromkeys(["prediction", "lower", "upper"])
        used |= {"prediction"} if fit.anchor == "prediction" else {"lower", "upper"}
        used |= {"scale": {"scale"}, "band": {"lower", "upper"}, None: set()}[fit.spread]
        if fit.group_by == "regime" and not stream.refit.regime_edges:
            used.add("regime")
    return [name for name in _OURS if name in used], [it for it in optional if it not in used]


def _needed_names(artifact: Artifact) -> list[str]:
    """List which of "model" and "horizon" a row must give."""
    several = differing_fields(artifact.streams)
    return [name for name in several if name != "model" or default_alias(artifact) is None]


def _name(column: str) -> str:
    """Spell a name as `fields.text` does: the number 7203.0 is "7203"; NaN and "" are not given."""
    text = f"cast({column} as varchar)"
    is_number = (
        f"lower(cast(pg_typeof({column}) as varchar)) ~ '^(double|float|real|numeric|decimal).*$'"
    )
    whole = rf"regexp_replace(lower({text}), '^-?nan$|\.0*$', '')"
    return (
        text
        if column == "null"
        else f"nullif(case when {is_number} then {whole} else {text} end, '')"
    )


def _category(column: str) -> str:
    """Read a feature as a name, as `trueband.artifact.features` does."""
    text = f"trim(cast({column} as varchar))"
    whole = rf"regexp_replace({text}, '^(-?)0*(\d+)(\.0*)?$', '\1\2')"
    return f"case lower({text}) when 'true' then '1' when 'false' then '0' else {whole} end"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
