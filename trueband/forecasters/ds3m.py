"""The deep switching state space model (Xu, Peng and Chen, arXiv 2106.02329).

    h_t = GRU(h_{t-1}, step_{t-1})          a summary of the history
    d_t ~ Gamma[d_{t-1}]                    the regime, a Markov chain
    z_t ~ Normal(f_{d_t}(z_{t-1}, h_t))     the state, by the regime's transition network
    y_t ~ Normal(g_{d_t}(z_t, h_t))         the move, by the regime's emission network

A backward GRU over (y_t, h_t) gives A_t, and states are drawn from q(z_t | z_{t-1}, A_t). The
paper also learns a network for q(d). Here the forward algorithm sums the regimes out exactly
for the drawn states, which is the best q(d) there is, and it yields the filtered regime too.
"""

from functools import partial
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from trueband.forecasters.panel import Ints
from trueband.forecasters.training import Network, Training, positive, predictor, trained
from trueband.forecasters.walk import Examples, Predict, walk_forward
from trueband.forecasters.windows import Windows


class Options(Training):
    """`states` is the size of z, and `samples` the number of paths that a forecast averages."""

    regimes: Annotated[int, Field(ge=2, le=8)] = 2
    states: Annotated[int, Field(ge=1, le=64)] = 2
    samples: Annotated[int, Field(ge=2, le=1000)] = 32


