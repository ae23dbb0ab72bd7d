"""Hashes of what became known on each date. They detect changed data, and are no signature.

Only values as they were read are hashed. A logarithm's last bit depends on the CPU.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from trueband.artifact.features import PREFIX
from trueband.conformal.arrays import Floats, Hashes, Ints, Times

if TYPE_CHECKING:
    from trueband.conformal.history import History

_AT_ONCE = 1 << 16  # rows, which stay in the processor's cache while they are hashed
_MICROSECOND = np.timedelta64(1, "us")


def by_date(history: "History") -> Hashes:
    """Sum the hashes of each date's forecasts, outcomes and prices, so that order is ignored."""
    key = row_keys(history)
    columns = {
        "prediction": history.prediction,
        "lower": history.lower,
        "upper": history.upper,
        "scale": history.scale,
        **{f"q{probability}": values for probability, values in history.quantiles.items()},
        **{PREFIX + name: values for name, values in history.numbers.items()},
    }
    for name, (codes, values) in history.categories.items():
        # The top 53 bits of a name's hash are a float, exactly.
        columns[PREFIX + name] = np.append(_of_names(values) >> np.uint64(11), np.nan)[codes]
    stated = history.stated
    if stated.target_time is not None:
        columns["target_time"] = (stated.target_time - history.time) / _MICROSECOND
    for name, offset in (("issue", stated.issue_offset), ("target", stated.target_offset)):
        if offset is not None:
            columns[f"{name}_offset"] = np.where(offset, offset / _MICROSECOND, np.nan)
    if history.probabilities is not None:
        names = [f"p_{name}" for name in history.classes]
        columns |= zip(names, history.probabilities.T, strict=True)
    forecasts = _of_rows(key + _of_names(history.regimes)[history.regime], columns)
    outcomes = _of_rows(key, {"outcome": np.where(history.logarithm, np.nan, history.outcome)})
    times, quotes = history.price_digests
    totals = np.zeros(len(history.dates) + 1, np.uint64)  # the last is for unknown outcomes
    known: Ints = history.issued + (history.time > history.dates[history.issued])
    np.add.at(totals, known, forecasts)
    np.add.at(totals, history.arrivals.date, outcomes)
    np.add.at(totals, np.searchsorted(history.dates, times), quotes)
    return totals[:-1]


def of_prices(
    symbols: Sequence[str], symbol: Ints, time: Ints, times: Times, columns: Mapping[str, Floats]
) -> Hashes:
    """Sum the hashes of the prices at each of `times`. `symbol` and `time` are numbers."""
    names, totals = _of_names(symbols), np.zeros(len(times), np.uint64)
    for first in range(0, len(time), _AT_ONCE):
        part = slice(first, first + _AT_ONCE)
        key = _key(names[symbol[part]], times[time[part]])
        np.add.at(
            totals, time[part], _of_rows(key, {name: it[part] for name, it in columns.items()})
        )
    return totals


def row_keys(history: "History") -> Hashes:
    """Hash each row's symbol and time."""
    return _key(_of_names(history.symbols)[history.symbol], history.time)


def merged(streams: Mapping[str, tuple[Times, Hashes]]) -> tuple[Times, Hashes]:
    """Join each horizon's dates and hashes into the model's. Empty dates are left out."""
    dates = np.unique(np.concatenate([dates for dates, _ in streams.values()]))
    totals = np.zeros(len(dates), np.uint64)
    for name, (own, hashes) in zip(_of_names(list(streams)), streams.values(), strict=True):
        totals[np.searchsorted(dates, own)] += hashes * (name | np.uint64(1))
    return dates[totals != 0], totals[totals != 0]


def fingerprint(hashes: Hashes) -> str:
    """Reduce a run of dates' hashes to the text that an artifact records."""
    return hashlib.sha256(hashes[hashes != 0].astype("<u8").tobytes()).hexdigest()


def _key(symbol: Hashes, time: Times) -> Hashes:
    return _mixed(symbol + time.view(np.uint64))


def _of_rows(key: Hashes, columns: Mapping[str, Floats]) -> Hashes:
    """A missing value adds nothing, so a column that begins later leaves earlier hashes alone."""
    total = key.copy()
    for name, values in zip(_of_names(list(columns)), columns.values(), strict=True):
        given = values == values
        if given.any():
            bits = (values + 0.0).view(np.uint64)  # adding zero turns -0.0 into 0.0
            np.add(total, _mixed(bits + name), out=total, where=given)
    return _mixed(total)


def _mixed(values: Hashes) -> Hashes:
    """The finaliser of SplitMix64, in place."""
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def _of_names(names: Sequence[str]) -> Hashes:
    hashes = b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in names)
    return np.frombuffer(hashes, "<u8")
