"""The house style of charts, and charts as inline SVG.

    with house_style():
        figure = new_figure()
        figure.subplots().plot(dates, coverage)
        chart = inline(figure, "Rolling coverage")

Every chart is WIDTH inches wide, so that its text is still about 10 pixels high on a phone.
Put charts side by side in the page, not axes side by side in a figure.
"""

import re
import warnings
from contextlib import AbstractContextManager
from io import StringIO
from typing import Any

import matplotlib as mpl
from markupsafe import Markup, escape
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

WIDTH = 4.6
INK, MUTED, RULE = "#1c2430", "#5b6675", "#dde2e8"
# The first two stay apart in grey and for colour-blind readers: calibrated, then raw.
COLORS = ("#1f5fa8", "#e08a1e", "#2a9476", "#b3478c", "#6fb1dd", "#7a7f87")
CALIBRATED, RAW = COLORS[:2]

_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": RULE,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.labelcolor": MUTED,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "date.converter": "concise",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 10,
    "grid.color": RULE,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",  # text stays text: small, searchable and in any script
    "svg.image_inline": True,
    "text.color": INK,
    "text.parse_math": False,
    "text.usetex": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
}


def house_style() -> AbstractContextManager[None]:
    """Build figures inside this. It leaves matplotlib's settings as it found them."""
    return mpl.rc_context(_STYLE)


def new_figure(height: float = 2.8) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def inline(figure: Figure, description: str) -> Markup:
    """The figure as an <svg> element that fills its container. Equal figures give equal text.

    `description` is read out in place of the chart, and keeps its ids apart from other charts'.
    """
    buffer = StringIO()
    with house_style(), mpl.rc_context({"svg.hashsalt": description}), warnings.catch_warnings():
        # The browser draws the text, and has the glyphs that matplotlib's font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for text in figure.findobj(Text):
            text.set_parse_math(False)
        for axis in figure.findobj(Axis):
            # A log axis labels its ticks in mathtext, which would now show as its source.
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter("{x:g}")
                axis.set_minor_formatter(LogFormatter())
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
    root, body = buffer.getvalue().split("<svg", 1)[1].split(">", 1)
    box = root.split('viewBox="')[1].split('"')[0]
    # Groups are numbered alike in every chart, and a <style> here would apply to the whole page.
    body = re.sub(r'<g id="[^"]*"', "<g", re.sub(r"<style.*?</style>", "", body, flags=re.DOTALL))
    return Markup(f'<svg viewBox="{box}" role="img" aria-label="{escape(description)}">{body}')
