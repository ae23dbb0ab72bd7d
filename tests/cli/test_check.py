import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from tests.inputs.samples import make_log
from trueband.cli.main import main

LOG = make_log(dates=30, symbols=["NA", "T"], pending=5)  # to 2024-02-12, on lines 2 to 61
PRICES = LOG[["time", "symbol"]].assign(close=np.linspace(100, 103, len(LOG)))


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def check(*arguments, **tables):
    for kind, table in tables.items():
        table.to_csv(f"{kind}.csv", index=False)
        arguments += (f"--{kind}", f"{kind}.csv")
    result = CliRunner().invoke(main, ["check", *arguments], catch_exceptions=False)
    return result.exit_code, json.loads(result.stdout) if "--json" in arguments else result.stdout


def counts(account):
    return [account[status] for status in ("accepted", "pending", "repeated", "rejected")]


def test_a_clean_project_passes_and_is_left_as_it_was(tmp_path):
    LOG.to_csv("log.csv", index=False)
    CliRunner().invoke(main, ["init", "p", "--forecasts", "log.csv"])
    code, text = check("--project", "p")
    assert code == 0
    assert "Accepted: 50" in text
    assert "log.csv lines 52-61: the outcome is not due yet (10)" in text
    assert "the delay to an outcome is 7 days." in text
    assert [path.name for path in (tmp_path / "p").iterdir()] == ["trueband.toml"]


def test_every_row_is_under_one_status():
    extra = [LOG.iloc[[0]], LOG.iloc[[1]].assign(prediction=9), LOG.iloc[[2]].assign(time="soon")]
    code, document = check("--json", forecasts=pd.concat([LOG, *extra]))
    account = document["forecasts"]
    assert (code, account["rows"], counts(account)) == (2, 63, [50, 10, 1, 2])
    assert sorted(
        (entry["lines"], entry["status"], entry["reason"]) for entry in account["details"]
    ) == [
        ([[52, 61]], "pending", "the outcome is not due yet"),
        ([[62, 62]], "repeated", "repeats an earlier row"),
        ([[63, 63]], "rejected", "repeats a symbol and time with a different prediction"),
        ([[64, 64]], "rejected", "'soon' in `time` is not a date"),
    ]


def test_as_of_decides_what_is_known():
    _, document = check("--json", "--as-of", "2024-01-15", forecasts=LOG)
    assert counts(document["forecasts"]) == [10, 50, 0, 0]


def test_a_symbol_whose_outcomes_stopped_is_named():
    log = LOG.copy()
    log.loc[(log["symbol"] == "T") & (log["time"] >= "2024-02-01"), "outcome"] = np.nan
    log.loc[4, "outcome"] = np.nan  # one gap is overdue, but NA has not stopped
    account = check("--json", forecasts=log)[1]["forecasts"]
    assert account["overdue"] == 4
    assert account["streams"][0]["stopped"] == [
        {"symbol": "T", "since": "2024-02-01", "overdue": 3}
    ]


def test_outcomes_come_from_prices_and_a_symbol_without_any_is_named():
    _, text = check(forecasts=LOG.drop(columns="outcome"), prices=PRICES[PRICES["symbol"] == "T"])
    assert "25 outcomes come from prices" in text
    assert "There are no prices for `NA`" in text


def test_prices_alone_with_a_split_and_a_delisting():
    prices = PRICES[(PRICES["symbol"] == "T") | (PRICES["time"] < "2024-01-20")].copy()
    prices.loc[prices["time"] >= "2024-02-05", "close"] /= 4
    code, document = check("--json", prices=prices)
    assert (code, counts(document["prices"])) == (0, [44, 0, 0, 0])
    split, stopped = document["prices"]["notes"]
    assert "unadjusted split: prices.csv line 40, T 2024-02-05" in split
    assert "stopped for NA after 2024-01-19" in stopped


def test_a_critical_expectation_exits_3():
    log = LOG.copy()
    log.loc[3, "prediction"] = np.inf
    code, text = check(forecasts=log)
    assert code == 3
    assert "Critical: default/5" in text and "line 5" in text


@pytest.mark.parametrize("log", [LOG.head(0), LOG.assign(prediction="x")], ids=["empty", "bad"])
def test_a_log_with_no_usable_row_exits_2(log):
    assert check(forecasts=log, prices=PRICES)[0] == 2
    assert check("--json", forecasts=log)[0] == 2


def test_suspects_are_listed_by_file_and_line():
    log = LOG.copy()
    log.loc[[30, 33], "outcome"] = -999
    code, text = check(forecasts=log)
    assert code == 0
    assert "forecasts.csv lines 32, 35: an outcome that looks like a code" in text
    document = check("--json", forecasts=log)[1]
    (entry,) = document["forecasts"]["suspects"]
    assert (entry["lines"], entry["kept_out"]) == ([[32, 32], [35, 35]], True)
    assert [finding["expectation"] for finding in document["findings"]] == ["suspects"]


def test_actuals_give_the_outcomes_and_their_suspects_are_named_in_their_own_file():
    actuals = LOG[["time", "symbol"]].assign(value=np.sin(np.arange(len(LOG))))
    actuals.loc[40, "value"] = 999999
    code, document = check("--json", forecasts=LOG.drop(columns="outcome"), actuals=actuals)
    assert (code, counts(document["actuals"])) == (0, [60, 0, 0, 0])
    assert document["forecasts"]["streams"][0]["outcomes_from_actuals"] == 50
    assert [entry["lines"] for entry in document["actuals"]["suspects"]] == [[[42, 42]]]
    assert "actuals.csv line 42" in document["findings"][0]["message"]


def test_a_log_with_no_outcomes_exits_2():
    code, text = check(forecasts=LOG.drop(columns="outcome"))
    assert code == 2 and "no outcome column" in text


def test_a_mistyped_year_exits_2_unless_the_date_is_given():
    log = LOG.copy()
    log.loc[59, "time"] += pd.DateOffset(years=1)
    code, text = check(forecasts=log)
    assert code == 2 and "forecasts.csv line 61" in text
    assert check("--as-of", "2024-02-12", forecasts=log)[0] == 0


def test_the_advice_on_forecasts_of_a_price_can_be_followed():
    tables = {"forecasts": LOG[["time", "symbol"]].assign(prediction=101.5), "prices": PRICES}
    code, text = check(**tables)
    assert code == 3 and "--target price" in text
    assert check("--target", "price", **tables)[0] == 0


@pytest.mark.parametrize(("stopped", "stale"), [(0, set()), (20, {"default/1"})])
def test_a_short_horizon_is_not_stale_while_a_long_one_matures(tmp_path, stopped, stale):
    days = pd.date_range("2024-01-01", periods=60)
    log = pd.concat(
        pd.DataFrame(
            {"time": own, "horizon": steps, "outcome_time": own + pd.Timedelta(days=steps)}
        )
        for steps, own in ((1, days[: 60 - stopped]), (14, days))
    )
    path = tmp_path / "log.csv"
    log.assign(prediction=0.0, outcome=[n % 7 - 3.0 for n in range(len(log))]).to_csv(
        path, index=False
    )
    reply = CliRunner().invoke(main, ["check", "--forecasts", str(path), "--json"])
    findings = json.loads(reply.stdout)["findings"]
    assert {it["message"].split(":")[0] for it in findings if "fresh" in it["expectation"]} == stale
