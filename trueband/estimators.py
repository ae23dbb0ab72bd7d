# ruff: noqa: N803, N806 (scikit-learn calls the features X)
"""For scikit-learn: a regressor with calibrated bands, and the pipeline's splits as `cv=`.

Both find each row's `symbol` and `time` in `groups`, or else among the columns or index levels of
X. Without a time, the rows are taken to be in time order.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import _num_samples, check_is_fitted

from trueband import api
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.fitting import Fitter
from trueband.errors import InputError
from trueband.evaluation.splits import plan_splits
from trueband.settings.policy import Policy

FIRST_ROW = np.datetime64("2000-01-01", "s")  # rows without a time are a second apart from here


class EmbargoedSplit(BaseCrossValidator):  # type: ignore[misc]
    """Tests each fold of symbols on the last dates, after training on the others' earlier ones.

    Training rows whose outcome, `horizon` on, is not known `embargo` dates before the first test
    date are dropped. With fewer symbols than `folds` there is one split, by time alone.
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012 (scikit-learn's convention)

    def __init__(
        self,
        folds: int = 4,
        *,
        horizon: int | str = 5,
        holdout: float = 0.3,
        embargo: int | None = None,
        step: str = "1d",
    ) -> None:
        self.folds, self.horizon, self.holdout = folds, horizon, holdout
        self.embargo, self.step = embargo, step

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """The positions of each split's training rows and test rows."""
        log, timing = _log(X, groups, self.step)
        policy = Policy.from_options(
            method="split",
            coverage=0.5,
            window=max(len(log), 2),
            horizon=self.horizon,
            splits={"folds": self.folds, "holdout": self.holdout, "embargo": self.embargo},
            gate={"min_dates": 2},
            **timing,
        )
        inputs = api.Inputs.read(log.assign(prediction=0.0, outcome=0.0), None, policy)
        ((history, position),) = inputs.streams.values()
        if len(position) < len(log):
            raise InputError("Some rows share a symbol and a time. Give each row its own.")
        plan = plan_splits(Fitter(history, policy.recipe), len(history.steps) - 1, policy)
        for fold in plan.folds:
            yield np.sort(position[fold.calibration]), np.sort(position[fold.holdout])

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """At most `folds`: a fold that no symbol hashes to is skipped."""
        return self.folds if X is None else sum(1 for _ in self.split(X, y, groups))


class ConformalRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Calibrates bands around a regressor, or around a (lower, upper) pair of quantile regressors.

    `fit` trains on the earlier dates and calibrates on the last `holdout` of them, with a purge and
    an embargo between. With `prefit`, it only calibrates, on every row. `method` is split for one
    regressor and cqr for a pair, unless given. `options` are those of `trueband.fit`.

    >>> from sklearn.dummy import DummyRegressor
    >>> zero = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
    >>> model = ConformalRegressor(zero, coverage=0.9, prefit=True).fit([[0]] * 19, range(1, 20))
    >>> model.predict_band([[0]]).tolist()
    [[-18.0, 18.0]]
    """

    def __init__(
        self,
        estimator: Any,
        *,
        coverage: float | Sequence[float] = 0.8,
        method: str | None = None,
        horizon: int | str = 1,
        holdout: float = 0.3,
        prefit: bool = False,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.estimator, self.coverage, self.method = estimator, coverage, method
        self.horizon, self.holdout, self.prefit, self.options = horizon, holdout, prefit, options

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Sets `estimators_`, and `calibration_`, which is what `trueband.fit` returns."""
        pair = isinstance(self.estimator, list | tuple)
        models = list(self.estimator) if pair else [self.estimator]
        if pair and len(models) != 2:
            raise InputError("`estimator` must be one regressor, or a (lower, upper) pair.")
        X, y = indexable(X, np.asarray(y, np.float64))
        options = self.options or {}
        log, timing = _log(X, groups, options.get("step", "1d"))
        if not self.prefit:
            cv = EmbargoedSplit(horizon=self.horizon, holdout=self.holdout, **timing)
            # The model may learn from every symbol, so the folds are joined again.
            train, held = (
                np.unique(np.concatenate(rows)) for rows in zip(*cv.split(X, y, log), strict=True)
            )
            models = [clone(model).fit(_safe_indexing(X, train), y[train]) for model in models]
            X, y, log = _safe_indexing(X, held), y[held], log.iloc[held]
        self.estimators_ = models
        self.calibration_ = api.fit(
            log.assign(outcome=y, **self._forecasts(X)),
            method=self.method or ("cqr" if pair else "split"),
            coverage=self.coverage,
            horizon=self.horizon,
            **{"window": max(len(log), 2), **options, **timing},
        )
        return self

    def predict(self, X: Any) -> Floats:
        """The regressor's prediction, or the middle of the pair's."""
        middle: Floats = np.mean(list(self._forecasts(X).values()), axis=0)
        return middle

    def predict_band(self, X: Any, groups: Any = None, coverage: float | None = None) -> Floats:
        """Rows by (lower, upper), at the first calibrated coverage unless another is named."""
        rows = _keys(X, groups).drop(columns=["time", "outcome_time"], errors="ignore")
        rows = rows.assign(**self._forecasts(X))
        return self.calibration_.bands(rows, coverage)[["band_lower", "band_upper"]].to_numpy()

    def _forecasts(self, X: Any) -> dict[str, Floats]:
        check_is_fitted(self, "estimators_")
        names = ["prediction"] if len(self.estimators_) == 1 else ["lower", "upper"]
        return {
            name: np.asarray(model.predict(X), np.float64).ravel()
            for name, model in zip(names, self.estimators_, strict=True)
        }


def _log(X: Any, groups: Any, step: str) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The rows' keys with a time for each, and the setting that says how long a date is."""
    keys = _keys(X, groups)
    if "time" in keys:
        return keys, {"step": step}
    order = keys.groupby("symbol").cumcount() if "symbol" in keys else keys.index
    return keys.assign(time=FIRST_ROW + order.to_numpy()), {"step": "1s"}


def _keys(X: Any, groups: Any) -> pd.DataFrame:
    """What is known of each row beside its features. An array of `groups` holds the symbols."""
    keys = pd.DataFrame(index=pd.RangeIndex(_num_samples(X)))
    if isinstance(X, pd.DataFrame):
        found: list[Any] = [X.index.get_level_values(level) for level in range(X.index.nlevels)]
        found += [X[name] for name in X.columns.intersection(["symbol", "time"])]
        for values in found:
            if values.name == "symbol":
                keys["symbol"] = values.array
            elif pd.api.types.is_datetime64_any_dtype(values):
                keys["time"] = values.array
    if groups is None:
        return keys
    given = groups if isinstance(groups, pd.DataFrame) else pd.DataFrame({"symbol": list(groups)})
    if len(given) != len(keys):
        raise InputError(f"`groups` has {len(given):,} rows and X has {len(keys):,}.")
    names = given.columns.intersection(["symbol", "time", "outcome_time", "regime", "scale"])
    if names.empty:
        raise InputError("`groups` must have a column named symbol or time.")
    return keys.assign(**{name: given[name].array for name in names})
