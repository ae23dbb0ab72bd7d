from math import inf

import numpy as np
import pandas as pd
import pytest

import trueband
from trueband.artifact.grid import LEVELS, LOGITS, finish
from trueband.artifact.ops import SCALARS
from trueband.artifact.shortfall import shortfall
from trueband.conformal.array_ops import ARRAYS
from trueband.errors import InputError

SKEWED = np.sinh(np.array(LOGITS) / 3 + 0.4)


def by_quadrature(grid, level, limits):
    """Average the served quantiles over a fine grid of logits."""
    side, logit = (-1 if level < 0.5 else 1), np.log(level / (1 - level))
    edges = logit + side * np.linspace(0, 25, 200_001)
    middle = (edges[1:] + edges[:-1]) / 2
    slopes = np.diff(grid) / np.diff(LOGITS)
    values = np.interp(middle, LOGITS, grid) + slopes[0] * np.minimum(middle - LOGITS[0], 0)
    values += slopes[-1] * np.maximum(middle - LOGITS[-1], 0)
    weights = -np.diff(1 / (1 + np.exp(side * edges)))
    return np.average(finish(ARRAYS, values, *limits), weights=weights)


@pytest.mark.parametrize("level", [1e-5, 0.025, 0.3, 0.7, 0.975])
@pytest.mark.parametrize(
    ("size", "limits"),
    [
        (1, (-inf, inf, False)),
        (1, (-1.2, 3.0, False)),
        (0, (-inf, inf, True)),
        (0.7, (-inf, inf, True)),
        (6, (0.0, 30.0, True)),
        (500, (-inf, inf, True)),
    ],
)
def test_a_shortfall_is_the_mean_of_the_served_quantiles_beyond_it(level, size, limits):
    grid = size * SKEWED + 0.5
    found = shortfall(SCALARS, grid.tolist(), level, LEVELS, limits)
    assert found == pytest.approx(by_quadrature(grid, level, limits), rel=1e-5, abs=1e-4)
    assert shortfall(ARRAYS, list(grid[:, None]), level, LEVELS, limits) == pytest.approx([found])


@pytest.fixture(scope="module")
def log():
    days = pd.bdate_range("2020-01-01", periods=400)
    rows = pd.MultiIndex.from_product([days, list("ABCDEF")], names=["time", "symbol"])
    outcome = np.random.default_rng(0).normal(size=len(rows))
    return rows.to_frame(index=False).assign(prediction=0.0, outcome=outcome)


@pytest.mark.parametrize("method", ["adaptive", "split", "aci"])
def test_a_backtest_finds_the_shortfall_of_a_normal(log, method):
    frame = trueband.backtest(log, method=method, horizon=1, shortfall=[0.025, 0.9])
    last = frame.tail(600)
    assert last["shortfall_0.025"].mean() == pytest.approx(-2.338, rel=0.2)
    assert last["shortfall_0.9"].mean() == pytest.approx(1.755, rel=0.1)
    assert frame["shortfall_0.025"].isna().equals(frame["band_lower"].isna())


def test_a_backtest_flags_a_level_until_the_history_shows_it(log):
    frame = trueband.backtest(log, horizon=1, quantiles=0.005).dropna(subset="band_lower")
    assert frame["band_extrapolated"].iloc[[0, -1]].tolist() == [True, False]


def test_a_bad_level_is_refused_by_name(log):
    with pytest.raises(InputError, match="`shortfall` has 2"):
        trueband.backtest(log, horizon=1, shortfall=2.5)
