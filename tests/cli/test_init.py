import json
import tomllib

import pandas as pd
import pytest
from click.testing import CliRunner

from tests.inputs.samples import assert_same_log, make_log, saved
from trueband.cli.main import main
from trueband.inputs.read import read_forecasts, read_prices
from trueband.settings.project import ProjectFolder

LOG = make_log()


@pytest.fixture(autouse=True)
def in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    theirs = LOG.rename(columns={"symbol": "Ticker", "prediction": "signal", "outcome": "y"})
    theirs.to_csv("log.csv", index=False, date_format="%d/%m/%Y")
    (tmp_path / "prices.csv").write_text("Tag;Wert;Letzter\n2024-01-02;NA;1,5\n")


def init(*arguments):
    return CliRunner().invoke(main, ["init", *arguments], catch_exceptions=False)


def with_log(*arguments):
    return init("p", "--forecasts", "log.csv", "--column", "prediction=signal", *arguments)


def test_the_mapping_is_shown_and_saved_and_works_from_anywhere(tmp_path, monkeypatch):
    result = with_log("--horizon", "5D", "--coverage", "0.8", "--coverage", "0.95")
    assert "symbol       <- Ticker" in result.stdout
    monkeypatch.chdir("/")
    project = ProjectFolder.open(tmp_path / "p")
    settings = project.settings
    assert (settings.horizon, settings.recipe.coverage) == ("5d", (0.8, 0.95))
    assert settings.forecasts.columns == {
        "symbol": "Ticker",
        "time": "time",
        "prediction": "signal",
        "outcome": "y",
    }
    assert settings.forecasts.date_order == "dmy"
    assert_same_log(read_forecasts(settings.forecasts, folder=project.folder), LOG)


def test_data_inside_the_project_moves_with_it(tmp_path):
    result = init("--forecasts", "log.csv", "--column", "prediction=signal", "--json")
    assert json.loads(result.stdout)["forecasts"]["rows"] == len(LOG)
    written = tomllib.loads((tmp_path / "trueband.toml").read_text())
    assert written["forecasts"]["source"] == "log.csv"
    assert written["recipe"] == {"method": "adaptive", "coverage": 0.8}


@pytest.mark.parametrize("prefix", ["", "prices."])
def test_each_column_option_goes_to_the_source_it_fits(prefix):
    pairs = ["date=Tag", "symbol=Wert", "close=Letzter"]
    result = with_log("--prices", "prices.csv", *(f"--column={prefix}{pair}" for pair in pairs))
    assert result.exit_code == 0, result.output
    settings = ProjectFolder.open("p").settings
    assert settings.forecasts.columns["symbol"] == "Ticker"
    assert read_prices(settings.prices).accepted()["price"].tolist() == [1.5]


def test_a_second_init_changes_only_what_it_is_given(tmp_path):
    with_log("--horizon", "10")
    path = tmp_path / "p" / "trueband.toml"
    before = path.read_text() + "\n[gate]\nmin_dates = 7 # agreed with risk\n"
    path.write_text(before)
    assert init("p", "--method", "split").exit_code == 0
    assert path.read_text() == before.replace('"adaptive"', '"split"')
    LOG.rename(columns={"prediction": "signal"}).to_parquet("new.parquet")
    assert init("p", "--forecasts", "new.parquet").exit_code == 0
    settings = ProjectFolder.open("p").settings
    assert (settings.horizon, settings.gate.min_dates) == ("10", 7)
    assert_same_log(read_forecasts(settings.forecasts), LOG)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("prices", ",SPY,QQQ\n2024-01-02,1,2\n"),
        ("prices", "date,SPY,QQQ\n2024-01-02,1,2\n"),
        ("prices", "Price,Close,Low\nTicker,T,T\nDate,,\n2024-01-02,2,1\n"),
        ("prices", "Date,Time,Close\n2024-01-02,09:30,1\n"),
        ("forecasts", "unique_id,ds,cutoff,A,A-lo-80,A-hi-80,B,y\nX,2,1,1,0,2,3,4\n"),
        ("forecasts", "unique_id,ds,cutoff,A-q-10,A-q-50,A-q-90,y\nX,2,1,0,1,2,4\n"),
        ("forecasts", "date,quantile,value\n2024-01-02,0.1,1\n2024-01-02,0.9,2\n"),
        ("forecasts", "date,p_up,p_down,outcome\n2024-01-02,0.6,0.4,up\n"),
    ],
)
@pytest.mark.parametrize("given", ["in/T.csv", "in"])
def test_the_saved_mapping_reads_each_shape_as_before(tmp_path, kind, text, given):
    saved(tmp_path, text, "in/T.csv")
    assert init(f"--{kind}", given).exit_code == 0
    read = read_prices if kind == "prices" else read_forecasts
    assert read(getattr(ProjectFolder.open(".").settings, kind)).accepted().equals(read(given).rows)


