"""Cells as text: symbols, models, regimes and classes, and the first step for dates."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from trueband.artifact.features import MISSING_MARKS

_INVISIBLE = re.compile("[\0\u200b\ufeff]")
# How spreadsheets are told that a cell is text, to keep the zeros of 0005 or not to run it.
_FORCED_TEXT = re.compile(r"""="(.*)"|'([-+=@\d].*)""")


def as_text(cell: Any) -> str:
    """A cell as it was typed. 7203 reads the same whether it was stored as text or a number."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        cell = int(cell)
    text = (cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)).strip()
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).strip()
    return forced[forced.lastindex or 0] if (forced := _FORCED_TEXT.fullmatch(text)) else text


def distinct_texts(column: pd.Series) -> tuple[npt.NDArray[np.intp], list[str]]:
    """Each cell's place in a list of texts, or -1 if it is missing."""
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # lists in cells
        codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
    return codes, [as_text(cell) for cell in distinct.tolist()]


def parse_labels(column: pd.Series, spelling: Callable[[str], str] = str) -> pd.Categorical:
    """A categorical with sorted categories. Only empty text is missing: NA is a ticker."""
    codes, distinct = distinct_texts(column)
    texts = [spelling(text) for text in distinct]
    categories = pd.Index(sorted(set(texts) - {""}), dtype="str")
    recode = np.append(categories.get_indexer(pd.Index(texts, dtype="str")), -1)
    narrow = recode.astype(np.min_scalar_type(-len(categories) - 2))
    return pd.Categorical.from_codes(narrow[codes], categories, validate=False)


def lookalikes(labels: Iterable[str]) -> list[list[str]]:
    """Groups of labels that differ only in case or a last full stop, such as SPY and spy."""
    groups: dict[str, list[str]] = {}
    for label in labels:
        groups.setdefault(label.casefold().rstrip("."), []).append(label)
    return [group for group in groups.values() if len(group) > 1]


def unless_missing(text: str, names: Container[str] = ()) -> str:
    """The text, or "" for a mark of a missing value that is not one of these `names`."""
    return "" if text.lower() in MISSING_MARKS and text.lower() not in names else text
