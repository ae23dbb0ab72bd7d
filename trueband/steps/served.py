"""The bands that callers really got, where those are not the ones that a replay makes.

That is so while a pin, a hold or a widening overrides the policy, and for the dates before the
source corrected its past. The monitor judges what callers got; trackers learn from their own bands.
"""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd

from trueband.artifact.record import Artifact
from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.history import History, ModelHistory
from trueband.errors import InputError
from trueband.inputs.quantiles import quantile_name
from trueband.registry.times import seconds
from trueband.serving.calibration import Calibration
from trueband.settings.policy import Policy
from trueband.warehouse.known import Stream

KeptVersions = list[tuple[datetime, int | None]]  # from each time on; None for the policy's own


def kept_at(kept: KeptVersions, times: "np.typing.NDArray[np.datetime64]") -> Ints:
    """Look up the version that a person kept live at each time. 0 stands for none."""
    since = np.array([time for time, _ in kept], "datetime64[us]")
    versions = np.array([0, *(version or 0 for _, version in kept)])
    return versions[np.searchsorted(since, times, side="right")]


def kept_bands(
    model: str,
    history: ModelHistory,
    policy: Policy,
    kept: KeptVersions,
    read: Callable[[int], Artifact],
    after: datetime | None,
) -> dict[str, Floats]:
    """Band the rows that were issued under a kept version, and mature `after` a date.

    Returns, for each horizon that has any, bounds by levels by rows, with NaN for the other rows.
    """
    bands = {}
    for horizon, stream in history.streams.items() if kept else ():
        version = kept_at(kept, stream.time) * ~np.isnan(stream.outcome)
        if after:
            version *= stream.arrivals.date > stream.date_at(after)
        if version.any():
            bands[horizon] = np.full((2, len(policy.recipe.coverage), len(version)), np.nan)
        for number in np.unique(version[version > 0]).tolist():
            rows = np.flatnonzero(version == number)
            bands[horizon][..., rows] = (
                bands_from(
                    read(number), Stream(model, horizon), stream, rows, policy.recipe.coverage
                )
                / stream.adjustment[rows]
            )
    return bands


def bands_from(
    artifact: Artifact, stream: Stream, history: History, rows: Ints, levels: tuple[float, ...]
) -> Floats:
    """Band rows that have outcomes as a version would have when each was issued.

    Returns bounds by levels by rows, in each row's own unit. They are NaN where the version has no
    such stream or level.
    """
    bands = np.full((2, len(levels), len(rows)), np.nan)
    expiry = seconds(artifact.widening.until) if artifact.widening else -np.inf
    widened = history.time[rows].astype("datetime64[s]").astype(np.int64) < expiry
    for chosen, clock in ((widened, lambda: -np.inf), (~widened, lambda: np.inf)):
        if chosen.any():
            calibration, requests = Calibration(artifact, clock), _requests(history, rows[chosen])
            for level, coverage in enumerate(levels):
                with suppress(InputError):
                    made = calibration.band_columns(requests, coverage, **stream._asdict())
                    bands[:, level, chosen] = _bounds(history, made, rows[chosen])
    return bands


def _requests(history: History, rows: Ints) -> pd.DataFrame:
    columns = {name: getattr(history, name) for name in ("prediction", "lower", "upper", "scale")}
    columns |= {quantile_name(level): values for level, values in history.quantiles.items()}
    numbers = {name: values[rows] * history.adjustment[rows] for name, values in columns.items()}
    features: dict[str, object] = {name: it[rows] for name, it in history.numbers.items()}
    for name, (codes, names) in history.categories.items():
        features[name] = pd.Categorical.from_codes(codes[rows], pd.Index(names))
    chances = () if history.probabilities is None else history.probabilities[rows].T
    return pd.DataFrame(
        {
            "symbol": np.array(history.symbols)[history.symbol[rows]],
            "regime": np.array([None, *history.regimes[1:]])[history.regime[rows]],
            "time": history.time[rows],
            "target_time": history.target_clock[rows],  # with no zone, it is read as local
            **numbers,
            **{f"feature:{name}": values for name, values in features.items()},
            **{f"p_{name}": it for name, it in zip(history.classes, chances, strict=True)},
        }
    )


def _bounds(history: History, made: pd.DataFrame, rows: Ints) -> Floats:
    if not history.classes:
        return made[["band_lower", "band_upper"]].to_numpy().T
    # Class scores lie between 0 and 1, so these bounds hold one just when the set held its class.
    true = np.array(history.classes)[history.outcome[rows].astype(int)]
    held = [name in members for name, members in zip(true, made["band_set"], strict=True)]
    return np.array([np.full(len(rows), -2.0), np.where(held, 2.0, -1.0)])
