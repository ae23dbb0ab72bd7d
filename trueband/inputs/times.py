"""Times in any common spelling, as local clock readings with their offsets from UTC."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
from dateutil import parser

from trueband.errors import InputError
from trueband.inputs.labels import distinct_texts, unless_missing
from trueband.inputs.names import folded
from trueband.inputs.numbers import Mask

Stamps = npt.NDArray[np.datetime64]
Floats = npt.NDArray[np.float64]
Offsets = npt.NDArray[np.timedelta64]
US = "datetime64[us]"

CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AaPp][Mm])?"
_ZONE = r"\s*(?:Z|[A-Z]{3,4}|(?:UTC|GMT)?\s*[-+]\d\d?(?::?\d\d)?)"
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CET": 1, "CEST": 2, "JST": 9}
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?"
_ORDERS = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%Y/%m/%d"}
_THREE_NUMBERS = r"\d\d?[-/. ]+\d\d?[-/. ]+(?:\d\d|\d{4})"


@dataclass(frozen=True)
class Times:
    """A column of times. `offset` is NaT for a time with no zone, and None if none has one."""

    local: Stamps
    offset: Offsets | None
    bad: Mask
    counted: bool = False  # step numbers, not dates
    epoch: bool = False  # counted from 1970, and so in UTC

    def take(self, rows: npt.NDArray[np.intp]) -> "Times":
        offset = None if self.offset is None else self.offset[rows]
        return Times(self.local[rows], offset, self.bad[rows], self.counted, self.epoch)


def parse_times(
    columns: Mapping[str, pd.Series], order: str | None, origin: str
) -> tuple[dict[str, Times], str | None]:
    """Parse a sheet's time columns, and say which order of day and month they were read in."""
    times, texts = {}, {}
    for name, column in columns.items():
        if (typed := _typed(column)) is not None:
            times[name] = typed
            continue
        codes, distinct = distinct_texts(column)
        text = pd.Series([*map(unless_missing, distinct), ""])
        if column.dtype == object:
            _refuse_if_half_converted(column, origin)
        numbers = _from_numbers(text, str(column.name))
        if numbers and numbers.counted and (slashed := _with_slashes(text)) is not None:
            numbers, text = None, slashed
        if numbers:
            times[name] = numbers.take(codes)
        else:
            texts[name] = codes, text
    if texts:
        order = order or _date_order(pd.concat([text for _, text in texts.values()]), origin)
    for name, (codes, text) in texts.items():
        times[name] = _from_text(text, order).take(codes)
    return times, order


def _refuse_if_half_converted(column: pd.Series, origin: str) -> None:
    """A spreadsheet set to another order turns 02/01 into the wrong date and leaves 13/01 text."""
    cells = column.head(100_000).dropna().tolist()
    dates = {cell for cell in cells if isinstance(cell, date)}
    if len({day.month for day in dates}) < 2 or any(day.day > 12 for day in dates):
        return
    for cell in cells:
        if isinstance(cell, str) and re.match(_THREE_NUMBERS, cell):
            raise InputError(
                f"{origin}: in `{column.name}`, {cell} is text while only days up to the 12th are "
                "dates, so a spreadsheet seems to have swapped their day and month. Use the file "
                "that was imported into it."
            )


def _typed(column: pd.Series) -> Times | None:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    elif isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        zone = getattr(column.dtype.pyarrow_dtype, "tz", None)
        column = pa.array(column).cast(pa.timestamp("us", zone), safe=False).to_pandas()
    if column.dtype.kind != "M":
        return None
    good = np.zeros(len(column), bool)
    if column.dt.tz is None:
        return Times(column.to_numpy(US), None, good)
    local = column.dt.tz_localize(None).to_numpy(US)
    return Times(local, local - column.dt.tz_convert(None).to_numpy(US), good)


def _coerced(text: pd.Series, form: str) -> Stamps:
    stamps: Stamps = pd.to_datetime(text, format=form, errors="coerce").to_numpy(US, copy=True)
    return stamps


