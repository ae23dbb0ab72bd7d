"""trueband keeps forecast bands true.

Names are imported when first used, so that `load` and `band` need the standard library alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trueband.memory import within_memory

if TYPE_CHECKING:
    from trueband.api import backtest, fit
    from trueband.conformal.base import Method
    from trueband.conformal.quantile import TooFewError, conformal_quantile, group_quantiles
    from trueband.errors import InputError, RefusedError, StoreError, TruebandError
    from trueband.estimators import ConformalRegressor, EmbargoedSplit
    from trueband.evaluating import evaluate, exceptions, tail_tests
    from trueband.operations.project import Project
    from trueband.serving.answers import Band, Distribution, PathBands
    from trueband.serving.calibration import Calibration
    from trueband.serving.reader import load

__all__ = [
    "Band",
    "Calibration",
    "ConformalRegressor",
    "Distribution",
    "EmbargoedSplit",
    "InputError",
    "Method",
    "PathBands",
    "Project",
    "RefusedError",
    "StoreError",
    "TooFewError",
    "TruebandError",
    "backtest",
    "conformal_quantile",
    "evaluate",
    "exceptions",
    "fit",
    "group_quantiles",
    "load",
    "tail_tests",
]

_HOMES = {
    "api": ("backtest", "fit"),
    "conformal.base": ("Method",),
    "conformal.quantile": ("TooFewError", "conformal_quantile", "group_quantiles"),
    "errors": ("InputError", "RefusedError", "StoreError", "TruebandError"),
    "estimators": ("ConformalRegressor", "EmbargoedSplit"),
    "operations.project": ("Project",),
    "evaluating": ("evaluate", "exceptions", "tail_tests"),
    "serving.answers": ("Band", "Distribution", "PathBands"),
    "serving.calibration": ("Calibration",),
    "serving.reader": ("load",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            with within_memory():
                home = import_module(f"trueband.{module}")
            return globals().setdefault(name, getattr(home, name))
    raise AttributeError(f"module 'trueband' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
