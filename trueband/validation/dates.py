"""The data's last date, and the rows whose date was mistyped.

Everything here takes the reader's rows: forecasts, prices or actuals.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.validation.finding import counted, day, locate

FEW_DATES = 3  # more dates than this beyond a gap are a feed that resumed
FEWEST_OTHERS = 5  # dates that it takes to say what is far
YEAR = pd.Timedelta(days=350)  # nearly a year: a season's pause is shorter
DAY = pd.Timedelta(days=1)
MONTH = pd.Timedelta(days=31)
_COLUMNS = ["symbol", "time", "file", "line"]


def last_time(tables: Iterable[pd.DataFrame]) -> datetime | None:
    """The last moment at which anything was issued, priced or known. None if there are no rows."""
    ends = [times.max() for rows in tables if len(rows) for times in _moments(rows)]
    return max((end.to_pydatetime() for end in ends if pd.notna(end)), default=None)


def outcomes_ahead(log: pd.DataFrame, as_of: datetime) -> timedelta:
    """How far a log's outcomes run past its last issue, as when it is written once they are in."""
    issued, known = (times[times <= as_of].max() for times in _moments(log))
    return known - issued if known > issued else timedelta(0)


def stray_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """The few rows that are dated far from the rest, under their own index labels.

    The columns are symbol, time, file, line, `stray` (the date that is out of place, which may be
    that of the outcome), `nearest` (where the rest of the data ends) and `ahead` (False if early).
    """
    if rows.empty:
        return pd.DataFrame(columns=[*_COLUMNS, "stray", "nearest", "ahead"]).astype(
            {"ahead": bool}
        )
    time, known = _moments(rows)
    days = pd.DatetimeIndex(np.union1d(time.dropna().unique(), known.dropna().unique()))
    days = days.normalize().unique()
    first, last = _span(days, YEAR)
    stray = time.where((time < first) | (time >= last + DAY), known.where(known >= last + DAY))
    # A year's slip in an older row lands less than a year past the end.
    end = _span(days, MONTH)[1]
    if end < last:
        stray = stray.fillna(time.where((time >= end + DAY) & _fits_a_year_earlier(rows)))
        stray = stray.fillna(known.where((known >= end + DAY) & _a_year_late(rows, known)))
        last = end if stray.between(end + DAY, last + DAY).any() else last
    found = rows.reindex(columns=_COLUMNS).assign(stray=stray)[stray.notna()]
    ahead = found["stray"] > last
    return found.assign(nearest=ahead.map({True: last, False: first}), ahead=ahead)


def refuse_future_strays(tables: Iterable[pd.DataFrame]) -> None:
    """Refuse a date far ahead of the rest, which would carry a run past all those still to come."""
    for rows in tables:
        strays = stray_rows(rows)
        if len(ahead := strays[strays["ahead"]]):
            first = ahead.iloc[0]
            what = "dated" if first["stray"] == first["time"] else "known on"
            raise InputError(
                f"The data jumps from {day(first['nearest'])} to {counted(len(ahead), 'row')} "
                f"{what} {day(first['stray'])}, far in its future (first: "
                f"{locate(first.to_dict())}). Correct the date, or remove the row. If the date is "
                "right, give it as --as-of (`as_of` in Python)."
            )


def _moments(rows: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each row's own time, and when its outcome or value became known if it has one."""
    answered = rows.filter(["outcome", "label", "value"]).notna().any(axis=1)
    time = rows["time"].where(answered) if "value" in rows else rows["time"]
    known = pd.Series(pd.NaT, rows.index, time.dtype)
    for name in ("outcome_time", "known_at", "target_time"):
        if name in rows:
            known = known.fillna(rows[name].astype(time.dtype))
    return time, known.where(answered)


def _span(days: pd.DatetimeIndex, shortest: pd.Timedelta) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and last day, without the few at either end that an unheard-of gap cuts off."""
    if len(days) <= FEWEST_OTHERS:
        return days.min(), days.max()
    gaps = pd.Series(days[1:] - days[:-1])
    few = min(FEW_DATES, len(days) - FEWEST_OTHERS, (len(gaps) - 1) // 2)
    inner = gaps.iloc[few:-few]
    cuts = np.flatnonzero(gaps >= max(shortest, 1.5 * inner.max(), 3 * inner.median()))
    first = cuts[cuts < few].max(initial=-1) + 1
    return days[first], days[cuts[cuts >= len(gaps) - few].min(initial=len(gaps))]


def _fits_a_year_earlier(rows: pd.DataFrame) -> pd.Series:
    """Whether each row, a year earlier, falls between its symbol's rows above and below it."""
    own = rows.reindex(columns=["symbol", "time"]).groupby("symbol")["time"]
    above, below = own.shift(1), own.shift(-1)
    meant = rows["time"] - pd.DateOffset(years=1)
    between = meant.between(above, below) | meant.between(below, above)
    return between & ((above - below).abs() <= 2 * MONTH)


def _a_year_late(rows: pd.DataFrame, known: pd.Series) -> pd.Series:
    """Whether each row's outcome came a year later than is usual at its horizon."""
    delay = known - rows["time"]
    usual = delay.groupby(rows["horizon"]).transform("median") if "horizon" in rows else None
    late = delay - (delay.median() if usual is None else usual)
    return late.between(YEAR, YEAR + MONTH)
