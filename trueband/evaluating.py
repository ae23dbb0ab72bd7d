"""`trueband.evaluate` and the tests of tails, on any table of bands or quantiles, ours or not."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from trueband.errors import InputError
from trueband.evaluation import risk
from trueband.inputs.banded import NOTED
from trueband.inputs.slices import slice_names
from trueband.memory import within_memory
from trueband.reading_bands import Forecast, read_bands
from trueband.settings.policy import Monitor, Policy
from trueband.watch.figures import band_figures, quantile_figures
from trueband.watch.tally import Rows

COLUMNS = (
    *("model", "method", "by", "value", "target", "rows", "dates", "coverage", "coverage_low"),
    *("coverage_high", "below", "above", "width", "interval_score", "significant", "worst"),
    *("quantile", "hit_rate", "pinball"),
)


@within_memory()
def evaluate(
    table: Any,
    by: str | Sequence[str] | None = None,
    *,
    coverage: float | None = None,
    horizon: int | str | None = None,
    prices: Any = None,
    actuals: Any = None,
    target: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Score a table of bands or quantiles against its outcomes, overall and by slice.

    Args:
        table: A data frame or a file: what `backtest`, `apply` or `Project.scores` gave, or any
            forecast log with raw bands or quantiles. A frame from `backtest` carries its settings,
            which are then the defaults of the other arguments.
        by: Columns to slice by, beside the horizon, the target's hour and weekday, the forecast's
            size and any regime. Numbers are binned.
        coverage: The target of a band whose columns name none. By default 0.8.
        horizon: For a table that names none: a number of steps (by default 5), or a duration.
        prices, actuals, target: Where the outcomes come from, if the table has none: see `fit`.
        columns: The table's own column for each field, where it is not found by name.

    Returns:
        A row for each `model`, `method` ("calibrated", "raw" or a compared method), level and
        slice. `by` and `value` name the slice, and are "all" on the row that has every forecast.
        A model's methods are scored on the same rows. A band's row has `target`, `rows`, `dates`,
        `coverage` with its 95% interval, `below`, `above`, `width` and `interval_score`.
        `significant` marks a shortfall that chance does not explain, and `worst` each method's
        worst such slice. A quantile's row has `quantile`, `rows`, `hit_rate` and `pinball`.

    Raises:
        InputError: The table has no band or quantile with an outcome, or cannot be read.

    Examples:
        >>> log = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=50), "lower": 1})
        >>> figures = evaluate(log.assign(upper=4, outcome=[0, 1, 2, 3, 4] * 10), horizon=1)
        >>> figures[["method", "by", "rows", "coverage"]].to_numpy()[0].tolist()
        ['raw', 'all', 50, 0.8]
    """
    parts = [
        figures.assign(model=model, method=forecast.method)
        for model, rows, forecasts in _read(
            table, by, coverage, horizon, prices, actuals, target, columns
        )
        for forecast in forecasts
        for figures in _figures(rows, forecast)
    ]
    if not parts:
        raise InputError(
            "No row has both an outcome and a band or a quantile, so there is nothing to evaluate. "
            "They are columns such as `band_lower`, `lower`, `lo-80` or `q0.1`."
        )
    whole = pd.concat(parts, ignore_index=True)
    whole = whole.sort_values("by", key=lambda it: it != "all", kind="stable", ignore_index=True)
    flags = {name: whole[name].eq(True) for name in ("significant", "worst") if name in whole}
    return whole.assign(**flags)[[it for it in COLUMNS if it in whole]]


@within_memory()
def tail_tests(table: Any, horizon: int | str | None = None, **reading: Any) -> pd.DataFrame:
    """Test each symbol's quantiles and shortfalls, on its outcomes that do not overlap.

    Args:
        table: As in `evaluate`, with quantiles: ours, or else the log's raw ones. A shortfall is
            tested where the quantile at its level is there too.
        horizon: As in `evaluate`. It decides which outcomes overlap.
        reading: `prices`, `actuals`, `target` and `columns`, as in `evaluate`.

    Returns:
        A row for each model, horizon, symbol and level, with the tests of Kupiec and
        Christoffersen, the Basel zone and a test of the shortfall. docs/risk.md has the columns.
    """
    return risk.tail_tests(_tails(table, horizon, reading))


@within_memory()
def exceptions(table: Any, horizon: int | str | None = None, **reading: Any) -> pd.DataFrame:
    """List every outcome that lay beyond a quantile, by time. The arguments are `tail_tests`'.

    Returns:
        The row's `model`, `horizon`, `symbol` and `time`, then `level`, `outcome`, `quantile`,
        `shortfall`, and `excess`, which is how far beyond the quantile the outcome lay.
    """
    return risk.exceptions(_tails(table, horizon, reading))


def _tails(table: Any, horizon: int | str | None, reading: Mapping[str, Any]) -> pd.DataFrame:
    """A table's rows with outcomes, and its first method's tails, under our names."""
    parts = [
        rows[[*risk.SERIES, "time", "outcome"]].assign(
            **{f"quantile_{level:g}": it for level, it in first.quantiles.items()},
            **{f"shortfall_{level:g}": it for level, it in first.shortfalls.items()},
        )
        for _, rows, (first, *_) in _read(table, None, None, horizon, **reading)
        if first.quantiles
    ]
    if not parts:
        raise InputError(
            "No row has both an outcome and a quantile, such as `quantile_0.01`. Give `backtest` "
            "the levels as `quantiles`, those of any `shortfall` among them."
        )
    return pd.concat(parts, ignore_index=True)


def _read(
    table: Any,
    by: str | Sequence[str] | None,
    coverage: float | None,
    horizon: int | str | None,
    prices: Any = None,
    actuals: Any = None,
    target: str | None = None,
    columns: Mapping[str, str] | None = None,
) -> Iterator[tuple[str, pd.DataFrame, list[Forecast]]]:
    """Call `read_bands`, with the settings that a backtest's frame carries as the defaults."""
    noted = table.attrs.get(NOTED, {}) if isinstance(table, pd.DataFrame) else {}
    given = {"coverage": coverage, "horizon": horizon, "target": target, "calendar": None}
    options = {name: noted.get(name) if it is None else it for name, it in given.items()}
    policy = Policy.from_options(**{name: it for name, it in options.items() if it is not None})
    if len(policy.recipe.coverage) > 1:
        raise InputError(
            "`coverage` is one number: the target of the band whose columns name none."
        )
    kept = [it for it in noted.get("by", ()) if it in table]
    mapped = {ours: it for ours, it in noted.get("columns", {}).items() if not it or it in table}
    return read_bands(
        table, prices, actuals, policy, mapped | dict(columns or {}), [*kept, *slice_names(by)]
    )


def _figures(rows: pd.DataFrame, forecast: Forecast) -> Iterator[pd.DataFrame]:
    settings = Monitor()
    levels = [
        rows.assign(coverage=level, band_lower=lower, band_upper=upper)[
            ~(np.isnan(lower) | np.isnan(upper))
        ]
        for level, (lower, upper) in forecast.bands.items()
    ]
    if sum(map(len, levels)):
        scores = pd.concat(levels, ignore_index=True)
        sets = set(scores["horizon"]) if forecast.sets else ()
        yield band_figures(Rows.of(scores, settings, sets), scores, settings, sets)
    if forecast.quantiles:
        unbanded = Rows.of(rows.assign(coverage=0.0, band_lower=0.0, band_upper=0.0), settings)
        yield quantile_figures(unbanded, rows["outcome"].to_numpy(float), forecast.quantiles)
