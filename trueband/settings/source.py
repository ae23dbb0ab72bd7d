"""Where a table comes from, and how to read it."""

import re
import zoneinfo
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from trueband.errors import InputError
from trueband.horizon import duration, horizon_name
from trueband.settings.section import Section

_MAY_BE_DATABASE = re.compile(r"(?i)^(?!s3:).*://|=.*=|\.(duckdb|ddb|db|sqlite3?)$|^\$\{\w+\}$")
_BINARY = r"(?i)^(?!s3:)[\w+]+://|\.(duckdb|ddb|db|sqlite3?|parquet|pq)$"
_NO_WORKBOOK = re.compile(rf"{_BINARY}|\.(csv|tsv|tab|txt|jsonl?|ndjson|gz)$")
_NO_TEXT = re.compile(rf"{_BINARY}|\.(xls[xmb]|ods)$")


class Source(Section):
    """A file, folder, glob or database. An option left as None is read off the data."""

    # An address may hold a password, so it is kept out of reprs and the logs that print them.
    source: Annotated[str, Field(min_length=1, repr=False)]
    columns: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    table: str | None = None
    query: str | None = None
    sheet: str | None = None
    shape: Literal["long", "wide"] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    timezone: str | None = None
    encoding: str | None = None
    lag: str | None = None  # of actuals: how long after its time a value is reported
    lock_timeout: Annotated[float, Field(ge=0.001, le=86_400)] | None = None  # in seconds
    raw_coverage: Annotated[float, Field(gt=0, lt=1)] | None = None

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None and name not in zoneinfo.available_timezones():
            raise ValueError(f"{name!r} is not a time zone, such as America/New_York or UTC.")
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode("utf-8" if name is None else name)
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding, such as cp1251 or shift_jis.") from None
        return name

    @field_validator("lag", mode="before")
    @classmethod
    def _is_duration(cls, lag: object) -> str | None:
        with suppress(InputError):
            if lag is None or duration(lag):
                return None if lag is None else horizon_name(lag)
        raise ValueError(f"{lag!r} is not a duration, such as 6h, 2d or 1w. Leave it out for none.")

    @model_validator(mode="after")
    def _table_or_query(self) -> Self:
        if self.table and self.query:
            raise ValueError("give `table` or `query`, not both.")
        return self


def unfit_settings(source: Source) -> list[str]:
    """Name the settings that a source's address shows it cannot use."""
    fits = {
        "table": _MAY_BE_DATABASE.search(source.source),
        "sheet": not _NO_WORKBOOK.search(source.source),
        "encoding": not _NO_TEXT.search(source.source),
    }
    return [name for name, fit in fits.items() if getattr(source, name) and not fit]


def with_own_settings(sources: Mapping[str, Source]) -> dict[str, Source]:
    """Leave a setting that was given for all sources to those that can use it."""
    usable = {
        (name, value)
        for source in sources.values()
        for name, value in source
        if isinstance(value, str) and name not in unfit_settings(source)
    }
    return {
        kind: source.model_copy(
            update={
                it: None for it in unfit_settings(source) if (it, getattr(source, it)) in usable
            }
        )
        for kind, source in _with_own_queries(sources).items()
    }


def _with_own_queries(sources: Mapping[str, Source]) -> dict[str, Source]:
    """A query for all sources is the databases' alone, unless it reads `source`."""
    databases = {kind for kind, it in sources.items() if _MAY_BE_DATABASE.search(it.source)}
    theirs = {sources[kind].query or "" for kind in databases}
    theirs = {query for query in theirs if not re.search(r"(?i)\bfrom\s+source\b", query)}
    return {
        kind: source.model_copy(update={"query": None})
        if kind not in databases and source.query in theirs
        else source
        for kind, source in sources.items()
    }
