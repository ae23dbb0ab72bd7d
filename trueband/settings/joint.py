"""The totals and paths that a project declares, to have them backtested and monitored."""

from trueband.settings.section import Section


class Total(Section):
    """A weighted sum over symbols and horizons."""


class Path(Section):
    """A band for each of several horizons, which all hold together."""
