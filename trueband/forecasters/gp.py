"""A sparse variational Gaussian process (Hensman, Fusi and Lawrence 2013), on GPyTorch."""

from functools import partial
from typing import Annotated, Any

import gpytorch
import torch
from pydantic import Field
from torch import Tensor

from trueband.forecasters.training import Network, Training, predictor, trained
from trueband.forecasters.walk import Examples, Predict, walk_forward


class Options(Training):
    """`inducing` is the number of inducing points, whose places are learnt."""

    lags: Annotated[int, Field(ge=4, le=512)] = 16
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.03
    inducing: Annotated[int, Field(ge=2, le=2048)] = 64


class Process(gpytorch.models.ApproximateGP):  # type: ignore[misc]
    """A zero mean, so that far from all it has seen the process forecasts no change."""

    def __init__(self, inducing: Tensor) -> None:
        values = gpytorch.variational.CholeskyVariationalDistribution(len(inducing))
        super().__init__(gpytorch.variational.VariationalStrategy(self, inducing, values))
        features = inducing.shape[1]
        smooth = gpytorch.kernels.RBFKernel(ard_num_dims=features)
        smooth.lengthscale = features**0.5
        self.kernel = gpytorch.kernels.ScaleKernel(smooth)

    def forward(self, features: Tensor) -> Any:
        mean = features.new_zeros(features.shape[:-1])
        return gpytorch.distributions.MultivariateNormal(mean, self.kernel(features))


class Gp(Network):
    """The process and its Gaussian noise, trained on the variational bound."""

    def __init__(self, examples: Examples, options: Options) -> None:
        super().__init__()
        self.rows = len(examples.training)
        chosen = examples.training[torch.randperm(self.rows)[: options.inducing].numpy()]
        self.process = Process(_features(torch.as_tensor(examples.windows.inputs(chosen))))
        self.noise = gpytorch.likelihoods.GaussianLikelihood()
        self.double()  # Cholesky factors fail in single precision

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        latent = self.process(_features(inputs))
        return latent.mean, (latent.variance + self.noise.noise).sqrt()

    def loss(self, inputs: Tensor, target: Tensor) -> Tensor:
        if not self.training:
            return super().loss(inputs, target)
        bound = gpytorch.mlls.VariationalELBO(self.noise, self.process, self.rows)
        loss: Tensor = -bound(self.process(_features(inputs)), target)
        return loss


def _features(inputs: Tensor) -> Tensor:
    return torch.cat([inputs[:, :, 0], inputs[:, -1:, 1]], dim=1)


def fit(examples: Examples, options: Options) -> Predict:
    network = trained(lambda: Gp(examples, options), examples, options)
    return predictor(network, examples.windows, options.seed)


forecast = partial(walk_forward, fit)
