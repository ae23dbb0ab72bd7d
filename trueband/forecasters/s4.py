"""S4D (Gu, Gupta, Goel and Ré 2022): diagonal state-space layers applied as convolutions."""

import math
from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from trueband.forecasters.training import Network, Training, positive, predictor, trained
from trueband.forecasters.walk import Examples, Predict, walk_forward


class Options(Training):
    """`modes` is the number of complex states in each channel of a block."""

    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.002
    blocks: Annotated[int, Field(ge=1, le=16)] = 2
    modes: Annotated[int, Field(ge=1, le=256)] = 8


class StateSpace(nn.Module):  # type: ignore[misc, unused-ignore]
    """For each channel, x' = A x + u and y = 2 Re(C x) + D u, with A diagonal and complex."""

    def __init__(self, channels: int, modes: int) -> None:
        super().__init__()
        # The S4D-Lin start: A_n = -1/2 + i pi n. The decay is a log, so it stays stable.
        self.log_decay = nn.Parameter(torch.full((channels, modes), math.log(0.5)))
        self.frequency = nn.Parameter(math.pi * torch.arange(modes).repeat(channels, 1))
        self.log_step = nn.Parameter(torch.empty(channels, 1).uniform_(math.log(0.01), 0))
        self.readout = nn.Parameter(torch.randn(channels, modes, 2) * 0.5**0.5)
        self.direct = nn.Parameter(torch.randn(channels, 1))

    def kernel(self, length: int) -> Tensor:
        """Under a zero-order hold, K_l = 2 Re sum_n C_n (exp(dt A_n) - 1) / A_n exp(l dt A_n)."""
        poles = torch.complex(-self.log_decay.exp(), self.frequency)
        stepped = poles * self.log_step.exp()
        weights = torch.view_as_complex(self.readout) * (stepped.exp() - 1) / poles
        powers = (stepped[..., None] * torch.arange(length, device=poles.device)).exp()
        return 2 * torch.einsum("cn,cnl->cl", weights, powers).real

    def forward(self, signal: Tensor) -> Tensor:
        """Batch x channels x steps. Padding to twice the length keeps the convolution causal."""
        length = signal.shape[-1]
        spectrum = torch.fft.rfft(signal, 2 * length) * torch.fft.rfft(
            self.kernel(length), 2 * length
        )
        output: Tensor = torch.fft.irfft(spectrum, 2 * length)[..., :length] + self.direct * signal
        return output


class S4(Network):
    """An encoder, residual blocks of a state space and a gated mix of channels, and a decoder."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        width, blocks = options.hidden, range(options.blocks)
        self.encoder = nn.Linear(2, width)
        self.spaces = nn.ModuleList(StateSpace(width, options.modes) for _ in blocks)
        self.mixers = nn.ModuleList(
            nn.Sequential(nn.GELU(), nn.Linear(width, 2 * width), nn.GLU()) for _ in blocks
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in blocks)
        self.decoder = nn.Linear(width, 2)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        state = self.encoder(inputs)
        for space, mixer, norm in zip(self.spaces, self.mixers, self.norms, strict=True):
            state = norm(state + mixer(space(state.mT).mT))
        mean, raw = self.decoder(state[:, -1]).unbind(-1)
        return mean, positive(raw)


def fit(examples: Examples, options: Options) -> Predict:
    return predictor(
        trained(lambda: S4(options), examples, options), examples.windows, options.seed
    )


forecast = partial(walk_forward, fit)
