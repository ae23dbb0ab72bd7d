"""The user's own signal columns, which the reader of prices would leave out."""

from collections.abc import Iterable

import pandas as pd

from trueband.errors import InputError
from trueband.inputs.names import own_names
from trueband.inputs.read import read_series
from trueband.inputs.repeats import drop_repeats
from trueband.settings.source import Source

_ROW = ["symbol", "time"]


def with_signals(prices: pd.DataFrame, source: Source, columns: Iterable[str]) -> pd.DataFrame:
    """The prices of `source` with these of its columns, each read as a series of its own."""
    keys = {k: v for k, v in own_names(source.columns, "prices").items() if k in _ROW}
    for name in columns:
        if name in prices:
            raise InputError(f"`{name}` is the name of a column of prices. Rename your signal.")
        table = read_series(source.model_copy(update={"columns": keys | {"value": name}}))
        values = drop_repeats(table.accepted())[[*_ROW, "value"]].rename(columns={"value": name})
        prices = prices.merge(values, on=_ROW, how="left")
    return prices
