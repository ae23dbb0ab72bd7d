import pickle

import numpy as np
import pandas as pd
import pytest
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from tests.panels import simulate
from trueband import ConformalRegressor, EmbargoedSplit, InputError, RefusedError
from trueband.evaluation.folds import fold_of


def regression(rows, seed):
    random = np.random.default_rng(seed)
    features = random.uniform(1, 3, (rows, 2))
    return features, features @ [2, -1] + features[:, 0] * random.standard_t(4, rows)


@pytest.fixture(scope="module")
def panel():
    log = simulate(120, 12, sizes=np.geomspace(1, 10, 12)).log.dropna()
    log = log.sample(frac=1, random_state=0).set_index(["symbol", "time"])
    return log[["prediction"]], log["outcome"]


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.95])
@pytest.mark.parametrize("rows", [199, 1000])
def test_split_equals_mapie(coverage, rows):
    model, new = LinearRegression().fit(*regression(200, 0)), regression(50, 2)[0]
    peer = SplitConformalRegressor(model, coverage).conformalize(*regression(rows, 1))
    ours = ConformalRegressor(model, coverage=coverage, prefit=True).fit(*regression(rows, 1))
    np.testing.assert_array_equal(ours.predict_band(new), peer.predict_interval(new)[1][..., 0])
    np.testing.assert_array_equal(ours.predict(new), model.predict(new))


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.95])
@pytest.mark.parametrize("rows", [199, 1000])
def test_cqr_equals_mapie(coverage, rows):
    levels = (1 - coverage) / 2, (1 + coverage) / 2, 0.5
    models = [QuantileRegressor(quantile=q, alpha=0).fit(*regression(200, 0)) for q in levels]
    peer = ConformalizedQuantileRegressor(models, coverage, prefit=True)
    peer.conformalize(*regression(rows, 1))
    ours = ConformalRegressor(models[:2], coverage=coverage, prefit=True).fit(*regression(rows, 1))
    new = regression(50, 2)[0]
    theirs = peer.predict_interval(new, symmetric_correction=True)[1][..., 0]
    np.testing.assert_array_equal(ours.predict_band(new), theirs)


def test_a_model_that_memorises_is_calibrated_on_rows_it_never_saw():
    model = ConformalRegressor(KNeighborsRegressor(1), coverage=[0.8, 0.9])
    model = pickle.loads(pickle.dumps(clone(model).fit(*regression(4000, 0))))
    features, outcome = regression(4000, 1)
    for coverage in (0.8, 0.9):
        lower, upper = model.predict_band(features, coverage=coverage).T
        covered = (lower <= outcome) & (outcome <= upper)
        assert covered.mean() == pytest.approx(coverage, abs=0.03)


def test_symbols_in_the_index_get_their_own_scale(panel):
    model = ConformalRegressor(
        DummyRegressor(strategy="constant", constant=0), method="adaptive", horizon=5
    ).fit(*panel)
    features = panel[0]
    widths = pd.Series(np.ptp(model.predict_band(features), axis=1), features.index)
    by_symbol = widths.groupby("symbol").mean()
    assert by_symbol["S11"] > 4 * by_symbol["S00"]


def test_splits_are_disjoint_in_symbol_purged_and_embargoed(panel):
    keys = panel[0].index.to_frame(index=False)
    date = keys["time"].rank(method="dense")
    splits = list(EmbargoedSplit(horizon=5, embargo=7).split(panel[0]))
    tested = [set(keys["symbol"][test]) for _, test in splits]
    assert sorted(symbol for fold in tested for symbol in fold) == sorted(set(keys["symbol"]))
    for (train, test), symbols in zip(splits, tested, strict=True):
        assert symbols.isdisjoint(keys["symbol"][train])
        assert len({fold_of(symbol, 4) for symbol in symbols}) == 1
        assert date[test].min() - date[train].max() == 5 + 7 + 1


def test_one_series_is_split_by_time_alone():
    ((train, test),) = EmbargoedSplit(horizon=2, embargo=3, holdout=0.2).split(np.zeros((105, 1)))
    assert (train.tolist(), test.tolist()) == (list(range(80)), list(range(85, 105)))


def test_it_is_a_cv_for_scikit_learn(panel):
    features, outcome = panel
    groups, cv = features.index.to_frame(), EmbargoedSplit()
    from_index = cross_val_score(Ridge(), features, outcome, cv=cv)
    from_groups = cross_val_score(Ridge(), features.to_numpy(), outcome, groups=groups, cv=cv)
    assert len(from_index) == cv.get_n_splits(features) > 1
    np.testing.assert_allclose(from_index, from_groups)
    search = GridSearchCV(ConformalRegressor(Ridge()), {"estimator__alpha": [1e-9, 9]}, cv=cv)
    assert search.fit(features, outcome).best_estimator_.predict_band(features[:3]).shape == (3, 2)


def test_bad_input_is_named(panel):
    features, outcome = panel
    with pytest.raises(NotFittedError):
        ConformalRegressor(Ridge()).predict_band(features)
    with pytest.raises(InputError, match="pair"):
        ConformalRegressor([Ridge()] * 3).fit(features, outcome)
    with pytest.raises(InputError, match="share a symbol and a time"):
        next(EmbargoedSplit().split(pd.concat([features, features])))
    with pytest.raises(InputError, match="`groups` has 2 rows"):
        next(EmbargoedSplit().split(features, groups=["A", "B"]))
    with pytest.raises(RefusedError, match="purge and embargo"):
        next(EmbargoedSplit().split(np.zeros((12, 1))))
