"""Seeded series whose regimes are known. Each is a frame of time, value and true_regime."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp


def lorenz(length: int = 10_000, noise: float = 0.5, seed: int = 0) -> pd.DataFrame:
    """The x of the Lorenz system (10, 28, 8/3), read with noise every 0.05 units of time.

    The regime is the wing of the attractor. The system is chaotic, so another machine's rounding
    can give another path with the same statistics.
    """

    def flow(_: float, point: np.ndarray) -> list[float]:
        x, y, z = point
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    rng = np.random.default_rng(seed)
    times = 10 + 0.05 * np.arange(length)  # by time 10 the path is on the attractor
    start = rng.normal([1, 1, 25])
    x = solve_ivp(flow, (0, times[-1]), start, "DOP853", times, rtol=1e-6).y[0]
    return _series(x + rng.normal(0, noise, length), np.where(x < 0, "left", "right"))


def two_regimes(length: int = 4000, stay: float = 0.99, seed: int = 0) -> pd.DataFrame:
    """An autoregression whose memory and noise switch with a Markov chain.

    Calm is y = 0.9 y + 0.5 e, and turbulent is y = 0.5 y + 2 e.
    """
    rng = np.random.default_rng(seed)
    turbulent = np.cumsum(rng.random(length) > stay) % 2 == 1
    memory, value = np.where(turbulent, 0.5, 0.9), rng.normal(0, np.where(turbulent, 2, 0.5))
    for step in range(1, length):
        value[step] += memory[step] * value[step - 1]
    return _series(value, np.where(turbulent, "turbulent", "calm"))


def _series(value: np.ndarray, regime: np.ndarray) -> pd.DataFrame:
    time = pd.date_range("1970-01-01", periods=len(value), unit="us")
    return pd.DataFrame({"symbol": "series", "time": time, "value": value, "true_regime": regime})