class PerRegime(nn.Module):  # type: ignore[misc, unused-ignore]
    """One network a regime, from (z, h) to a Gaussian's mean and spread: ... x regimes x size."""

    def __init__(self, options: Options, size: int, spreads: Tensor) -> None:
        super().__init__()
        inputs, hidden = options.states + options.hidden, options.hidden
        self.networks = nn.ModuleList(
            nn.Sequential(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, 2 * size))
            for _ in spreads
        )
        self.spreads = nn.Parameter(spreads[:, None].repeat(1, size))

    def forward(self, state: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
        joined = torch.cat([state, history], -1)
        mean, raw = torch.stack([network(joined) for network in self.networks], -2).chunk(2, -1)
        return mean, positive(self.spreads + raw)


class Ds3m(Network):
    """The generative model and its inference network."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options, hidden, regimes = options, options.hidden, options.regimes
        self.summary = nn.GRU(2, hidden, batch_first=True)
        # Regimes start persistent and unlike in spread. From equal ones they seldom part.
        self.switching = nn.Parameter(4 * torch.eye(regimes))
        self.transition = PerRegime(options, options.states, torch.zeros(regimes))
        self.emission = PerRegime(options, 1, torch.linspace(-1.2, 0.8, regimes))
        self.hindsight = nn.GRU(1 + hidden, hidden, batch_first=True)
        self.posterior = nn.Linear(hidden, 2 * options.states)
        self.posterior_memory = nn.Linear(options.states, 2 * options.states, bias=False)

    def read(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A window's moves y, their h and A, and the h of the step that follows the window."""
        # The first quarter only warms up the summary.
        skipped = inputs.shape[1] // 4
        history = self.summary(inputs)[0][:, skipped - 1 :]
        moves = inputs[:, skipped:, :1]
        later = self.hindsight(torch.cat([moves, history[:, :-1]], -1).flip(1))[0].flip(1)
        return moves, history[:, :-1], self.posterior(later), history[:, -1]

    def infer(self, moves: Tensor, history: Tensor, later: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Draw a path of states: its bound, the filtered regime and the state at the end."""
        noise = self.noise(moves, moves.shape[1], self.options.states)
        path, spreads = [moves.new_zeros(len(moves), self.options.states)], []
        for evidence, shock in zip(later.unbind(1), noise.unbind(1), strict=True):
            mean, raw = (evidence + self.posterior_memory(path[-1].tanh())).chunk(2, -1)
            spreads.append(positive(raw))
            path.append(mean + spreads[-1] * shock)
        states = torch.stack(path, 1)
        before, now = states[:, :-1], states[:, 1:]
        joint = _log_density(now[:, :, None], *self.transition(before, history))
        joint = joint + _log_density(moves[:, :, None], *self.emission(now, history))
        proposal = _log_density(noise * torch.stack(spreads, 1), 0, torch.stack(spreads, 1)).sum(1)
        evidence, regime = forward_algorithm(joint, self.switching.log_softmax(1))
        return evidence - proposal, regime, path[-1]

    def noise(self, like: Tensor, *shape: int) -> Tensor:
        """Outside training all rows share their draws, so no row's forecast depends on another."""
        return like.new_empty(len(like) if self.training else 1, *shape).normal_()

    def loss(self, inputs: Tensor, target: Tensor) -> Tensor:
        """Minus the variational bound, a step. The window is its own target."""
        moves, history, later, _ = self.read(inputs)
        return -self.infer(moves, history, later)[0].mean() / moves.shape[1]

    def forecast(self, windows: Windows, rows: Ints) -> dict[str, Tensor]:
        inputs = self.tensor(windows.inputs(rows))
        *window, history = self.read(inputs)
        paths = []
        for _ in range(self.options.samples):
            _, regime, state = self.infer(*window)
            ahead = self.roll(windows, rows, regime, state, history, inputs[:, -1, 1])
            paths.append((regime, *ahead))
        regime, means, variances = (torch.stack(parts) for parts in zip(*paths, strict=True))
        return {
            "prediction": means.mean(0) / windows.horizon**0.5,
            "scale": ((means.var(0) + variances.mean(0)) / windows.horizon).sqrt(),
            "probabilities": regime.mean(0),
        }

    def roll(
        self,
        windows: Windows,
        rows: Ints,
        regime: Tensor,
        state: Tensor,
        history: Tensor,
        level: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """Simulate one path ahead: the mean and variance of the sum of its moves.

        The last step is integrated over regimes and noise instead of drawn.
        """
        switching, each = self.switching.softmax(1), torch.arange(len(rows))
        gain, limits = self.tensor(windows.gain[rows]), self.tensor(windows.limits)
        total = torch.zeros_like(level)
        for remaining in reversed(range(windows.horizon)):
            regime = regime @ switching
            centre, spread = self.transition(state, history)
            states = centre + spread * self.noise(state, 1, self.options.states)
            emitted = self.emission(states, history[:, None].expand(-1, states.shape[1], -1))
            mean, spread = (part[..., 0].diagonal(dim1=1, dim2=2) for part in emitted)
            if remaining:
                drawn = (regime.cumsum(1)[:, :-1] < state.new_empty(1).uniform_()).sum(1)
                move = (mean + spread * self.noise(state, 1))[each, drawn]
                total, level = total + move, level + gain * move
                step = torch.stack([move, level], 1).clamp(limits[0], limits[1])
                history = self.summary(step[:, None], history[None].contiguous())[0][:, 0]
                state, regime = (
                    states[each, drawn],
                    nn.functional.one_hot(drawn, len(switching)).to(state),
                )
        expected = (regime * mean).sum(1)
        return total + expected, (regime * (spread**2 + (mean - expected[:, None]) ** 2)).sum(1)


def forward_algorithm(joint: Tensor, switching: Tensor) -> tuple[Tensor, Tensor]:
    """Sum over all paths of regimes: the log evidence, and the last regime's probabilities.

    `joint` is each step's log density under each regime, batch x steps x regimes, and
    `switching` is the log transition matrix. The chain starts uniform.
    """
    first, *others = joint.unbind(1)
    belief = first - np.log(len(switching))
    for step in others:
        belief = (belief[:, :, None] + switching).logsumexp(1) + step
    return belief.logsumexp(1), belief.softmax(1)


def _log_density(value: Tensor, mean: Tensor | float, spread: Tensor) -> Tensor:
    """Of independent Gaussians along the last axis, up to a constant."""
    return (-(((value - mean) / spread) ** 2) / 2 - spread.log()).sum(-1)


def fit(examples: Examples, options: Options) -> Predict:
    windows = examples.windows
    model = predictor(trained(lambda: Ds3m(options), examples, options), windows, options.seed)
    # Regimes are numbered from the calmest up, so that a label keeps its sense over refits.
    known = examples.every[:: 1 + len(examples.every) // 512]
    past = model(known)
    weights = past["probabilities"] + 1e-9
    squares = (windows.target(known) - past["prediction"]) ** 2
    order = np.argsort(squares @ weights / weights.sum(axis=0))

    def predict(rows: Ints) -> dict[str, np.ndarray]:
        made = model(rows)
        chances = made.pop("probabilities")[:, order].astype(np.float32)
        shares = {f"regime_{k}": chance for k, chance in enumerate(chances.T)}
        return made | {"regime": chances.argmax(axis=1).astype(str)} | shares

    return predict


forecast = partial(walk_forward, fit)
