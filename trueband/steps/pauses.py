"""Tells the silence of a declared pause from a feed that has died."""

from datetime import timedelta

import numpy as np

from trueband.conformal.history import History
from trueband.settings.schedule import why_paused
from trueband.steps.ingest import Ingested


def excuse(
    ingested: Ingested, model: str, history: History | None, patience: timedelta
) -> str | None:
    """Say why a stream that looks stale is only paused, if it is.

    After a pause, the first forecasts must mature, and then have the usual time to be reported.

    Args:
        ingested: The run.
        model: The stream's model.
        history: The stream's rows, unless they were refused.
        patience: How long without an outcome is too long.
    """
    # Outcomes that fell due in the pause count as missing for up to two such spans.
    wait = patience + max(patience, _usual_lead(history))
    return why_paused(ingested.project.settings.pauses, model, ingested.as_of, wait)


def _usual_lead(history: History | None) -> timedelta:
    """Measure the median time from a forecast to its outcome."""
    if history is None or not len(rows := history.matured(len(history.dates) - 1, 60)):
        return timedelta(0)
    lead: timedelta = (
        np.median(history.outcome_time[rows] - history.time[rows]).astype("m8[us]").item()
    )
    return lead
