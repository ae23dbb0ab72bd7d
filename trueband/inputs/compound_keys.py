"""Symbols and models that several columns name together, such as a store and an item."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.labels import parse_labels
from trueband.inputs.sheet import Sheet

KEYS = ("symbol", "model")


def key_parts(theirs: str, header: Sequence[str]) -> list[str]:
    """The names in `store,item`, or the one name if a column is really called that."""
    if any("," in name for name in names.matching(theirs, header)):
        return [theirs]
    return [part.strip() for part in theirs.split(",")]


def has_columns(theirs: str, header: Sequence[str]) -> bool:
    """Whether a header has this column, or each column of this key."""
    return all(names.matching(part, header) for part in key_parts(theirs, header))


def with_keys(sheet: Sheet, given: Mapping[str, str]) -> tuple[Sheet, dict[str, list[str]]]:
    """Add a column for each key of several, under the name given. Also returns each one's parts."""
    header, keys = list(sheet.cells.columns), {}
    for ours in KEYS:
        parts = key_parts(given.get(ours, ""), header)
        if len(parts) > 1:
            if "" in parts:
                raise InputError(f"`columns.{ours}` is {given[ours]!r}. Write it as store,item.")
            keys[given[ours]] = [names.column_named(it, header, ours, sheet.name) for it in parts]
    added = {key: joined([sheet.cells[part] for part in parts]) for key, parts in keys.items()}
    return replace(sheet, cells=sheet.cells.assign(**added)) if added else sheet, keys


def joined(columns: Sequence[pd.Series]) -> "pd.Categorical[str]":
    r"""Each row's texts with a bar between them. Missing if any of them is.

    A bar or a backslash in a text gets a backslash, so no two keys share a name.

    >>> list(joined([pd.Series(["a|b", "a"]), pd.Series(["c", "b|c"])]))
    ['a\\|b|c', 'a|b\\|c']
    """
    parts = [
        parse_labels(column, lambda text: text.replace("\\", "\\\\").replace("|", "\\|"))
        for column in columns
    ]
    key = np.zeros(len(columns[0]), np.int64)
    for part in parts:
        key, distinct = pd.factorize(key * (len(part.categories) + 1) + part.codes + 1)
    row = np.zeros(len(distinct), np.int64)
    row[key] = np.arange(len(key))
    first, *others = (pd.Series(part[row]).astype("str") for part in parts)
    return pd.Categorical(first.str.cat(pd.concat(others, axis=1), sep="|"))[key]
