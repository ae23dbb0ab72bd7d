"""The columns that a calibration may use besides the forecast, as `feature:<name>`.

A feature holds numbers or names, never both: a mix is refused, so no later row can change how the
earlier ones are read. The setting `categorical` makes names of numbers, such as a store's code.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from trueband.artifact.features import PREFIX, category_name, feature_number
from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.labels import distinct_texts, parse_labels
from trueband.inputs.numbers import Floats, Parsed, is_numeric
from trueband.inputs.sheet import Sheet

if TYPE_CHECKING:
    from trueband.settings.policy import Policy

SLICE = "by:"
ALWAYS_SCORED = ("symbol", "model", "horizon", "regime")  # so `by` need not read them
MOST_CATEGORIES = 200
_MOST_SPELLINGS = 50 * MOST_CATEGORIES
_LEAST_FOR_A_COPY = 10  # rows; fewer may equal their outcomes by chance
_KNOWN_LATER = {"outcome": "outcome", "label": "outcome", "outcome_time": "outcome's time"}


@dataclass(frozen=True)
class Features:
    """The features to read, and those among them whose values are names even if numbers.

    `by` are further columns, which only slice the scores. Each is read as text, into `by:<name>`.
    """

    names: Sequence[str] = ()
    categorical: Sequence[str] = ()
    by: Sequence[str] = ()

    @classmethod
    def of(cls, policy: "Policy", by: Sequence[str] = ()) -> "Features":
        own = (name for name in by if name not in (*policy.features, *ALWAYS_SCORED))
        return cls(policy.features, policy.categorical, tuple(sorted(own)))

    def columns_in(self, sheet: Sheet) -> dict[str, str]:
        """Name -> column, for the features that a sheet has."""
        header = list(sheet.cells.columns)
        return {
            name: names.column_named(name, header, "feature", sheet.name)
            for name in (*self.names, *self.by)
            if names.matching(name, header)
        }

    def refuse_absent(self, found: Iterable[str], sheet: Sheet) -> None:
        """Refuse a feature that no file of a log has. Older files may lack one."""
        for name in sorted({*self.names, *self.by} - set(found)):
            header = list(sheet.cells.columns.get_level_values(0).map(str))
            use = "to read as a feature" if name in self.names else "to slice `by`"
            raise InputError(
                f"{sheet.name} has no column `{name}` {use}. {names.suggestion(name, header)}"
            )


NO_FEATURES = Features()


def refuse_outcome_columns(
    features: Mapping[str, str], mapping: Mapping[str, str], origin: str
) -> None:
    """Refuse a feature whose column is one that is filled in after the forecast."""
    for ours, what in _KNOWN_LATER.items():
        for name in (name for name, column in features.items() if column == mapping.get(ours)):
            raise InputError(
                f"{origin}: the feature `{name}` is the {what}, which is not known when a "
                "forecast is issued. Leave it out of the features, and of `by`."
            )


def parse_feature(
    name: str, column: pd.Series, numbers: Parsed | None, sheet: Sheet
) -> "Floats | pd.Categorical":
    """One sheet's values. `numbers` is the column as parsed, if it starts with numbers."""
    if numbers is None or (np.isnan(numbers.values).all() and column.dtype.kind != "f"):
        # A column of remarks is refused before each of them is looked at.
        if len(column) > _MOST_SPELLINGS and column.astype("str").nunique() > _MOST_SPELLINGS:
            _refuse_many(name, column.astype("str").nunique(), sheet.name)
        return _as_names(column)
    values, odd = numbers.values, np.flatnonzero(numbers.bad | np.isinf(numbers.values))
    if len(odd):
        codes, texts = distinct_texts(column.iloc[odd])
        read = [feature_number(text) for text in texts]  # true and false are 1 and 0
        if None in read:
            row = odd[np.argmax(codes == read.index(None))]
            _refuse_mix(name, sheet.file[row], sheet.line[row], texts[read.index(None)])
        values = values.copy()
        values[odd] = np.array(read)[codes]
    return values


def parse_slice(name: str, column: pd.Series, sheet: Sheet) -> pd.Categorical:
    """One sheet's values of a `by` column, as text."""
    if not is_numeric(column) and (count := column.astype("str").nunique()) > MOST_CATEGORIES:
        raise InputError(
            f"{sheet.name}: `{name}` has {count:,} different values, over the limit of "
            f"{MOST_CATEGORIES} for a slice. Group them, or take it out of `by`."
        )
    return _as_names(column)


