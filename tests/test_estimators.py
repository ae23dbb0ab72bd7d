import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn import config_context
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LassoCV, LinearRegression, QuantileRegressor, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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
    model = ConformalRegressor(KNeighborsRegressor(1), coverage=[0.8, 0.9], row_order=True)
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
    cv = EmbargoedSplit(horizon=2, embargo=3, holdout=0.2, row_order=True)
    ((train, test),) = cv.split(np.zeros((105, 1)))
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
        next(EmbargoedSplit(row_order=True).split(np.zeros((12, 1))))


@pytest.fixture(scope="module")
def shuffled():
    """Features with no labels, the outcome, each row's symbol and time, and the right splits."""
    log = simulate(70, 6).log.dropna().sample(frac=1, random_state=1).reset_index(drop=True)
    keys = log[["symbol", "time"]]
    features = pd.DataFrame(regression(len(log), 0)[0], columns=["a", "b"])
    splits = list(EmbargoedSplit().split(features, groups=keys))
    date = keys["time"].rank(method="dense")
    assert len(splits) > 1
    assert all(date[test].min() - date[train].max() == 5 + 10 + 1 for train, test in splits)
    return features, log["outcome"], keys, splits


def listed(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


SPELLINGS = {
    "dates": lambda time: time.dt.date,
    "periods": lambda time: time.dt.to_period("D"),
    "zoned": lambda time: time.dt.tz_localize("America/New_York"),
    "text": lambda time: time.dt.strftime("%Y-%m-%d"),
    "day first": lambda time: time.dt.strftime("%d/%m/%Y"),
    "milliseconds": lambda time: time.dt.as_unit("ms").astype("int64"),
    "digits": lambda time: time.dt.strftime("%Y%m%d").astype(int),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_in_any_spelling_give_the_same_splits(shuffled, spelling):
    features, _, keys, right = shuffled
    frame = features.assign(ticker=keys["symbol"], date=SPELLINGS[spelling](keys["time"]))
    for given in (frame, frame.set_index(["ticker", "date"])):
        assert listed(EmbargoedSplit().split(given)) == listed(right)


PLACES = {
    "polars": lambda x, k: (pl.from_pandas(x.assign(unique_id=k.symbol, ds=k.time.dt.date)), None),
    "polars groups": lambda x, k: (pl.from_pandas(x), pl.from_pandas(k)),
    "index as groups": lambda x, k: (x.to_numpy(), pd.MultiIndex.from_frame(k)),
    "dates as groups": lambda x, k: (x.assign(symbol=k.symbol), k.time.to_numpy()),
    "symbols as groups": lambda x, k: (x.set_axis(k.time.astype(str).array), k.symbol.tolist()),
    "step numbers": lambda x, k: (x, k.assign(time=k.time.rank(method="dense"))),
    "index and column": lambda x, k: (x.assign(date=k.time).set_axis(k.time.array), k.symbol),
    "misleading features": lambda x, k: (
        x.assign(time=x.a, month=3, day="Mon", asset=x.b, listed=k.time[0]).set_axis(
            pd.MultiIndex.from_frame(k, names=["Ticker", "week"])
        ),
        None,
    ),
}


@pytest.mark.parametrize("place", PLACES)
def test_symbols_and_times_are_found_wherever_they_are(shuffled, place):
    features, _, keys, right = shuffled
    given, groups = PLACES[place](features, keys)
    assert listed(EmbargoedSplit().split(given, groups=groups)) == listed(right)


def test_a_target_date_beyond_the_horizon_is_purged_too(shuffled):
    features, _, keys, _ = shuffled
    frame = features.join(keys).assign(target_date=keys["time"] + pd.Timedelta(days=21))
    for train, test in EmbargoedSplit(horizon=1, embargo=0).split(frame):
        assert frame["target_date"][train].max() < frame["time"][test].min()


def test_doubtful_times_are_refused_with_advice_that_works(shuffled):
    features, _, keys, right = shuffled
    time, later = keys["time"], keys["time"] + pd.Timedelta(days=7)
    frame = features.assign(symbol=keys["symbol"])
    for doubtful, message in [
        (frame.assign(date=later, forecast_date=time), "`date`, `forecast_date` could be the time"),
        (frame.assign(date=time).set_axis(later.array), "could be the time"),
        (features.assign(ticker="A", unique_id="B", date=time), "could be the symbol"),
        (frame.assign(day=time.dt.day_of_year), "found no time"),
        (frame.assign(date="01/02/2024"), "day first and month first.*to_datetime"),
        (frame.assign(date=time.mask(time.index == 7)), "first: position 7"),
        (features.assign(date=time), "share a symbol and a time"),
    ]:
        with pytest.raises(InputError, match=message) as refusal:
            next(EmbargoedSplit().split(doubtful))
        assert "--" not in str(refusal.value)
        assert listed(EmbargoedSplit().split(doubtful, groups=keys)) == listed(right)


WRAPPERS = {
    "LassoCV": lambda cv: (LassoCV(cv=cv, alphas=3), lambda it: it.mse_path_),
    "RFECV": lambda cv: (RFECV(Ridge(), cv=cv), lambda it: it.cv_results_["mean_test_score"]),
    "GridSearchCV": lambda cv: (
        GridSearchCV(Ridge(), {"alpha": [1]}, cv=cv),
        lambda it: it.best_score_,
    ),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_that_hides_the_times_is_refused_until_they_are_given(shuffled, wrapper):
    features, outcome, keys, right = shuffled
    model, result = WRAPPERS[wrapper](EmbargoedSplit())
    hidden = features if wrapper == "GridSearchCV" else features.set_axis(keys["time"])
    with pytest.raises(InputError, match=r"cv=list\(EmbargoedSplit"):
        model.fit(hidden, outcome)
    expected = result(WRAPPERS[wrapper](right)[0].fit(features, outcome))
    with config_context(enable_metadata_routing=True):
        routed = clone(model).fit(features, outcome, groups=keys)
    np.testing.assert_array_equal(result(routed), expected)
    if wrapper != "LassoCV":
        np.testing.assert_array_equal(result(model.fit(features, outcome, groups=keys)), expected)


def test_after_a_scaler_the_times_come_from_y_or_from_groups(shuffled):
    features, outcome, keys, _ = shuffled
    model = make_pipeline(StandardScaler(), ConformalRegressor(KNeighborsRegressor(), horizon=5))
    scaled = StandardScaler().fit_transform(features)
    expected = clone(model[-1]).fit(scaled, outcome, keys).predict_band(scaled)
    with pytest.raises(InputError, match="Give y as a pandas Series"):
        model.fit(features, outcome)
    labelled = outcome.set_axis(pd.MultiIndex.from_frame(keys))
    fitted = [
        clone(model).fit(features, labelled),
        clone(model).fit(features, outcome, conformalregressor__groups=keys),
    ]
    with config_context(enable_metadata_routing=True):
        fitted.append(clone(model).fit(features, outcome, groups=keys))
    for pipeline in fitted:
        np.testing.assert_array_equal(pipeline[-1].predict_band(scaled), expected)


def test_times_follow_the_rows_into_each_fold(panel):
    features, outcome = panel
    keys, plain = features.index.to_frame(), (features.to_numpy(), outcome.to_numpy())
    model = make_pipeline(StandardScaler(), ConformalRegressor(Ridge()))
    options = {"cv": EmbargoedSplit(2), "error_score": "raise"}
    from_y = cross_val_score(model, features.to_numpy(), outcome, **options)
    with config_context(enable_metadata_routing=True):
        routed = cross_val_score(model, *plain, params={"groups": keys}, **options)
    np.testing.assert_array_equal(routed, from_y)


def test_bands_that_depend_on_the_symbol_are_not_served_without_one(shuffled):
    features, outcome, keys, _ = shuffled
    model = ConformalRegressor(Ridge(), method="adaptive").fit(features, outcome, keys)
    with pytest.raises(InputError, match="depend on the symbol"):
        model.predict_band(features)
    assert np.isfinite(model.predict_band(features, keys["symbol"])).all()


def test_row_order_never_overrules_times_nor_guesses_them(shuffled):
    features, _, keys, right = shuffled
    cv = EmbargoedSplit(row_order=True)
    assert listed(cv.split(features, groups=keys)) == listed(right)
    with pytest.raises(InputError, match="differ in their number of rows"):
        next(cv.split(features[1:], groups=keys["symbol"][1:]))
    with pytest.raises(InputError, match="5d needs times"):
        next(EmbargoedSplit(horizon="5d", row_order=True).split(features))


def test_the_settings_survive_a_clone():
    cv, model = EmbargoedSplit(3, row_order=True), ConformalRegressor(Ridge(), row_order=True)
    settings = clone(GridSearchCV(model, {}, cv=cv)).get_params()
    assert settings["estimator__row_order"] and vars(settings["cv"]) == vars(cv)


def test_the_regressor_takes_its_embargo_from_the_options(shuffled):
    features, outcome, keys, _ = shuffled
    day = keys["time"].rank(method="dense")

    def last_trained(embargo):
        latest = DummyRegressor(strategy="quantile", quantile=1)
        model = ConformalRegressor(latest, holdout=0.01, options={"splits": {"embargo": embargo}})
        return model.fit(features, day + outcome, keys).predict(features[:1])[0]

    assert round(last_trained(3) - last_trained(20)) == 17


@pytest.mark.parametrize(
    "recipe",
    [
        {"method": "weighted"},
        {"method": "normalized"},
        {"method": "aci"},
        {"options": {"window": 50}},
    ],
)
def test_prefit_needs_times_if_the_recipe_reads_their_order(recipe):
    model = LinearRegression().fit(*regression(50, 0))
    with pytest.raises(InputError, match="found no time"):
        ConformalRegressor(model, prefit=True, **recipe).fit(*regression(200, 1))


def test_prefit_needs_none_otherwise(shuffled):
    features, outcome, keys, _ = shuffled
    fitted = LinearRegression().fit(features, outcome)
    model = ConformalRegressor(fitted, method="normalized", prefit=True)
    scale = features[["a"]].set_axis(["scale"], axis=1)
    timeless, repeated, timed = (
        model.fit(features, outcome, groups).predict_band(features, scale)
        for groups in (scale, scale.join(keys["time"]), scale.join(keys))
    )
    np.testing.assert_allclose(timeless, timed)
    np.testing.assert_allclose(repeated, timed)
