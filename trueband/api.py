"""`trueband.fit` and `trueband.backtest`: the pipeline's own code on tables in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from trueband.artifact.build import build_artifact
from trueband.artifact.grid import is_extrapolated
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.band import confidence
from trueband.conformal.base import Method
from trueband.conformal.history import History, ModelHistory
from trueband.conformal.quantile import TooFewError
from trueband.errors import InputError
from trueband.inputs.banded import with_settings
from trueband.inputs.repeats import KEY
from trueband.inputs.slices import slice_columns, slice_names
from trueband.inputs.table import Table
from trueband.lag import lagged_backtest
from trueband.memory import WORTH_FREEING, within_memory
from trueband.reading import read_log
from trueband.replay import Progress, Replay
from trueband.replay.backtest import FIRST, Backtest
from trueband.replay.record import stream_record
from trueband.serving.calibration import Calibration
from trueband.serving.fields import wanted_levels
from trueband.settings.moment import moment
from trueband.settings.policy import Policy
from trueband.warehouse.histories import model_history
from trueband.warehouse.known import Stream


@within_memory()
def fit(
    log: Any,
    prices: Any = None,
    *,
    actuals: Any = None,
    method: str | Method = "adaptive",
    coverage: float | Sequence[float] = 0.8,
    horizon: int | str | None = None,
    as_of: str | date | None = None,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> Calibration:
    """Calibrate on the rolling window of a forecast log, with no held-out check and no gate.

    Args:
        log: The forecasts: a data frame, a file, or any other source that docs/data.md lists.
        prices: Prices, which give each symbol's volatility and any outcome that the log lacks.
        actuals: Outcomes by symbol and time, to join on each forecast's target time.
        method: A method's name, or a `Method` of your own.
        coverage: One target, such as 0.8, or several. The first is served by default.
        horizon: For a log that names none: a number of steps (by default 5), or a duration ("5d").
        as_of: Use only what was known by then. Without it, every outcome in the log is known.
        columns: The log's own column for each field, where it is not found by name.
        options: The other settings of trueband.toml: the recipe's by name, a section as a dict.
            Among them are `features`, the columns known at issue that the default method may use,
            and the outcome's `floor`, `cap` and `integer`, which it otherwise infers.

    Returns:
        What `trueband.load` would, had the fit been published.

    Raises:
        InputError: An input or an option cannot be used.
        RefusedError: A stream has too few outcomes.

    Examples:
        >>> log = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=19), "prediction": 0.0})
        >>> log["outcome"] = range(1, 20)
        >>> fit(log, method="split", coverage=0.9, horizon=1).band(prediction=0.0)[:2]
        (-18.0, 18.0)
    """
    policy = _policy(method, coverage, horizon, options)
    known_by = moment(as_of, "as_of") or datetime.max
    inputs = Inputs.read(log, prices, policy, columns, known_by, actuals=actuals)
    fitted = {
        (model, horizon): progress
        for model, history in inputs.models.items()
        for horizon, progress in _first_version(model, history, policy, inputs.as_of).items()
    }
    streams = [stream_record(*stream, progress, policy) for stream, progress in fitted.items()]
    files = [progress.errors for progress in fitted.values()]
    config = inputs.policy.model_dump(mode="json")
    return Calibration(build_artifact(streams=streams, config=config, trigger=FIRST, files=files))


def _first_version(
    model: str, history: ModelHistory, policy: Policy, as_of: np.datetime64 | None
) -> dict[str, Progress]:
    time = max(it.dates[-1] for it in history.streams.values()) if as_of is None else as_of
    starts = dict.fromkeys(history.horizons, (time, FIRST))
    try:
        replay = Replay(history, policy, starts=starts, gated=False)
    except InputError as error:
        raise InputError(f"Model {model}: {error}") from None
    replay.advance(time)
    for horizon, refusal in replay.waiting.items():
        raise TooFewError(f"Stream {Stream(model, horizon)}: {refusal}")
    return replay.streams()


@within_memory()
def backtest(
    log: Any,
    prices: Any = None,
    *,
    actuals: Any = None,
    method: str | Method = "adaptive",
    coverage: float | Sequence[float] = 0.8,
    horizon: int | str | None = None,
    start: str | date | None = None,
    quantiles: float | Sequence[float] = (),
    shortfall: float | Sequence[float] = (),
    by: str | Sequence[str] = (),
    lag: int = 0,
    columns: Mapping[str, str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Replay the policy over a log, and add the band that each row would have been served.

    Args:
        log, prices, actuals, method, coverage, horizon, columns: As in `fit`.
        start: The date of the first version. By default, the first that the gate allows.
        quantiles: Levels, such as [0.01, 0.5], whose quantiles are wanted too.
        shortfall: Levels whose expected shortfall is wanted: the mean outcome below the quantile
            at 0.025, say, or above that at 0.975.
        by: Columns that `evaluate` slices the result by, as it does the features.
        lag: How many dates old each forecast's version is. 0 is for callers who band after their
            date's run, and 1 for those who band at the close and run the next morning.
        options: As in `fit`: `features`, `floor`, `cap`, `integer` and the other settings.
            `refit="quarterly"` turns drift refits off.

    Returns:
        The log with `band_lower` and `band_upper`, or `band_set` for class probabilities. They are
        empty before the first version. Further levels add columns such as `band_lower_95`,
        `quantiles` add `quantile_0.01` and so on, which never cross, and `shortfall` adds
        `shortfall_0.025`. With either, `band_extrapolated` marks the rows where one of their levels
        lay beyond what the history could show.

    Raises:
        InputError: An input or an option cannot be used.
        RefusedError: No row at all could be banded.

    Examples:
        >>> log = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=60), "prediction": 0.0})
        >>> bands = backtest(log.assign(outcome=[-1, 2] * 30), method="split", horizon=1)
        >>> bands[["band_lower", "band_upper"]].iloc[-1].tolist()
        [-2.0, 2.0]
    """
    policy = _policy(method, coverage, horizon, options)
    levels, tails = quantile_levels(quantiles), quantile_levels(shortfall, "shortfall")
    inputs = Inputs.read(log, prices, policy, columns, actuals=actuals, by=slice_names(by))
    slice_columns(inputs.table, by)  # a missing column is refused before the replay
    inputs.refuse_quantiles_of_classes(levels + tails)
    results = inputs.backtest(policy, start, levels, tails, lag)
    inputs.refuse_no_bands(results)
    frame = inputs.table.output(inputs.band_columns(results, policy, levels))
    return with_settings(frame, inputs.policy, columns, by)


