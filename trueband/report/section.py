"""What the reports of a project and of a backtest share: one stream's charts and tables."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from trueband.artifact.codec import Json
from trueband.errors import TruebandError
from trueband.replay import Event
from trueband.replay.monitor import SHORT
from trueband.report import horizons
from trueband.report.fans import Fan
from trueband.report.horizons import Horizon
from trueband.report.track import WORST_SYMBOLS, Track
from trueband.settings.policy import Monitor
from trueband.warehouse.known import Stream

DRAWN_STREAMS = 3
LISTED_STREAMS = 100
LISTED_MODELS = 10  # that get a table over their horizons
LISTED_EVENTS = 40
_log = logging.getLogger(__name__)


def fewest_dates(monitor: Monitor) -> int:
    """Return the fewest dates that a report judges by. The monitor needs as many for drift."""
    return max(monitor.window // SHORT, 1)


def first_of_each_model(streams: Iterable[Stream]) -> list[Stream]:
    """Keep each model's first stream, in the order given."""
    firsts: dict[str, Stream] = {}
    for stream in streams:
        firsts.setdefault(stream.model, stream)
    return list(firsts.values())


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


def quantiles_pictured(
    name: str, own: Sequence[Horizon], method: str, fan: Fan | None
) -> dict[str, Any] | None:
    """Draw a model's reliability diagram and fan chart. None if it has neither."""
    from trueband.report import drawings

    levels, drawn = horizons.by_level(own), {}
    if method in levels:
        raw = levels["raw"]["hit_rate"] if "raw" in levels else None
        paint = partial(drawings.reliability, calibrated=levels[method]["hit_rate"], raw=raw)
        drawn["reliability"] = drawings.draw(paint, f"Reliability of the quantiles of {name}")
    if fan:
        paint = partial(drawings.fan, rows=fan.rows)
        drawn["fan"] = drawings.draw(paint, f"Fan chart of {fan.symbol} in {name}")
    if not drawn:
        return None
    return {
        "charts": drawn,
        "fan": fan,
        "method": method,
        "pinball": horizons.pinball(own),
        "judged": next((it.quantiles["pinball_levels"] for it in own if it.quantiles), ()),
        "levels": {name: table.to_dict("index") for name, table in levels.items()},
        "horizons": len(own),
    }


def horizon_table(model: str, target: float, own: Sequence[Horizon], method: str) -> Json:
    """Make a model's table over its horizons, and where that pools them, a line for each."""
    each = [horizons.line([it], method) for it in own] if len(own) > horizons.MOST_RANGES else []
    lines = horizons.table(own, method)
    for line in (*lines, *each):
        line["remark"] = horizons.remark(line)
    return {"model": model, "target": target, "lines": lines, "each": each}


def standing(figures: Json, target: float, tolerance: float) -> str:
    """Class a coverage as near the target, under, over, or unsure if chance may explain the gap.

    Outcomes just on a bound, as counts often are, may count either way.
    """
    tied, interval = figures.get("tied") or 0.0, figures["coverage_interval"]
    gap = figures["coverage"] - target
    if -tolerance - 1e-12 <= gap <= tied + tolerance + 1e-12:
        return "near"
    if interval is None or interval[0] - tied <= target <= interval[1]:
        return "unsure"
    return "under" if gap < 0 else "over"
