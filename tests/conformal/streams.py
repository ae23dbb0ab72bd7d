"""Small logs with known answers, and shortcuts into the replay."""

import json

import numpy as np
import pandas as pd

import trueband
from trueband.api import Inputs
from trueband.artifact.build import build_artifact
from trueband.artifact.record import Artifact, StreamRecord
from trueband.conformal.history import ModelHistory
from trueband.replay import Replay
from trueband.replay.backtest import FIRST
from trueband.settings.policy import Policy

BOUNDS = ["band_lower", "band_upper"]
ANY_UNIT = {"gate": {"unit_switch": 1e9}}  # for a real change that looks like one of units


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


def model(log, prices=None, as_of=None, **options):
    """The history of a log with one model, and the policy of these options."""
    policy = Policy.from_options(**options)
    (history,) = Inputs.read(log, prices, policy, as_of=as_of).models.values()
    return history, policy


def started(history, policy, date, **more):
    """A replay of one stream, as horizon 5, with its first version on the `date`-th date."""
    time = history.dates[date]
    replay = Replay(ModelHistory({"5": history}), policy, starts={"5": (time, FIRST)}, **more)
    replay.advance(time)
    return replay


def advance(replay, date):
    """Go on to the `date`-th date. Returns the stream's progress."""
    replay.advance(replay.history.streams["5"].dates[date])
    return replay.streams()["5"]


def served(replay):
    """What a reader would load if the replay's last date were published."""
    streams = [
        StreamRecord(
            model="default",
            horizon=horizon,
            method=it.method,
            as_of=it.as_of.isoformat(),
            stale_after=it.stale_after.isoformat(),
            fit=it.fit,
            refit=it.refit,
        )
        for horizon, it in replay.streams().items()
    ]
    artifact = build_artifact(
        streams=streams, config=replay.policy.model_dump(mode="json"), trigger=FIRST
    )
    text = json.dumps(artifact.to_json(), allow_nan=False)
    return trueband.Calibration(Artifact.from_json(json.loads(text)))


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
