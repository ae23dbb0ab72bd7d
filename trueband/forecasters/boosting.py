"""Quantile boosting: one scikit-learn model each for the 10th, 50th and 90th percentile."""

from functools import partial

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from trueband.forecasters.panel import Ints
from trueband.forecasters.walk import Examples, Predict, Schedule, walk_forward
from trueband.forecasters.windows import flatten

Options = Schedule
_NORMAL_WIDTH = 2.563  # of an 80% band, in standard deviations


def fit(examples: Examples, options: Options) -> Predict:
    windows = examples.windows

    def features(rows: Ints) -> np.ndarray:
        inputs = windows.inputs(rows)
        # Trees cannot easily build the recent size of moves from the moves themselves.
        sizes = [np.abs(inputs[:, -lags:, 0]).mean(axis=1) for lags in (4, options.lags)]
        return np.column_stack([flatten(inputs), *sizes])

    training = features(examples.training), windows.target(examples.training)
    validation = features(examples.validation), windows.target(examples.validation)
    models = [
        HistGradientBoostingRegressor(
            loss="quantile",
            quantile=level,
            max_iter=300,
            max_leaf_nodes=12,
            max_bins=63,
            early_stopping=True,
            random_state=options.seed,
        ).fit(*training, X_val=validation[0], y_val=validation[1])
        for level in (0.1, 0.5, 0.9)
    ]

    def predict(rows: Ints) -> dict[str, np.ndarray]:
        inputs = features(rows)
        lower, median, upper = np.sort([model.predict(inputs) for model in models], axis=0)
        scale = np.maximum((upper - lower) / _NORMAL_WIDTH, 1e-3)
        return {"prediction": median, "lower": lower, "upper": upper, "scale": scale}

    return predict


forecast = partial(walk_forward, fit)
