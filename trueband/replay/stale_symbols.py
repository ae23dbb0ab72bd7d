"""Finds the symbols whose outcomes have stopped while their stream's go on.

A symbol is stale when its last outcome is older than the stream's last by more than

    max(the stream's patience, 3 * the mean gap between its own outcomes)

so that a weekly symbol in a daily stream is judged at its own pace.
"""

from collections.abc import Iterable
from datetime import timedelta

import numpy as np

from trueband.conformal.history import History

GAPS = 3


def stale_symbols(
    history: History, date: int, window: int, patience: timedelta, symbols: Iterable[str]
) -> tuple[str, ...]:
    """List the stale ones among `symbols`, from what was known on `date`.

    Only the last `window` outcome dates are read, which is all that a resumed replay has.
    """
    rows = history.matured(date, window)
    if not len(rows):
        return ()
    dates = history.outcome_dates_by(date)[-window:]
    seconds = history.dates.astype("datetime64[s]").astype(np.int64)
    times, count = seconds[dates], len(history.symbols)
    heard = np.zeros((len(dates), count), bool)
    heard[np.searchsorted(dates, history.arrivals.date[rows]), history.symbol[rows]] = True
    outcomes = heard.sum(axis=0)
    first, last = times[heard.argmax(axis=0)], times[::-1][heard[::-1].argmax(axis=0)]
    usual_gap = (last - first) / np.maximum(outcomes - 1, 1)

    # A symbol with no outcome here counts from when that of its first forecast was due.
    issued = slice(history.starts[history.issued[rows].min()], history.starts[date])
    began = np.full(count, np.inf)
    np.minimum.at(began, history.symbol[issued], seconds[history.issued[issued]])
    delay = np.median(seconds[history.arrivals.date[rows]] - seconds[history.issued[rows]])
    silence = times[-1] - np.where(outcomes > 0, last, began + delay)

    allowed = np.maximum(patience.total_seconds(), GAPS * usual_gap * (outcomes > 0))
    current = (silence <= allowed) & (silence > -np.inf)
    return tuple(sorted(set(symbols) - {history.symbols[it] for it in np.flatnonzero(current)}))
