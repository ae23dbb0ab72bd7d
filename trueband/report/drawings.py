"""The report's charts. Users' text stays in the page's captions, where it can wrap."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from trueband.policy.replay import DRIFT_CAUSES, Event
from trueband.report import charts
from trueband.report.charts import CALIBRATED, COLORS, INK, MUTED, RAW

MOST_POINTS = 400
MISS = "#b3261e"
_WIDE = 10.0  # inches


def draw(paint: Callable[[Axes], None], description: str, wide: bool = False) -> Markup:
    width, height = (_WIDE, 3.3) if wide else (charts.WIDTH, 2.9)
    with charts.house_style():
        # Fixed margins: solving a layout would take longer than the drawing.
        figure = Figure(figsize=(width, height))
        left, bottom, top = 0.6 / width, 0.42 / height, (0.3 if wide else 0.5) / height
        axes = figure.add_axes((left, bottom, 1 - left - 0.2 / width, 1 - bottom - top))
        axes.margins(x=0.005)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        paint(axes)
        ticks = AutoDateLocator(minticks=2 if not wide else 5, maxticks=13 if wide else 7)
        axes.xaxis.set_major_locator(ticks)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
        figure.legend(
            loc="upper left",
            ncols=6 if wide else 3,
            borderpad=0,
            borderaxespad=0.2,
            columnspacing=1.3,
            handlelength=1.2,
            handletextpad=0.5,
            labelspacing=0.3,
        )
        return charts.inline(figure, description)


def both_widths(paint: Callable[[Axes], None], description: str) -> list[Markup]:
    """For a page's whole width, and for a phone's. The style sheet shows one of them."""
    return [draw(paint, description, wide=True), draw(paint, f"{description}, compact")]


def coverage(
    axes: Axes, rolling: pd.DataFrame, target: float, tolerance: float, events: Sequence[Event]
) -> None:
    rolling = _thinned(rolling)
    axes.axhspan(target - tolerance, min(target + tolerance, 1), color=MUTED, alpha=0.12, lw=0)
    axes.plot(rolling["coverage"], color=CALIBRATED, lw=1.8, label="calibrated", zorder=3)
    if "raw" in rolling:
        axes.plot(rolling["raw"], color=RAW, lw=1.2, label="raw")
    axes.axhline(target, color=INK, lw=0.8, ls="--", label="target")
    low, high = axes.get_ylim()
    axes.set_ylim(low - 0.08 * (high - low), high)  # room for the marks
    refits = [it for it in events if it.kind == "refit"]
    marks: list[tuple[str, list[Event], dict[str, Any]]] = [
        ("refit", [it for it in refits if it.cause not in DRIFT_CAUSES], {"marker": "|", "ms": 9}),
        (
            "drift refit",
            [it for it in refits if it.cause in DRIFT_CAUSES],
            {"marker": "^", "ms": 4},
        ),
        ("alert", [it for it in events if it.kind == "alert"], {"marker": "v", "color": MISS}),
    ]
    for label, chosen, style in marks:
        if times := [it.as_of for it in chosen]:
            axes.plot(
                np.array(times),
                np.full(len(times), 0.97 if label == "alert" else 0.035),
                transform=axes.get_xaxis_transform(),
                scaley=False,
                **({"ls": "", "color": INK, "label": label, "clip_on": False} | style),
            )
    axes.yaxis.set_major_formatter(PercentFormatter(1, None if high - low < 0.06 else 0))


def tails(axes: Axes, rolling: pd.DataFrame, target: float) -> None:
    rolling = _thinned(rolling)
    axes.plot(rolling["below"], color=COLORS[3], label="fell below")
    axes.plot(rolling["above"], color=COLORS[2], label="rose above")
    axes.axhline((1 - target) / 2, color=INK, lw=0.8, ls="--", label="even share")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1, None if axes.get_ylim()[1] < 0.06 else 0))


def widths(axes: Axes, daily: pd.DataFrame) -> None:
    daily = _thinned(daily)
    for name, color in zip(daily, (CALIBRATED, RAW), strict=False):
        axes.plot(daily[name], color=color, label=name)
    axes.set_ylim(bottom=0)
    axes.ticklabel_format(axis="y", scilimits=(-3, 5))


def bands(axes: Axes, rows: pd.DataFrame) -> None:
    axes.fill_between(
        rows.index, rows["lower"], rows["upper"], color=CALIBRATED, alpha=0.22, lw=0, label="band"
    )
    if "raw_lower" in rows:
        axes.plot(rows["raw_lower"], color=RAW, lw=0.8, label="raw band")
        axes.plot(rows["raw_upper"], color=RAW, lw=0.8)
    axes.plot(rows["outcome"], color=INK, lw=0.9, label="outcome")
    axes.plot(rows["outcome"][~rows["covered"]], "o", color=MISS, ms=3, label="miss")
    axes.ticklabel_format(axis="y", scilimits=(-3, 5))


def _thinned(series: pd.DataFrame) -> pd.DataFrame:
    """Few enough points to draw, which keep both ends and each line's extremes."""
    values = series.to_numpy()
    even = np.linspace(0, len(series) - 1, MOST_POINTS).round().astype(int)
    return series.iloc[np.unique([*even, *values.argmin(axis=0), *values.argmax(axis=0)])]
