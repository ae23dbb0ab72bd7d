"""Builders of the frames that the checks take."""

import numpy as np
import pandas as pd

from trueband.conformal.known import KnownModel
from trueband.settings.policy import Gate
from trueband.validation.checks import check_forecasts, settle

NO_PRICES = pd.DataFrame(columns=["symbol", "time", "price", "file", "line"])


def model(*streams, prices=NO_PRICES):
    """What is known of a model with these rows at the horizons 1, 2 and so on."""
    rows = pd.concat(streams, ignore_index=True) if streams[1:] else streams[0]
    horizons = tuple(str(it + 1) for it in range(len(streams)))
    starts = np.cumsum([0, *map(len, streams)])
    return KnownModel(horizons, rows, starts, (prices,) * len(streams))


def log(outcome, **columns):
    """Rows from date-by-symbol tables. Other columns may be tables or single values."""
    dates, symbols = outcome.shape
    time = pd.Series(np.repeat(outcome.index, symbols))
    empty = dict.fromkeys(["lower", "upper", "scale"], np.nan)
    given = {"prediction": 0.0, **empty, "outcome": outcome, **columns}
    return pd.DataFrame(
        {
            "symbol": pd.Categorical.from_codes(np.tile(range(symbols), dates), outcome.columns),
            "time": time,
            "outcome_time": time + pd.Timedelta(hours=1),
            **dict.fromkeys(["regime", "label", "probabilities"]),
            "overdue": False,
            "derived": False,
            "file": pd.Categorical.from_codes(np.zeros(len(time), int), ["log.csv"]),
            "line": np.arange(len(time)) + 2,
            **{name: np.ravel(v) if np.ndim(v) else v for name, v in given.items()},
        }
    )


def noise(dates=200, symbols=12, seed=0, correlation=0.3):
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(dates, 1)), rng.normal(size=(dates, symbols))
    return pd.DataFrame(
        0.02 * (correlation**0.5 * shared + (1 - correlation) ** 0.5 * own),
        pd.bdate_range("2020-01-01", periods=dates),
        [f"S{i}" for i in range(symbols)],
    )


def failures(findings):
    return {finding.expectation: finding for finding in settle([findings])[0] if not finding.passed}


def check(rows, since=None, **options):
    options = {"as_of": rows["time"].max(), "gate": Gate(), "suites": None} | options
    return failures(check_forecasts(model(rows), since=[since], **options)[0])
