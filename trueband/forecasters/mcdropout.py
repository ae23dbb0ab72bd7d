"""Monte Carlo dropout (Gal and Ghahramani 2016): a GRU that is sampled with dropout left on."""

from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from trueband.forecasters.panel import Ints
from trueband.forecasters.training import Network, Training, positive, predictor, trained
from trueband.forecasters.walk import Examples, Predict, walk_forward
from trueband.forecasters.windows import Windows


class Options(Training):
    """`samples` is the number of passes that a forecast averages."""

    dropout: Annotated[float, Field(gt=0, lt=1)] = 0.1
    samples: Annotated[int, Field(ge=2, le=1000)] = 30


class McDropout(Network):
    """Dropout on what enters the GRU and on what leaves it, with one mask for all steps."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.keep, self.samples = 1 - options.dropout, options.samples
        self.encoder = nn.Linear(2, options.hidden)
        self.gru = nn.GRU(options.hidden, options.hidden, batch_first=True)
        self.decoder = nn.Linear(options.hidden, 2)

    def drop(self, values: Tensor) -> Tensor:
        # Outside training a pass is one draw of the weights, which all rows share.
        shape = (len(values) if self.training else 1, 1, values.shape[-1])
        return values * values.new_empty(shape).bernoulli_(self.keep) / self.keep

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        states, _ = self.gru(self.drop(self.encoder(inputs)))
        mean, raw = self.decoder(self.drop(states[:, -1:]))[:, 0].unbind(-1)
        return mean, positive(raw)

    def forecast(self, windows: Windows, rows: Ints) -> dict[str, Tensor]:
        """The variance is the passes' disagreement plus the noise that they expect."""
        inputs = self.tensor(windows.inputs(rows))
        means, scales = torch.stack([torch.stack(self(inputs)) for _ in range(self.samples)], 1)
        return {"prediction": means.mean(0), "scale": (means.var(0) + (scales**2).mean(0)).sqrt()}


def fit(examples: Examples, options: Options) -> Predict:
    network = trained(lambda: McDropout(options), examples, options)
    return predictor(network, examples.windows, options.seed)


forecast = partial(walk_forward, fit)
