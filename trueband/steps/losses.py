"""Retires the rows that a source no longer has, and refuses a loss that looks like an accident."""

from collections.abc import Collection
from datetime import datetime

import pandas as pd

from trueband.errors import InputError
from trueband.steps.sources import Pulled
from trueband.validation.dates import stray_rows
from trueband.validation.finding import counted, day, locate
from trueband.warehouse import batches
from trueband.warehouse.connection import Connection

LARGE_SHARE = 0.2  # of a stream's rows, or of the prices or actuals
FEW_ROWS = 5  # so many are never a large loss
CONFIRM = "If they are meant to be gone, run this once with --accept-loss."


def retire_absent(
    connection: Connection,
    kind: str,
    batch: int,
    pulled: Pulled,
    streams: Collection[str],
    used_until: datetime | None,
) -> int:
    """Retire the stored rows that are absent from the span that a source covers, and count them.

    Args:
        streams: The streams to compare. Prices and actuals are one stream with an empty name.
        used_until: A large loss of rows up to this time is refused. None accepts any.
    """
    covered = dict.fromkeys(streams, pulled.since)
    if not (covered and batches.compare(connection, kind, pulled.rows, covered)):
        return 0
    stored_days = pd.DataFrame({"time": batches.days(connection, kind, pulled.since)})
    times = pd.concat([stored_days, pulled.rows[["time"]].drop_duplicates()], ignore_index=True)
    strays = stray_rows(times)["time"].tolist()
    absent = batches.absent(connection, strays)
    if used_until is not None and len(absent):
        lost = absent[absent["lost"] & (absent["time"] <= used_until)]
        if len(lost := lost[~lost["time"].isin(strays)]):
            _refuse_cut_short(lost, pulled)
            # Going back on a wrong file that was read once loses nothing.
            lost = lost[~lost["id"].isin(batches.backfilled(connection, kind))]
            _refuse_large(lost, batches.stored_counts(connection, used_until), pulled)
    batches.retire(connection, kind, batch, absent)
    return len(absent)


def _refuse_cut_short(lost: pd.DataFrame, pulled: Pulled) -> None:
    """Refuse a source that has lost more of its newest rows than one date holds."""
    times = pulled.rows["time"]
    if not len(times):
        return
    newest = lost[lost["time"] > times.max()]
    if newest["time"].dt.normalize().nunique() > 1 and len(newest) > (
        times.dt.normalize().value_counts().median()
    ):
        raise InputError(
            f"{pulled.name} ends on {day(times.max())}, but it has already given "
            f"{counted(len(newest), 'row')} up to {day(newest['time'].max())}. It may be half "
            f"written: run again once it is whole. {CONFIRM}"
        )


def _refuse_large(lost: pd.DataFrame, counts: dict[str, int], pulled: Pulled) -> None:
    for key, rows in lost.groupby("stream"):
        stream = str(key)
        if len(rows) > max(LARGE_SHARE * counts[stream], FEW_ROWS):
            first = rows.sort_values(["time", "line"]).iloc[0].to_dict()
            raise InputError(
                f"{pulled.name} has lost {len(rows):,} of the {counts[stream]:,} rows that it "
                f"gave{f' for {stream}' if stream else ''} (first: {locate(first)}). It may be "
                f"half written, or the wrong file: run again once it is whole. {CONFIRM}"
            )
