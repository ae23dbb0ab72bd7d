"""The signal study: does trading only the most confident forecasts help, and under which method?"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import pandas as pd
from joblib import Parallel, cpu_count, delayed  # type: ignore[import-untyped]
from pydantic import Field

from trueband.errors import InputError
from trueband.forecasters.panel import Panel
from trueband.forecasters.signal_formulas import SIGNALS, Bars
from trueband.runtime.parallel import fan_out
from trueband.settings.section import Section
from trueband.studies.signal_evidence import MOSTLY_TIED, recommend, weigh
from trueband.studies.signal_protocols import PUBLISHED, WALK_FORWARD, Protocol
from trueband.studies.signal_trial import Stage, Trial

FEWEST_DATES, DATES_A_STEP = 500, 50  # the second is for each step of the horizon
MOST_SIGNALS = 200
_TIES = "Ties make the filter meaningless."
_FIRST = ["signal", "method", "protocol", "sharpe", "lift", "significant"]

_log = logging.getLogger(__name__)


class Options(Section):
    """Costs are for each side of a trade. The published protocol has none."""

    protocol: Literal["walk-forward", "published", "both"] = "walk-forward"
    horizon: Annotated[int, Field(ge=1, le=63)] = 5
    coverage: Annotated[float, Field(ge=0.5, le=0.99)] = 0.8
    top_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    cost_bps: Annotated[float, Field(ge=0, le=1000)] = 2
    jobs: Annotated[int, Field(ge=1, le=256)] | None = None


@dataclass(frozen=True)
class Study:
    """`results` has a row for each protocol, signal and method."""

    options: Options
    results: pd.DataFrame
    profits: dict[str, pd.DataFrame]  # for each protocol, dates by (signal, method)
    advice: dict[str, str]  # for each signal; only walk-forward gives any
    skipped: dict[str, str]  # signal -> why
    symbols: int
    dates_a_year: float


def run_study(
    prices: pd.DataFrame,
    signals: Sequence[str] = tuple(SIGNALS),
    options: Options | None = None,
    dask: str | None = None,
) -> Study:
    """`prices` are the reader's rows. A signal is a built-in one or one of their columns."""
    options, panel = options or Options(), Panel.of(prices)
    _refuse_unfit(panel, signals, options)
    skipped = _lacking(panel, signals)
    names = [name for name in dict.fromkeys(signals) if name not in skipped]
    tables, profits, advice = [], {}, {}
    for protocol in _protocols(len(panel.dates), options):
        _log.info("Testing %d signals under the %s protocol", len(names), protocol.name)
        stage = Stage.of(panel, protocol)
        made = dict(zip(names, _trials(stage, names, options.jobs, dask), strict=True))
        trials = {name: trial for name, trial in made.items() if trial is not None}
        for name in [name for name in names if name not in trials]:
            skipped[name] = f"has too few values to calibrate and trade under {protocol.name}"
        if not trials:
            reasons = "; ".join(f"{name} {why}" for name, why in skipped.items())
            raise InputError(f"No signal can be tested: {reasons or 'none was named'}.")
        table = weigh(trials, stage.book).assign(protocol=protocol.name)
        tables.append(table)
        daily = pd.concat({name: trial.profits for name, trial in trials.items()}, axis=1)
        profits[protocol.name] = daily.set_axis(panel.dates[protocol.first_test :])
        if protocol.name == WALK_FORWARD:
            advice = {
                str(name): recommend(rows) for name, rows in table.groupby("signal", sort=False)
            }
    results = _annotated(pd.concat(tables, ignore_index=True), advice)
    year = stage.book.dates_a_year
    return Study(options, results, profits, advice, skipped, len(panel.symbols), year)


def _refuse_unfit(panel: Panel, signals: Sequence[str], options: Options) -> None:
    dates, needed = panel.dates, max(FEWEST_DATES, DATES_A_STEP * options.horizon)
    if len(dates) < needed:
        raise InputError(
            f"The study needs {needed:,} dates at a horizon of {options.horizon}, and the prices "
            f"have {len(dates):,}. Give more history, or an earlier --start."
        )
    if (again := dates.normalize().duplicated()).any():
        raise InputError(
            f"The study needs daily bars, and {dates[again][0]:%Y-%m-%d} has several times of day. "
            "Keep each day's last bar, under its date alone."
        )
    if len(signals) > MOST_SIGNALS:
        raise InputError(f"{len(signals):,} signals are over the limit of {MOST_SIGNALS}.")


def _lacking(panel: Panel, signals: Sequence[str]) -> dict[str, str]:
    bars = Bars(panel)
    lacks = {name: bars.lacks(SIGNALS[name].needs) for name in signals if name in SIGNALS}
    return {name: f"needs {' and '.join(columns)}" for name, columns in lacks.items() if columns}


def _protocols(dates: int, options: Options) -> list[Protocol]:
    costs = {WALK_FORWARD: options.cost_bps / 10_000, PUBLISHED: 0.0}
    return [
        Protocol(name, dates, options.horizon, options.coverage, options.top_share, cost)
        for name, cost in costs.items()
        if options.protocol in (name, "both")
    ]


def _trials(
    stage: Stage, names: list[str], jobs: int | None, dask: str | None
) -> list[Trial | None]:
    if dask:
        return fan_out(stage.trial, names, dask)
    workers = max(min(jobs or cpu_count(), len(names)), 1)
    return list(Parallel(workers, max_nbytes=None)(delayed(stage.trial)(name) for name in names))


def _annotated(results: pd.DataFrame, advice: dict[str, str]) -> pd.DataFrame:
    walked = results["protocol"] == WALK_FORWARD
    results = results.assign(
        recommended=walked & (results["method"] == results["signal"].map(advice)),
        family=[SIGNALS[name].family if name in SIGNALS else "own" for name in results["signal"]],
        note=[_TIES if share >= MOSTLY_TIED else "" for share in results["tied"]],
    )
    return results[[*_FIRST, *results.columns.drop(_FIRST)]]
