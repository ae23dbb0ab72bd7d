# ruff: noqa: N803, N806 (scikit-learn calls the features X)
"""For scikit-learn: a regressor with calibrated bands, and the pipeline's splits as `cv=`.

Both find each row's symbol and time in `groups`, else among the columns or index levels of X, else
in the index of y. The order of the rows counts as time only with `row_order=True`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import _num_samples, check_is_fitted

from trueband import api
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.quantile import TooFewError
from trueband.errors import InputError
from trueband.evaluation.splits import plan_splits
from trueband.horizon import duration
from trueband.inputs import keys
from trueband.inputs.read import read_forecasts
from trueband.inputs.repeats import find_repeats
from trueband.settings.policy import Policy
from trueband.warehouse.histories import model_history
from trueband.warehouse.known import known_in_memory

FIRST_ROW = np.datetime64("2000-01-01", "s")  # rows without a time are a second apart from here
_KEYS = "`keys` is a data frame with each row's `symbol` and `time`, in the order of X"
_ROW_ORDER = "If each row is one date, oldest first, set `row_order=True`."
_SPLITTER_ADVICE = (
    f"Index X by symbol and time, or pass `groups=keys`, where {_KEYS}. LassoCV, RFECV and the "
    "steps after a transformer see only an array: give those "
    "`cv=list(EmbargoedSplit(...).split(X, groups=keys))`."
)
_REGRESSOR_ADVICE = (
    "Give y as a pandas Series indexed by symbol and time, which also passes through a Pipeline or "
    f"a search. Or call `fit(X, y, groups=keys)`, where {_KEYS}; in a Pipeline without metadata "
    "routing, that is `STEP__groups=keys`."
)


# Like scikit-learn's own splitters it has no `get_params`: LassoCV would pass those to its solver.
class EmbargoedSplit(BaseCrossValidator):  # type: ignore[misc]
    """Tests each fold of symbols on the last dates, after training on the others' earlier ones.

    Training rows whose outcome, `horizon` on, is not known `embargo` dates before the first test
    date are dropped. With fewer symbols than `folds` there is one split, by time alone.
    `holdout` is the share of the dates that is tested, and `step` the length of a date. With
    `row_order`, rows that have no time are taken as one date each, oldest first.

    Examples:
        >>> days = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=12)[::-1]})
        >>> ((train, test),) = EmbargoedSplit(horizon=1, embargo=2).split(days)
        >>> train.tolist(), test.tolist()
        ([6, 7, 8, 9, 10, 11], [0, 1, 2])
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
        row_order: bool = False,
    ) -> None:
        self.folds, self.horizon, self.holdout = folds, horizon, holdout
        self.embargo, self.step, self.row_order = embargo, step, row_order

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Ints, Ints]]:
        """The positions of each split's training rows and test rows."""
        offered = keys.offers(X, y, groups, _num_samples(X))
        log, timing = _timed(offered, _num_samples(X), self, _SPLITTER_ADVICE)
        splits = {"folds": self.folds, "holdout": self.holdout, "embargo": self.embargo}
        yield from _splits(log, horizon=self.horizon, splits=splits, **{"step": self.step} | timing)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """At most `folds`: a fold that no symbol hashes to is skipped."""
        return self.folds if X is None else sum(1 for _ in self.split(X, y, groups))


class ConformalRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Calibrates bands around a regressor, or around a (lower, upper) pair of quantile regressors.

    `fit` trains on the earlier dates and calibrates on the last `holdout` of them, with a purge and
    an embargo between. With `prefit`, it only calibrates, on every row. `method` is split for one
    regressor and cqr for a pair, unless given. `options` are those of `trueband.fit`.
    With `row_order`, rows that have no time are taken as one date each, oldest first.

    Examples:
        >>> from sklearn.dummy import DummyRegressor
        >>> zero = DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])
        >>> model = ConformalRegressor(zero, coverage=0.9, prefit=True)
        >>> model = model.fit([[0]] * 19, range(1, 20))
        >>> model.predict_band([[0]]).tolist()
        [[-18.0, 18.0]]
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012 (scikit-learn's convention)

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
        row_order: bool = False,
    ) -> None:
        self.estimator, self.coverage, self.method = estimator, coverage, method
        self.horizon, self.holdout, self.prefit, self.options = horizon, holdout, prefit, options
        self.row_order = row_order

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Sets `estimators_`, and `calibration_`, which is what `trueband.fit` returns."""
        pair = isinstance(self.estimator, list | tuple)
        models = list(self.estimator) if pair else [self.estimator]
        if pair and len(models) != 2:
            raise InputError("`estimator` must be one regressor, or a (lower, upper) pair.")
        method, options = self.method or ("cqr" if pair else "split"), self.options or {}
        offered = keys.offers(X, y, groups, _num_samples(X))
        X, y = indexable(X, np.asarray(y, np.float64))
        try:
            log, timing = _timed(offered, len(y), self, _REGRESSOR_ADVICE)
        except InputError:
            log = _labelled(offered, len(y))
            if not self.prefit or _uses_order(method, options, log):
                raise
            log, timing = _numbered(log), {"step": "1s"}
        if not self.prefit:
            splits = {"holdout": self.holdout, **options.get("splits", {})}
            step = {"step": options.get("step", "1d")} | timing
            folds = _splits(log, horizon=self.horizon, splits=splits, **step)
            # The model may learn from every symbol, so the folds are joined again.
            train, held = (np.unique(np.concatenate(rows)) for rows in zip(*folds, strict=True))
            models = [clone(model).fit(_safe_indexing(X, train), y[train]) for model in models]
            X, y, log = _safe_indexing(X, held), y[held], log.iloc[held]
        self.estimators_ = models
        self._symbols = list(log["symbol"].unique()) if "symbol" in log else []
        self.calibration_ = api.fit(
            log.assign(outcome=y, **self._forecasts(X)),
            method=method,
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
        length = _num_samples(X)
        rows = _labelled(keys.offers(X, None, groups, length), length).assign(**self._forecasts(X))
        if self._symbols and "symbol" not in rows and length:
            # An array cannot flag a fallback, so see whether a symbol would change the first band.
            each = rows.iloc[[0] * len(self._symbols)].assign(symbol=self._symbols)
            if np.ptp(self._bands(each, coverage), axis=0).any():
                raise InputError(
                    "These bands depend on the symbol, and X has none. Pass each row's symbol as "
                    "`predict_band(X, groups=symbols)`."
                )
        return self._bands(rows, coverage)

    def _bands(self, rows: pd.DataFrame, coverage: float | None) -> Floats:
        return self.calibration_.bands(rows, coverage)[["band_lower", "band_upper"]].to_numpy()

    def _forecasts(self, X: Any) -> dict[str, Floats]:
        check_is_fitted(self, "estimators_")
        names = ["prediction"] if len(self.estimators_) == 1 else ["lower", "upper"]
        return {
            name: np.asarray(model.predict(X), np.float64).ravel()
            for name, model in zip(names, self.estimators_, strict=True)
        }


def _splits(log: pd.DataFrame, **options: Any) -> list[tuple[Ints, Ints]]:
    """The pipeline's splits of a log of symbols and times, as positions in it."""
    policy = Policy.from_options(
        method="split", coverage=0.5, window=max(len(log), 2), gate={"min_dates": 2}, **options
    )
    # These outcomes are placeholders, so they go around the screening of real ones.
    rows = read_forecasts(log.assign(prediction=0.0, outcome=0.0), horizon=policy.horizon).rows
    ((_, known),) = known_in_memory(rows, None, policy.target)
    model, (horizon,) = model_history(known, policy), known.horizons
    position = known.rows["row"].to_numpy()[model.streams[horizon].position]
    plan = plan_splits(model, policy, None)[horizon]
    if isinstance(plan, TooFewError):
        raise plan
    assert plan  # with `min_dates` set, a stream that is ready can be split
    return [(np.sort(position[it.calibration]), np.sort(position[it.holdout])) for it in plan.folds]


