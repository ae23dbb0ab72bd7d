import re
from datetime import datetime
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from jinja2 import ChoiceLoader, DictLoader, UndefinedError

from trueband.errors import InputError
from trueband.report import charts, page

AWKWARD = 'P&L <b>"$\\frac$ 日本'
SAMPLE = """{% extends "base.html" %}{% import "parts.html" as parts %}
{% block title %}{{ name }}{% endblock %}
{% block content %}
{{ parts.verdict(name) }}
{% call parts.verdict("On target", "good") %}<p>{{ name }}</p>{% endcall %}
<div class="tiles">{{ parts.tile(name, 0.8 | percent) }}</div>
{% call parts.table([name], name) %}<tr><td>{{ name }}</td></tr>{% endcall %}
{{ parts.figure(chart, name) }}
{% endblock %}"""


@pytest.fixture(autouse=True)
def sample_template(monkeypatch):
    environment = page.environment()
    loader = ChoiceLoader([DictLoader({"sample.html": SAMPLE}), environment.loader])
    monkeypatch.setattr(environment, "loader", loader)


def chart(label="coverage", scale="linear"):
    figure = charts.new_figure()
    axes = figure.subplots()
    axes.plot([label, "b", "c"], [1, 30, 2000], "o-", label=label)
    axes.set(title=label, yscale=scale)
    axes.legend()
    return charts.inline(figure, label)


def test_a_page_loads_nothing_and_keeps_text_as_text(tmp_path):
    path = tmp_path / "reports" / "page.html"
    page.write_page(path, "sample.html", name=AWKWARD, chart=chart(AWKWARD))
    html = path.read_text(encoding="utf-8")
    assert "default-src 'none'" in html
    assert not re.search(r"http://|https://|<script|<b>|@import", html)
    assert all(to.startswith(("#", "data:")) for to in re.findall(r'(?:href|src)="(.*?)"', html))
    assert "<h1>P&amp;L &lt;b&gt;" in html
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_render_leaves_the_old_page(tmp_path):
    path = page.write_page(tmp_path / "page.html", "sample.html", name="old", chart="")
    with pytest.raises(UndefinedError):
        page.write_page(path, "sample.html", name="new")
    assert "<h1>old</h1>" in path.read_text(encoding="utf-8")


def test_an_unwritable_path_is_an_input_error_and_leaves_nothing(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(InputError, match="cannot be written"):
        page.write_page(tmp_path / "taken", "sample.html", name="a", chart="")
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("percent", 0.8, "80.0%"),
        ("percent", None, page.MISSING),
        ("percent", -1e-9, "0.0%"),
        ("fixed", np.nan, page.MISSING),
        ("fixed", -1.5, "\N{MINUS SIGN}1.50"),
        ("signed", 0.25, "+0.25"),
        ("whole", np.int64(1234567), "1,234,567"),
        ("number", 0.012345, "0.0123"),
        ("number", 12345.6, "12,346"),
        ("number", 0, "0"),
        ("number", 2e-9, "2.00e-09"),
        ("number", np.inf, "\N{INFINITY}"),
        ("date", "2020-03-02T00:00:00", "2020-03-02"),
        ("date", datetime(2020, 3, 2, 9, 30), "2020-03-02 09:30"),
        ("date", pd.NaT, page.MISSING),
    ],
)
def test_filters(name, value, shown):
    assert page.environment().filters[name](value) == shown


def test_charts_repeat_exactly_and_share_no_ids():
    assert chart() == chart()
    first, second = (set(re.findall(r' id="(.*?)"', chart(label))) for label in "xy")
    assert first
    assert not first & second


def test_chart_text_is_never_mathtext():
    svg = ElementTree.fromstring(chart(AWKWARD, "log").replace("xlink:href", "href"))
    texts = [text.text for text in svg.iter("text")]
    assert texts.count(AWKWARD) == 3
    assert "1000" in texts
    assert "width" not in svg.attrib


def test_the_house_style_does_not_leak():
    before = mpl.rcParams["axes.prop_cycle"]
    with charts.house_style():
        (line,) = charts.new_figure().subplots().plot([1, 2])
    assert line.get_color() == charts.CALIBRATED
    assert mpl.rcParams["axes.prop_cycle"] == before
