"""The columns of `forecasts` that the query reads, and how it reads each."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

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


@dataclass(frozen=True)
class Columns:
    """The columns that `forecasts` must have, and those that are read if it has them."""

    required: list[str]
    optional: list[str]
    features: list[str]  # the version's
    only: dict[str, str]  # the model or the horizon, where the version has just one

    @classmethod
    def of(cls, artifact: Artifact, chosen: Collection[str] | None) -> Self:
        """Check the columns that a user has chosen, or list those that the version's log had."""
        streams, features = band_streams(artifact), list(artifact.config.get("features", ()))
        required, optional = _usual(artifact, features) if chosen is None else (list(chosen), [])
        known = {*_OURS, *features, *(PREFIX + it for it in features), *quantile_columns(required)}
        if unknown := sorted(set(required) - known):
            raise InputError(
                f"`{unknown[0]}` is not one of {', '.join([*_OURS, *features])}, or a raw quantile "
                "such as q0.1."
            )
        several = differing_fields(streams)
        if absent := [name for name in several if name not in required]:
            raise InputError(f"The forecasts need `{absent[0]}`, since this version has several.")
        only = {it: getattr(streams[0], it) for it in ("model", "horizon") if it not in several}
        return cls(required, optional, features, only)

    @property
    def keys(self) -> dict[str, str]:
        """The SQL for each column of text."""
        keys = {name: self._column(name) for name in _TEXT}
        for name, value in self.only.items():
            keys[name] = f"coalesce(cast({keys[name]} as varchar), {sql_text(value)})"
        return keys

    def absent(self) -> str:
        """Write a null for each optional column."""
        names = {name.lower(): _quoted(name) for name in [*self.optional, "tb_nothing"]}
        return ", ".join(f"cast(null as varchar) as {name}" for name in names.values())

    def numbers(self) -> dict[str | float, Expression]:
        """Refer to each number of a forecast: by name, or a raw quantile by its level."""
        return {key: Expression(name) for key, (name, _) in self._numbers().items()}

    def inputs(self) -> dict[str, str]:
        """Write the SQL that reads the numbers, the times and the features, by working name."""
        found = {
            name: f"nullif(cast({self._column(column)} as double precision), 'NaN')"
            for name, column in self._numbers().values()
        }
        faults = []
        for name in _TIMES:
            # A cast would move a time with an offset to UTC, and the clock is the local one.
            text = f"nullif(cast({self._column(name)} as varchar), '')"
            local = rf"regexp_replace({text}, '(:\d\d(\.\d*)?)(Z|[+-]\d.*)$', '\1')"
            found[f"tb_{name}"] = f"try_cast({local} as timestamp)"
            faults.append(f"({text} is not null and tb_{name} is null)")
        found["tb_bad_time"] = " or ".join(faults)
        for place, name in enumerate(self.features):
            found |= _feature(self._column(PREFIX + name, name), place)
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
    used, optional = set(differing_fields(streams)), dict[str, None]()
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


def _feature(column: str, place: int) -> dict[str, str]:
    """Read a feature as a name and as a number, as `trueband.artifact.features` does."""
    text, name, value = (f"tb_feature_{it}_{place}" for it in ("text", "name", "number"))
    whole = rf"regexp_replace({text}, '^(-?)0*(\d+)(\.0*)?$', '\1\2')"
    missing = ", ".join(sql_text(it) for it in sorted(MISSING_MARKS) if it.isascii())
    return {
        text: f"trim(cast({column} as varchar))",
        name: f"case lower({text}) when 'true' then '1' when 'false' then '0' else {whole} end",
        value: f"nullif(try_cast({name} as double precision), 'NaN')",
        f"tb_bad_feature_{place}": (
            f"coalesce({value} is null and lower({text}) not in ({missing}), false)"
        ),
    }


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