def _timed(
    offered: list[keys.Offer], length: int, owner: EmbargoedSplit | ConformalRegressor, advice: str
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The rows' labels with a time for each, and the `step` of a time that is a row number."""
    log = _labelled(offered, length)
    try:
        times = keys.find_times(offered)
    except InputError as error:
        raise InputError(f"{error} Name the right one `time`, in X or in `groups`.") from None
    if "time" in times:
        return _parsed(log.assign(**times), advice), {}
    if not owner.row_order:
        raise InputError(
            f"{type(owner).__name__} found no time for the rows. {advice} {_ROW_ORDER}"
        )
    if duration(owner.horizon):
        raise InputError(f"A horizon of {owner.horizon} needs times, not `row_order`. {advice}")
    if "symbol" in log and log.groupby("symbol").size().nunique() > 1:
        raise InputError(
            f"The symbols differ in their number of rows, so `row_order` cannot date them. {advice}"
        )
    return _numbered(log), {"step": "1s"}


def _labelled(offered: list[keys.Offer], length: int) -> pd.DataFrame:
    """Each row's symbol, regime and scale, where they are given."""
    try:
        return pd.DataFrame(keys.find_labels(offered), index=pd.RangeIndex(length))
    except InputError as error:
        raise InputError(f"{error} Name the right one `symbol`, in X or in `groups`.") from None


def _parsed(log: pd.DataFrame, advice: str) -> pd.DataFrame:
    """The log with its times as the reader takes them, if every row has a time of its own."""
    try:
        table = read_forecasts(log.assign(prediction=0.0))
    except InputError as error:
        raise InputError(
            f"{keys.without_advice(error)} Convert the times with `pandas.to_datetime`."
        ) from None
    if len(table.rows) < len(log):
        first = int(np.setdiff1d(np.arange(len(log)), table.rows["line"] - 1)[0])
        cells = ", ".join(f"{name} {cell}" for name, cell in log.iloc[first].items())
        raise InputError(
            f"The symbol or time of {len(log) - len(table.rows):,} of the rows is missing or "
            f"cannot be read (first: position {first}, {cells}). Correct or remove them."
        )
    if len(repeats := find_repeats(table.rows[["symbol", "time"]]).repeated):
        raise InputError(
            f"Some rows share a symbol and a time (first: position {repeats.index[0]}). Give each "
            f"row its own. {advice}"
        )
    parsed = log.columns.intersection(["symbol", *keys.TIMES])
    return log.assign(**{name: table.rows[name].array for name in parsed})


def _numbered(log: pd.DataFrame) -> pd.DataFrame:
    """The log with each symbol's rows a second apart, in their order."""
    order = log.groupby("symbol", dropna=False).cumcount() if "symbol" in log else log.index
    return log.assign(time=FIRST_ROW + order.to_numpy())


def _uses_order(method: str, options: Mapping[str, Any], log: pd.DataFrame) -> bool:
    """Whether a recipe's bands depend on which rows came first."""
    settings = {
        name: it
        for name, it in options.items()
        if name not in ("as_of", "prices", "actuals", "columns")
    }
    recipe = Policy.from_options(method=method, **settings).recipe
    timed = recipe.window or options.keys() & {"as_of", "prices", "actuals"}
    return bool(timed) or recipe.build().uses_order(log.columns)
