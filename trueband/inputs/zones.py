"""Turns each time into a plain date, or into an instant in UTC with its local offset beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from trueband.errors import InputError
from trueband.inputs.numbers import Mask
from trueband.inputs.times import US, Offsets, Stamps, Times

OFFSETS = {"time": "utc_offset", "target_time": "target_offset"}
_NO_ZONE = np.timedelta64("NaT", "us")
_UTC = np.timedelta64(0, "us")


@dataclass(frozen=True)
class _Column:
    """One column of times, over all the parts of a source."""

    day: Stamps  # NaT unless the time stands for a plain date
    instant: Stamps
    offset: Offsets  # of the local clock
    naive: Mask  # written with no zone


def on_one_clock(
    parts: Sequence[Mapping[str, Times]],
    zone: str | None,
    origin: str,
    symbols: Sequence[Any] = (),
) -> list[dict[str, Any]]:
    """The times of each part's columns, with no zone. `zone` is that of the local clock.

    A local midnight is its date, unless its neighbours in its own series have times of day.
    `symbols` has each part's column of symbols, or None. A time that becomes an instant gets its
    offset in a column of OFFSETS, from which its local day follows.
    """
    if zone is None and all(map(_stands_as_written, parts)):
        return [{name: times.local for name, times in part.items()} for part in parts]
    sizes = [max((len(times.local) for times in part.values()), default=0) for part in parts]
    series = _numbered(symbols or [None] * len(parts), sizes)
    columns = {
        name: _placed([part.get(name) for part in parts], sizes, zone, series)
        for name in dict.fromkeys(name for part in parts for name in part)
    }
    # A row's times move to UTC together, to keep their order. Only a date written bare stays one.
    is_date = np.ones(sum(sizes), bool)
    for name in columns.keys() & OFFSETS:
        is_date &= ~np.isnat(columns[name].day) | np.isnat(columns[name].instant)
    stamps: dict[str, Any] = {}
    for name, column in columns.items():
        dated = ~np.isnat(column.day) & (is_date | (column.naive & (name != "time" or not zone)))
        if zone is None:
            _refuse_mixed(column, ~dated & ~np.isnat(column.instant), name, origin)
        stamps[name] = np.where(dated, column.day, column.instant)
        if name == "outcome_time" and "time" in columns:
            # To a forecast with a time of day, a bare date is known only once that day is over.
            stamps[name][dated & np.isnat(columns["time"].day)] += np.timedelta64(1, "D")
        offset = np.where(dated, _NO_ZONE, column.offset)
        if name in OFFSETS and not np.isnat(offset).all():
            stamps[OFFSETS[name]] = offset
    ends = np.cumsum(sizes)
    return [
        {
            name: values[end - size : end]
            for name, values in stamps.items()
            if name in part or name not in columns
        }
        for part, size, end in zip(parts, sizes, ends, strict=True)
    ]


def _stands_as_written(part: Mapping[str, Times]) -> bool:
    """Whether no time has a zone, and no outcome's date can belong to a time of day."""
    if any(times.offset is not None or times.epoch for times in part.values()):
        return False
    issued = part["time"].local if part.keys() >= {"time", "outcome_time"} else np.array([], US)
    return bool((np.isnat(issued) | _is_midnight(issued)).all())


def _is_midnight(local: Stamps) -> Mask:
    midnight: Mask = local == local.astype("datetime64[D]")
    return midnight


def _numbered(symbols: Sequence[Any], sizes: Sequence[int]) -> npt.NDArray[np.intp]:
    """A number for each row's symbol. The rows that name none are one series."""
    numbers: dict[object, int] = {}
    found = []
    for column, size in zip(symbols, sizes, strict=True):
        codes, names = (np.full(size, -1), []) if column is None else pd.factorize(column)
        own = [numbers.setdefault(name, len(numbers)) for name in names]
        found.append(np.array([*own, -1])[codes])
    return np.concatenate(found)


def _placed(
    parts: Sequence[Times | None], sizes: Sequence[int], zone: str | None, series: Any
) -> _Column:
    written = np.concatenate(
        [
            np.full(size, "NaT", US) if times is None else times.local
            for times, size in zip(parts, sizes, strict=True)
        ]
    )
    offset = np.concatenate([_offsets(*pair) for pair in zip(parts, sizes, strict=True)])
    naive, day = np.isnat(offset), _dates(written, series)
    instant = np.where(naive, written, written - offset)
    if zone is None or any(times.counted for times in parts if times):
        return _Column(day, instant, offset, naive)
    # The hour that the clocks repeat or skip is read as late as it can be, never too early.
    winter = np.zeros(len(offset), bool)
    stated = pd.DatetimeIndex(written).tz_localize(
        zone, ambiguous=winter, nonexistent="shift_forward"
    )
    instant = np.where(naive, stated.tz_convert(None).to_numpy(US), instant)
    local = pd.DatetimeIndex(instant, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy(US)
    # Dates stay dates if they are stamped at midnight elsewhere, as is often done in UTC.
    day = np.where(np.isnat(day), _dates(local, series), day)
    # An offset of zero is kept for times that are written in UTC and whose zone nobody has named.
    return _Column(day, instant, np.where(local == instant, _NO_ZONE, local - instant), naive)


def _offsets(times: Times | None, size: int) -> Offsets:
    if times is not None and times.offset is not None:
        return times.offset
    return np.full(size, _UTC if times and times.epoch else _NO_ZONE)


def _dates(local: Stamps, series: npt.NDArray[np.intp]) -> Stamps:
    """The midnights that stand alone or next to another midnight of their series. Else NaT."""
    midnight = _is_midnight(local)
    if midnight.any() and not (midnight | np.isnat(local)).all():
        codes, distinct = pd.factorize(local, sort=True)
        given = codes >= 0
        keys, key = np.unique((series * len(distinct) + codes)[given], return_inverse=True)
        owner, time = np.divmod(keys, len(distinct))
        at_midnight = _is_midnight(distinct)[time]
        joined = owner[1:] == owner[:-1]
        paired = joined & at_midnight[1:] & at_midnight[:-1]
        alone = ~(np.append(joined, False) | np.append(False, joined))
        midnight[given] &= (alone | np.append(paired, False) | np.append(False, paired))[key]
    return np.where(midnight, local, np.datetime64("NaT", "us"))


def _refuse_mixed(column: _Column, timed: Mask, name: str, origin: str) -> None:
    naive = timed & column.naive
    if naive.any() and (column.offset[timed & ~column.naive] != _UTC).any():
        raise InputError(
            f"{origin}: some values of {name} have a zone and others, such as "
            f"{pd.Timestamp(column.instant[naive][0])}, have none. Name the zone of those with "
            "`--timezone`, or as `timezone` in trueband.toml."
        )