def _from_numbers(text: pd.Series, name: str) -> Times | None:
    """Read 20240131, 202401, 2024, epochs, spreadsheet serials or step numbers."""
    filled = (text != "").to_numpy()
    numeric = text.str.fullmatch(r"-?\d{1,19}(?:\.\d+)?")
    if 2 * numeric.sum() <= filled.sum():
        return None
    text = text.where(numeric).str.replace(r"\.0+$", "", regex=True)
    number = pd.to_numeric(text).to_numpy(float)
    least, middle, most = np.nanpercentile(number, [0, 50, 100])
    named_step = folded(name) in ("step", "t")
    for digits, form in (
        (14, "%Y%m%d%H%M%S"),
        (12, "%Y%m%d%H%M"),
        (8, "%Y%m%d"),
        (6, "%Y%m"),
        (4, "%Y"),
    ):
        if (
            not named_step
            and 1850 <= (least if digits < 8 else middle) / 10 ** (digits - 4) <= 2100
        ):
            local = _coerced(text.where(text.str.len() == digits), form)
            if 2 * (~np.isnat(local)).sum() >= numeric.sum() and (digits > 4 or most <= 2100):
                return Times(local, None, filled & np.isnat(local))
    counted, epoch = False, bool(middle >= 1e8)
    if epoch:
        micros = _epoch_micros(number, text)
    elif not named_step and least >= 20_000 and most <= 70_000:  # days since 1899-12-30
        micros = np.round((number - 25_569) * 86_400) * 1e6
    else:
        micros, counted = np.where(number % 1 == 0, number * 86_400e6, np.nan), True
    local = np.where(np.abs(micros) < 2.5e17, np.round(micros), np.nan).astype(US)
    return Times(local, None, filled & np.isnat(local), counted, epoch)


