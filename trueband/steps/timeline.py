"""Which version was live when: the store's history, on the clock that the record keeps.

An entry counts from the moment when it was made. A run that was given a date counts from that date
instead. Where such runs replay the past, an action between two of them, such as a rollback, has no
time in that past, so it counts from the date after the earlier run.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trueband.conformal.arrays import Bools, Ints, Times
from trueband.registry import history
from trueband.registry.history import Entry
from trueband.registry.versions import Registry
from trueband.settings.moment import moment
from trueband.warehouse.connection import Connection

END_OF_DAY = np.timedelta64(1, "D") - np.timedelta64(1, "us")
_FROM_START = """
    with dated as not materialized (from live_versions where sequence <= $head)
    from dated
    where sequence >= (select coalesce(max(sequence), 0) from dated where since <= $start)
    order by sequence
"""
_SUBJECTS = """
    select subject, subject_as_of from live_versions
    where sequence <= ? and subject is not null order by sequence
"""
_RUNS = """
    select pulled_at, as_of from batches
    where accepted and batch not in (select batch from checkpoints where not current)
    order by batch
"""


class Row(NamedTuple):
    """A row of the table `live_versions`; sql/schema says what each column is."""

    sequence: int
    since: datetime
    version: int | None
    action: str
    subject: int | None
    subject_as_of: datetime | None


@dataclass(frozen=True)
class Timeline:
    """Entries of the history, oldest first. The warehouse has the first `stored` of them.

    Attributes:
        seen: The date of each version's data, by its number. The first and last are no version's.
    """

    rows: list[Row]
    stored: int
    seen: Times

    @classmethod
    def read(
        cls,
        connection: Connection,
        registry: Registry,
        step: timedelta = timedelta(days=1),
        start: datetime = datetime.min,
    ) -> "Timeline":
        """Take the entries that the warehouse has dated, and date the newer ones.

        Args:
            step: The length of a date.
            start: Leave out the entries that had been overridden by then.
        """
        head = history.read_head(registry.store).entry
        found = connection.execute(_FROM_START, {"head": head.sequence, "start": start})
        rows = [Row(*it) for it in found.fetchall()]
        last, stored = rows[-1].sequence if rows else 0, len(rows)
        if head.sequence > last:
            began, given = _columns(connection, _RUNS)
            entries = history.newest_first(registry.store, head)
            for entry in reversed(list(takewhile(lambda it: it.sequence > last, entries))):
                since = _counts_from(
                    entry, began, given, rows[-1].since if rows else datetime.min, step
                )
                date = _data_date(entry)
                rows.append(
                    Row(entry.sequence, since, entry.live, entry.action, entry.version, date)
                )
        versions, dates = _columns(connection, _SUBJECTS, last)
        new = {it.subject: it.subject_as_of for it in rows[stored:] if it.subject}
        seen = np.full(max([versions.max(initial=0), *new]) + 2, "NaT", "datetime64[us]")
        seen[versions], seen[list(new)] = dates, list(new.values())
        return cls(rows, stored, seen)

    def save(self, connection: Connection) -> None:
        """Store the new entries, so that their times are settled and never fetched again."""
        if new := self.rows[self.stored :]:
            connection.execute("delete from live_versions where sequence >= ?", [new[0].sequence])
            connection.executemany("insert into live_versions values (?, ?, ?, ?, ?, ?)", new)

    def entry_at(self, times: Times, bare: bool | Bools = False) -> Ints:
        """Find the place in `rows` of the entry in force at each time, or -1 before the first.

        Args:
            bare: The times are dates with no time of day, and stand for the ends of those days.
        """
        return np.searchsorted(self._starts, times + END_OF_DAY * bare, side="right") - 1

    def version_at(self, times: Times, bare: bool | Bools = False) -> Ints:
        """Find the version that was live at each time, as `entry_at` takes them. 0 is none."""
        return self._versions[self.entry_at(times, bare)]

    def could_serve(self, versions: Ints, outcome_times: Times) -> Bools:
        """Whether each version exists, and had not seen the outcome that became known then.

        One that had was applied afterwards, and would flatter the record.
        """
        as_of = self.seen.take(versions, mode="clip")
        return ~np.isnat(as_of) & ~(as_of >= outcome_times)

    @cached_property
    def _starts(self) -> Times:
        since = np.array([row.since for row in self.rows], "datetime64[us]")
        # A later entry overrides an earlier one, even if it counts from before it.
        return np.minimum.accumulate(since[::-1])[::-1]

    @cached_property
    def _versions(self) -> Ints:
        return np.array([*(row.version or 0 for row in self.rows), 0])


def _columns(connection: Connection, query: str, *values: object) -> list[NDArray[Any]]:
    return [it.to_numpy() for it in connection.sql(query, params=values).to_arrow_table().columns]


def _data_date(entry: Entry) -> datetime | None:
    return moment((entry.summary or {}).get("as_of"), "as_of")


def _counts_from(
    entry: Entry, began: Times, given: Times, before: datetime, step: timedelta
) -> datetime:
    """Date an entry, given when each run began and its as-of date, and the entry `before` it."""
    made = moment(entry.at, "at") or before
    after = began.searchsorted(np.datetime64(made), side="right")
    last_given: datetime | None = given[after - 1].item() if after else None
    next_given: datetime | None = given[after].item() if after < len(given) else None
    data_date = _data_date(entry) or before
    by_a_run = entry.action in ("publish", "hold")
    if by_a_run and last_given and data_date <= last_given:
        return last_given
    if next_given is None or next_given >= made:
        return made
    if by_a_run:
        return min(data_date, next_given)
    return min((last_given or (before if before < next_given else data_date)) + step, next_given)
