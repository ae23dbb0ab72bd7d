"""What the PyTorch models share: seeded training with early stopping, and saved weights."""

import copy
import hashlib
import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
import torch
from pydantic import Field
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from trueband.atomic import replacing
from trueband.errors import InputError
from trueband.forecasters.panel import Ints
from trueband.forecasters.walk import Examples, Predict, Schedule
from trueband.forecasters.windows import Windows

BATCH = 64
BATCHES = 20  # in an epoch at most, so that a fit takes a bounded time on any panel
MOST_VALIDATED = 1024

_log = logging.getLogger(__name__)


class Training(Schedule):
    """The options of every PyTorch model."""

    hidden: Annotated[int, Field(ge=2, le=1024)] = 32
    epochs: Annotated[int, Field(ge=1)] = 80
    patience: Annotated[int, Field(ge=1)] = 12
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.005
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"
    weights: str | None = None  # a folder; a fit that is found there is not repeated


class Network(nn.Module):  # type: ignore[misc, unused-ignore]
    """A model of windows. By default `forward` gives a mean and a spread, and both are learnt."""

    def loss(self, inputs: Tensor, target: Tensor) -> Tensor:
        """Squared error for the mean, and the Gaussian likelihood for the spread alone.

        A joint likelihood would let the mean give up on turbulent spans by calling them noise.
        """
        mean, scale = self(inputs)
        squares = (target - mean) ** 2
        loss: Tensor = (squares + 0.2 * (squares.detach() / scale**2 / 2 + scale.log())).mean()
        return loss

    def forecast(self, windows: Windows, rows: Ints) -> dict[str, Tensor]:
        mean, scale = self(self.tensor(windows.inputs(rows)))
        return {"prediction": mean, "scale": scale}

    def tensor(self, values: np.ndarray) -> Tensor:
        like = next(self.parameters())
        return torch.as_tensor(values, dtype=like.dtype, device=like.device)


Model = TypeVar("Model", bound=Network)


def positive(raw: Tensor) -> Tensor:
    """A spread from an unbounded number."""
    spread: Tensor = nn.functional.softplus(raw) + 0.01
    return spread


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from `seed` on one thread, and leave the caller's generator as it was."""
    threads = torch.get_num_threads()
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)


def trained(build: Callable[[], Model], examples: Examples, options: Training) -> Model:
    """A network fitted to `examples`, or read back if this very fit was saved."""
    if options.device != "cpu" and int(options.device[5:] or 0) >= torch.cuda.device_count():
        raise InputError(
            f"PyTorch finds no GPU called {options.device}. Leave `device` out to use the CPU."
        )
    with seeded(options.seed):
        network = build()
        network.to(options.device)
        path = _path(network, examples, options)
        if path and path.exists():
            try:
                network.load_state_dict(load_file(path))
                return network
            except SafetensorError as error:
                _log.warning("%s is damaged (%s), so the model is trained again.", path, error)
        name = type(network).__name__
        for epoch, loss in enumerate(descend(network, examples, options)):
            if epoch % 10 == 0:
                _log.info("%s: epoch %d of %d, validation %.4f", name, epoch, options.epochs, loss)
    if path:
        with replacing(path) as draft:
            save_file({key: value.clone() for key, value in network.state_dict().items()}, draft)
    return network


def descend(network: Network, examples: Examples, options: Training) -> Iterator[float]:
    """Train, yielding each epoch's validation loss, and end on the best epoch's weights."""
    windows, thinned = examples.windows, math.ceil(len(examples.validation) / MOST_VALIDATED)
    inputs, target, *validation = (
        network.tensor(part(rows))
        for rows in (examples.training, examples.validation[::thinned])
        for part in (windows.inputs, windows.target)
    )
    optimiser = torch.optim.Adam(network.parameters(), options.learning_rate, foreach=True)
    slower = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, factor=0.5, patience=options.patience // 3, threshold_mode="abs"
    )
    best, best_epoch, best_state = math.inf, 0, copy.deepcopy(network.state_dict())
    for epoch in range(options.epochs + 1):
        network.train()
        # Epoch 0 scores the weights as they came, which a refit must beat.
        for batch in torch.split(torch.randperm(len(inputs)), BATCH)[: BATCHES if epoch else 0]:
            optimiser.zero_grad()
            torch.autograd.backward(network.loss(inputs[batch], target[batch]))
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        network.eval()
        with torch.no_grad(), seeded(options.seed):  # the same noise, so that epochs compare
            loss = float(network.loss(*validation))
        yield loss
        slower.step(loss)
        if loss < best:
            best, best_epoch, best_state = loss, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= options.patience:
            break
    network.load_state_dict(best_state)


def predictor(network: Network, windows: Windows, seed: int) -> Predict:
    """Forecast in double precision and from fixed noise, so that rows do not affect each other."""
    network.double().eval()

    def predict(rows: Ints) -> dict[str, np.ndarray]:
        with torch.no_grad(), seeded(seed):
            made = network.forecast(windows, rows)
        return {column: values.cpu().numpy() for column, values in made.items()}

    return predict


def _path(network: Network, examples: Examples, options: Training) -> Path | None:
    """Named by all that decides the weights, so that a saved fit can never be the wrong one."""
    if options.weights is None:
        return None
    digest = hashlib.sha256(options.model_dump_json(exclude={"weights", "device"}).encode())
    digest.update(str([(key, value.shape) for key, value in network.state_dict().items()]).encode())
    for rows in (examples.training, examples.validation):
        digest.update(examples.windows.inputs(rows).tobytes())
        digest.update(examples.windows.target(rows).tobytes())
    name = type(network).__name__.lower()
    return Path(options.weights) / f"{name}-{digest.hexdigest()[:20]}.safetensors"
