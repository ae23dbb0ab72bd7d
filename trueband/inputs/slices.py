"""The columns of a table that its scores are sliced by."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from trueband.artifact.features import PREFIX, category_name
from trueband.errors import InputError
from trueband.inputs import names
from trueband.inputs.features import MOST_CATEGORIES, SLICE
from trueband.inputs.labels import parse_labels
from trueband.inputs.table import Table

BUILT_IN = ("model", "horizon", "regime", "hour", "weekday", "forecast size")


def slice_names(by: str | Sequence[str] | None) -> list[str]:
    """Return one name or several as a list."""
    return [] if by is None else [by] if isinstance(by, str) else [str(it) for it in by]


def slice_columns(table: Table, by: str | Sequence[str] | None) -> pd.DataFrame:
    """Return `by:<name>` for each feature that the table was read with, and each column of `by`.

    They hold numbers if all their values are numbers, and have the index of `table.rows`.

    Raises:
        InputError: A column is missing, is the outcome, or has too many different names.
    """
    rows = table.rows
    found = {it.removeprefix(PREFIX): rows[it] for it in rows.columns if it.startswith(PREFIX)}
    wanted = [it for it in slice_names(by) if it not in found]
    own = table.own_rows().set_axis(rows.index) if wanted else rows
    header = {str(it).removeprefix(SLICE): it for it in own}
    for name in wanted:
        if name == "symbol":
            found[name] = rows[name]
        elif SLICE + name in rows:
            found[name] = _values(rows[SLICE + name], name, table.name)
        elif name not in BUILT_IN or (name not in rows and names.matching(name, [*header])):
            column = names.column_named(name.removeprefix(SLICE), [*header], "a slice", table.name)
            if column == table.mapping.get("outcome"):
                raise InputError(
                    f"{table.name}: `{name}` is the outcome. No band can hold in slices of it, so "
                    "take it out of `by`."
                )
            found[name.removeprefix(SLICE)] = _values(own[header[column]], name, table.name)
    return pd.DataFrame({SLICE + name: it for name, it in found.items()}, index=rows.index)


def _values(column: "pd.Series[Any]", name: str, origin: str) -> "pd.Series[Any]":
    if column.dtype.kind in "iuf":
        return column.astype(float)
    labels = parse_labels(column, lambda text: category_name(text) or "")
    numbers = pd.to_numeric(pd.Series(labels.categories), errors="coerce")
    if numbers.notna().all():
        return pd.Series(numbers.reindex(labels.codes).to_numpy(float), column.index)
    if len(numbers) > MOST_CATEGORIES:
        raise InputError(
            f"{origin}: `{name}` has {len(numbers):,} different values, over the limit of "
            f"{MOST_CATEGORIES} for a slice. Group them, or take it out of `by`."
        )
    return pd.Series(labels, column.index)
