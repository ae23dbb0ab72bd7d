"""Tables of actuals, keys of several columns, and advice on rows that repeat."""

import pandas as pd
import pytest

from tests.inputs.samples import saved, values
from trueband.errors import InputError
from trueband.inputs.read import read_actuals, read_forecasts, read_prices, read_requests
from trueband.inputs.repeats import drop_repeats


@pytest.mark.parametrize(
    "files",
    [
        {"a.csv": "symbol,date,sales\nnorth,2024-01-02,0\nsouth,2024-01-02,-2\n"},
        {"a.csv": "location,date,n,observed\nnorth,2024-01-02,9,0\nsouth,2024-01-02,9,-2\n"},
        {"a.csv": "date,north,south\n2024-01-02,0,-2\n"},
        {"north.csv": "ds,y\n2024-01-02,0\n", "south.csv": "ds,y\n2024-01-02,-2\n"},
    ],
)
def test_actuals_in_each_shape_may_be_zero_or_negative(tmp_path, files):
    sources = [saved(tmp_path, text, name) for name, text in files.items()]
    table = read_actuals(tmp_path if len(files) > 1 else sources[0])
    assert values(table, "symbol", "time", "value") == [
        ("north", "2024-01-02", 0),
        ("south", "2024-01-02", -2),
    ]


@pytest.mark.parametrize("vintage", ["known_at", "as_of", "issue", "report_date"])
@pytest.mark.parametrize("column", ["value", "SPY"])
def test_vintages_are_not_repeats(tmp_path, vintage, column):
    text = f"{vintage},date,{column}\n2024-01-03,2024-01-02,1\n2024-01-09,2024-01-02,2\n"
    rows = drop_repeats(read_actuals(saved(tmp_path, text)).accepted())
    assert rows["known_at"].dt.day.tolist() == [3, 9]
    with pytest.raises(InputError, match="different value"):
        drop_repeats(read_actuals(saved(tmp_path, text.replace("01-09", "01-03"))).accepted())


def test_sales_given_as_prices_are_pointed_to_actuals(tmp_path):
    assert "--actuals" in read_prices(saved(tmp_path, "date,value\n2024-01-02,0\n")).notes()[0]


SHOPS = pd.DataFrame(
    {"store": ["a|b", "a", "a"], "item": ["c", "b|c", 7.0], "date": "2024-01-02", "pred": 1.0}
)


@pytest.mark.parametrize("read", [read_forecasts, read_requests, read_actuals])
def test_a_key_of_several_columns(tmp_path, read):
    for source in (SHOPS, saved(tmp_path, SHOPS.to_csv(index=False).replace("7.0", "7")).source):
        table = read(source, columns={"symbol": "Store, item"})
        assert values(table, "symbol") == [r"a\|b|c", r"a|b\|c", "a|7"]
        assert list(table.own_rows()) == list(SHOPS)


def test_a_column_named_with_a_comma_wins_and_one_named_alike_does_not():
    key = {"model": "store,item"}
    assert set(
        values(read_forecasts(SHOPS.assign(**{"store,item": "x"}), columns=key), "model")
    ) == {"x"}
    assert values(read_forecasts(SHOPS.assign(store_item="x"), columns=key), "model")[2] == "a|7"


def test_the_parts_of_a_key_are_not_models_and_none_may_be_empty():
    frame = pd.DataFrame(
        {"store": [1, None], "item": 2, "cutoff": "2024-01-02", "ds": "2024-01-03", "ETS": 1}
    )
    table = read_forecasts(frame, columns={"symbol": "store,item"})
    assert table.rows[["model", "symbol"]].to_numpy().tolist() == [["ETS", "1|2"]]
    assert table.rejected["reason"].tolist() == ["no symbol"]


def test_a_log_with_no_outcomes_says_so_unless_another_source_has_them():
    with pytest.raises(InputError, match="no outcome column"):
        read_forecasts(SHOPS).require_outcomes(None, None)
    read_forecasts(SHOPS).require_outcomes(None, "actuals.csv")
    assert values(read_forecasts(SHOPS.assign(target_value=3)), "outcome") == [3, 3, 3]


def test_a_difference_in_an_unused_column_is_no_conflict(tmp_path):
    text = "date,close,volume\n2024-01-02,1,10\n2024-01-02,1,11\n"
    rows = read_prices(saved(tmp_path, text)).accepted()
    assert len(drop_repeats(rows)) == 1
    with pytest.raises(InputError, match="different volume"):
        drop_repeats(rows, unused=())


def test_advice_on_repeats_names_the_column_and_can_be_followed(tmp_path):
    text = "SYMBOL, SERIES, DATE, CLOSE\nA, EQ, 2024-01-02, 1\n"
    text += "B, EQ, 2024-01-02, 2\nB, N1, 2024-01-02, 9\n"
    (note,) = read_prices(saved(tmp_path, text)).notes()
    query = "select * from source where SERIES = 'EQ'"
    assert "--column symbol=SYMBOL,SERIES" in note and query in note
    keyed = read_prices(saved(tmp_path, text, columns={"symbol": "SYMBOL,SERIES"}))
    assert values(keyed, "symbol") == ["A|EQ", "B|EQ", "B|N1"]
    assert values(read_prices(saved(tmp_path, text, query=query)), "price") == [1, 2]
