"""Small tables and files for the reader's tests."""

import numpy as np
import pandas as pd

from trueband.settings.source import Source

SYMBOLS = ["NA", "T", "0005", "7203", "BRK.B"]


def make_log(dates=20, symbols=SYMBOLS, pending=2):
    rng = np.random.default_rng(0)
    days = pd.bdate_range("2024-01-02", periods=dates, unit="us")
    log = pd.MultiIndex.from_product([days, symbols], names=["time", "symbol"]).to_frame(
        index=False
    )
    log["prediction"] = rng.normal(0, 0.01, len(log)).round(4)
    log["outcome"] = rng.normal(0, 0.02, len(log)).round(4)
    log.loc[len(log) - pending * len(symbols) :, "outcome"] = np.nan
    return log


def saved(folder, text, name="data.csv", **options):
    """The Source of a new file with this text or these bytes."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Source(source=str(path), **options)


def values(table, *columns):
    """The accepted rows as plain tuples, with times as text and None for a gap."""
    rows = table.accepted()[list(columns)].astype(object)
    return [
        tuple(_plain(cell) for cell in row) if len(columns) > 1 else _plain(row[0])
        for row in rows.itertuples(index=False)
    ]


def _plain(cell):
    if pd.isna(cell):
        return None
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, pd.Timestamp) else cell


def assert_same_log(table, log):
    rows = table.accepted()[list(log)].astype({"symbol": "str"})
    order = ["time", "symbol"]
    pd.testing.assert_frame_equal(
        rows.sort_values(order, ignore_index=True),
        log.sort_values(order, ignore_index=True),
        check_exact=True,
    )
