"""A cut with many slices is judged in blocks."""

import numpy as np
import pandas as pd
import pytest

from tests.scores import covering, scored
from trueband.settings.policy import Monitor
from trueband.watch.figures import band_figures
from trueband.watch.judge import judge
from trueband.watch.tally import Rows

MONITOR = Monitor()


def coming_and_going(dates, life, seed=0, **shape):
    """Sliced by symbols that each live `life` dates."""
    scores = scored(dates, 20, correlation=0.1, seed=seed, **shape)
    date = pd.factorize(scores["scored_at"], sort=True)[0]
    spell = pd.Series((date + 7 * scores["symbol"]) // life)
    return scores.assign(
        **{"by:symbol": scores["symbol"].astype(str) + "." + spell.astype(str), "live": date > 30}
    )


@pytest.mark.parametrize("seed", range(3))
def test_blocks_find_what_one_table_does(monkeypatch, seed):
    scores = coming_and_going(500, 90, seed, horizons=(1, 2), levels=(0.8, 0.95))
    scores = covering(scores, scores["symbol"] == seed, 0.2)

    def results():
        return judge(scores, MONITOR), band_figures(Rows.of(scores, MONITOR), scores, MONITOR)

    monkeypatch.setattr("trueband.watch.blocks.CELLS", 2_000)
    monkeypatch.setattr("trueband.watch.tally.FEW_CELLS", 0)
    judgement, figures = results()
    assert judgement.alerts[0].finding.name.startswith(f"symbol {seed}.")
    monkeypatch.setattr("trueband.watch.tally.FEW_CELLS", np.inf)
    expected = results()
    assert judgement == expected[0]
    pd.testing.assert_frame_equal(figures, expected[1])


def test_the_work_follows_the_rows_and_not_dates_times_symbols():
    def cells(dates):
        tallies = Rows.of(coming_and_going(dates, 30), MONITOR).tallies(0.8)
        return sum(it.live.rows.size for it in tallies)

    assert cells(4000) < 4.5 * cells(1000)
