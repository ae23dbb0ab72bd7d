"""One clock for a whole source: UTC, or plain dates for one market's daily data."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.inputs.times import US, Offsets, Stamps, Times

_NO_ZONE = np.timedelta64("NaT", "us")


def on_one_clock(
    parts: Sequence[Mapping[str, Times]], zone: str | None, origin: str
) -> list[dict[str, Stamps]]:
    """The naive times of each part's columns. `zone` is that of the times that state none."""
    if zone is None and all(times.offset is None for part in parts for times in part.values()):
        return [{name: times.local for name, times in part.items()} for part in parts]
    placed = [{name: _in_zone(times, zone) for name, times in part.items()} for part in parts]
    as_dates: dict[str, bool] = {}
    for name in ("time", "outcome_time"):
        if pairs := [part[name] for part in placed if name in part]:
            local, offset = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
            local, offset = local[~np.isnat(local)], offset[~np.isnat(local)]
            # An outcome's time moves to UTC whenever its forecast's does, to keep their order.
            as_dates[name] = as_dates.get("time", True) and _is_daily(local, offset)
            naive = np.isnat(offset)
            if not as_dates[name] and naive.any() and offset[~naive].astype(np.int64).any():
                raise InputError(
                    f"{origin}: some values of {name} have a zone and others, such as "
                    f"{pd.Timestamp(local[naive][0])}, have none. Name the zone of those with "
                    "`--timezone`, or as `timezone` in trueband.toml."
                )
    return [
        {
            name: local if as_dates[name] else np.where(np.isnat(offset), local, local - offset)
            for name, (local, offset) in part.items()
        }
        for part in placed
    ]


def _in_zone(times: Times, zone: str | None) -> tuple[Stamps, Offsets]:
    offset = np.full(len(times.local), _NO_ZONE) if times.offset is None else times.offset
    if zone is None or times.counted:
        return times.local, offset
    # The hour that the clocks repeat or skip is read as late as it can be, never too early.
    winter = np.zeros(len(offset), bool)
    stated = pd.DatetimeIndex(times.local).tz_localize(
        zone, ambiguous=winter, nonexistent="shift_forward"
    )
    utc = np.where(np.isnat(offset), stated.tz_convert(None).to_numpy(US), times.local - offset)
    local = pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None).to_numpy(US)
    if times.offset is not None and _is_daily(times.local, offset) and not _is_daily(local, offset):
        return times.local, offset  # dates stamped at midnight elsewhere, often in UTC
    return local, local - utc


def _is_daily(local: Stamps, offset: Offsets) -> bool:
    """Whether all are at midnight, in zones no further apart than summer time puts them."""
    local, offset = local[~np.isnat(local)], offset[~np.isnat(offset)]
    one_market = not len(offset) or offset.max() - offset.min() <= np.timedelta64(1, "h")
    return bool(one_market and (local == local.astype("datetime64[D]")).all())
