"""Rolling coverage is the same in the table, in the monitor and in the report."""

import pandas as pd
import pytest

from tests.conformal.streams import advance, started, stream
from tests.panels import simulate
from trueband.evaluation.rolling import rolling_coverage
from trueband.report.track import Track


def test_dates_count_equally_and_a_regime_has_the_streams_window():
    days = pd.date_range("2024-01-01", periods=4)
    scores = pd.DataFrame(
        {
            "scored_at": days[[0, 1, 1, 1, 1, 2, 3]],
            "live": [False, *[True] * 6],
            "regime": ["wild", "wild", "calm", "calm", None, "calm", "wild"],
            "outcome": [9, 9, 0, 0, 0, -9, 0],
        }
    ).assign(coverage=0.8, band_lower=-1, band_upper=1)
    rolled = rolling_coverage(scores, 2).fillna({"regime": "all"}).groupby("regime")
    assert rolled["covered"].agg(list).to_dict() == {
        "all": [0.75, 0.375, 0.5],
        "calm": [1, 0.5],
        "wild": [0, 1],
    }
    assert rolled["dates"].agg(list).to_dict() == {"all": [1, 2, 2], "calm": [1, 2], "wild": [1, 1]}
    assert rolling_coverage(scores[:1], 2).empty


def test_the_table_the_monitor_and_the_chart_agree():
    progress = advance(started(*stream(simulate(160, 4).log, method="split"), 60), 159)
    table = rolling_coverage(progress.scores, 60)
    last = table[table["regime"].isna()].iloc[-1]
    assert last[["covered", "dates", "below", "above"]].tolist() == pytest.approx(
        progress.health[1:]
    )
    track = Track.of_scores(progress.scores.astype({"regime": "category"}), 0.8)
    assert track.rolling(60, 20)["coverage"].iloc[-1] == pytest.approx(last["covered"])
