"""A model's horizons are joined together, and each gets what it would get alone."""

import numpy as np
import pandas as pd
import pytest

from tests.sql.logs import DAYS, closes, forecasts, reports
from tests.sql.stored import EARLY, merge, warehouse
from trueband.inputs.read import read_actuals, read_forecasts, read_prices
from trueband.warehouse.known import known, known_in_memory, select

SHOWN = ["symbol", "time", "outcome", "outcome_time", "derived", "overdue"]
AS_OF = DAYS[30].to_pydatetime()


def shown(rows):
    return rows[SHOWN].astype({"symbol": str}).sort_values(SHOWN[:2], ignore_index=True)


@pytest.mark.parametrize("source", ["log", "prices", "actuals"])
def test_horizons_together_are_as_each_alone(source):
    issued = {"1": DAYS, "3": DAYS[2::2], "4d": DAYS[5:], "2": DAYS + pd.Timedelta("10h")}
    logs = [
        read_forecasts(
            pd.concat([forecasts(times), forecasts(times[:6], "GONE")], ignore_index=True).assign(
                outcome=lambda it: np.where((source == "log") & (it.index % 5 > 0), 0.5, np.nan)
            ),
            horizon=horizon,
        ).accepted()
        for horizon, times in issued.items()
    ]
    log = pd.concat(logs, ignore_index=True)
    prices = read_prices(closes()).accepted() if source == "prices" else None
    actuals = read_actuals(reports(DAYS[3:].delete(9))).accepted() if source == "actuals" else None
    connection = warehouse()
    for kind, rows in {"forecasts": log, "prices": prices, "actuals": actuals}.items():
        if rows is not None:
            merge(connection, kind, rows)
    select(connection, "default", list(issued), 1, EARLY)
    stored = known(connection, list(issued), "return", AS_OF)
    ((_, together),) = known_in_memory(log, prices, "return", AS_OF, actuals)

    for own in logs:
        ((_, model),) = known_in_memory(own, prices, "return", AS_OF, actuals)
        ((horizon, alone),) = model.items()
        assert alone.rows["outcome"].count() > 5
        for found in (together[horizon], stored[horizon]):
            pd.testing.assert_frame_equal(shown(found.rows), shown(alone.rows))
            assert sorted(found.prices["time"]) == sorted(alone.prices["time"])


def test_a_large_log_is_asked_about_in_parts(monkeypatch):
    ends = {"A": 40, "B": 40, "GONE": 10}
    log = read_forecasts(pd.concat(forecasts(DAYS[:n], it) for it, n in ends.items())).accepted()
    prices = read_prices(pd.concat(closes(DAYS[:n], it) for it, n in ends.items())).accepted()
    ((_, whole),) = known_in_memory(log, prices, "return", AS_OF)
    monkeypatch.setattr("trueband.warehouse.lending.AT_ONCE", 20)
    ((_, parts),) = known_in_memory(log, prices, "return", AS_OF)
    pd.testing.assert_frame_equal(shown(parts.rows), shown(whole.rows))
    assert whole.rows["overdue"].any() and parts["5"].prices.equals(whole["5"].prices)
