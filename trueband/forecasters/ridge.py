"""Ridge autoregression, with the penalty that does best on the validation span."""

from functools import partial

import numpy as np
from sklearn.linear_model import Ridge

from trueband.forecasters.panel import Ints
from trueband.forecasters.walk import Examples, Predict, Schedule, walk_forward
from trueband.forecasters.windows import flatten

Options = Schedule
PENALTIES = np.logspace(-2, 5, 8)


def fit(examples: Examples, options: Options) -> Predict:
    """The spread is the validation error, the same for every row of a symbol."""
    windows = examples.windows
    training, validation, every = (
        (flatten(windows.inputs(rows)), windows.target(rows))
        for rows in (examples.training, examples.validation, examples.every)
    )
    errors = [
        np.mean((Ridge(penalty).fit(*training).predict(validation[0]) - validation[1]) ** 2)
        for penalty in PENALTIES
    ]
    model = Ridge(PENALTIES[np.argmin(errors)]).fit(*every)
    scale = max(min(errors) ** 0.5, 1e-3)

    def predict(rows: Ints) -> dict[str, np.ndarray]:
        prediction = model.predict(flatten(windows.inputs(rows)))
        return {"prediction": prediction, "scale": np.full(len(rows), scale)}

    return predict


forecast = partial(walk_forward, fit)
