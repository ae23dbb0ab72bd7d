"""Which streams a project has, and how much of their past a run needs."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import numpy as np

from trueband.conformal.arrays import Times
from trueband.replay import dates_needed
from trueband.settings.policy import Policy
from trueband.settings.project import Settings
from trueband.validation.screening import MEMORY
from trueband.warehouse.known import Stream

EARLIEST = datetime(1000, 1, 1)
SLACK = 20  # dates
IN_STEP = 0.9  # the share of a model's steps on which a horizon must issue, to be counted on them


def day_length(policy: Policy) -> timedelta:
    """The unit that the past is counted in: a day, or a step if that is shorter."""
    return min(policy.step_length, timedelta(days=1))


def model_days(horizons: Sequence[Times]) -> Times:
    """Merge the sorted days of issue of a model's horizons.

    If one issues far less often than the others, their steps would cut its window short, so whole
    days are counted.
    """
    days = distinct(np.concatenate([np.zeros(0, "M8[us]"), *horizons]))
    if all(len(it) >= IN_STEP * np.ptp(days.searchsorted(it[[0, -1]])) for it in horizons):
        return days
    return distinct(days.astype("M8[D]").astype("M8[us]"))


def distinct(times: Times) -> Times:
    """Sort times and drop their repeats. `np.unique` is many times slower on those in order."""
    ordered: Times = np.sort(times.view(np.int64), kind="stable").view(times.dtype)
    return ordered.compress(np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)])


def settled_start(
    days: Times, until: datetime, policy: Policy, horizons: Iterable[str]
) -> datetime:
    """Find the day before which no forecast can affect a model's bands from `until` on."""
    dates = max(dates_needed(policy, horizon) for horizon in horizons)
    return days_back(days, until, dates * max(policy.step_length.days, 1))


def history_start(
    days: Times, until: datetime, policy: Policy, horizons: Iterable[str], slack: int = SLACK
) -> datetime:
    """Find the day to load from: `settled_start`, less the past that its rows are screened by."""
    needed = [dates_needed(policy, horizon) for horizon in horizons]
    delay = max(needed) - dates_needed(policy, "1")
    dates = max(needed) + MEMORY + max(delay, 0) + slack
    return days_back(days, until, dates * max(policy.step_length.days, 1))


def days_back(days: Times, until: datetime, count: int | None) -> datetime:
    """Find the `count`-th last of the sorted `days` up to `until`. None counts them all."""
    past = days[: days.searchsorted(np.datetime64(until), side="right")]
    start: datetime = EARLIEST if count is None or len(past) <= count else past[-count - 1].item()
    return start


def built_in_stream(settings: Settings) -> Stream:
    """Name the stream of the built-in forecaster. With other options it is another model."""
    forecaster = settings.forecaster
    digest = hashlib.sha256(json.dumps(forecaster.options, sort_keys=True).encode()).hexdigest()
    name = f"{forecaster.model}-{digest[:6]}" if forecaster.options else forecaster.model
    return Stream(name, settings.horizon)


def is_retired(stream: Stream, settings: Settings) -> bool:
    return stream.model in settings.retired or str(stream) in settings.retired
