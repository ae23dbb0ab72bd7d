"""The one engine that steps through a model's dates. No files, database or flows."""

from trueband.artifact.record import Trigger
from trueband.conformal.quantile import TooFewError
from trueband.replay.engine import Replay, dates_needed
from trueband.replay.progress import Progress, patience
from trueband.replay.state import StaleStateError
from trueband.replay.triggers import DRIFT_CAUSES, Event

__all__ = [
    "DRIFT_CAUSES",
    "Event",
    "Progress",
    "Replay",
    "StaleStateError",
    "TooFewError",
    "Trigger",
    "dates_needed",
    "patience",
]
