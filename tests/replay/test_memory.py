"""Memory follows the rows, not the dates times every symbol that was ever seen."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tests.conformal.streams import model
from trueband.conformal import tables
from trueband.conformal.tables import Entries
from trueband.conformal.volatility import MEMORY, Volatility, decayed_sum, moving_sum
from trueband.errors import InputError
from trueband.replay import Replay
from trueband.replay.backtest import FIRST

DATES, LIFE = 6000, 8


@pytest.fixture(scope="module")
def short_lives():
    """A symbol is listed on every other date."""
    random, days = np.random.default_rng(0), pd.date_range("2000-01-01", periods=DATES + LIFE + 1)
    date = np.arange(0, DATES, 2)[:, None] + np.arange(LIFE)
    symbol, moves = np.repeat(date[:, 0], LIFE).astype(str), random.normal(0, 0.01, date.shape)
    rows = pd.DataFrame({"symbol": np.char.add("S", symbol), "time": days[date.ravel()]})
    log = rows.assign(prediction=0.0, outcome=moves.ravel(), outcome_time=days[date.ravel() + 1])
    return log, rows.assign(close=np.exp(moves.cumsum(axis=1) - moves).ravel())


@pytest.mark.parametrize(
    ("method", "priced"), [("adaptive", True), ("adaptive", False), ("aci", True), ("split", False)]
)
def test_short_lived_symbols_take_far_less_than_one_full_table(short_lives, method, priced):
    log, prices = short_lives
    history, policy = model(log, prices if priced else None, method=method, horizon=1, window=100)
    last = history.streams["1"].dates[-1]
    tracemalloc.start()
    try:
        replay = Replay(history, policy, starts={"1": (last, FIRST)}, gated=False)
        replay.advance(last)
        assert replay.streams()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * DATES * len(history.symbols) / 2


def scattered():
    random = np.random.default_rng(1)
    symbol = np.repeat(np.arange(1, 40), 30)
    date = random.integers(1500, size=40)[symbol] + random.integers(50, size=len(symbol))
    return Entries((1550, 41), date, symbol, random.random(len(symbol))).last()


def test_tiles_give_what_one_full_table_would(monkeypatch):
    def read():
        moves = Volatility(scattered(), screened=True)
        cells = [it.at(np.arange(1550)[:, None]) for it in (moves.level, moves.realised)]
        return np.column_stack([moves.spike, moves.recent, moves.typical(None), *cells])

    whole = read()
    monkeypatch.setattr(tables, "TILE", 7)
    np.testing.assert_allclose(read(), whole, atol=1e-9)


def test_decayed_and_moving_sums_are_those_of_the_definition():
    values = np.random.default_rng(2).random((700, 1))
    expected = np.convolve(values[:, 0], 0.5 ** (np.arange(MEMORY) / 250))[:700]
    np.testing.assert_allclose(decayed_sum(values, 250)[:, 0], expected)
    for some in (values[:9], values):
        expected = np.convolve(some[:, 0], np.ones(60))[: len(some)]
        np.testing.assert_allclose(moving_sum(some, 60)[:, 0], expected)


def test_tiles_that_cannot_fit_are_refused(monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match="shorter history or a longer `step`"):
        next(scattered().tiles(MEMORY))
