"""The cache of methods' states. Any of it may be dropped: a run rebuilds it from the data."""

from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueband.conformal.arrays import Times
from trueband.warehouse.connection import Connection, value

RECENT = 3  # states that are kept for data that comes a few dates late
QUARTERS = 8  # and one for each of so many quarters, so that an old correction need not start over


class State(NamedTuple):
    """A model's replay as saved on a date. `key` stands for all but the data that led to it."""

    as_of: datetime
    key: str
    saved: bytes


class Digests(NamedTuple):
    """A hash of what became known on each date."""

    dates: Times
    hashes: NDArray[np.uint64]


def keys(connection: Connection, model: str) -> list[tuple[datetime, str]]:
    """List the date and key of each of a model's states, newest first."""
    query = "select as_of, key from states where model = ? order by as_of desc"
    return connection.execute(query, [model]).fetchall()


def read(connection: Connection, model: str, as_of: datetime) -> State:
    query = "select as_of, key, state from states where model = ? and as_of = ?"
    return State(*connection.execute(query, [model, as_of]).fetchall()[0])


def digests(connection: Connection, model: str) -> Digests | None:
    """Fetch the digests of the data that the model's states were made from."""
    query = "select dates, digests from state_digests where model = ?"
    for dates, hashes in connection.execute(query, [model]).fetchall():
        return Digests(np.array(dates, "datetime64[us]"), np.array(hashes, np.uint64))
    return None


def write(
    connection: Connection, model: str, after: datetime | None, made: list[State], seen: Digests
) -> None:
    """Replace a model's states that are later than `after`, or all of them, by those `made`."""
    stale = "model = ? and (as_of > ? or as_of in ?)"
    dates = [state.as_of for state in made]
    connection.execute(f"delete from states where {stale}", [model, after or datetime.min, dates])
    for state in made:
        connection.execute("insert into states values (?, ?, ?, ?)", [model, *state])
    wanted = f"""
        select list(as_of order by as_of desc)[:{RECENT}] || list(as_of order by as_of desc)
            filter (ends_quarter)[:{QUARTERS}]
        from (
            select as_of, as_of = max(as_of) over (partition by date_trunc('quarter', as_of))
                as ends_quarter
            from states where model = ?
        )
    """
    kept = value(connection, wanted, [model])
    connection.execute("delete from states where model = ? and as_of not in ?", [model, kept])
    connection.execute("delete from state_digests where model = ?", [model])
    row = [model, seen.dates.tolist(), seen.hashes.tolist()]
    connection.execute("insert into state_digests values (?, ?, ?)", row)
