"""`trueband.fit` and `trueband.backtest`: the pipeline's own code on tables in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.conformal.fitting import Fitter, TooFewError
from trueband.conformal.history import History
from trueband.errors import InputError
from trueband.inputs.repeats import KEY
from trueband.inputs.table import Table
from trueband.policy.backtest import Backtest, run_backtest
from trueband.policy.document import candidate, stream_document
from trueband.policy.replay import Replay, Trigger
from trueband.reading import read_log
from trueband.serving.calibration import Calibration
from trueband.settings.moment import moment
from trueband.settings.policy import Policy
from trueband.warehouse.known import Stream


def fit(
    log: Any,
    prices: Any = None,
    *,
    actuals: Any = None,
    method: str = "adaptive",
    coverage: float | Sequence[float] = 0.8,
    horizon: int | str | None = None,
    as_of: str | date | None = None,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> Calibration:
    """Calibrate on the rolling window of a forecast log, with no held-out check and no gate.

    Without `as_of`, every outcome in the log counts as known. `options` are the other settings of
    trueband.toml: those of the recipe by name, and a section as a dict.

    >>> log = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=19), "prediction": 0.0})
    >>> log["outcome"] = range(1, 20)
    >>> fit(log, method="split", coverage=0.9, horizon=1).band(prediction=0.0)[:2]
    (-18.0, 18.0)
    """
    policy = _policy(method, coverage, horizon, options)
    inputs = Inputs.read(log, prices, policy, columns, moment(as_of, "as_of"), actuals=actuals)
    streams = []
    for stream, (history, _) in inputs.streams.items():
        try:
            last = len(history.steps) - 1 if inputs.as_of is None else history.step_at(inputs.as_of)
            replay = Replay.start(Fitter(history, policy.recipe), policy, last, Trigger("first"))
        except (TooFewError, InputError) as error:
            raise type(error)(f"Stream {stream}: {error}") from None
        streams.append(stream_document(*stream, replay, replay.walk.issue(last)))
    return Calibration(candidate(streams, policy, Trigger("first")))


def backtest(
    log: Any,
    prices: Any = None,
    *,
    actuals: Any = None,
    method: str = "adaptive",
    coverage: float | Sequence[float] = 0.8,
    horizon: int | str | None = None,
    start: str | date | None = None,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The log, plus the `band_lower` and `band_upper` that each row would have been served.

    The first version is made at `start`, or as early as the history allows; rows before it get
    empty bands. `options` are as in `fit`, and `refit="quarterly"` turns drift refits off.
    """
    policy = _policy(method, coverage, horizon, options)
    inputs = Inputs.read(log, prices, policy, columns, actuals=actuals)
    return inputs.table.output(inputs.band_columns(inputs.backtest(policy, start), policy))


def _policy(method: Any, coverage: Any, horizon: Any, options: dict[str, Any]) -> Policy:
    given = {} if horizon is None else {"horizon": horizon}
    return Policy.from_options(method=method, coverage=coverage, **given, **options)


@dataclass(frozen=True, eq=False)
class Inputs:
    """A log read once, for any number of backtests."""

    table: Table
    # Each stream's history, with the label in `table.rows` of each of its rows.
    streams: dict[Stream, tuple[History, "np.typing.NDArray[np.int64]"]]
    as_of: np.datetime64 | None

    @classmethod
    def read(
        cls,
        log: Any,
        prices: Any,
        policy: Policy,
        columns: Mapping[str, str] | None = None,
        as_of: datetime | None = None,
        folder: Path = Path(),
        actuals: Any = None,
    ) -> "Inputs":
        read = read_log(log, prices, actuals, policy, columns=columns, as_of=as_of, folder=folder)
        table, streams = read.table, {}
        for stream, known in read.streams.items():
            history = known.history(policy)
            streams[stream] = history, known.rows["row"].to_numpy()[history.position]
        return cls(table, streams, None if as_of is None else np.datetime64(as_of))

    def backtest(self, policy: Policy, start: str | date | None = None) -> dict[Stream, Backtest]:
        first = moment(start, "start")
        begin = None if first is None else np.datetime64(first)
        return {
            stream: run_backtest(history, policy, begin)
            for stream, (history, _) in self.streams.items()
        }

    def band_columns(self, results: Mapping[Stream, Backtest], policy: Policy) -> pd.DataFrame:
        """The `band_*` columns for the table's rows. Levels after the first get a suffix."""
        rows = self.table.rows
        parts = [
            pd.DataFrame(_columns(history, results[stream], policy), index=labels, copy=False)
            for stream, (history, labels) in self.streams.items()
        ]
        added = pd.concat(parts)
        if len(added) == len(rows):
            return added
        first = rows.index.to_series().groupby([rows[name] for name in KEY]).transform("first")
        return added.loc[first].set_axis(rows.index)


def _columns(history: History, result: Backtest, policy: Policy) -> dict[str, Any]:
    added: dict[str, Any] = {}
    for level, coverage in enumerate(policy.recipe.coverage):
        suffix = f"_{100 * coverage:.4g}" if level else ""
        warming = np.isnan(result.lower[level])
        if not history.classes:
            added[f"band_lower{suffix}"] = result.lower[level]
            added[f"band_upper{suffix}"] = result.upper[level]
        else:
            names, members = np.array(history.classes), np.full(len(warming), None)
            if result.sets is not None:
                for row in np.flatnonzero(~warming):
                    members[row] = names[result.sets[level, row]].tolist()
            added[f"band_set{suffix}"] = members
        if result.confidence is not None and result.threshold is not None:
            size, threshold = result.confidence[level], result.threshold[level]
            added[f"band_confidence{suffix}"] = size
            selected = pd.arrays.BooleanArray(size >= threshold, warming | np.isnan(threshold))
            added[f"band_selected{suffix}"] = selected
    return added
