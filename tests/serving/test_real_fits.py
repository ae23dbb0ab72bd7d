"""What the methods really fit, published and then served in every way."""

import jsonschema
import numpy as np
import pandas as pd
import pytest

import trueband
from tests.serving.parity import assert_close, assert_same_bands, by_sql
from tests.serving.test_format import SCHEMA
from trueband.registry.versions import Registry
from trueband.settings.recipe import METHODS

INPUTS = {
    "points": ["prediction"],
    "bands": ["lower", "upper"],
    "everything": ["prediction", "lower", "upper", "scale", "regime"],
}
RECIPES = [
    *((method, "bands" if method == "cqr" else "points", {}) for method in METHODS),
    *((method, "everything", {"tails": "separate"}) for method in METHODS),
    ("adaptive", "bands", {"top_share": 0.2}),
    ("split", "points", {"per": "symbol"}),
]


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    keys = [pd.bdate_range("2023-01-02", periods=300), list("ABCDEF")]
    rows = pd.MultiIndex.from_product(keys, names=["time", "symbol"]).to_frame(index=False)
    scale = np.tile(np.linspace(0.01, 0.03, 6), 300) * random.uniform(0.5, 1.5, len(rows))
    prediction = random.normal(0, 0.005, len(rows))
    return rows.assign(
        prediction=prediction,
        lower=prediction - scale,
        upper=prediction + 2 * scale,
        scale=scale,
        regime=random.choice(["calm", "wild"], len(rows)),
        outcome=prediction + scale * random.standard_t(4, len(rows)),
    )


@pytest.mark.parametrize(("method", "inputs", "options"), RECIPES, ids=str)
def test_the_reader_apply_http_and_sql_agree(log, folder, tmp_path, method, inputs, options):
    columns = ["symbol", *INPUTS[inputs]]
    fitted = trueband.fit(log[["time", "outcome", *columns]], method=method, **options)
    registry = Registry(folder)
    registry.publish(fitted.artifact, expected=registry.pointer())
    jsonschema.validate(registry.live().to_json(), SCHEMA)

    forecasts = log[columns].tail(30).replace({"symbol": {"F": "NEW"}})
    bands = assert_same_bands(folder, forecasts, tmp_path, quantiles=[0.02, 0.7])
    np.testing.assert_allclose(fitted.bands(forecasts)["band_upper"], bands["upper"], rtol=1e-14)
    # Left to itself, the export asks for every column that the bands depend on.
    np.testing.assert_allclose(by_sql(folder, forecasts, tmp_path)["band_upper"], bands["upper"])


@pytest.mark.parametrize("method", ["cqr", "regime", "aci"])
def test_served_quantiles_are_the_backtests(log, method):
    rows = log.drop(columns=["lower", "upper"]).assign(
        **{"q0.02": 3 * log["lower"], "q0.1": log["lower"], "q0.9": log["upper"]}
    )
    today, levels = rows["time"].max(), [0.001, 0.02, 0.4, 0.95]
    options = {"method": method, "horizon": 1, "floor": -0.2}
    replayed = trueband.backtest(rows, start=today, quantiles=levels, **options).tail(6)
    served = trueband.fit(rows, as_of=today, **options).bands(rows.tail(6), quantiles=levels)
    answers = ["band_lower", "band_upper", *(f"quantile_{level}" for level in levels)]
    assert replayed[answers].notna().all(axis=None)
    assert_close(served, replayed, answers, 1e-9)
