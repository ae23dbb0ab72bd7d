"""Which version served each forecast: the one that a log names, or else the one that was live."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from trueband.artifact.features import PREFIX, category_name
from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.history import History, ModelHistory
from trueband.conformal.known import KnownModel
from trueband.inputs.features import SLICE
from trueband.settings.policy import Policy
from trueband.steps.server_log import ServerLog, with_rows
from trueband.steps.timeline import END_OF_DAY, Timeline
from trueband.warehouse.known import Stream

NO_SUCH_VERSION = -1


class _Columns(NamedTuple):
    """What `Issued` takes from the rows of sql/known.sql, in their own order."""

    outcome: Floats
    revision: Ints
    logged: Ints
    slices: dict[str, ExtensionArray]

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "_Columns":
        named = rows["band_version"].astype("category").cat
        numbers = [int(it) if it.isdecimal() and len(it) < 10 else 0 for it in named.categories]
        numbers = [number or NO_SUCH_VERSION for number in numbers]
        return cls(
            outcome=rows["outcome"].to_numpy(np.float64),
            revision=rows["batch"].to_numpy(),
            logged=np.array([*numbers, 0])[named.codes.to_numpy()],
            slices={it: rows[it].array for it in rows.columns if it.startswith((PREFIX, SLICE))},
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Issued:
    """A stream's forecasts with what only the record needs of them, in the history's order.

    Attributes:
        outcome: In each row's own unit, also where it was kept out of the fit. NaN if not known.
        scored_at: The first date by which it was known.
        revision: The batch that brought the forecast as it now is.
        logged: The log's `band_version`. 0 for none, and NO_SUCH_VERSION if it is no number.
        slices: The features and the `by` columns, by name.
        bare: The times are dates, with no time of day.
    """

    history: History
    outcome: Floats
    scored_at: Times
    revision: Ints
    logged: Ints
    slices: dict[str, ExtensionArray]
    bare: bool

    @classmethod
    def of(cls, rows: pd.DataFrame, history: History, policy: Policy) -> "Issued":
        """From the rows of sql/known.sql before screening, and the history that they gave."""
        return cls._of(_Columns.of(rows), 0, history, policy)

    @classmethod
    def of_model(
        cls, known: KnownModel, history: ModelHistory, policy: Policy
    ) -> dict[str, "Issued"]:
        """Do the same for each of a model's horizons."""
        columns = _Columns.of(known.rows)
        return {
            horizon: cls._of(columns, span.start, history.streams[horizon], policy)
            for horizon, span in zip(known, known.spans, strict=True)
        }

    @classmethod
    def _of(cls, columns: _Columns, start: int, history: History, policy: Policy) -> "Issued":
        order, step = start + history.position, np.timedelta64(policy.step_length, "us")
        outcome, known = columns.outcome[order] * history.adjustment, history.outcome_time
        timed = history.stated.issue_offset is not None or step < np.timedelta64(1, "D")
        return cls(
            history=history,
            outcome=0 * history.outcome if history.classes else outcome,
            scored_at=known + (np.datetime64(0, "us") - known) % step,
            revision=columns.revision[order],
            logged=columns.logged[order],
            slices={name: it.take(order) for name, it in columns.slices.items()},
            bare=not timed and bool((history.time == history.time.astype("datetime64[D]")).all()),
        )

    @property
    def suspect(self) -> Bools:
        """Whether each row's outcome is known, and was kept out of the fit."""
        return np.isnan(self.history.outcome) & ~np.isnan(self.outcome)

    def slices_of(self, rows: Ints) -> dict[str, Any]:
        """These rows' features and `by` columns, each as text under the name `by:<name>`."""
        return {
            SLICE + name.partition(":")[2]: np.asarray(
                pd.Series(column.take(rows)).map(category_name, na_action="ignore"), object
            )
            for name, column in self.slices.items()
        }


@dataclass(frozen=True, kw_only=True, eq=False)
class Servings:
    """For each row of a history: the version that served it (0 for none), when, and how we know.

    Attributes:
        basis: "log" for the log's `band_version`, "server" for the server's log, or "clock".
        disowned: The log names a version that cannot have served the row, so the clock decided.
        requests: What the server logged for those versions, each with its `row`.
    """

    version: Ints
    moment: Times
    basis: "np.typing.NDArray[np.str_]"
    disowned: Bools
    requests: pd.DataFrame | None


def servings(stream: Stream, issued: Issued, timeline: Timeline, server_log: ServerLog) -> Servings:
    """Find the version that served each of a stream's forecasts, matured or not.

    Args:
        server_log: From `read_server_log`.
    """
    history, named, requests = issued.history, issued.logged.copy(), None
    moment = history.time + END_OF_DAY * issued.bare
    by_clock, basis = timeline.version_at(moment), np.where(named, "log", "clock").astype("U6")
    if stream in server_log:
        requests = with_rows(server_log[stream], history, issued.bare)
        rows, version = requests["row"].to_numpy(), requests["band_version"].to_numpy(np.int64)
        usable = ((named[rows] == 0) | (named[rows] == version)) & timeline.could_serve(
            version, history.outcome_time[rows]
        )
        # Where a forecast was served twice, the last assignment stands.
        requests, rows, version = requests[usable], rows[usable], version[usable]
        named[rows], moment[rows], basis[rows] = version, requests["served_at"], "server"
        requests = requests[named[rows] == version]
    disowned = (named != 0) & ~timeline.could_serve(named, history.outcome_time)
    basis[disowned] = "clock"
    version = np.where(basis == "clock", by_clock, named)
    return Servings(
        version=version, moment=moment, basis=basis, disowned=disowned, requests=requests
    )