def quantile_levels(given: Any, field: str = "quantiles") -> tuple[float, ...]:
    """Check the levels that a caller wants quantiles at, and put them in rising order."""
    levels = [] if given is None else list(given) if np.iterable(given) else [given]
    for level in [given] if isinstance(given, str) else levels:
        if not (isinstance(level, Real) and 0 < float(level) < 1):
            raise InputError(
                f"`{field}` has {level!r}. Give fractions between 0 and 1, such as 0.01 and 0.5."
            )
    return tuple(wanted_levels(levels, field).values())


def _policy(method: Any, coverage: Any, horizon: Any, options: dict[str, Any]) -> Policy:
    given = {} if horizon is None else {"horizon": horizon}
    return Policy.from_options(method=method, coverage=coverage, **given, **options)


@dataclass(frozen=True, eq=False)
class Inputs:
    """A log read once, for any number of backtests."""

    table: Table
    models: dict[str, ModelHistory]
    # Each stream's history, with the label in `table.rows` of each of its rows.
    streams: dict[Stream, tuple[History, Ints]]
    as_of: np.datetime64 | None
    policy: Policy  # with the calendar that the log was read on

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
        by: Sequence[str] = (),
    ) -> "Inputs":
        read = read_log(
            log, prices, actuals, policy, columns=columns, as_of=as_of, folder=folder, by=by
        )
        models, streams = {}, {}
        for model, known in read.models.items():
            models[model], labels = model_history(known, read.policy), known.rows["row"].to_numpy()
            in_order = len(known) == 1 and np.array_equal(labels, np.arange(len(labels)))
            for span, (horizon, it) in zip(known.spans, models[model].streams.items(), strict=True):
                streams[Stream(model, horizon)] = (
                    it,
                    it.position if in_order else labels[span][it.position],
                )
        known_by = None if as_of in (None, datetime.max) else np.datetime64(as_of)
        return cls(read.table, models, streams, known_by, read.policy)

    def backtest(
        self,
        policy: Policy,
        start: str | date | None = None,
        quantiles: Sequence[float] = (),
        shortfalls: Sequence[float] = (),
        lag: int = 0,
    ) -> dict[Stream, Backtest]:
        """Replay every model under `policy`."""
        if len(self.table.rows) >= WORTH_FREEING:
            pa.default_memory_pool().release_unused()  # NumPy cannot reuse what reading has freed
        first = moment(start, "start")
        begin = None if first is None else np.datetime64(first)
        return {
            Stream(model, horizon): result
            for model, history in self.models.items()
            for horizon, result in lagged_backtest(
                history, policy, begin, quantiles, shortfalls, lag
            ).items()
        }

    def refuse_quantiles_of_classes(self, levels: Sequence[float]) -> None:
        """Raise an error if quantiles are wanted of a log that has only class probabilities."""
        if levels and all(history.classes for history, _ in self.streams.values()):
            raise InputError(
                f"{self.table.name} has class probabilities, which get sets and no quantiles. "
                "Ask for none."
            )

    def refuse_no_bands(self, results: Mapping[Stream, Backtest]) -> None:
        """Raise an error that says why, if no row of any stream got a band."""
        if not all(np.isnan(result.lower[0]).all() for result in results.values()):
            return
        if all(np.isnan(result.outcome).all() for result in results.values()):
            raise InputError(
                f"No row was banded: no forecast in {self.table.name} has an outcome yet. "
                "`trueband check` says what each row waits for."
            )
        stream, result = max(results.items(), key=lambda it: np.isfinite(it[1].outcome).sum())
        why = result.waiting or "No forecast after its first version has the columns that it bands."
        raise TooFewError(
            f"No row was banded, for the history is too short. Stream {stream}: {why}"
        )

    def band_columns(
        self, results: Mapping[Stream, Backtest], policy: Policy, quantiles: Sequence[float] = ()
    ) -> pd.DataFrame:
        """The `band_*`, `quantile_*` and `shortfall_*` columns for the table's rows."""
        rows = self.table.rows
        parts: dict[str, list[tuple[Ints, Any]]] = {}
        for stream, (history, labels) in self.streams.items():
            for name, values in _columns(history, results[stream], policy, quantiles).items():
                parts.setdefault(name, []).append((labels, values))
        count = sum(len(labels) for _, labels in self.streams.values())
        columns = {name: _placed(parts.pop(name), len(rows), count) for name in list(parts)}
        added = pd.DataFrame(columns, rows.index, copy=False)
        if count == len(rows):
            return added
        first = rows.index.to_series().groupby([rows[name] for name in KEY]).transform("first")
        return added.loc[first].set_axis(rows.index)


