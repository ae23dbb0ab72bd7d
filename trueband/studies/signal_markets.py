"""Seeded daily bars whose truth is known, to check that the signal study finds what is there."""

import numpy as np
import pandas as pd

CALM, TURBULENT = 0.006, 0.018  # daily volatilities
STAY = 0.995  # the chance that a symbol keeps its regime for another day
CORRELATION = 0.3


def market(symbols: int = 24, dates: int = 4000, pull: float = 0, seed: int = 0) -> pd.DataFrame:
    """Correlated prices with fat tails, each switching between a calm and a turbulent regime.

    With no `pull` they are random walks, and no trade has an edge. Otherwise each calm day undoes
    that share of the last five days' return, and turbulent days stay random.
    """
    rng, shape = np.random.default_rng(seed), (dates, symbols)
    calm = (np.cumsum(rng.random(shape) > STAY, axis=0) + rng.integers(2, size=symbols)) % 2 == 0
    size = np.where(calm, CALM, TURBULENT)
    common, own = rng.standard_t(6, (dates, 1)), rng.standard_t(6, shape)
    returns = size * (CORRELATION**0.5 * common + (1 - CORRELATION) ** 0.5 * own) / 1.5**0.5
    for date in range(5, dates):
        returns[date] -= pull * calm[date] * returns[date - 5 : date].sum(axis=0)
    close = 100 * np.cumprod(1 + returns, axis=0)
    opening = close / (1 + 0.7 * returns + rng.normal(0, 0.4 * size))
    above, below = 1 + np.abs(rng.normal(0, 0.5 * size, (2, *shape)))
    bars = {
        "price": close,
        "close": close,
        "open": opening,
        "high": np.maximum(opening, close) * above,
        "low": np.minimum(opening, close) / below,
        "volume": 1e6 * np.exp(rng.normal(0.2 * np.abs(returns) / size, 0.3)),
    }
    keys: list[pd.Index] = [
        pd.bdate_range("2010-01-01", periods=dates).as_unit("us"),
        pd.Index([f"S{number:02}" for number in range(symbols)]),
    ]
    index = pd.MultiIndex.from_product(keys, names=["time", "symbol"])
    return pd.DataFrame({name: it.ravel() for name, it in bars.items()}, index).reset_index()
