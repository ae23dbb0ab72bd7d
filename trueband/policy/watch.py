"""The old home of this name, until report/ imports it from trueband.replay.monitor."""

from trueband.replay.monitor import SHORT

__all__ = ["SHORT"]
