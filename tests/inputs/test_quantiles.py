"""Raw quantiles, in columns or a row each."""

import numpy as np
import pandas as pd
import pytest

from tests.inputs.samples import saved, values
from trueband.inputs.names import quantile_columns
from trueband.inputs.quantiles import header_of_levels
from trueband.inputs.read import read_forecasts
from trueband.inputs.repeats import drop_repeats

BAND = ("lower", "prediction", "upper")


def levels(table):
    return list(quantile_columns(table.rows).values())


@pytest.mark.parametrize(
    "header",
    [
        "0.1,0.5,0.9",
        "0.1,mean,0.9",
        "0.1,predictions,0.9",
        "X0.1,X0.5,X0.9",
        "10%,50%,90%",
        "q0.10,q0.50,q0.90",
        "quantile_0.1,median,quantile_0.9",
        "Lo 80,Point Forecast,Hi 80",
        "Lo.80,Point.Forecast,Hi.80",
        "80%_lower,.mean,80%_upper",
        "y_0.8_lower,y_pred,y_0.8_upper",
        "yhat_p10,yhat,yhat_p90",
        "sales_q10,sales_q50,sales_q90",
    ],
)
def test_spellings_of_levels(tmp_path, header):
    table = read_forecasts(saved(tmp_path, f"date,{header}\n2024-01-02,1,2,3\n"))
    assert values(table, *BAND, "q0.1", "q0.9") == [(1, 2, 3, 1, 3)]


@pytest.mark.parametrize("header", ["Lower CI,Forecast,Upper CI", "lwr,fit,upr"])
def test_a_band_of_no_stated_level_gives_no_quantiles(tmp_path, header):
    table = read_forecasts(saved(tmp_path, f"date,{header}\n2024-01-02,1,2,3\n"))
    assert (values(table, *BAND), levels(table)) == ([(1, 2, 3)], [])


@pytest.mark.parametrize("header", ["Q1,Q4", "volume_p10,volume_p90", "quantile,p1"])
def test_features_are_not_taken_for_quantiles(tmp_path, header):
    text = f"date,pred,{header}\n2024-01-02,1,0.1,3\n2024-01-03,1,0.9,3\n"
    table = read_forecasts(saved(tmp_path, text))
    assert (len(table.accepted()), levels(table)) == (2, [])


def test_with_no_pair_at_80_percent_the_nearest_is_the_raw_band():
    wanted = np.linspace(0.005, 0.995, 23).round(3)
    frame = pd.DataFrame([wanted], columns=wanted).assign(time="2024-01-02")
    table = read_forecasts(frame)
    assert (values(table, *BAND), levels(table)) == ([(0.095, 0.5, 0.905)], wanted.tolist())


def test_a_saved_mapping_keeps_the_quantiles_and_any_column_can_be_named_as_one(tmp_path):
    columns = {"lower": "p10", "upper": "p90", "prediction": "p50", "q0.01": "var"}
    source = saved(tmp_path, "date,var,p10,p50,p90\n2024-01-02,0,1,2,3\n", columns=columns)
    assert levels(read_forecasts(source)) == [0.01, 0.1, 0.5, 0.9]


@pytest.mark.parametrize(
    "header",
    [
        "M-q-10,M,M-q-90,M-q-50",
        "M_ql0.1,M_ql0.5,M_ql0.9,M_ql0.99",
        "M-lo-80.0,M-median,M-hi-80.0,M-scale",
        "M-lo-80,M,M-hi-80,M-loc",
    ],
)
def test_a_models_quantiles_and_parameters_are_not_models(tmp_path, header):
    text = f"unique_id,cutoff,ds,{header},SES_0.1,SES_0.9\na,2024-01-02,2024-01-03,1,2,3,4,5,6\n"
    table = read_forecasts(saved(tmp_path, text))
    assert sorted(values(table, "model", *BAND, "q0.9")) == [
        ("M", 1, 2, 3, 3),
        ("SES_0.1", None, 5, None, None),
        ("SES_0.9", None, 6, None, None),
    ]


@pytest.mark.parametrize("variables", [["sales"], ["sales", "visits"]])
@pytest.mark.parametrize("inner", [[[0.1, 0.9]], [[0.8], ["lower", "upper"]]])
def test_a_header_of_variables_and_levels(variables, inner):
    columns = pd.MultiIndex.from_product([variables, *inner])
    index = pd.period_range("2024-01", periods=1, freq="M")
    table = read_forecasts(pd.DataFrame([[1, 3] * len(variables)], index, columns))
    symbols = variables if len(variables) > 1 else ["series"]
    assert values(table, "symbol", "time", "lower", "q0.9") == [
        (symbol, "2024-01-01", 1, 3) for symbol in symbols
    ]


