"""Repeats, and the way back out: output tables and files."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.inputs.samples import assert_same_log, make_log, saved, values
from trueband.errors import InputError
from trueband.inputs.read import read_forecasts, read_requests
from trueband.inputs.repeats import drop_repeats
from trueband.inputs.write import write_table

LOG = make_log()


def rows_of(folder, *lines):
    return read_forecasts(
        saved(folder, "\n".join(["time,symbol,pred,y,regime", *lines]))
    ).accepted()


def test_exact_repeats_are_dropped_in_any_order():
    rows = drop_repeats(read_forecasts(pd.concat([LOG, LOG]).sample(frac=1, random_state=0)).rows)
    assert_same_log(read_forecasts(rows), LOG)


@pytest.mark.parametrize("outcomes", [("", "2"), ("2", ""), ("", "2", "2")])
def test_an_outcome_appended_later_fills_its_forecast(tmp_path, outcomes):
    rows = rows_of(tmp_path, *(f"2024-01-02,A,1,{outcome}," for outcome in outcomes))
    assert drop_repeats(rows)[["outcome", "line"]].to_numpy().tolist() == [[2, 2]]
    assert rows["outcome"].isna().sum() == 1


@pytest.mark.parametrize(
    ("repeat", "differs"), [("9,2,calm", "prediction"), ("1,9,calm", "outcome"), ("1,2,", "regime")]
)
def test_repeats_that_disagree_are_refused(tmp_path, repeat, differs):
    rows = rows_of(tmp_path, "2024-01-02,A,1,2,calm", "2024-01-02,B,5,5,", f"2024-01-02,A,{repeat}")
    with pytest.raises(InputError, match=rf"different {differs} \(first: line 4, A 2024-01-02\)"):
        drop_repeats(rows)


def test_other_streams_are_not_repeats():
    log = pd.concat([LOG.assign(model=model, horizon=h) for model in "ab" for h in (1, 5)])
    assert len(drop_repeats(read_forecasts(log).rows)) == 4 * len(LOG)


def test_output_keeps_the_callers_rows_columns_and_index():
    frame = pd.DataFrame({"Ticker": [7, 5], "y_hat": [1.0, 2.0], 3: ["a", "b"]}, index=[9, 9])
    table = read_requests(frame)
    added = pd.DataFrame({"band_upper": table.rows["prediction"] + 1})[::-1]
    pd.testing.assert_frame_equal(table.output(added), frame.assign(band_upper=[2.0, 3.0]))


def test_output_replaces_a_column_where_it_stands_and_keeps_what_the_frame_says_of_itself():
    frame = pd.DataFrame({"band_upper": 0.0, "prediction": [1.0, 2.0]}).rename_axis(columns="field")
    frame.attrs["desk"] = "rates"
    added = {"band_lower": [0.0, 1.0], "band_upper": [2.0, 3.0]}
    found = read_requests(frame).output(pd.DataFrame(added))
    pd.testing.assert_frame_equal(found, frame.assign(**added))
    assert found.attrs == {"desk": "rates"}
    assert frame["band_upper"].tolist() == [0, 0]


def test_output_of_a_text_file_has_numbers_and_dates_and_no_furniture(tmp_path):
    table = read_forecasts(
        saved(tmp_path, "Title\nDatum;Ticker;Pred;Desk\n\n13.01.2024;0005;1,5;007\n")
    )
    assert table.output(pd.DataFrame({"band_upper": [2.0]})).to_dict("records") == [
        {
            "Datum": pd.Timestamp("2024-01-13"),
            "Ticker": "0005",
            "Pred": 1.5,
            "Desk": "007",
            "band_upper": 2,
        }
    ]


def test_parquet_columns_come_back_as_they_were(tmp_path):
    days = pa.array([19_000, 19_001], pa.date32())
    given = pa.table(
        {"date": days, "pred": pa.array([1, 2], pa.float32()), "id": [2**60 + 1, None]}
    )
    pq.write_table(given, tmp_path / "in.parquet")
    write_table(
        read_forecasts(tmp_path / "in.parquet").output(pd.DataFrame()), tmp_path / "out.parquet"
    )
    assert pq.read_table(tmp_path / "out.parquet").equals(given)


@pytest.mark.parametrize("name", ["out.parquet", "new/out.CSV", "out.tsv.gz"])
def test_what_is_written_reads_back(tmp_path, name):
    write_table(LOG.set_index("time"), tmp_path / name)
    assert_same_log(read_forecasts(tmp_path / name), LOG)
    assert len([path for path in tmp_path.rglob("*") if path.is_file()]) == 1


def test_text_cannot_become_a_formula_and_reads_back_unchanged(tmp_path):
    symbols = ["=cmd()", "@SUM(A1)", "+A1", "-1.5", "-"]
    write_table(pd.DataFrame({"symbol": symbols, "pred": -1.0}), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")["symbol"].tolist()
    assert written == ["'=cmd()", "'@SUM(A1)", "'+A1", "-1.5", "-"]
    assert values(read_requests(tmp_path / "out.csv"), "symbol") == symbols


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"ends in \.parquet"):
        write_table(LOG, tmp_path / "out.doc")