def _epoch_micros(number: Floats, text: pd.Series) -> Floats:
    """Microseconds since 1970, from seconds, milli-, micro- or nanoseconds by each number's size.

    The size tells the unit from 1973 to 2103. Earlier times are read only in a column that runs
    back to them, and in its unit. Any other number is NaN, as is one that spells a date.
    """
    per_second = 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], number, side="right")
    told = (number >= 1e8 * per_second) & (number <= 4.2e9 * per_second)
    spelt = np.zeros(len(number), bool)
    for digits, form in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M")):
        like = (number // 10 ** (digits - 4) >= 1850) & (number // 10 ** (digits - 4) <= 2100)
        if like.any() and 2 * (~np.isnat(_coerced(text[like], form))).sum() > like.sum():
            spelt |= like
    told &= ~spelt
    usual = np.min(per_second[number >= np.nanmedian(number)])
    early = (number < 1e8 * usual) & ~spelt
    if (early & ~told & ((number < 0) | (number > 1e6 * usual))).sum() >= 3:
        per_second, told = np.where(early, usual, per_second), told | early
    return np.where(told, number * (1e6 / per_second), np.nan)


def _with_slashes(text: pd.Series) -> pd.Series | None:
    """240131 or 31012024 with slashes, if every such number is a date. Step numbers are not."""
    digits = text.str.fullmatch(r"\d{6,8}")
    padded = text.mask(text.str.len() == 7, "0" + text)  # a spreadsheet dropped the first zero
    slashed = text.mask(digits, padded.str.replace(r"^(\d\d)(\d\d)", r"\1/\2/", regex=True))
    if digits.sum() < text.str.isdigit().sum() or not digits.any():
        return None
    fits = (not np.isnat(_numeric_dates(slashed[digits], order)).any() for order in _ORDERS)
    return slashed if any(fits) else None


def _from_text(text: pd.Series, order: str | None) -> Times:
    filled = (text != "").to_numpy()
    offset = None
    zoned = text.str.contains(rf"{CLOCK}{_ZONE}$")
    if zoned.any():
        zones = text.where(zoned).str.replace(rf"^.*?{CLOCK}\s*", "", regex=True)
        offset = pd.to_timedelta(zones.map({z: _offset(z) for z in zones.dropna().unique()}))
        text = text.mask(offset.notna(), text.str.replace(rf"({CLOCK}){_ZONE}$", r"\1", regex=True))
    local = _coerced(text.where(text.str.fullmatch(_ISO)), "ISO8601")
    if (rest := filled & np.isnat(local)).any():
        # Dates and clock readings are parsed apart, since each has few distinct values.
        days = _date_part(text[rest])
        clocks = text[rest].str.extract(f"({CLOCK})")[0].fillna("0:00")
        since_midnight = clocks.map({clock: _clock(clock) for clock in clocks.unique()})
        local[rest] = _dates(days, order) + pd.to_timedelta(since_midnight).to_numpy("m8[us]")
    offsets = None if offset is None else offset.to_numpy("m8[us]")
    return Times(local, offsets, filled & np.isnat(local))


def _offset(zone: str) -> pd.Timedelta | None:
    if match := re.search(r"([-+])(0?\d|1[0-4]):?([0-5]\d)?$", zone):
        minutes = 60 * int(match[2]) + int(match[3] or 0)
        return pd.Timedelta(minutes=-minutes if match[1] == "-" else minutes)
    return pd.Timedelta(hours=_ZONE_HOURS[zone]) if zone in _ZONE_HOURS else None


def _clock(text: str) -> pd.Timedelta | None:
    try:
        return pd.Timedelta(parser.parse(text, default=datetime.min) - datetime.min)
    except ValueError:
        return None


def _date_part(text: pd.Series) -> pd.Series:
    return text.str.replace(rf"T?{CLOCK}", "", regex=True).str.strip(" ,'")


def _numeric_dates(days: pd.Series, order: str) -> Stamps:
    days = days.str.replace(r"[-/. ]+", "/", regex=True)
    full = _coerced(days.where(days.str.contains(r"\d{4}")), _ORDERS[order])
    short = _coerced(days, _ORDERS[order].replace("Y", "y"))
    return np.where(np.isnat(full), _recent_century(short), full)


def _recent_century(stamps: Stamps) -> Stamps:
    """A two-digit year that would lie far ahead is in the last century: 48 is 1948."""
    index = pd.DatetimeIndex(stamps)
    ahead = index.year > datetime.now().year + 10
    return np.where(ahead, (index - pd.DateOffset(years=100)).to_numpy(US), stamps)


def _dates(days: pd.Series, order: str | None) -> Stamps:
    codes, distinct = pd.factorize(days)
    days = pd.Series(distinct)
    numeric = days.str.fullmatch(_THREE_NUMBERS)
    stamps = _numeric_dates(days.where(numeric), order or "dmy")
    stamps[~numeric] = np.array([_worded_date(day) for day in days[~numeric]], US)
    return np.where(days.str.contains(r"\d{4}"), stamps, _recent_century(stamps))[codes]


def _worded_date(text: str) -> datetime | None:
    """A date that cannot be read two ways: it has a month's name, or starts with the year."""
    if quarter := re.fullmatch(r"([12]\d{3})[- ]?Q([1-4])", text):
        return datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
    if re.search(r"\b[A-Z]{3,4}$", text) or not re.search(
        r"[A-Za-z]{3}|^\d{4}|^\d\d?\D\d{4}$", text
    ):
        return None  # such as a zone that we do not know
    try:
        # The parser fills in what is not there. Two defaults show a missing year or month.
        one, other = (parser.parse(text, default=datetime(n, n, 1), ignoretz=True) for n in (4, 8))
    except (ValueError, OverflowError):
        return None
    # A time of day that is still here may have had a zone.
    if one.time() != datetime.min.time() and not re.fullmatch(r"\d{8}[T ]\d{4,6}Z?", text):
        return None
    return one if one == other and one.year > 1000 else None


def _date_order(text: pd.Series, origin: str) -> str | None:
    """The order that reads the most of the dates such as 01/02/2024. A tie is refused."""
    days = _date_part(text[text.str.match(_THREE_NUMBERS)]).str.replace(
        rf"\s{_ZONE}$", "", regex=True
    )
    days = days[days.str.fullmatch(_THREE_NUMBERS)].drop_duplicates()
    if days.empty:
        return None
    readings = {order: pd.Series(_numeric_dates(days, order)) for order in _ORDERS}
    most = max(reading.count() for reading in readings.values())
    best = [order for order, reading in readings.items() if reading.count() == most]
    if most and len(best) > 1 and "ymd" in best:
        # 15/01/24 also reads year first. The wrong reading turns days into years.
        span = {order: readings[order].max() - readings[order].min() for order in best}
        if span["ymd"] < min(span[order] for order in best[:-1]):
            return "ymd"
        best.pop()
    differ = (readings[best[0]] != readings[best[-1]]) & readings[best[0]].notna()
    if differ.any():
        raise InputError(
            f"{origin}: every date reads both day first and month first, such as "
            f"{days.iloc[int(differ.argmax())]}. Say which with `--date-order dmy` or "
            "`--date-order mdy`, or as `date_order` in trueband.toml."
        )
    return best[0] if len(best) == 1 else None
