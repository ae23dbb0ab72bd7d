"""Column names, and tables that are not one row a symbol and time."""

import numpy as np
import pandas as pd
import pytest

from tests.inputs.samples import saved, values
from trueband.errors import InputError
from trueband.inputs.read import read_forecasts, read_prices, read_requests, read_series


def one_row(folder, header, **options):
    cells = [
        "2024-01-02" if "date" in name.lower() or name in ("time", "ds", "cutoff") else "1"
        for name in header.split(",")
    ]
    return saved(folder, f"{header}\n{','.join(cells)}\n", **options)


@pytest.mark.parametrize(
    ("header", "mapping"),
    [
        (
            "unique_id,ds,y,y_hat",
            {"symbol": "unique_id", "time": "ds", "outcome": "y", "prediction": "y_hat"},
        ),
        (
            "date,target_date,forecast",
            {"time": "date", "target_time": "target_date", "prediction": "forecast"},
        ),
        ("date,P10,P50,P90", {"time": "date", "lower": "P10", "prediction": "P50", "upper": "P90"}),
        ("date,p_10,p_90", {"time": "date", "lower": "p_10", "upper": "p_90"}),
        ("date,q0.05,q0.1,q0.9,q0.95", {"time": "date", "lower": "q0.1", "upper": "q0.9"}),
        ("date,prediction,pred,p_value,p_adj", {"time": "date", "prediction": "prediction"}),
        ("date,month,pred,median,label", {"time": "date", "prediction": "pred"}),
    ],
)
def test_names(tmp_path, header, mapping):
    assert read_forecasts(one_row(tmp_path, header)).mapping == mapping


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        (
            "date,pred,y_hat",
            {},
            "each of `pred`, `y_hat` could be the prediction.*--column prediction=",
        ),
        ("time,forecast_date,pred", {}, "could be the time"),
        ("date,pred,pred", {}, "Rename all but one"),
        ("date,p5,p25,p75,p95", {"raw_coverage": 0.8}, "raw bands at 0.5, 0.9.*raw_coverage"),
        ("date,lower", {}, "no column for the upper"),
        ("date,alpha_signal", {}, "no column for the prediction among `date`, `alpha_signal`"),
        ("date,signal", {"columns": {"prediction": "signl"}}, "Did you mean `signal`"),
        ("date,signal", {"columns": {"predicton": "signal"}}, "Did you mean `prediction`"),
        ("date,pred", {"columns": {"ticker": "x"}}, "Did you mean `symbol`"),
    ],
)
def test_names_are_never_guessed(tmp_path, header, options, message):
    with pytest.raises(InputError, match=message):
        read_forecasts(one_row(tmp_path, header, **options))


def test_a_clock_reading_written_as_a_number_is_not_taken_for_the_time(tmp_path):
    with pytest.raises(InputError, match="could be the time"):
        read_prices(saved(tmp_path, "<DATE>,<TIME>,<CLOSE>\n20240102,093000,1\n"))


def test_the_users_mapping_wins(tmp_path):
    source = one_row(tmp_path, "date,y,pred,scale", columns={"prediction": "Y", "scale": ""})
    assert read_forecasts(source).mapping == {"time": "date", "prediction": "y"}
    text = "Date,Close,Adj Close\n2024-01-02,10,9\n"
    assert values(read_prices(saved(tmp_path, text)), "price") == [9]
    assert values(read_prices(saved(tmp_path, text, columns={"close": "Close"})), "price") == [10]


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff"Date","Price","Open","Vol.","%"\n"07/23/2021","1,454.5","1,545.9","1.4B","-1%"\n',
        "Date, Close/Last, Volume, Open\r\n07/23/2021, $1454.5, 106721200, $1457.26\r\n",
        "Datum;Erster;Hoch;Tief;Schlusskurs\n2021-07-23;1.893,26;1.995,46;1.363,83;1.454,5\n",
    ],
)
def test_vendors_downloads(tmp_path, text):
    table = read_prices(saved(tmp_path, text))
    assert values(table, "symbol", "time", "price") == [("series", "2021-07-23", 1454.5)]


def test_defaults_are_filled_in_a_log_but_not_in_requests(tmp_path):
    source = saved(tmp_path, "time,pred\n2024-01-02,1\n")
    table = read_forecasts(source, horizon="5D")
    assert values(table, "model", "horizon", "symbol") == [("default", "5d", "series")]
    assert list(read_requests(saved(tmp_path, "pred\n1\n1\n")).accepted()) == [
        "prediction",
        "file",
        "line",
    ]


def test_horizons_have_one_spelling():
    frame = pd.DataFrame(
        {
            "time": "2024-01-02",
            "pred": 1,
            "horizon": [5, 5.0, "5", "2 W", pd.Timedelta(hours=6), "soon"],
        }
    )
    table = read_forecasts(frame)
    assert table.rows["horizon"].tolist() == ["5", "5", "5", "2w", "6h"]
    assert table.rejected["reason"].tolist() == ["'soon' in `horizon` is not a horizon"]


