"""Small logs with known answers, and shortcuts into the replay."""

import json

import numpy as np
import pandas as pd

import trueband
from trueband.api import Inputs
from trueband.conformal.fitting import Fitter
from trueband.policy.document import candidate, stream_document
from trueband.policy.replay import Replay, Trigger
from trueband.settings.policy import Policy

BOUNDS = ["band_lower", "band_upper"]


def series(outcomes, **columns):
    """One forecast of zero a day, with these outcomes."""
    times = pd.date_range("2024-01-01", periods=len(outcomes))
    return pd.DataFrame({"time": times, "prediction": 0.0, "outcome": list(outcomes), **columns})


def fit_split(log, **options):
    return trueband.fit(log, **{"method": "split", "coverage": 0.9, "horizon": 1, **options})


def stream(log, prices=None, **options):
    """The history of a log with one stream, and the policy of these options."""
    policy = Policy.from_options(**options)
    ((history, _),) = Inputs.read(log, prices, policy).streams.values()
    return history, policy


def started(history, policy, step):
    fitter = Fitter(history, policy.recipe)
    return Replay.start(fitter, policy, step, Trigger("first"), keep_tables=True)


def served(replay):
    """What a reader would load if the replay's last date were published."""
    document = stream_document("default", "5", replay, replay.tables[replay.step])
    text = json.dumps(candidate([document], replay.policy, Trigger("first")), allow_nan=False)
    return trueband.Calibration(json.loads(text))


def scored(bands):
    return bands.dropna(subset=["outcome", *BOUNDS])


def coverage(bands):
    rows = scored(bands)
    return rows["outcome"].between(rows["band_lower"], rows["band_upper"]).mean()


def width(bands):
    return (bands["band_upper"] - bands["band_lower"]).mean()


def assert_valid(bands):
    """From the first band on, every row has a finite one that is not crossed."""
    rows = bands[bands["time"] >= bands["time"][bands["band_lower"].notna()].min()]
    assert len(rows)
    assert np.isfinite(rows[BOUNDS]).all(axis=None)
    assert (rows["band_lower"] <= rows["band_upper"]).all()
