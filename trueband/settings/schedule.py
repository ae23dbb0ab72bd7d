"""When a project is checked, and when its feeds are expected to be silent."""

from trueband.settings.section import Section


class Schedule(Section):
    """When `trueband schedule` wakes up: a cron line, or a period such as 6h.

    Stored state decides what is then due.
    """

    monitor: str = "0 6 * * *"
    quarterly: str = "0 5 1 1,4,7,10 *"
    timezone: str = "UTC"


class Pause(Section):
    """A span in which a feed is expected to be silent."""
