"""Tells each stream which of its rows a fault names, and whether its feed is dead."""

from itertools import pairwise

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Ints
from trueband.validation.feeds import Fault
from trueband.validation.finding import first_row, locate
from trueband.validation.quotes import Quotes
from trueband.validation.series import Series

_PLACE = ["symbol", "time", "file", "line"]
NOTHING = pd.DataFrame(columns=[*_PLACE, "reason", "source"]).astype({"time": "datetime64[us]"})


def marked(series: Series, parts: list[Ints]) -> Bools:
    """Whether each position is in any of the parts."""
    found = np.zeros(len(series), bool)
    for at in parts:
        found[at] = True
    return found


def listed(
    table: pd.DataFrame, series: Series, faults: list[Fault], chosen: Bools, source: str
) -> dict[int, pd.DataFrame]:
    """By stream, the chosen rows that a fault names, in time order, with the first one's reason."""
    named = np.concatenate([np.zeros(0, int), *(fault.named for fault in faults)])
    at, first = np.unique(named, return_index=True)
    if not chosen[at].any():
        return {}
    fault = np.repeat(np.arange(len(faults)), [len(fault.named) for fault in faults])[first]
    at, fault = at[chosen[at]], fault[chosen[at]]
    of_outcome = np.array([fault.of_outcome for fault in faults])[fault]
    places = _places(table, series.row[at], of_outcome, source)
    places["reason"] = np.array([fault.reason for fault in faults], object)[fault]
    order = np.lexsort((places["symbol"], places["time"], series.stream[at]))
    rows = pd.DataFrame({name: places[name][order] for name in NOTHING.columns}, copy=False)
    streams, starts = np.unique(series.stream[at], return_index=True)
    spans = zip(streams.tolist(), pairwise([*starts, len(at)]), strict=True)
    return {stream: rows.iloc[slice(*ends)].reset_index(drop=True) for stream, ends in spans}


def listed_prices(quotes: Quotes) -> pd.DataFrame:
    """The prices that a fault names, as `listed` has them."""
    every = np.ones(len(quotes.series), bool)
    return listed(quotes.table, quotes.series, quotes.faults, every, "prices").get(0, NOTHING)


def both(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """One list after the other."""
    if len(first) and len(second):
        return pd.concat([first, second], ignore_index=True)
    return first if len(first) else second


def dead_feeds(
    table: pd.DataFrame, series: Series, faults: list[Fault], known: Bools
) -> dict[int, str]:
    """By stream, what is wrong, if most of the values of its latest date come from a dead feed."""
    faults = [fault for fault in faults if len(fault.dead)]
    if not faults:
        return {}
    last = np.full(series.stream[-1] + 1, -1, series.date.dtype)
    np.maximum.at(last, series.stream[known], series.date[known])
    latest, found = known & (series.date == last[series.stream]), {}
    dead = marked(series, [fault.dead for fault in faults]) & latest
    counts, sizes = (np.bincount(series.stream[it], minlength=len(last)) for it in (dead, latest))
    for stream in np.flatnonzero(2 * counts > sizes).tolist():
        own = [it.dead[latest[it.dead] & (series.stream[it.dead] == stream)] for it in faults]
        most = int(np.argmax([len(at) for at in own]))
        first = locate(first_row(pd.DataFrame(_places(table, series.row[own[most]], True, ""))))
        found[stream] = (
            f"{counts[stream]:,} of the latest date's {sizes[stream]:,} rows have "
            f"{faults[most].reason} ({first})"
        )
    return found


def _places(
    table: pd.DataFrame, rows: Ints, of_outcome: Bools | bool, source: str
) -> dict[str, np.ndarray]:
    """Where to correct each row. For an outcome that came from the actuals, that is there."""

    def column(name: str) -> np.ndarray:
        return np.asarray(table[name].array[rows])

    places = {name: column(name) for name in _PLACE} | {"source": np.full(len(rows), source)}
    if "actual_line" not in table:
        return places
    actual = pd.notna(column("actual_line")) & of_outcome
    return places | {
        "file": np.where(actual, column("actual_file"), places["file"]),
        "line": np.where(actual, column("actual_line"), places["line"]).astype(int),
        "source": np.where(actual, "actuals", source),
    }
