"""Turns each date's significant shortfalls into alerts, one for each event.

An episode starts when a slice is significant after a whole window in which it was not. One event
starts many, within days. So a start is not told if

    any other came in the last short window,
    or it is a slice's, and another of its cut came in the last window,
    or it is a slice's, and the whole model has been in breach in the last window.

The whole model is not in breach here while one slice in breach accounts for its misses.
These rules look back a fixed number of dates, so a daily run finds what a backtest does.
"""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from trueband.conformal.quantile import group_order
from trueband.settings.policy import Monitor
from trueband.watch import sentences
from trueband.watch.shortfalls import Finding, Shortfall, Shortfalls, listed
from trueband.watch.slices import ALL, HORIZON
from trueband.watch.tally import Rows, ratio

NEARLY = 0.9  # of the significance, at which all rows less one slice are still in breach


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


def find_alerts(rows: Rows, shortfalls: Shortfalls, settings: Monitor) -> list[Alert]:
    """Return the alerts in order of date. A date has at most one.

    `shortfalls` come level by level, and an alert tells of the first level that is in breach.
    """
    breaches = shortfalls[shortfalls["margin"] > 0]
    order, starts = group_order(breaches["date"], len(rows.dates))
    long, short, cut = rows.windows.long, rows.windows.short, rows.cut
    # The last date on which each slice was in breach, and on which one of each cut began to be.
    breached, begun = np.full(len(cut), -np.inf), np.full(len(rows.cuts), -np.inf)
    alerts = []
    for date in np.flatnonzero(np.diff(starts)).tolist():
        today, margin = breaches[order[starts[date] : starts[date + 1]]], np.zeros(len(cut))
        np.maximum.at(margin, today["place"], today["margin"])
        now = margin > 0
        if now[0] and now[1:].any():
            leading, whole = int(margin[1:].argmax()) + 1, listed(today[today["place"] == 0])
            now[0] = any(_stands_without(rows, it, leading, settings) for it in whole)
        new = now & (date - breached > long)
        breached[now] = date
        told = new & (date - begun.max() > short)
        told[1:] &= (date - begun[cut[1:]] > long) & (date - breached[0] > long)
        begun[cut[new]] = date
        if told.any():
            alerts.append(_alert(rows, today, _last_best(margin * told), _last_best(margin)))
    return alerts


def _stands_without(rows: Rows, whole: Shortfall, place: int, settings: Monitor) -> bool:
    """Whether all rows would still be about in breach, less one slice.

    The standard errors are scaled by the share of the excess misses that the other rows have.
    """
    window = whole.window(rows)
    own, alpha = rows.within(place, window), 1 - whole.coverage
    excess, own_excess = (rows.missed[it].sum() - alpha * len(it) for it in (window, own))
    share = ratio(ratio(excess - own_excess, len(window) - len(own)) * len(window), excess, 1)
    return bool(share * (whole.margin + settings.significance) > NEARLY * settings.significance)


def _alert(rows: Rows, today: Shortfalls, told: int, worst: int) -> Alert:
    """Tell of one slice. Where that is all rows, name the worst slice too."""

    def first(place: int) -> Shortfall:
        return listed(today[today["place"] == place])[0]

    found, horizons = first(told).finding(rows), rows.cuts[1].values
    detail = sentences.shortfall(found)
    if found.by == ALL and worst:
        detail += " " + sentences.worst_slice(first(worst).finding(rows))
    horizon = found.value if found.by == HORIZON else horizons[0] if len(horizons) == 1 else None
    return Alert(rows.dates[first(told).date].item(), horizon, detail, found)


def _last_best(margins: np.ndarray) -> int:
    """Of equals the last, for an hour says more than the horizon that it stands for."""
    return len(margins) - 1 - int(np.where(margins > 0, margins, -1)[::-1].round(6).argmax())
