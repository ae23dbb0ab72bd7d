"""Reads a written report back, as its parts and as plain text."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd

from tests.panels import simulate

AWKWARD = '<i>"P&L" $x$ 日本</i>'
LONG = "W" * 90


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.html = Path(path).read_text(encoding="utf-8")
        self.tags, self.pieces = [], []
        self.feed(self.html)
        self.text = " ".join("".join(self.pieces).split())
        self.tone, self.headline = re.search(
            r'class="verdict (\w*)"><strong>(.*?)<', self.html
        ).groups()

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag in ("td", "th", "p", "li", "span", "strong", "text"):
            self.pieces.append(" ")

    def handle_data(self, data):
        if self.lasttag != "style":
            self.pieces.append(data)

    @property
    def charts(self):
        return [it["aria-label"] for tag, it in self.tags if tag == "svg" and "aria-label" in it]

    def assert_self_contained(self):
        assert "default-src 'none'" in self.html
        assert not re.search(r"https?://|@import|url\((?!#)", self.html)
        assert not {tag for tag, _ in self.tags} & {"script", "iframe", "img", "object"}
        for _, attributes in self.tags:
            for name in ("href", "src", "xlink:href"):
                assert attributes.get(name, "#").startswith(("#", "data:"))
        ids = [it["id"] for _, it in self.tags if "id" in it]
        assert len(ids) == len(set(ids))


def awkward_log(dates=260):
    """Four streams, in which a model, a regime and every symbol have awkward names."""
    log = simulate(dates, 5, band=0.8).log
    log["symbol"] += AWKWARD
    log["regime"] = np.where(log["prediction"] > 0, AWKWARD, LONG)
    return pd.concat([log.assign(model=model) for model in (AWKWARD, LONG, "x", "y")])


def class_log(dates=260):
    log = simulate(dates, 5).log
    up = np.random.default_rng(0).uniform(0.2, 0.8, len(log))
    label = pd.Series(np.where(log["outcome"] > 0, "up", "down")).where(log["outcome"].notna())
    return log[["symbol", "time"]].assign(p_up=up, p_down=1 - up, label=label)
