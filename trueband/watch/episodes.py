"""Turns each date's significant shortfalls into alerts, one for each event.

An episode starts when a slice is significant after a whole window in which it was not. One event
starts many, within days. So a start is not told if

    any other came in the last short window,
    or it is a slice's, and another of its cut came in the last window,
    or it is a slice's, and the whole model has been in breach in the last window.

The whole model is not in breach here while one slice in breach accounts for its misses.
These rules look back a fixed number of dates, so a daily run finds what a backtest does.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from trueband.settings.policy import Monitor
from trueband.watch import sentences
from trueband.watch.shortfalls import Finding, Shortfalls, lately
from trueband.watch.slices import ALL, HORIZON
from trueband.watch.tally import Rows


class Alert(NamedTuple):
    """The start of a breach.

    Attributes:
        as_of: The scored date on which it became significant.
        horizon: The one horizon that it is about, or None for the model or a slice across it.
        detail: What to tell a person.
        finding: The same, in figures.
    """

    as_of: datetime
    horizon: str | None
    detail: str
    finding: Finding


def find_alerts(rows: Rows, levels: Sequence[Shortfalls], settings: Monitor) -> list[Alert]:
    """Return the alerts in order of date. A date has at most one."""
    margins = np.array([it.margin for it in levels])
    margin, windows = margins.max(axis=0), rows.windows
    breached = margin > 0
    leading = margin[1:].argmax(axis=0) + 1
    wider = [it.breached_without(leading, settings) for it in levels]
    breached[0] &= ~breached[1:].any(axis=0) | np.any(wider, axis=0)
    starts = breached & ~lately(breached, windows.long)
    by_cut = np.array([starts[rows.cut == it].any(axis=0) for it in range(len(rows.cuts))])
    told = starts & ~lately(starts.any(axis=0), windows.short)
    told[1:] &= ~lately(by_cut, windows.long)[rows.cut[1:]]
    told[1:] &= ~(breached[0] | lately(breached[0], windows.long))

    def finding(place: int, date: int) -> Finding:
        first_breached = int((margins[:, place, date] > 0).argmax())
        return levels[first_breached].finding(rows, place, date)

    alerts, horizons = [], rows.cuts[1].values
    for date in np.flatnonzero(told.any(axis=0)).tolist():
        # Of equals the last, for an hour says more than the horizon that it stands for.
        found = finding(_last_best(np.where(told[:, date], margin[:, date], -np.inf)), date)
        detail, worst = sentences.shortfall(found), _last_best(margin[:, date])
        if found.by == ALL and worst:
            detail += " " + sentences.worst_slice(finding(worst, date))
        horizon = (
            found.value if found.by == HORIZON else horizons[0] if len(horizons) == 1 else None
        )
        alerts.append(Alert(rows.dates[date].item(), horizon, detail, found))
    return alerts


def _last_best(margins: np.ndarray) -> int:
    return len(margins) - 1 - int(margins[::-1].round(6).argmax())
