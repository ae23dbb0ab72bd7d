"""Sets up the relations that sql/known.sql reads, and refuses a join that cannot be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, TypeAlias

import pandas as pd

from trueband.errors import InputError
from trueband.horizon import duration
from trueband.inputs.table import time_text
from trueband.warehouse.connection import Connection, make, set_variables, sql

# The symbols that numbers stand for, where SQL is shown numbers in their place.
Names: TypeAlias = "pd.Index[str] | None"
_MONTHS = {"months": 1, "quarters": 3, "years": 12}
_LENGTHS = {"weekdays": "1d", "days": "1d", "weeks": "1w"}
_ZONED = "where utc_offset <= interval 0 days"
_TARGETED = "forecasts where target_time is not null"
_UNTARGETED = "forecasts where target_time is null"
_MIXED = "dates having min(dated) < max(dated) or min(target_dated) < max(target_dated)"
_CALENDARS = "select by_day from lookups union select end_by_day from lookups where aim is not null"
_CLOCKS = """
    select
        horizon, bool_or(timed), bool_and(timed),
        bool_or(coalesce(outcome_time, target_time) is null)
    from (select *, has_clock(time, utc_offset) as timed from forecasts)
    group by horizon
"""
_HOLDING = """
    select
        exists (from prices), exists (from prices where has_clock(time, utc_offset)),
        exists (from actuals), exists (from actuals where has_clock(time, utc_offset))
"""
_UNMATCHED = """
    select distinct horizon from forecasts
    except select horizon from reported where actual_time is not null
    order by horizon
"""
_NONE_TIMED = """
    select *, time as day, true as daily, true as dated, time as settled from stamps where false
"""
# These stand in for relations with nothing to do. Planning one takes longer than running it.
_NO_KEYS = "null as horizon, null as symbol, null::timestamp as time"
_NO_ROWS = f"select {_NO_KEYS}, null::timestamp as outcome_time where false"
_NOTHING_REPORTED = f"""
    select
        {_NO_KEYS}, null::timestamp as actual_time, null::timestamp as measured,
        null::timestamp as released, null::double as actual, null::varchar as actual_file,
        null::bigint as actual_line, null::bigint as actual_batch, null::interval as usual_lag
    where false
"""


@dataclass(frozen=True)
class Sources:
    """What the prices and actuals hold. Relations with nothing to do are left out, for speed."""

    prices: bool = False
    timed_prices: bool = False
    actuals: bool = False
    zoned: bool = False  # some stamps are in UTC or west of it


class Alike(NamedTuple):
    """Horizons of a model that are joined together, and whether their stamps have times of day."""

    horizons: list[str]
    timed: bool
    undated: bool  # some row has neither a target time nor an outcome time


def place_sources(connection: Connection, *, any_given: bool = True) -> Sources:
    """Give each row of the views `prices` and `actuals` its day. This serves every stream.

    Unless `any_given`, there need be no such views.
    """
    if not any_given or not any(held := connection.execute(_HOLDING).fetchall()[0]):
        return Sources()
    prices, timed_prices, actuals, timed_actuals = held
    timed = {"prices": timed_prices, "actuals": timed_actuals}
    times_of_actuals = "select distinct symbol, time, utc_offset from actuals"
    for source, stamps in (("prices", "from prices"), ("actuals", times_of_actuals)):
        make(connection, "stamps", stamps)
        query = sql("timed_rows") if timed[source] else _NONE_TIMED
        make(connection, f"timed_{source}", query, "table")
    set_variables(connection, timed_prices=timed_prices)
    for view in ("dated_prices", "dated_calendar", "final_prices") if prices else ():
        make(connection, view)
    if actuals:
        make(connection, "actual_points", kind="table")
    zoned = any(_exists(connection, f"timed_{name} {_ZONED}") for name in timed if timed[name])
    return Sources(prices, timed_prices, actuals, zoned)


def alike(connection: Connection, sources: Sources, horizons: Sequence[str]) -> list[Alike]:
    """Group the horizons that the view `forecasts` has rows of, so that each group is one join.

    Prices are released by how forecasts are stamped, so a group's must be stamped the same way.
    """
    groups: dict[object, Alike] = {}
    for place, timed, always, undated in sorted(connection.execute(_CLOCKS).fetchall()):
        key = horizons[place - 1] if sources.prices and timed and not always else timed
        group = groups.get(key, Alike([], timed, undated))
        groups[key] = Alike([*group.horizons, horizons[place - 1]], timed, group.undated or undated)
    return list(groups.values())


def join_streams(
    connection: Connection,
    sources: Sources,
    group: Alike,
    calendar: str | None,
    as_of: datetime | None,
    names: Names = None,
) -> str:
    """Make `due`, `reported` and `released_prices` for the view `forecasts`, which is a group's.

    Returns the whole query of sql/known.sql, which reads them.
    """
    horizons, timed, joined = group.horizons, group.timed, sources.prices or sources.actuals
    lengths = [duration(it) for it in horizons]
    steps = [1 if length else int(it) for it, length in zip(horizons, lengths, strict=True)]
    set_variables(connection, steps=steps, timed_forecasts=timed, as_of=as_of or datetime.max)
    set_variables(connection, intraday=_is_intraday(calendar))
    connection.execute(
        "set variable durations = ?::interval[]", [lengths if any(lengths) else [None]]
    )
    make(connection, "dates", sql("midnights"))
    if timed and _exists(connection, _MIXED):
        make(connection, "midnights")
        make(connection, "dates", sql("dates_among_times"))
    make(connection, "issues")
    if group.undated or joined:
        make(connection, "issue_times", kind="table")
    if sources.prices:
        some_dated = timed and _exists(connection, "dates where dated")
        make(connection, "released_prices", sql("released_prices_mixed") if some_dated else None)
        _join_prices(connection, sources, lengths)
    else:
        counting = group.undated or (sources.actuals and _exists(connection, _UNTARGETED))
        set_variables(connection, counting=counting and not all(lengths))
        make(connection, "due", sql("due_by_log"))
    if sources.zoned or (joined and timed and _exists(connection, f"forecasts {_ZONED}")):
        _refuse_unclear_days(connection, names)
    if sources.actuals:
        _join_actuals(connection, calendar, as_of)
        for (place,) in connection.execute(_UNMATCHED).fetchall():
            _refuse_unmatched(connection, horizons[place - 1], place, names)
    else:
        make(connection, "reported", _NOTHING_REPORTED)
    departed = sql("departed") if group.undated or joined else _NO_ROWS
    distrusted = sql("distrusted") if sources.prices else _NO_ROWS
    return f"""
        with issued as materialized ({sql("issued")}),
            departed as ({departed}), distrusted as ({distrusted})
        from ({sql("known")})
    """


def _join_prices(connection: Connection, sources: Sources, lengths: list[timedelta | None]) -> None:
    make(connection, "lookups")
    used = connection.execute(_CALENDARS).fetchall() if sources.timed_prices else [(True,)]
    set_variables(connection, by_day=(True,) in used, by_clock=(False,) in used)
    make(connection, "price_calendars", None if sources.timed_prices else "from dated_calendar")
    parts = ["due_by_target"] if any(lengths) or _exists(connection, _TARGETED) else []
    if not parts or (not all(lengths) and _exists(connection, "issues where aim is null")):
        parts.append("due_by_steps")
    make(connection, "due", " union all by name ".join(f"({sql(part)})" for part in parts))


def _exists(connection: Connection, rows: str) -> bool:
    return bool(connection.execute(f"select 1 from {rows} limit 1").fetchall())


def _step_length(calendar: str | None) -> timedelta | None:
    """The length of a calendar's step, unless it is counted in months."""
    return (
        None if not calendar or calendar in _MONTHS else duration(_LENGTHS.get(calendar, calendar))
    )


