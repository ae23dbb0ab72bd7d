"""What the reports of a project and of a backtest share: one stream's charts and tables."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.codec import Json
from trueband.errors import TruebandError
from trueband.evaluation.rolling import rolling_mean
from trueband.replay import Event
from trueband.report import horizons
from trueband.report.fans import Fan
from trueband.report.horizons import Horizon
from trueband.report.record import Record
from trueband.report.track import WORST_SYMBOLS, Track
from trueband.settings.policy import Monitor
from trueband.warehouse.known import Stream
from trueband.watch.shortfalls import tolerance
from trueband.watch.windows import Windows

DRAWN_STREAMS = 3
LISTED_STREAMS = 100
LISTED_MODELS = 10  # that get a table over their horizons
LISTED_EVENTS = 40
VISIBLE = 0.01  # the least share that gets a line or a sentence of its own
_log = logging.getLogger(__name__)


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


def coverage_pictured(
    name: str,
    daily: pd.DataFrame,
    target: float,
    events: Sequence[Event],
    monitor: Monitor,
    record: Record | None = None,
) -> Json | None:
    """Draw the rolling coverage over the judge's window. None with under two dates.

    Args:
        daily: As `Track.daily` or `Record.daily` gives it.
        record: Given if the bands were served. Its gaps are shaded.
    """
    from trueband.report import drawings  # matplotlib is slow to import

    windows = record.windows if record else Windows.of(daily.index.to_numpy(), monitor)
    rolling = daily.transform(lambda it: rolling_mean(it.to_numpy(), windows.long))
    # The first few dates are mostly noise, and would set the scale. An alert is not noise.
    alerts = [it.as_of for it in events if it.kind == "alert" and it.as_of >= daily.index[0]]
    start = min([daily.index[min(windows.short - 1, len(daily) // 12)], *alerts])
    rolling = rolling[rolling.index >= start].dropna(axis=1, how="all")
    if len(rolling) < 2 or "coverage" not in rolling:
        return None
    if "policy" in rolling and (rolling["policy"] - rolling["coverage"]).abs().max() < VISIBLE:
        del rolling["policy"]
    if "tied" in rolling and rolling["tied"].max() < VISIBLE:
        del rolling["tied"]
    first, last = rolling.index[[0, -1]]
    gaps = [(max(it.first, first), it.last) for it in (record.gaps if record else ())]
    gaps, allowed = [it for it in gaps if it[0] < it[1]], tolerance(1 - target, monitor)
    paint = partial(
        drawings.coverage,
        rolling=rolling,
        target=target,
        tolerance=allowed,
        events=[it for it in events if first <= it.as_of <= last],
        gaps=gaps,
        label="served" if record else "calibrated",
    )
    return {
        "charts": drawings.both_widths(paint, f"Rolling coverage of {name}"),
        "rolling": rolling,
        "window": windows.long,
        "tolerance": allowed,
        "gaps": gaps,
    }


def pictured(
    name: str,
    track: Track,
    events: Sequence[Event],
    monitor: Monitor,
    classes: bool,
    symbol: str | None = None,
    record: Record | None = None,
) -> dict[str, Any]:
    """Draw a stream's charts, with the bands of `symbol` or else of the least covered one.

    `record` is that of its model, if the track's bands were served.
    """
    from trueband.report import drawings

    target, symbols, drawn = track.calibrated.coverage, track.by_symbol(), dict[str, Any]()
    daily = record.daily(name.rpartition("/")[2]) if record else track.daily()
    daily = daily.drop(columns=["tied"] * classes)
    coverage = coverage_pictured(name, daily, target, events, monitor, record)
    if coverage and not classes:
        tails = partial(drawings.tails, rolling=coverage["rolling"], target=target)
        drawn["tails"] = drawings.draw(tails, f"Misses in each tail of {name}")
        widths = partial(drawings.widths, daily=track.widths())
        drawn["widths"] = drawings.draw(widths, f"Mean width of {name}")
    shown = symbol if symbol and symbol in track.symbols else symbols[0]["symbol"]
    if not classes and len(rows := track.of_symbol(shown)) > 1:
        drawn["bands"] = drawings.both_widths(
            partial(drawings.bands, rows=rows), f"Bands and outcomes of {shown} in {name}"
        )
    return {
        "first": track.time.min(),
        "last": track.time.max(),
        "coverage": coverage,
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
