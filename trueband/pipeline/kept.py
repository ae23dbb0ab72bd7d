"""The bands that were served while a pin, a hold or a widening overrode the policy.

The monitor judges what callers really got. Trackers go on learning from the policy's own bands.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Floats, Ints
from trueband.errors import InputError
from trueband.pipeline.job import Job
from trueband.policy.document import Document
from trueband.registry.times import seconds
from trueband.registry.versions import Registry
from trueband.serving.calibration import Calibration


@dataclass(frozen=True)
class Kept:
    """The versions that people kept live in place of the policy's, and the one that is so now."""

    documents: Mapping[int, Document]
    now: int | None

    @classmethod
    def read(cls, registry: Registry, job: Job, now: int | None) -> "Kept":
        """`now`, and the versions that served the dates which `job` has still to score."""
        earlier = {table.served_version for table in job.resume.tables} if job.resume else set()
        return cls({it: registry.read(it) for it in earlier | {now} if it}, now)


def kept_bands(job: Job, served: Ints, kept: Kept) -> Floats:
    """Bounds by levels by rows, from the versions really live. NaN for the policy's own."""
    history, levels = job.history, job.policy.recipe.coverage
    bands = np.full((2, len(levels), len(served)), np.nan)
    for version, document in kept.documents.items():
        expiry = seconds(document["widening"]["until"]) if document["widening"] else 0
        widened = history.time < np.datetime64(int(expiry), "s")
        for chosen, clock in ((widened, lambda: -np.inf), (~widened, lambda: np.inf)):
            rows = np.flatnonzero(chosen & (served == version) & ~np.isnan(history.outcome))
            calibration, requests = Calibration(document, clock), _requests(job, rows)
            for level, coverage in enumerate(levels if len(rows) else ()):
                with suppress(InputError):  # that version has no such stream or level
                    made = calibration.band_columns(requests, coverage, **job.stream._asdict())
                    bands[:, level, rows] = _bounds(job, made, rows)
    return bands


def _requests(job: Job, rows: Ints) -> pd.DataFrame:
    history = job.history
    numbers = {
        name: getattr(history, name)[rows] for name in ("prediction", "lower", "upper", "scale")
    }
    chances = () if history.probabilities is None else history.probabilities[rows].T
    return pd.DataFrame(
        {
            "symbol": np.array(history.symbols)[history.symbol[rows]],
            "regime": np.array([None, *history.regimes[1:]])[history.regime[rows]],
            **numbers,
            **{f"p_{name}": it for name, it in zip(history.classes, chances, strict=True)},
        }
    )


def _bounds(job: Job, made: pd.DataFrame, rows: Ints) -> Floats:
    if not job.history.classes:
        return made[["band_lower", "band_upper"]].to_numpy().T
    # Class scores lie between 0 and 1, so these bounds hold one just when the set held its class.
    true = np.array(job.history.classes)[job.history.outcome[rows].astype(int)]
    held = [name in members for name, members in zip(true, made["band_set"], strict=True)]
    return np.array([np.full(len(rows), -2.0), np.where(held, 2.0, -1.0)])
