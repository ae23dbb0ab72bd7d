"""The report's charts. Users' text stays in the page's captions, where it can wrap."""

from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from trueband.replay import DRIFT_CAUSES, Event
from trueband.report import charts
from trueband.report.charts import CALIBRATED, COLORS, INK, MUTED, RAW
from trueband.report.fans import FAN_LEVELS

STRETCHES = 200
CROWD = 40  # more marks than this are drawn smaller
MISS, POLICY, GAP = "#b3261e", COLORS[2], "#fdf1d8"
_WIDE = 10.0  # inches
# Each kind of event's height in the chart, marker, colour and size.
_MARKS = {
    "refit": (0.025, "o", MUTED, 4),
    "drift refit": (0.075, "^", INK, 4.5),
    "alert": (0.97, "v", MISS, 7),
}


def draw(paint: Callable[[Axes], None], description: str, wide: bool = False) -> Markup:
    width, height = (_WIDE, 3.3) if wide else (charts.WIDTH, 2.9)
    with charts.house_style():
        # Fixed margins: solving a layout would take longer than the drawing.
        figure = Figure(figsize=(width, height))
        axes = figure.subplots()
        axes.margins(x=0.005)
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        paint(axes)
        if axes.xaxis.have_units():
            _date_ticks(axes, *((3, 13) if wide else (2, 7)))
        entries = len(axes.get_legend_handles_labels()[1])
        columns = entries if wide or entries < 5 else 3
        top = 0.1 + 0.19 * -(-entries // columns)
        figure.subplots_adjust(0.6 / width, 0.44 / height, 1 - 0.2 / width, 1 - top / height)
        figure.legend(
            loc="upper left",
            ncols=columns,
            borderpad=0,
            borderaxespad=0.2,
            columnspacing=1,
            handlelength=1.2,
            handletextpad=0.5,
            labelspacing=0.3,
        )
        return charts.inline(figure, description)


def _date_ticks(axes: Axes, fewest: int, most: int) -> None:
    ticks = AutoDateLocator(minticks=fewest, maxticks=most)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(ticks)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]


def both_widths(paint: Callable[[Axes], None], description: str) -> list[Markup]:
    """For a page's whole width, and for a phone's. The style sheet shows one of them."""
    return [draw(paint, description, wide=True), draw(paint, f"{description}, compact")]


def coverage(
    axes: Axes,
    rolling: pd.DataFrame,
    target: float,
    tolerance: float,
    events: Sequence[Event],
    gaps: Sequence[tuple[datetime, datetime]] = (),
    label: str = "calibrated",
) -> None:
    """Draw `coverage` as `label`, and any `policy`, `raw` and `tied`. Shade the gaps."""
    axes.axhspan(target - tolerance, min(target + tolerance, 1), color=MUTED, alpha=0.12, lw=0)
    axes.plot(_thinned(rolling["coverage"]), color=CALIBRATED, lw=1.8, label=label, zorder=3)
    if "tied" in rolling:
        inside = _thinned(rolling["coverage"] - rolling["tied"])
        axes.plot(inside, color=CALIBRATED, lw=1.2, ls=":", label="without ties")
    if "policy" in rolling:
        axes.plot(_thinned(rolling["policy"]), color=POLICY, ls="--", label="policy, not served")
    if "raw" in rolling:
        axes.plot(_thinned(rolling["raw"]), color=RAW, lw=1.2, label="raw")
    if gaps:
        axes.broken_barh(
            [(first, last - first) for first, last in date2num(gaps)],  # type: ignore[no-untyped-call]
            (0, 1),
            color=GAP,
            lw=0,
            zorder=0,
            label="gap",
            transform=axes.get_xaxis_transform(),
        )
    axes.axhline(target, color=INK, lw=0.8, ls="--", label="target")
    low, high = axes.get_ylim()
    axes.set_ylim(low - 0.1 * (high - low), high)  # room for the marks
    for kind, (height, marker, color, size) in _MARKS.items():
        if times := [it.as_of for it in events if _mark(it) == kind]:
            axes.plot(
                np.array(times),
                np.full(len(times), height),
                marker,
                color=color,
                ms=size * (0.65 if len(times) > CROWD else 1),
                label=kind,
                transform=axes.get_xaxis_transform(),
                scaley=False,
                clip_on=False,
            )
    axes.yaxis.set_major_formatter(PercentFormatter(1, None if high - low < 0.06 else 0))


def tails(axes: Axes, rolling: pd.DataFrame, target: float) -> None:
    axes.plot(_thinned(rolling["below"]), color=COLORS[3], label="fell below")
    axes.plot(_thinned(rolling["above"]), color=COLORS[2], label="rose above")
    axes.axhline((1 - target) / 2, color=INK, lw=0.8, ls="--", label="even share")
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter(PercentFormatter(1, None if axes.get_ylim()[1] < 0.06 else 0))


def widths(axes: Axes, daily: pd.DataFrame) -> None:
    for name, color in zip(daily, (CALIBRATED, RAW), strict=False):
        axes.plot(_thinned(daily[name]), color=color, label=name)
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


def reliability(axes: Axes, calibrated: pd.Series, raw: pd.Series | None) -> None:
    """Draw the share of outcomes below each quantile against its level."""
    axes.plot(calibrated, "o-", color=CALIBRATED, ms=3.5, label="calibrated", zorder=3)
    if raw is not None:
        axes.plot(raw, "o-", color=RAW, ms=3.5, lw=1.2, label="raw")
    axes.plot([0, 1], [0, 1], color=INK, lw=0.8, ls="--", label="exact")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel="quantile level")
    axes.xaxis.labelpad = 2
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))


def fan(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw the columns of `FAN_LEVELS` and any `outcome`, by time or by the name of a horizon."""
    at = rows.index if isinstance(rows.index, pd.DatetimeIndex) else np.arange(len(rows))
    for low, alpha in zip(FAN_LEVELS[:3], (0.13, 0.2, 0.3), strict=True):
        bounds, label = (rows[low], rows[round(1 - low, 6)]), f"{1 - 2 * low:.0%}"
        axes.fill_between(at, *bounds, color=CALIBRATED, alpha=alpha, lw=0, label=label)
    axes.plot(at, rows[0.5], color=CALIBRATED, label="median")
    if "outcome" in rows:
        axes.plot(at, rows["outcome"], ".", color=INK, ms=4, label="outcome")
    if at is not rows.index:
        step = -(-len(rows) // 8)
        axes.set_xticks(at[::step], rows.index[::step])
        axes.set_xlabel("horizon", labelpad=2)
    axes.ticklabel_format(axis="y", scilimits=(-3, 5))


def _mark(event: Event) -> str:
    return "drift refit" if event.kind == "refit" and event.cause in DRIFT_CAUSES else event.kind


def _thinned(line: pd.Series) -> pd.Series:
    """The ends, and the lowest and highest point of each stretch, so that no dip is lost."""
    line = line.dropna()
    stretches = line.groupby(np.arange(len(line)) * STRETCHES // len(line))
    kept = {line.index[0], *stretches.idxmin(), *stretches.idxmax(), line.index[-1]}
    return line[sorted(kept)]
