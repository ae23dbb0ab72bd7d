"""Ridge autoregression, on the inputs and with the penalty that do best on the validation span."""

from functools import partial

import numpy as np
from sklearn.linear_model import Ridge

from trueband.forecasters.panel import Floats, Ints
from trueband.forecasters.walk import Examples, Predict, Schedule, walk_forward
from trueband.forecasters.windows import flatten

Options = Schedule
PENALTIES = np.logspace(-2, 5, 8)


def _levels(inputs: Floats) -> Floats:
    return inputs[:, :, 1]


def fit(examples: Examples, options: Options) -> Predict:
    """The spread is the validation error, the same for every row of a symbol."""
    windows, trials = examples.windows, []
    (inputs, target), (unseen, truth) = (
        (windows.inputs(rows), windows.target(rows))
        for rows in (examples.training, examples.validation)
    )
    # Moves and levels hold the same facts, but a penalty treats them differently.
    for view in (flatten, _levels):
        for penalty in PENALTIES:
            errors = Ridge(penalty).fit(view(inputs), target).predict(view(unseen)) - truth
            trials.append((np.mean(errors**2) ** 0.5, penalty, view))
    error, penalty, view = min(trials, key=lambda trial: trial[0])
    model = Ridge(penalty).fit(view(windows.inputs(examples.every)), windows.target(examples.every))

    def predict(rows: Ints) -> dict[str, np.ndarray]:
        prediction = model.predict(view(windows.inputs(rows)))
        return {"prediction": prediction, "scale": np.full(len(rows), max(error, 1e-3))}

    return predict


forecast = partial(walk_forward, fit)