HUB = """\
model_id,location,reference_date,horizon,target_end_date,target,output_type,output_type_id,value
ours,07,2024-01-06,1,2024-01-13,wk inc flu,quantile,0.1,1
ours,07,2024-01-06,2,2024-01-20,wk inc flu,quantile,0.1,4
ours,07,2024-01-06,1,2024-01-13,wk inc flu,quantile,0.5,2
ours,07,2024-01-06,1,2024-01-13,wk inc flu,quantile,0.9,3
ours,07,2024-01-06,2,2024-01-20,wk inc flu,quantile,0.90,6
ours,07,2024-01-06,2,2024-01-20,wk inc flu,median,NA,5
ours,07,2024-01-06,1,2024-01-13,wk rate change,pmf,stable,0.5
"""


def test_a_row_a_quantile(tmp_path):
    table = read_forecasts(saved(tmp_path, HUB))
    assert values(table, "model", "symbol", "horizon", *BAND, "line") == [
        ("ours", "07", "1", 1, 2, 3, 2),
        ("ours", "07", "2", 4, 5, 6, 3),
    ]
    assert table.skipped == {"neither a quantile nor a point forecast": 1}
    assert table.own_rows()["target"].tolist() == ["wk inc flu"] * 2
    assert read_forecasts(saved(tmp_path, HUB.split()[0], columns=table.mapping)).rows.empty
    again = read_forecasts(saved(tmp_path, HUB, columns=table.mapping))
    assert again.accepted().equals(table.rows)


@pytest.mark.parametrize(
    ("cells", "reason"),
    [("0.1,7", "repeats a quantile"), ("0.2,x", "not a number"), ("20,1", "level")],
)
def test_a_bad_row_of_a_quantile_is_named_by_its_own_line(tmp_path, cells, reason):
    text = f"{HUB}ours,07,2024-01-06,1,2024-01-13,wk inc flu,quantile,{cells}\n"
    ((_, line, found),) = read_forecasts(saved(tmp_path, text)).rejected.to_numpy()
    assert line == 9 and reason in found


def test_targets_that_name_the_horizon_and_the_variable(tmp_path):
    rows = [
        f"2024-01-08,{weeks} wk ahead inc {what},2024-01-{6 + 7 * weeks},US,{cells}"
        for what in ("case", "death")
        for weeks in (1, 2)
        for cells in ("point,NA,2", "quantile,0.025,1", "quantile,0.975,3")
    ]
    text = "\n".join(["forecast_date,target,target_end_date,location,type,quantile,value", *rows])
    table = read_forecasts(saved(tmp_path, text))
    assert len(drop_repeats(table.accepted())) == 4
    assert values(table, "symbol", "horizon", *BAND)[1:3] == [
        ("US|inc case", "2", 1, 2, 3),
        ("US|inc death", "1", 1, 2, 3),
    ]
    again = read_forecasts(saved(tmp_path, text, columns=table.mapping))
    assert again.accepted().equals(table.rows)


@pytest.mark.parametrize("name", [None, "date"])
@pytest.mark.parametrize("inner", [[["0.1", "0.9"]], [["0.8", "0.9"], ["lower", "upper"]]])
def test_such_a_header_is_found_in_text(inner, name):
    columns = pd.MultiIndex.from_product([["y"], *inner])
    frame = pd.DataFrame(0.5, pd.Index(["2024-01-02"], name=name), columns)
    rows = [line.split(",") for line in frame.to_csv().splitlines()]
    header, end = header_of_levels(rows)
    assert (header[0][0], list(header[1:]), end) == (name or "", list(columns), len(rows) - 1)
    assert header_of_levels([["", "y"], ["2024-01-02", "0.5"], ["2024-01-03", "0.5"]]) is None


def test_the_counters_of_a_cross_validation_are_not_models():
    days = pd.date_range("2024-01-01", periods=6)
    keys = {"unique_id": "a", "cutoff": days, "ds": days + pd.Timedelta(days=1), "y": 1.5}
    counters = {"fold": range(6), "window": 2, "h": 1, "step": 1}
    rows = read_forecasts(pd.DataFrame(keys | {"ARIMA": 1.2, "ETS": 1.3} | counters)).accepted()
    assert set(rows["model"]) == {"ARIMA", "ETS"}
