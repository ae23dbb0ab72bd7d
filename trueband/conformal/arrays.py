"""The array types that the methods pass around, and a few operations on them."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]  # those with one for each row are narrow, to save room
Bools = NDArray[np.bool_]
Times = NDArray[np.datetime64]
Hashes = NDArray[np.uint64]
Rows = Ints | slice
State = dict[str, Any]  # what can be saved: arrays, plain values, and lists and dicts of them
Moment = datetime | np.datetime64
Scalar = TypeVar("Scalar", bound=np.generic)


def as_time(moment: Moment | str) -> np.datetime64:
    """Convert to microseconds, the unit of every array of times."""
    time: np.datetime64 = np.array(moment, "datetime64[us]")[()]  # type: ignore[assignment]
    return time


def iso(time: np.datetime64) -> str:
    """Spell a time as artifacts do."""
    return str(time.astype("datetime64[s]"))


def padded(values: NDArray[Scalar], length: int) -> NDArray[Scalar]:
    """Extend the first axis with copies of entry 0, which is the unknown symbol's or the pool's."""
    return np.concatenate([values, np.repeat(values[:1], length - len(values), axis=0)])


def joined(parts: Iterable[NDArray[Scalar]]) -> NDArray[Scalar]:
    """Concatenate arrays. A lone one is not copied."""
    found = list(parts)
    return found[0] if len(found) == 1 else np.concatenate(found)


def read_only(values: NDArray[Any], kind: type) -> NDArray[Any]:
    """Give an array one type and layout, for a loop is compiled anew for each that it meets."""
    view: NDArray[Any] = np.ascontiguousarray(values, kind).view()
    view.flags.writeable = False
    return view


def median(values: NDArray[Any]) -> float:
    """Return the median of at least one value, none of them NaN, more quickly than `np.median`."""
    middle = len(values) // 2
    parted = np.partition(values, middle)
    return float(
        parted[middle] if len(values) % 2 else (parted[:middle].max() + parted[middle]) / 2
    )


def quantile(values: Floats, level: float) -> float:
    """Return `np.quantile` of at least one value, none of them NaN, more quickly."""
    place, part = divmod(level * (len(values) - 1), 1)
    lowest = np.partition(values, min(int(place) + 1, len(values) - 1))
    below = lowest[: int(place) + 1].max()
    return float(below + part * (lowest[min(int(place) + 1, len(values) - 1)] - below))


def subsample(rows: Ints, most: int) -> Ints:
    """Take at most `most` rows, evenly spread. The stride is uneven, so no symbol is skipped."""
    if len(rows) <= most:
        return rows
    return rows[(_ticks(most) * (len(rows) / most)).astype(np.int64)]


@cache
def _ticks(count: int) -> Floats:
    ticks = np.arange(count)
    return ticks + ticks * 0.6180339887 % 1
