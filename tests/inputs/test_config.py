"""The settings of sources, and the file that records them."""

import pytest

from tests.inputs.samples import saved, values
from trueband.errors import InputError
from trueband.inputs.config import ConfigFile
from trueband.inputs.read import read_actuals
from trueband.settings.project import ProjectFolder, Settings

LOG = {"source": "log.csv"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"prices": LOG, "actuals": LOG}, r"Add \[forecasts\]"),
        ({"forecasts": LOG | {"lag": "2d"}}, r"only \[actuals\] have a lag"),
        ({"forecasts": LOG, "actuals": LOG | {"lag": 2}}, "not a duration"),
        ({"forecasts": LOG, "actuals": LOG | {"lag": "soon"}}, "not a duration"),
        ({"forecasts": LOG | {"encoding": "russian"}}, "not an encoding"),
        ({"forecasts": LOG | {"encoding": "base64"}}, "not an encoding"),
        ({"forecasts": LOG | {"lock_timeout": 0}}, "lock_timeout"),
    ],
)
def test_a_setting_that_cannot_be_used_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(given)


def test_actuals_and_the_calendar_are_recorded(tmp_path):
    saved(tmp_path, '[forecasts]\nsource = "log.csv"\n'.encode("utf-8-sig"), "trueband.toml")
    text = "date,store,item,value\n2024-01-02,Пермь,7,0\n".encode("cp1251")
    options = {"encoding": "cp1251", "lag": "2D", "columns": {"symbol": "store,item"}}
    source = saved(tmp_path, text, **options)
    table = read_actuals(source)
    config = ConfigFile(tmp_path)
    config.set_source("actuals", source, table, "UNUSED")
    config.set_policy(calendar="weekdays")
    config.save()
    settings = ProjectFolder.open(tmp_path).settings
    assert (settings.calendar, settings.actuals.lag) == ("weekdays", "2d")
    assert values(read_actuals(settings.actuals), "symbol") == values(table, "symbol")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("opened", [ProjectFolder.open, ConfigFile])
def test_toml_is_utf8(tmp_path, encoding, opened):
    saved(tmp_path, '[forecasts]\nsource = "été.csv"\n'.encode(encoding), "trueband.toml")
    with pytest.raises(InputError, match=r"trueband\.toml.*again as UTF-8"):
        opened(tmp_path)