def _as_names(column: pd.Series) -> pd.Categorical:
    return parse_labels(column, lambda text: category_name(text) or "")


def _refuse_many(name: str, count: int, origin: str) -> NoReturn:
    raise InputError(
        f"{origin}: the feature `{name}` has {count:,} different values, over the limit of "
        f"{MOST_CATEGORIES} for a category. Group them, or leave it out of the features."
    )


def _of_one_kind(
    name: str, frames: Sequence[pd.DataFrame], categorical: bool, strict: bool
) -> list[pd.Series]:
    gaps = (pd.Series(np.nan, rows.index) for rows in frames)
    columns = [rows.get(PREFIX + name, gap) for rows, gap in zip(frames, gaps, strict=True)]
    texts = {
        text: feature_number(text)
        for column in columns
        if column.dtype.kind != "f"
        for text in column.dropna().unique()
    }
    words = [text for text, number in texts.items() if number is None]
    has_numbers = any(number is not None and number == number for number in texts.values()) or any(
        column.notna().any() for column in columns if column.dtype.kind == "f"
    )
    if not categorical and not words and (has_numbers or not texts):
        return [it if it.dtype.kind == "f" else it.map(texts).astype(float) for it in columns]
    if strict and has_numbers and not categorical:
        for rows, column in zip(frames, columns, strict=True):
            for at in np.flatnonzero(column.isin(words))[:1]:
                _refuse_mix(name, rows["file"].iloc[at], rows["line"].iloc[at], column.iloc[at])
    named = [_as_names(column) for column in columns]
    values = pd.Index(sorted({text for it in named for text in it.categories}), dtype="str")
    if strict and len(values) > MOST_CATEGORIES:
        _refuse_many(name, len(values), _origin(frames))
    return [
        pd.Series(it.set_categories(values), column.index)
        for it, column in zip(named, columns, strict=True)
    ]


def _origin(frames: Sequence[pd.DataFrame]) -> str:
    return next((str(rows["file"].iloc[0]) for rows in frames if len(rows)), "The log")


def _refuse_mix(name: str, file: object, line: object, text: str) -> NoReturn:
    raise InputError(
        f"{file}: the feature `{name}` holds both numbers and text (first text: line {line}, "
        f"{text[:40]!r}). Correct the cells. If its values are names, say so with "
        f"`--categorical {name}`, or in `categorical` in trueband.toml or in Python."
    )


def settled(
    frames: Sequence[pd.DataFrame], features: Features, *, strict: bool = True
) -> list[pd.DataFrame]:
    """Give each feature one kind over all the frames: numbers, or the same categories.

    Args:
        strict: Refuse what cannot be fitted on. Otherwise a mix of numbers and names is read as
            names, for serving to judge, and a feature that no frame has stays out.
    """
    frames = list(frames)
    for name in features.names:
        if strict or any(PREFIX + name in rows for rows in frames):
            columns = _of_one_kind(name, frames, name in features.categorical, strict)
            for at, column in enumerate(columns):
                if strict:
                    _refuse_copy_of_outcome(name, column, frames[at])
                frames[at] = frames[at].assign(**{PREFIX + name: column})
    return frames


def refuse_copies_of_outcome(rows: pd.DataFrame, features: Features) -> None:
    """Refuse what `settled` would, for a part of the rows that it gave."""
    for name in features.names:
        _refuse_copy_of_outcome(name, rows[PREFIX + name], rows)


def _refuse_copy_of_outcome(name: str, column: pd.Series, rows: pd.DataFrame) -> None:
    """Refuse a feature that equals the outcome wherever both are given, while the outcome moves."""
    if "outcome" not in rows:
        return
    if column.dtype.kind != "f":
        column = column.map(feature_number)
    values, outcome = column.to_numpy(float, na_value=np.nan), rows["outcome"].to_numpy(float)
    both = ~np.isnan(values) & ~np.isnan(outcome)
    if both.sum() < _LEAST_FOR_A_COPY or (both & (values != outcome)).any():
        return
    if rows[both].groupby("symbol")["outcome"].nunique().max() > 1:
        raise InputError(
            f"{_origin([rows])}: the feature `{name}` is a copy of the outcome, on all "
            f"{both.sum():,} rows that have both. It is not known when a forecast is issued, so "
            "its bands would be too narrow. Leave it out of the features."
        )
