"""Sets up the relations that sql/known.sql reads, and refuses a join that cannot be trusted."""

from datetime import datetime, timedelta
from typing import TypeAlias

import pandas as pd

from trueband.errors import InputError
from trueband.inputs.table import time_text
from trueband.settings.horizon import duration
from trueband.warehouse.connection import Connection, set_variables, sql

# The symbols that numbers stand for, where SQL is shown numbers in their place.
Names: TypeAlias = "pd.Index[str] | None"
_MONTHS = {"months": 1, "quarters": 3, "years": 12}
_LENGTHS = {"weekdays": "1d", "days": "1d", "weeks": "1w"}
_NONE_TIMED = """
    select *, time as day, true as daily, true as dated, time as settled from stamps where false
"""
_NOTHING_REPORTED = """
    select
        symbol, time, null::timestamp as measured, null::timestamp as released,
        null::double as actual, file as actual_file, line as actual_line, batch as actual_batch,
        null::interval as usual_lag
    from forecasts where false
"""


def place_sources(connection: Connection) -> None:
    """Give each row of the views `prices` and `actuals` its day. This serves every stream."""
    connection.execute(sql("time_macros"))
    times_of_actuals = "select distinct symbol, time, utc_offset from actuals"
    for source, stamps in (("prices", "from prices"), ("actuals", times_of_actuals)):
        _make(connection, "view", "stamps", stamps)
        timed = _exists(connection, f"{source} where has_clock(time, utc_offset)")
        set_variables(connection, **{f"timed_{source}": timed})
        _make(connection, "table", f"timed_{source}", sql("timed_rows") if timed else _NONE_TIMED)
    _make(connection, "view", "dated_prices", sql("dated_prices"))
    _make(connection, "table", "actual_points", sql("actual_points"))


def join_stream(
    connection: Connection,
    horizon: str,
    calendar: str | None,
    as_of: datetime | None,
    names: Names = None,
) -> None:
    """Make `due` and `reported` for the view `forecasts`, after `place_sources`."""
    length = duration(horizon)
    timed = _exists(connection, "forecasts where has_clock(time, utc_offset)")
    set_variables(connection, steps=1 if length else int(horizon), timed_forecasts=timed)
    connection.execute("set variable duration = ?::interval", [length])
    _make(connection, "view", "issues", sql("issues"))
    # Only the parts that have rows are run, since the sorts of the others would take as long.
    counts, aims, by_day, by_clock, dated = connection.execute(sql("stream_needs")).fetchall()[0]
    set_variables(connection, by_day=by_day, by_clock=by_clock)
    connection.execute("set variable dated = ?::boolean", [dated])
    _make(connection, "view", "price_calendars", sql("price_calendars"))
    parts = [sql(name) for name, on in (("due_by_steps", counts), ("due_by_target", aims)) if on]
    _make(connection, "view", "due", " union all by name ".join(f"({part})" for part in parts))
    zoned = ("forecasts", "timed_prices", "timed_actuals")
    if any(_exists(connection, f"{rows} where utc_offset <= interval 0 days") for rows in zoned):
        _refuse_unclear_days(connection, names)
    if _exists(connection, "actual_points"):
        _join_actuals(connection, calendar, as_of)
        _refuse_unmatched(connection, horizon, names)
    else:
        _make(connection, "view", "reported", _NOTHING_REPORTED)


def _make(connection: Connection, kind: str, name: str, query: str) -> None:
    connection.execute(f"create or replace temporary {kind} {name} as {query}")


def _exists(connection: Connection, rows: str) -> bool:
    return bool(connection.execute(f"select 1 from {rows} limit 1").fetchall())


def _join_actuals(connection: Connection, calendar: str | None, as_of: datetime | None) -> None:
    months = _MONTHS.get(calendar or "")
    length = duration(_LENGTHS.get(calendar, calendar)) if calendar and not months else None
    connection.execute("set variable calendar = ?::varchar", [calendar])
    connection.execute("set variable step_months = ?::bigint", [months])
    connection.execute("set variable step_length = ?::interval", [length])
    _make(connection, "view", "actual_steps", sql("actual_steps"))
    set_variables(connection, as_of=as_of or datetime.max, revised=as_of is not None)
    _make(connection, "table", "found_actuals", sql("reported"))
    _make(connection, "view", "reported", "from found_actuals")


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


def _refuse_unmatched(connection: Connection, horizon: str, names: Names) -> None:
    """Refuse actuals that no forecast finds, unless the stream is too new to have outcomes."""
    if _exists(connection, "reported where actual_time is not null"):
        return
    nearest = connection.execute(sql("nearest_keys")).fetchall()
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
