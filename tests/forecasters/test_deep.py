"""The PyTorch models. Their modules are imported inside tests, since .venv has no PyTorch."""

import itertools
import logging

import numpy as np
import pandas as pd
import pytest

import trueband
from tests.forecasters.panels import check_no_look_ahead, prices, rmse, same, wave
from trueband.errors import InputError
from trueband.forecasters.catalog import forecast
from trueband.studies.simulations import two_regimes

pytestmark = pytest.mark.deep
MODELS = ["ds3m", "s4", "cpd", "mcdropout", "gp"]
BRIEF = {"lags": 8, "epochs": 2, "hidden": 8}


@pytest.mark.parametrize("model", MODELS)
def test_the_future_changes_nothing(model):
    check_no_look_ahead(model, wave(240), 199, [1], BRIEF)
    check_no_look_ahead(model, prices(symbols=2, dates=250), 226, [3], BRIEF)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_learns_a_wave_and_knows_its_own_error(model):
    options = {"lags": 12, "first_fit": 500, "epochs": 20}
    log = forecast(model, wave(600), horizons=[1, 4], options=options)
    for _, rows in log.groupby("horizon"):
        assert rmse(rows) < 0.2
        assert 0.5 < rows["scale"].median() / rmse(rows) < 2


@pytest.mark.parametrize("model", MODELS)
def test_saved_weights_give_the_same_forecasts_without_training(model, tmp_path, monkeypatch):
    options = BRIEF | {"weights": str(tmp_path)}
    first = forecast(model, wave(210), horizons=[1], options=options)
    assert [path.suffix for path in tmp_path.iterdir()] == [".safetensors"]
    monkeypatch.delattr("trueband.forecasters.training.descend")
    same(first, forecast(model, wave(210), horizons=[1], options=options))


def test_damaged_or_outdated_weights_are_not_used(tmp_path):
    options = BRIEF | {"weights": str(tmp_path)}
    first = forecast("s4", wave(210), horizons=[1], options=options)
    next(tmp_path.iterdir()).write_bytes(b"cut short")
    same(first, forecast("s4", wave(210), horizons=[1], options=options))
    same(*(forecast("s4", wave(210, seed=1), horizons=[1], options=o) for o in (options, BRIEF)))


def test_the_seed_decides_and_the_callers_generator_is_left_alone():
    import torch

    before = torch.get_rng_state()
    logs = [
        forecast("mcdropout", wave(210), horizons=[1], options=BRIEF | {"seed": s}) for s in (1, 2)
    ]
    assert (logs[0]["prediction"] != logs[1]["prediction"]).all()
    assert torch.equal(before, torch.get_rng_state())


def test_training_on_noise_shows_progress_and_stops_early(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("trueband"), "propagate", True)
    monkeypatch.setattr(logging.getLogger("trueband"), "handlers", [])
    with caplog.at_level(logging.INFO, "trueband"):
        forecast("s4", prices(1, 210), horizons=[1], options={"epochs": 500, "patience": 5})
    assert "epoch 0 of 500" in caplog.text
    assert "epoch 50 of 500" not in caplog.text


def test_a_missing_gpu_is_refused():
    with pytest.raises(InputError, match="no GPU called cuda:99"):
        forecast("s4", wave(210), horizons=[1], options={"device": "cuda:99"})


def test_the_s4_convolution_is_the_state_space_recurrence():
    import torch

    from trueband.forecasters.s4 import StateSpace

    torch.manual_seed(0)
    layer, signal = StateSpace(3, 4).requires_grad_(False), torch.randn(1, 3, 20)
    poles = torch.complex(-layer.log_decay.exp(), layer.frequency)
    decay, state, expected = (poles * layer.log_step.exp()).exp(), 0, []
    for step in signal[0].T:
        state = decay * state + (decay - 1) / poles * step[:, None]
        read = (torch.view_as_complex(layer.readout) * state).sum(1)
        expected.append(2 * read.real + layer.direct[:, 0] * step)
    torch.testing.assert_close(layer(signal)[0], torch.stack(expected, 1), atol=1e-4, rtol=0)


def test_the_forward_algorithm_sums_every_path_of_regimes():
    import torch

    from trueband.forecasters.ds3m import forward_algorithm

    rng = np.random.default_rng(0)
    density, switching, ends = rng.random((4, 3)), rng.dirichlet(np.ones(3), 3), np.zeros(3)
    for path in itertools.product(range(3), repeat=4):
        ends[path[-1]] += density[range(4), path].prod() * switching[path[:-1], path[1:]].prod() / 3
    evidence, last = forward_algorithm(
        torch.tensor(density).log()[None], torch.tensor(switching).log()
    )
    assert evidence.exp().item() == pytest.approx(ends.sum())
    np.testing.assert_allclose(last[0], ends / ends.sum())


def test_cpd_finds_a_change_of_variance_and_invents_none():
    from trueband.forecasters.cpd import segment_start

    steps = np.random.default_rng(0).normal(0, 0.4, (400, 2))
    assert segment_start(steps, 5) == 0
    steps[300:] *= 4
    assert segment_start(steps, 5) == pytest.approx(300, abs=5)


def test_ds3m_recovers_regimes_and_halves_the_worst_coverage_gap():
    data = two_regimes(5000, seed=1)
    options = {"first_fit": 2501, "epochs": 15, "lags": 16, "samples": 8}
    log = forecast("ds3m", data, horizons=[1], options=options)
    true = data.set_index("time")["true_regime"]
    named = log["regime"].map({"0": "calm", "1": "turbulent"})
    assert (named == log["time"].map(true)).mean() >= 0.9

    def worst_gap(**recipe):
        bands = trueband.backtest(log, method="aci", coverage=0.9, horizon=1, **recipe)
        bands = bands[bands["time"] > pd.Timestamp("1978-06")].dropna()
        covered = bands["outcome"].between(bands["band_lower"], bands["band_upper"])
        return (covered.groupby(bands["time"].map(true.shift(-1))).mean() - 0.9).abs().max()

    assert worst_gap(per="regime", scaled=True, tails="separate") <= worst_gap() / 2
