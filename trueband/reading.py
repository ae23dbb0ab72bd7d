"""Reads a log for `fit` and `backtest`: what was known of each stream, with no warehouse."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from trueband.errors import InputError
from trueband.inputs.read import read_actuals, read_forecasts, read_prices
from trueband.inputs.repeats import drop_repeats
from trueband.inputs.table import Table
from trueband.settings.policy import Policy
from trueband.validation.screening import refuse_unusable, screen
from trueband.warehouse.known import Known, Stream, known_in_memory
from trueband.warehouse.staging import with_lag


@dataclass(frozen=True, eq=False)
class KnownLog:
    """A log as it was read, and each stream's screened rows. `row` is their label in `table`."""

    table: Table
    streams: dict[Stream, Known]
    policy: Policy  # with the calendar that the log was read on


def read_log(
    log: Any,
    prices: Any,
    actuals: Any,
    policy: Policy,
    *,
    columns: Mapping[str, str] | None = None,
    as_of: datetime | None = None,
    folder: Path = Path(),
) -> KnownLog:
    """Read, join and screen the sources.

    With no `as_of`, every outcome counts as it first came out, which is what a backtest may use.
    `datetime.max` gives all that is known now, revisions included.
    """
    table = read_forecasts(
        log,
        folder=folder,
        horizon=policy.horizon,
        calendar=policy.calendar,
        columns=columns,
        has_actuals=actuals is not None,
    )
    policy = policy.model_copy(update={"calendar": table.calendar})
    quotes = None if prices is None else drop_repeats(read_prices(prices, folder=folder).accepted())
    values = None
    if actuals is not None:
        values = drop_repeats(with_lag(read_actuals(actuals, folder=folder).accepted(), actuals))
    streams = {}
    rows = drop_repeats(table.accepted())
    found = known_in_memory(rows, quotes, policy.target, as_of, values, calendar=policy.calendar)
    for stream, known in found:
        if len(known.rows):
            refuse_unusable(known.rows, known.prices, policy)
            screened = screen(known.rows, known.prices, policy)
            streams[stream] = Known(screened.rows, screened.prices)
    if not streams:
        by = "" if as_of in (None, datetime.max) else f" by {as_of}"
        raise InputError(f"{table.name} has no forecasts{by}.")
    return KnownLog(table, streams, policy)
