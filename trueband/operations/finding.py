"""Finds the forecasts that `explain` is asked about: a symbol's at a time, and the date before."""

from datetime import datetime, timedelta
from difflib import get_close_matches

import pandas as pd

from trueband.errors import InputError
from trueband.inputs.features import Features
from trueband.inputs.read import read_forecasts
from trueband.inputs.repeats import drop_repeats
from trueband.inputs.zones import OFFSETS
from trueband.operations.arguments import end_of
from trueband.operations.layout import minute
from trueband.settings.moment import moment
from trueband.settings.project import ProjectFolder
from trueband.warehouse import batches
from trueband.warehouse.connection import Connection, sql, value
from trueband.warehouse.staging import FORECASTS, staged, with_feature_columns

_DAY = timedelta(days=1)
_MOST_NAMES = 12
# As the last accepted run left them: a refused batch served nothing.
_STORED = """
    select * exclude (replaced_by) from forecast_revisions
    where batch in (select batch from batches where accepted)
        and (replaced_by is null or replaced_by in (select batch from batches where not accepted))
"""


def find_forecasts(
    connection: Connection,
    project: ProjectFolder,
    symbol: str,
    at: str | None,
    model: str | None,
    horizon: str | None,
) -> pd.DataFrame:
    """Fetch each stream's forecast and the one of the date before, in order of time.

    The column `timed` says whether any of the stream's forecasts has a time of day.

    Args:
        at: A date, for the last forecast of that day on the log's clock, or a time, for the last in
            the 24 hours up to it. By default, the last that a run has taken in.

    Raises:
        InputError: There is no such symbol, model or horizon, or no forecast then.
    """
    _point_at_log(connection, project, end_of(at))
    wanted = {"symbol": symbol, "model": model, "horizon": horizon}
    condition, given = "true", list[str]()
    for name, asked in wanted.items():
        if asked is not None:
            query = f"select list(distinct {name}) from logged where {condition}"
            _require(name, asked, value(connection, query, given) or [], symbol)
            condition, given = f"{condition} and {name} = ?", [*given, asked]
    connection.execute(
        f"""
        create or replace temporary table candidates as from logged join (
            select model, horizon, bool_or(time <> time::date or utc_offset is not null) as timed
            from logged group by all
        ) using (model, horizon)
        where {condition}
        """,
        given,
    )
    first, last = moment(at, "--at"), end_of(at) or _latest(connection)
    is_date = first is not None and first < last
    span = {"first": first if is_date else last - _DAY + timedelta.resolution, "last": last}
    found = connection.sql(
        sql("explained_forecasts"),
        params=span | {"local": is_date, "step": project.settings.step_length},
    ).to_arrow_table()
    if not len(found):
        raise _no_forecast(connection, symbol, str(at), last)
    rows: pd.DataFrame = with_feature_columns(found).to_pandas()
    return rows.astype(dict.fromkeys(OFFSETS.values(), "timedelta64[us]"))


def _point_at_log(connection: Connection, project: ProjectFolder, at: datetime | None) -> None:
    """Make the view `logged`. In an outage, only the source has the newest forecasts."""
    settings, query = project.settings, _STORED
    stored_until = value(connection, f"select max(time) from ({query})") or datetime.min
    if settings.forecasts and at and at > stored_until:
        table = read_forecasts(
            settings.forecasts,
            folder=project.folder,
            horizon=settings.horizon,
            calendar=settings.calendar or batches.last_pull(connection).calendar,
            has_actuals=settings.actuals is not None,
            features=Features.of(settings),
        )
        rows = table.rows[table.rows["time"] > stored_until]
        connection.register("unseen", staged(drop_repeats(rows), FORECASTS))
        query += "union all by name select *, 0 as batch from unseen"
    connection.execute(f"create or replace temporary view logged as {query}")


def _require(name: str, asked: str, known: list[str], symbol: str) -> None:
    if asked in known:
        return
    known = sorted(known, key=lambda it: it.zfill(10) if name == "horizon" else it)
    lowered = {it.lower(): it for it in known}
    near = get_close_matches(asked.lower(), lowered, n=1) if len(known) > _MOST_NAMES else []
    more = f" and {len(known) - _MOST_NAMES:,} more" * (len(known) > _MOST_NAMES)
    hint = f"It has {', '.join(known[:_MOST_NAMES]) or 'none'}{more}."
    hint = f"Did you mean {lowered[near[0]]!r}?" if near else hint
    whose = "The project" if name == "symbol" else symbol
    raise InputError(f"{whose} has no forecast with the {name} {asked!r}. {hint}")


def _latest(connection: Connection) -> datetime:
    """The last forecast's time, short of those that a run with an as-of date has yet to reach."""
    query = """
        select coalesce(
            max(time) filter (time::date <= (select max(known_at) from checkpoints)), min(time)
        )
        from candidates
    """
    time: datetime = value(connection, query)
    return time


def _no_forecast(connection: Connection, symbol: str, at: str, last: datetime) -> InputError:
    query = "select max(time) filter (time <= $1), min(time) filter (time > $1) from candidates"
    nearest = [
        minute(it.isoformat()) for it in connection.execute(query, [last]).fetchall()[0] if it
    ]
    when = f"in the 24 hours up to {minute(at)} UTC" if moment(at, "") == last else f"on {at}"
    return InputError(
        f"{symbol} has no forecast issued {when}. "
        f"The nearest {'are' if len(nearest) > 1 else 'is'} of {' and '.join(nearest)}."
    )
