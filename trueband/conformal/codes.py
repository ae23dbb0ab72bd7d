"""Numbers that stand for names and times, and the calendar that times fall on."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, cast

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Ints, Times


def narrow(numbers: Ints) -> Ints:
    """Keep positions or counts of rows in 32 bits, to save memory. Widen them before a product."""
    return cast(Ints, numbers.astype(np.int32, copy=False))


def time_codes(times: Times) -> tuple[Ints, Times]:
    """Return a number for each time, or -1 for none, and the times in their numbers' order."""
    code, ticks = pd.factorize(times.view(np.int64), size_hint=min(len(times), 30_000))
    distinct: Times = ticks.view(times.dtype)
    given = ~np.isnat(distinct)
    ordered = np.sort(ticks[given])
    rank = np.where(given, ordered.searchsorted(ticks), -1)
    # Narrow numbers are quicker to move, and NumPy sorts those of 16 bits by radix.
    return rank.astype(np.min_scalar_type(-1 - len(rank))).take(code), ordered.view(times.dtype)


def names_in(columns: "Iterable[pd.Series[str]]") -> tuple[str, ...]:
    """List the unknown name, and then those present in alphabetical order."""
    names = {""}
    for values in map(_categorical, columns):
        used = np.zeros(len(values.categories) + 1, bool)  # the last is for a missing value
        used[values.codes] = True
        names.update(compress(values.categories.tolist(), used.tolist()))
    return tuple(sorted(names))


def numbered(column: "pd.Series[str]", names: Sequence[str]) -> Ints:
    """Return each value's place among the names, or 0 if it has none."""
    values, number = _categorical(column), {name: place for place, name in enumerate(names)}
    numbers: Ints = np.array([*(number.get(it, 0) for it in values.categories.tolist()), 0])
    found: Ints = narrow(numbers)[values.codes]
    return found


def _categorical(column: "pd.Series[str]") -> "pd.Categorical[Any]":
    values = column.array
    return values if isinstance(values, pd.Categorical) else pd.Categorical(values)


def calendar(size: np.timedelta64, moments: Times) -> Times:
    """List the first date from each moment at which something happened, and one before them all."""
    into_date = (moments - np.datetime64(0, "us")) % size
    dates = moments + (size - into_date) % size
    ticks = np.sort(np.append(dates, (moments - into_date).min()).view(np.int64))
    distinct: Times = ticks[np.append(True, ticks[1:] > ticks[:-1])].view(dates.dtype)
    return distinct
