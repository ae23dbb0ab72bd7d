"""Cells as text: symbols, models, regimes and classes, and the first step for dates."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

MISSING_MARKS = frozenset(
    ["", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "<na>", "\\n", "#n/a"]
    + ["#n/a n/a", "#na", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?"]
)
_FORCED_TEXT = re.compile(r'="(.*)"')  # how spreadsheets are told to keep the zeros of 0005


def as_text(cell: Any) -> str:
    """A cell as it was typed. 7203 reads the same whether it was stored as text or a number."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        cell = int(cell)
    text = str(cell).strip()
    return forced[1] if (forced := _FORCED_TEXT.fullmatch(text)) else text


def parse_labels(column: pd.Series, spelling: Callable[[str], str] = str) -> pd.Categorical:
    """A categorical with sorted categories. Only empty text is missing: NA is a ticker."""
    codes, distinct = pd.factorize(column)
    texts = [spelling(as_text(cell)) for cell in distinct.tolist()]
    categories = pd.Index(sorted(set(texts) - {""}), dtype="str")
    recode = np.append(categories.get_indexer(pd.Index(texts, dtype="str")), -1)
    narrow = recode.astype(np.min_scalar_type(-len(categories) - 2))
    return pd.Categorical.from_codes(narrow[codes], categories, validate=False)


def unless_missing(text: str) -> str:
    return "" if text.lower() in MISSING_MARKS else text
