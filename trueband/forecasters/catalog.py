"""The built-in forecasters, behind one function that writes an out-of-sample log.

A model is a module with:

- `Options`, a settings section;
- `forecast(panel, horizon, first, options)`, a frame of log columns indexed by the panel's
  rows, for the dates from position `first` on that have enough history;
- `lookback(options)`, the dates of history that a forecast needs, unless it needs them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from trueband.errors import InputError
from trueband.horizon import duration, horizon_name

if TYPE_CHECKING:
    import pandas as pd

# name -> its module in trueband.forecasters
MODELS = {
    "cohort": "cohort",
    "last": "last",
    "ridge": "ridge",
    "boosting": "boosting",
    "ds3m": "ds3m",
    "s4": "s4",
    "cpd": "cpd",
    "mcdropout": "mcdropout",
    "gp": "gp",
    "signal": "signal",
}
_DEEP_EXTRA = ("torch", "gpytorch", "ruptures", "safetensors")


def forecast(
    model: str,
    data: pd.DataFrame,
    *,
    horizons: Sequence[int | str],
    since: pd.Timestamp | None = None,
    options: dict[str, Any] | None = None,
) -> pd.DataFrame:
    """Forecast every row of `data` from `since` on, from what was known at its own time.

    `data` has `time`, `symbol` and either `price` (the target is the forward simple return) or
    `value` (the target is the value `horizon` steps on). A row with too little history gets no
    forecast, so the log may be empty. `outcome` is empty where it is not known yet.
    """
    import pandas as pd

    from trueband.forecasters.panel import Panel

    module, settings = _configure(model, options)
    steps = _steps(horizons)
    panel = Panel.of(data)
    if not len(panel.dates):
        raise InputError("There is nothing to forecast: no row has a price or a value.")
    first = 0 if since is None else int((panel.dates < since).sum())
    logs = []
    for horizon in steps:
        made = module.forecast(panel, horizon, first, settings)
        rows = made.index.to_numpy(int)
        keys = {
            "model": model,
            "horizon": str(horizon),
            "symbol": panel.symbols[panel.symbol[rows]],
            "time": panel.dates[panel.date[rows]],
        }
        log = pd.DataFrame(keys, index=rows).join(made)
        log["outcome"] = panel.outcome(horizon)[rows]
        logs.append(log.sort_index().sort_values("time", kind="stable"))
    return pd.concat(logs, ignore_index=True)


def lookback(model: str, options: dict[str, Any] | None = None) -> int | None:
    """How many dates before `since` can affect a forecast. None: the whole history."""
    module, settings = _configure(model, options)
    return int(module.lookback(settings)) if hasattr(module, "lookback") else None


def load(model: str) -> ModuleType:
    """The module of `model`, or an error that says how to get it."""
    if model not in MODELS:
        raise InputError(
            f"{model!r} is not a forecaster. Choose from {', '.join(MODELS)}, "
            "or name one of the signals in docs/signals.md, such as MR_20."
        )
    try:
        return import_module(f"trueband.forecasters.{MODELS[model]}")
    except ModuleNotFoundError as error:
        if error.name not in _DEEP_EXTRA:
            raise
        raise InputError(
            f"The forecaster {model} needs {error.name}, which is in the `deep` extra. "
            'Install it with `pip install ".[deep]"` in the trueband folder.'
        ) from None


def _configure(model: str, options: dict[str, Any] | None) -> tuple[ModuleType, Any]:
    from trueband.forecasters.signal_formulas import SIGNALS

    if model in SIGNALS:  # short for the model `signal` with that name
        model, options = "signal", {**(options or {}), "name": model}
    module = load(model)
    return module, module.Options.parse(options or {}, f"Options of {model}")


def _steps(horizons: Sequence[int | str]) -> list[int]:
    if not horizons or any(duration(horizon) for horizon in horizons):
        raise InputError(
            "A built-in forecaster needs horizons that count steps, such as 5, "
            f"and was given {', '.join(map(str, horizons)) or 'none'}."
        )
    return sorted({int(horizon_name(horizon)) for horizon in horizons})
