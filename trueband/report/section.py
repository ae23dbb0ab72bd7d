"""What the reports of a project and of a backtest share: one stream's charts and tables."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trueband.errors import TruebandError
from trueband.replay import Event
from trueband.replay.monitor import SHORT
from trueband.report.track import WORST_SYMBOLS, Track
from trueband.settings.policy import Monitor

DRAWN_STREAMS = 3
LISTED_STREAMS = 100
LISTED_EVENTS = 40
_log = logging.getLogger(__name__)


def fewest_dates(monitor: Monitor) -> int:
    """Return the fewest dates that a report judges by. The monitor needs as many for drift."""
    return max(monitor.window // SHORT, 1)


def attempt(write: Callable[[], Path]) -> str | None:
    """Write a report after other work is done. That work stands whatever goes wrong here."""
    try:
        return str(write())
    except Exception as error:
        reason = str(error) if isinstance(error, TruebandError) else repr(error)
        _log.warning("Warning: the report was not written. %s", reason)
        return None


def pictured(
    name: str,
    track: Track,
    events: Sequence[Event],
    monitor: Monitor,
    classes: bool,
    symbol: str | None = None,
) -> dict[str, Any]:
    """Draw a stream's charts, with the bands of `symbol` or else of the least covered one."""
    from trueband.report import drawings  # matplotlib is slow to import

    target, symbols = track.calibrated.coverage, track.by_symbol()
    rolling, drawn = track.rolling(monitor.window, fewest_dates(monitor)), dict[str, Any]()
    first, last = track.time.min(), track.time.max()
    if len(rolling) > 1:
        marked = [it for it in events if first <= it.as_of <= rolling.index[-1]]
        drawn["coverage"] = drawings.both_widths(
            partial(
                drawings.coverage,
                rolling=rolling,
                target=target,
                tolerance=monitor.tolerance,
                events=marked,
            ),
            f"Rolling coverage of {name}",
        )
        if not classes:
            tails = partial(drawings.tails, rolling=rolling, target=target)
            drawn["tails"] = drawings.draw(tails, f"Misses in each tail of {name}")
            widths = partial(drawings.widths, daily=track.widths())
            drawn["widths"] = drawings.draw(widths, f"Mean width of {name}")
    shown = symbol if symbol and symbol in track.symbols else symbols[0]["symbol"]
    if not classes and len(rows := track.of_symbol(shown)) > 1:
        drawn["bands"] = drawings.both_widths(
            partial(drawings.bands, rows=rows), f"Bands and outcomes of {shown} in {name}"
        )
    return {
        "first": first,
        "last": last,
        "charts": drawn,
        "symbol": shown,
        "chosen": shown == symbol,
        "worst": symbols[:WORST_SYMBOLS],
        "symbols": len(symbols),
        "median": float(np.median([it["coverage"] for it in symbols])),
        "highest": symbols[-1]["coverage"],
    }


def standing(
    coverage: float, interval: Sequence[float] | None, target: float, tolerance: float
) -> str:
    """Class a coverage as near the target, under, over, or unsure if chance may explain the gap."""
    gap = coverage - target
    if abs(gap) <= tolerance + 1e-12:
        return "near"
    if interval is None or interval[0] <= target <= interval[1]:
        return "unsure"
    return "under" if gap < 0 else "over"