def _placed(parts: Sequence[tuple[Ints, Any]], rows: int, banded: int) -> Any:
    """Put each stream's values at their rows. A stream with no such column leaves gaps."""
    gaps = sum(len(labels) for labels, _ in parts) < banded
    column = pd.api.extensions.take(parts[0][1], [-1], allow_fill=gaps).repeat(rows)
    for labels, values in parts:
        column[labels] = values
    return column


def _columns(
    history: History, result: Backtest, policy: Policy, quantiles: Sequence[float]
) -> dict[str, Any]:
    added: dict[str, Any] = {}
    adjusted = (history.adjustment != 1).any()

    def in_own_unit(values: Floats) -> Floats:
        return values * history.adjustment if adjusted else values

    for level, coverage in enumerate(policy.recipe.coverage):
        suffix = f"_{100 * coverage:.4g}" if level else ""
        warming = np.isnan(result.lower[level])
        if not history.classes:
            added[f"band_lower{suffix}"] = in_own_unit(result.lower[level])
            added[f"band_upper{suffix}"] = in_own_unit(result.upper[level])
        else:
            names, members = np.array(history.classes), np.full(len(warming), None)
            if result.sets is not None:
                for row in np.flatnonzero(~warming):
                    members[row] = names[result.sets[level, row]].tolist()
            added[f"band_set{suffix}"] = members
        if result.threshold is not None and not history.classes:
            size = confidence(history.centre, result.lower[level], result.upper[level])
            threshold = result.threshold[level]
            added[f"band_confidence{suffix}"] = size
            selected = pd.arrays.BooleanArray(size >= threshold, warming | np.isnan(threshold))
            added[f"band_selected{suffix}"] = selected
    if result.fitted_rows is None or not (quantiles or result.shortfalls):
        return added
    outermost = min((*quantiles, *result.shortfalls), key=lambda it: min(it, 1 - it))
    beyond = is_extrapolated(outermost, result.fitted_rows)
    added["band_extrapolated"] = beyond & ~np.isnan(result.lower[0])
    for probability in quantiles:
        added[f"quantile_{probability:g}"] = in_own_unit(result.quantiles[probability])
    for probability, means in result.shortfalls.items():
        added[f"shortfall_{probability:g}"] = in_own_unit(means)
    return added
