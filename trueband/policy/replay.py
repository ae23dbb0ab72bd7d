"""The old home of these names, until report/ imports them from trueband.replay."""

from trueband.replay import DRIFT_CAUSES, Event

__all__ = ["DRIFT_CAUSES", "Event"]
