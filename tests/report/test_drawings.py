from functools import partial

import numpy as np
import pandas as pd
import pytest

from trueband.report import drawings
from trueband.report.page import cause


def test_a_long_line_is_thinned_and_keeps_every_dip():
    line = pd.Series(0.8, pd.date_range("2000-01-01", periods=8_000))
    line.iloc[[1_001, 5_003]] = 0.5, 0.6
    drawn = []

    def paint(axes):
        drawings.coverage(axes, line.to_frame("coverage"), 0.8, 0.03, [])
        drawn.extend(axes.lines[0].get_ydata())

    drawings.draw(paint, "Coverage")
    assert len(drawn) < 500
    assert set(drawn) == {0.5, 0.6, 0.8}


def test_a_stored_spike_is_told_in_words_for_any_data():
    stored = "volatility", "Volatility is 2.2 times its usual level.", "quarter"
    told = ["spike", "Recent moves are 2.2 times their usual size.", "quarter"]
    assert [cause(it) for it in stored] == told


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("frequency", ["s", "min", "h", "D", "W", "MS", "YS"])
@pytest.mark.parametrize("dates", [2, 45])
def test_any_span_of_time_gets_an_axis(frequency, dates):
    index = pd.date_range("2000-01-01", periods=dates, freq=frequency)
    paint = partial(drawings.widths, daily=pd.DataFrame({"calibrated": np.ones(dates)}, index))
    assert all(">calibrated</text>" in chart for chart in drawings.both_widths(paint, "Width"))
