"""Which streams a project has, and how much of their past a run needs."""

import hashlib
import json
import math
from datetime import datetime

import numpy as np

from trueband.conformal.arrays import Times
from trueband.conformal.volatility import MEMORY
from trueband.conformal.walk import WARM_UP
from trueband.settings.horizon import duration
from trueband.settings.policy import Policy
from trueband.settings.project import Settings
from trueband.warehouse.known import Stream

EARLIEST = datetime(1000, 1, 1)
SLACK = 20


def history_start(days: Times, until: datetime, policy: Policy, stream: Stream) -> datetime:
    """Forecasts before this day cannot affect the bands from `until` on."""
    length = duration(stream.horizon)
    delay = math.ceil(length / policy.step_length) if length else int(stream.horizon)
    dates = policy.window + WARM_UP + MEMORY + 2 * delay + SLACK
    return days_back(days, until, dates * max(policy.step_length.days, 1))


def days_back(days: Times, until: datetime, count: int | None) -> datetime:
    """The `count`-th last of the sorted `days` up to `until`. None counts them all."""
    past = days[days <= np.datetime64(until)]
    start: datetime = EARLIEST if count is None or len(past) <= count else past[-count - 1].item()
    return start


def built_in_stream(settings: Settings) -> Stream:
    """A forecaster with other options is another model, and never borrows offsets."""
    forecaster = settings.forecaster
    digest = hashlib.sha256(json.dumps(forecaster.options, sort_keys=True).encode()).hexdigest()
    name = f"{forecaster.model}-{digest[:6]}" if forecaster.options else forecaster.model
    return Stream(name, settings.horizon)


def is_retired(stream: Stream, settings: Settings) -> bool:
    return stream.model in settings.retired or str(stream) in settings.retired