@pytest.mark.parametrize("corner", ["date", ""])
def test_wide_prices(tmp_path, corner):
    text = f"{corner},LOW,NA,7203,GONE\n2024-01-02,1,,3,\n2024-01-03,4,5,6,\n"
    table = read_prices(saved(tmp_path, text))
    assert values(table, "symbol", "price", "line") == [
        ("LOW", 1, 2),
        ("7203", 3, 2),
        ("LOW", 4, 3),
        ("NA", 5, 3),
        ("7203", 6, 3),
    ]
    assert "GONE" not in table.rows["symbol"].cat.categories


def test_a_bad_cell_of_a_wide_file_is_named_by_its_column(tmp_path):
    table = read_prices(saved(tmp_path, "date,SPY,QQQ\n2024-01-02,1,2\n2024-01-03,1,x\n"))
    assert table.rejected["reason"].tolist() == ["'x' in `QQQ` is not a number"]


@pytest.mark.parametrize("header", ["date,Ouverture,Dernier", "date,bid,ask", "DATE,OPEN,HIGH,FIN"])
def test_unknown_fields_are_not_taken_for_tickers(tmp_path, header):
    with pytest.raises(InputError, match=r"--column close=NAME.*--shape wide"):
        read_prices(one_row(tmp_path, header))
    assert len(read_prices(one_row(tmp_path, header, shape="wide")).accepted()) == header.count(",")


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "xlsx"])
@pytest.mark.parametrize("by_ticker", [False, True])
@pytest.mark.parametrize("tickers", [["AAPL"], ["LOW", "0005"]])
def test_yfinance(tmp_path, tickers, by_ticker, form):
    columns = pd.MultiIndex.from_product([["Close", "Low"], tickers], names=["Price", "Ticker"])
    index = pd.DatetimeIndex(["2024-01-02", "2024-01-03"], name="Date")
    frame = pd.DataFrame(np.arange(1.0, 1 + 2 * len(columns)).reshape(2, -1), index, columns)
    expected = {
        (t, str(day.date()), frame["Close", t][day], frame["Low", t][day])
        for t in tickers
        for day in index
    }
    source = frame.swaplevel(axis=1).sort_index(axis=1) if by_ticker else frame
    if form != "frame":
        path = tmp_path / f"prices.{form}"
        getattr(source, f"to_{form}".replace("xlsx", "excel"))(path)
        source = path
    assert set(values(read_prices(source), "symbol", "time", "price", "low")) == expected


NIXTLA = """\
unique_id,ds,cutoff,A,A-median,A-lo-90,A-lo-80,A-hi-80,A-hi-90,B,y
X,2024-01-08,2024-01-04,2,9,-2,-1,3,4,6,8
X,2024-01-05,2024-01-04,1,9,-2,-1,3,4,5,7
"""


def test_nixtlas_models_and_steps_become_streams(tmp_path):
    table = read_forecasts(saved(tmp_path, NIXTLA))
    assert values(
        table, "model", "horizon", "time", "target_time", "prediction", "lower", "outcome"
    ) == [
        ("A", "2", "2024-01-04", "2024-01-08", 2, -1, 8),
        ("B", "2", "2024-01-04", "2024-01-08", 6, None, 8),
        ("A", "1", "2024-01-04", "2024-01-05", 1, -1, 7),
        ("B", "1", "2024-01-04", "2024-01-05", 5, None, 7),
    ]
    one = read_forecasts(saved(tmp_path, NIXTLA, raw_coverage=0.9, columns={"prediction": "A"}))
    assert values(one, "model", "upper") == [("A", 4), ("A", 4)]


def test_prophets_forecasts_are_issued_at_the_cutoff(tmp_path):
    text = "ds,yhat,yhat_lower,yhat_upper,y,cutoff\n2024-01-05,1,0,2,3,2024-01-04\n"
    table = read_forecasts(saved(tmp_path, text))
    assert values(table, "time", "target_time", "horizon", "upper") == [
        ("2024-01-04", "2024-01-05", "1", 2)
    ]


@pytest.mark.parametrize(
    ("header", "cells", "ours", "read"),
    [
        ("p_up,p_down,label", "0.6,0.4,up", "label", "up"),
        ("p_up,p_down,outcome", "0.6,0.4,up", "label", "up"),
        ("p_up,p_down,outcome", "0.6,0.4,0.02", "outcome", 0.02),
        ("p_0,p_1,y", "0.6,0.4,1", "label", "1"),
        ("p_cat,p_dog,pred,actual", "0.6,0.4,cat,dog", "label", "dog"),
    ],
)
def test_classification(tmp_path, header, cells, ours, read):
    table = read_forecasts(saved(tmp_path, f"time,{header}\n2024-01-02,{cells}\n"))
    assert values(table, header.split(",")[0], ours) == [(0.6, read)]
    assert not {"label", "outcome", "prediction"} - {ours} & set(table.rows)


def test_a_series_is_the_only_other_numeric_column(tmp_path):
    assert values(read_series(saved(tmp_path, "step,note,depth\n0,a,5\n")), "value") == [5]
    with pytest.raises(InputError, match="--column value="):
        read_series(saved(tmp_path, "step,width,depth\n0,4,5\n"))


def test_an_undated_request_without_a_forecast_is_rejected_and_not_taken_for_a_note(tmp_path):
    table = read_requests(saved(tmp_path, "symbol,prediction\nSPY,0.1\nTLT,\n\nGLD,0.2\n"))
    assert table.rejected[["line", "reason"]].to_numpy().tolist() == [[3, "no forecast"]]
