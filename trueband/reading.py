"""Reads a log for `fit` and `backtest`: what was known of each stream, with no warehouse."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from trueband.conformal.known import KnownModel
from trueband.errors import InputError
from trueband.inputs.features import Features
from trueband.inputs.repeats import drop_repeats
from trueband.inputs.slices import BUILT_IN
from trueband.inputs.table import Table
from trueband.inputs.together import read_tables
from trueband.settings.policy import Policy
from trueband.validation.dates import refuse_future_strays
from trueband.validation.screening import refuse_unusable
from trueband.warehouse.known import known_in_memory


@dataclass(frozen=True, eq=False)
class KnownLog:
    """A log as it was read, and each model's screened rows. `row` is their label in `table`."""

    table: Table
    models: dict[str, KnownModel]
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
    by: Sequence[str] = (),
) -> KnownLog:
    """Read, join and screen the sources.

    With no `as_of`, every outcome counts as it first came out, which is what a backtest may use.
    `datetime.max` gives all that is known now, revisions included. The columns of `by` are kept
    through any reshaping.
    """
    sources = {"forecasts": log, "prices": prices, "actuals": actuals}
    tables = read_tables(
        sources,
        policy.horizon,
        policy.calendar,
        folder=folder,
        columns=columns,
        features=Features.of(policy, [it for it in by if it not in BUILT_IN]),
    )
    table, rows = (
        tables["forecasts"],
        {kind: drop_repeats(it.accepted()) for kind, it in tables.items()},
    )
    table.require_outcomes(prices, actuals)
    if as_of == datetime.max:
        refuse_future_strays(rows.values())
    policy = policy.model_copy(update={"calendar": table.calendar})
    found = list(
        known_in_memory(
            rows["forecasts"],
            rows.get("prices"),
            policy.target,
            as_of,
            rows.get("actuals"),
            calendar=table.calendar,
        )
    )
    del tables, rows  # screening takes the most memory, and needs only what was known
    models = {model: refuse_unusable(known, policy, model).known for model, known in found}
    if not models:
        until = "" if as_of in (None, datetime.max) else f" by {as_of}"
        raise InputError(f"{table.name} has no forecasts{until}.")
    # The known rows say where each came from, for as long as a message may need that.
    return KnownLog(replace(table, rows=table.rows.drop(columns=["file", "line"])), models, policy)
