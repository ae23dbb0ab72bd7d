"""Change-point detection on the past, and a light GRU that is refitted on the current segment."""

import copy
from collections import deque
from functools import partial
from typing import Annotated

import numpy as np
import ruptures
from pydantic import Field
from torch import Tensor, nn

from trueband.forecasters.panel import Floats, Ints
from trueband.forecasters.training import (
    Network,
    Training,
    descend,
    positive,
    predictor,
    seeded,
    trained,
)
from trueband.forecasters.walk import Examples, Predict, split, walk_forward


class Options(Training):
    """Every `check_every` steps, the last `history` steps of each symbol are segmented."""

    hidden: Annotated[int, Field(ge=2, le=1024)] = 16
    check_every: Annotated[int, Field(ge=1)] = 25
    history: Annotated[int, Field(ge=50, le=5000)] = 400
    penalty: Annotated[float, Field(gt=0)] = 5


class Cpd(Network):
    """One small GRU. It learns from all the past first, since a new segment holds little."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.gru = nn.GRU(2, options.hidden, batch_first=True)
        self.decoder = nn.Linear(options.hidden, 2)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        mean, raw = self.decoder(self.gru(inputs)[0][:, -1]).unbind(-1)
        return mean, positive(raw)


def segment_start(steps: Floats, penalty: float) -> int:
    """Where the last segment begins. PELT with a Gaussian kernel sees any change of law."""
    shortest = 20
    if len(steps) < 2 * shortest:
        return 0
    search = ruptures.KernelCPD("rbf", min_size=shortest, params={"gamma": 0.5})
    return int([0, *search.fit_predict(steps, pen=penalty)][-2])


def fit(examples: Examples, options: Options) -> Predict:
    windows, age = examples.windows, examples.windows.panel.age
    general = trained(lambda: Cpd(options), examples, options)
    briefly = options.model_copy(
        update={"epochs": 10, "patience": 3, "learning_rate": options.learning_rate / 2}
    )

    def refitted(check: int) -> Predict:
        """The network for the segment that was current on row `check`."""
        oldest = check + 1 - min(options.history, age[check])
        start = oldest + segment_start(windows.steps[oldest : check + 1], options.penalty)
        rows = np.arange(start, check + 1 - windows.horizon)
        network = copy.deepcopy(general)
        if segment := split(windows, rows[age[rows] >= options.lags], options.validation):
            with seeded(options.seed):
                deque(descend(network, segment, briefly), maxlen=0)
        return predictor(network, windows, options.seed)

    def predict(rows: Ints) -> dict[str, np.ndarray]:
        checks, starts = np.unique(rows - age[rows] % options.check_every, return_index=True)
        parts = np.split(rows, starts[1:])
        made = [refitted(check)(part) for check, part in zip(checks, parts, strict=True)]
        return {column: np.concatenate([part[column] for part in made]) for column in made[0]}

    return predict


forecast = partial(walk_forward, fit)
