"""Which staged rows become revisions, and what the views then show."""

import numpy as np
import pandas as pd
import pytest

from tests.sql.stored import EARLY, merge, warehouse
from trueband.inputs.together import with_lag
from trueband.settings.source import Source
from trueband.warehouse.known import select

DAYS = pd.date_range("2024-01-01", periods=10, unit="us")
PRICES = pd.DataFrame({"symbol": "A", "time": DAYS, "price": 100.0 + np.arange(10)})


def current(connection, view, column, batch):
    select(connection, "m", ["1"], batch, EARLY)
    return [
        cell for (cell,) in connection.sql(f"select {column} from {view} order by time").fetchall()
    ]


@pytest.mark.parametrize(("change", "revisions"), [(3e-7, 0), (-3e-6, 0), (1e-5, 10)])
def test_float_noise_in_prices_is_no_revision(change, revisions):
    connection = warehouse()
    merge(connection, "prices", PRICES)
    again = PRICES.assign(price=PRICES["price"] * (1 + change))[5:]
    assert merge(connection, "prices", again, 2) == revisions


def test_an_infinite_price_is_stored_once_and_can_be_corrected():
    connection, broken = warehouse(), PRICES.replace({"price": {107.0: np.inf}})
    pulls = enumerate([broken, broken, PRICES], 1)
    assert [merge(connection, "prices", rows, batch) for batch, rows in pulls] == [10, 0, 1]


def test_a_dividend_rescales_older_prices_and_leaves_their_closes():
    connection = warehouse()
    merge(connection, "prices", PRICES)
    merge(
        connection, "prices", PRICES.assign(close=PRICES["price"]).eval("price = price / 2")[5:], 2
    )
    assert current(connection, "prices", "price", 2) == (PRICES["price"] / 2).tolist()
    assert current(connection, "prices", "close", 2) == PRICES["price"].tolist()


def test_a_changed_quantile_or_target_time_is_a_revision():
    log = pd.DataFrame({"time": DAYS[:3], "q0.9": [2.0, 3, None], "q0.1": [1.0, None, None]})
    log = log.assign(model="m", horizon="1", symbol="A", target_time=DAYS[1:4])
    connection = warehouse()
    pulls = [log, log, log.replace({"q0.9": {3: 4}}), log.assign(target_time=DAYS[2:5])]
    added = [merge(connection, "forecasts", rows, batch) for batch, rows in enumerate(pulls, 1)]
    assert added == [3, 0, 1, 3]
    assert current(connection, "forecasts", "quantiles", 3) == [{0.1: 1, 0.9: 2}, {0.9: 4}, None]


def test_vintages_stand_side_by_side_and_a_retired_one_can_return():
    first = pd.DataFrame({"symbol": "A", "time": DAYS[:1], "value": 0.0, "known_at": pd.NaT})
    both = pd.concat([first, first.assign(value=-1.0, known_at=DAYS[5])])
    connection = warehouse()
    pulls = enumerate([first, both, both.replace({"value": {0.0: 2.0}})], 1)
    assert [merge(connection, "actuals", rows, batch) for batch, rows in pulls] == [1, 1, 1]
    connection.execute("update actual_revisions set replaced_by = 4 where value = -1")
    merge(connection, "actuals", both, 5)
    seen = [sorted(current(connection, "actuals", "value", batch)) for batch in range(1, 6)]
    assert seen == [[0], [-1, 0], [-1, 2], [2], [-1, 0]]


def test_the_lag_dates_the_actuals_that_have_no_known_at():
    rows = pd.DataFrame({"time": DAYS[:2], "known_at": [DAYS[9], None]})
    source = Source(source="sales.csv", lag="2d")
    assert with_lag(rows, source)["known_at"].tolist() == [DAYS[9], DAYS[3]]
    assert with_lag(rows[["time"]], source)["known_at"].tolist() == [DAYS[2], DAYS[3]]