def _is_intraday(calendar: str | None) -> bool:
    return (_step_length(calendar) or timedelta.max) < timedelta(days=1)


def _join_actuals(connection: Connection, calendar: str | None, as_of: datetime | None) -> None:
    connection.execute("set variable calendar = ?::varchar", [calendar])
    connection.execute("set variable step_months = ?::bigint", [_MONTHS.get(calendar or "")])
    connection.execute("set variable step_length = ?::interval", [_step_length(calendar)])
    make(connection, "actual_spacing")
    make(connection, "actual_steps")
    set_variables(connection, revised=as_of is not None)
    make(connection, "found_actuals", sql("reported"), "table")
    make(connection, "reported", "from found_actuals")


def _key(names: Names, symbol: str | int, time: datetime) -> str:
    return f"{symbol if names is None else names[int(symbol)]} {time_text(time)}"


def _refuse_unclear_days(connection: Connection, names: Names) -> None:
    for kind, symbol, time in connection.execute(sql("unclear_days")).fetchall():
        raise InputError(
            f"The {kind} have daily stamps such as {_key(names, symbol, time)} UTC, which may be "
            "a time on that day or the next day's midnight in a zone further east. Name their zone "
            f"with `--timezone {kind}.Asia/Tokyo`, or as `timezone` under [{kind}] in "
            "trueband.toml: UTC takes the days as they stand. Or give plain dates."
        )


def _refuse_unmatched(connection: Connection, horizon: str, place: int, names: Names) -> None:
    """Refuse actuals that no forecast finds, unless the stream is too new to have outcomes."""
    nearest = connection.execute(sql("nearest_keys"), {"horizon": place}).fetchall()
    if not nearest:
        return
    symbol, time, aim, other_symbol, other_time, last_time, waiting = nearest[0]
    if symbol == other_symbol and waiting and time - last_time < timedelta(days=100):
        return
    wanted = _key(names, symbol, aim or time) + ("" if aim else f" plus {horizon} steps")
    advice = (
        "Stamp them alike, or set `timezone` if they are in different zones, or `calendar` if "
        "the horizon counts other steps than the actuals have."
        if symbol == other_symbol
        else "Spell the symbols alike in both, and name their column as `columns.symbol`."
    )
    raise InputError(
        f"No forecast finds an actual. One is for {wanted}, and the nearest actual is for "
        f"{_key(names, other_symbol, other_time)}. {advice}"
    )