def test_the_raw_band_follows_the_coverage(tmp_path):
    (tmp_path / "bands.csv").write_text("date,p5,p10,p90,p95\n2024-01-02,1,2,3,4\n")
    init("p", "--forecasts", "bands.csv", "--coverage", "0.9")
    assert ProjectFolder.open("p").settings.forecasts.columns["lower"] == "p5"
    init("p", "--raw-coverage", "0.8")
    assert ProjectFolder.open("p").settings.forecasts.columns["lower"] == "p10"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--coverage", "80"], "not a fraction"),
        (["--method", "magic"], "adaptive"),
        (["--horizon", "0"], "not a horizon"),
        (["--column", "symbol"], "OURS=THEIRS"),
        (["--column", "symbol=Tickr"], "Did you mean `Ticker`"),
        (["--column", "time=Ticker"], "100 rows cannot be read"),
        (["--timezone", "Mars"], "not a time zone"),
        (["--calendar", "fortnights"], "not a calendar"),
        (["--step", "3"], "needs a unit"),
        (["--lag", "3d"], "is for actuals"),
        (["--sheet", "prices.one"], "is for prices"),
        (["--prices", "gone.csv"], "does not exist"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, arguments, message):
    result = with_log(*arguments)
    assert (result.exit_code, (tmp_path / "p").exists()) == (2, False)
    assert message in result.stderr


def test_data_must_be_named():
    assert "--forecasts, --prices or both" in init("p").stderr


def test_settings_as_a_windows_editor_saves_them(tmp_path):
    text = '# Prévisions\r\n[forecasts]\r\nsource = "été.csv"\r\n'
    for encoding in ("utf-16", "cp1252"):
        (tmp_path / "trueband.toml").write_bytes(text.encode(encoding))
        assert "UTF-8" in init("--coverage", "0.9").stderr
    (tmp_path / "trueband.toml").write_bytes(text.encode("utf-8-sig"))
    assert ProjectFolder.open(".").settings.forecasts.source == "été.csv"
    init("--coverage", "0.9")
    settings = ProjectFolder.open(".").settings
    assert (settings.forecasts.source, settings.recipe.coverage) == ("été.csv", (0.9,))


def weekly_log(steps):
    weeks = pd.date_range("2024-01-06", periods=9, freq="W-SAT")
    rows = [(1, 2, weeks[at], weeks[at + step], 1.0) for at in range(5) for step in steps]
    columns = ["store", "item", "forecast_date", "target_date", "pred"]
    pd.DataFrame(rows, columns=columns).to_csv("weekly.csv", index=False)


def test_the_calendar_is_written_down_and_can_be_changed():
    weekly_log([1, 2])
    assert "no outcome column" in init("--forecasts", "weekly.csv").stdout
    assert ProjectFolder.open(".").settings.calendar == "weeks"
    init("--calendar", "1D", "--target", "price", "--step", "1w")
    settings = ProjectFolder.open(".").settings
    assert (settings.calendar, settings.target, settings.step) == ("days", "price", "1w")


def test_a_log_with_one_target_an_issue_keeps_the_horizon_that_it_is_given():
    weekly_log([2])
    init("p", "--forecasts", "weekly.csv", "--horizon", "14d")
    settings = ProjectFolder.open("p").settings
    assert (settings.calendar, settings.horizon) == (None, "14d")


def test_actuals_get_their_own_options_and_a_shared_key(tmp_path):
    weekly_log([1, 2])
    (tmp_path / "sales.csv").write_text("store,item,date,units,cost\n1,2,2024-01-13,0,3\n")
    columns = ["--column", "symbol=store,item", "--column", "value=units"]
    result = init("--forecasts", "weekly.csv", "--actuals", "sales.csv", "--lag", "3d", *columns)
    assert "no outcome column" not in result.stdout
    settings = ProjectFolder.open(".").settings
    assert (settings.actuals.lag, settings.forecasts.lag) == ("3d", None)
    assert (
        settings.actuals.columns["symbol"] == settings.forecasts.columns["symbol"] == "store,item"
    )


def test_features_and_limits_are_saved_and_shown(tmp_path):
    counts = LOG.assign(outcome=(100 * LOG["outcome"]).abs().round(), store=7, promo=True)
    counts.to_csv("counts.csv", index=False)
    features = ["--feature", "promo", "--categorical", "store"]
    text = init("p", "--forecasts", "counts.csv", *features).stdout
    assert "Feature promo: numbers" in text and "Feature store: `7`" in text
    assert "a floor of 0, no cap, and whole numbers" in text
    text = init("p", "--floor", "none", "--cap", "50", "--no-integer").stdout
    assert "no floor, a cap of 50, and fractions" in text
    settings = ProjectFolder.open(tmp_path / "p").settings
    assert (settings.features, settings.categorical) == (("promo", "store"), ("store",))
    assert settings.limits == (-float("inf"), 50, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--feature", "gone"], "no column `gone`"),
        (["--feature", "y"], "`y` is the outcome"),
        (["--feature", "signal", "--method", "split"], "split reads no features"),
        (["--floor", "low"], "not a bound"),
        (["--floor", "1", "--cap", "0"], "not below `cap`"),
        (["--calendar", "moons"], "not a calendar"),
        (["--table", "log"], "`table` is for a database"),
        (["--sheet", "forecasts.one"], "`sheet` is for a workbook"),
    ],
)
def test_a_setting_that_cannot_be_used_is_refused_and_not_saved(arguments, message, tmp_path):
    result = with_log(*arguments)
    assert result.exit_code == 2 and message in result.stderr
    assert not (tmp_path / "p" / "trueband.toml").exists()


def test_an_encoding_for_all_sources_goes_to_the_text_files(tmp_path):
    LOG[["symbol", "time"]].assign(close=1.0).to_parquet("prices.parquet")
    assert with_log("--prices", "prices.parquet", "--encoding", "cp1251").exit_code == 0
    settings = ProjectFolder.open(tmp_path / "p").settings
    assert (settings.forecasts.encoding, settings.prices.encoding) == ("cp1251", None)
