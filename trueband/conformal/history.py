"""One stream's known forecasts and prices, as arrays on a calendar of dates.

A date, or step, is a moment at which offsets may change: a midnight, by default. Whatever is known
by a step may shape the bands of forecasts issued from that step on.
"""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats, Ints, Times
from trueband.conformal.quantile import group_order
from trueband.conformal.volatility import MEMORY, Volatility


@dataclass(frozen=True, eq=False)
class Arrivals:
    """Rows in the order in which their outcomes arrive."""

    step: Ints  # for each row; the number of steps if its outcome never arrives
    order: Ints
    starts: Ints

    @classmethod
    def at(cls, step: Ints, steps: int) -> "Arrivals":
        return cls(step, *group_order(step, steps + 1))

    def between(self, first: int, last: int) -> Ints:
        return self.order[self.starts[first] : self.starts[last + 1]]

    @cached_property
    def dates(self) -> Ints:
        """The steps at which any outcome arrives."""
        return np.flatnonzero(np.diff(self.starts[:-1]))


@dataclass(frozen=True, eq=False)
class History:
    """Rows are sorted by time, then symbol. Symbol 0 and regime 0 stand for an unknown one."""

    steps: Times
    symbols: tuple[str, ...]
    regimes: tuple[str, ...]
    classes: tuple[str, ...]
    position: Ints  # of each row in the frame that it came from
    time: Times
    issued: Ints  # the last step at or before `time`
    arrivals: Arrivals
    symbol: Ints
    regime: Ints
    prediction: Floats
    lower: Floats
    upper: Floats
    crossed: Bools  # the raw bounds came in the wrong order, and have been swapped
    scale: Floats
    outcome: Floats  # for a classification, the number of the true class
    probabilities: Floats | None  # rows by classes
    returns: Floats | None  # steps by symbols: the log return that became known at each step

    @cached_property
    def starts(self) -> Ints:
        """Where each step's rows start, and where the last one's end."""
        return np.searchsorted(self.issued, np.arange(len(self.steps) + 1))

    def issued_at(self, step: int) -> slice:
        return slice(self.starts[step], self.starts[step + 1])

    def step_at(self, time: np.datetime64) -> int:
        """The last step at or before `time`; -1 if there is none."""
        return int(np.searchsorted(self.steps, time, side="right")) - 1

    def dates_by(self, step: int) -> Ints:
        """The steps up to `step` at which an outcome became known."""
        dates = self.arrivals.dates
        return dates[: np.searchsorted(dates, step, side="right")]

    def matured(self, step: int, dates: int) -> Ints:
        """The rows whose outcomes became known on the last `dates` such dates up to `step`."""
        window = self.dates_by(step)[-dates:]
        return self.arrivals.between(window[0], step) if len(window) else window

    def delay(self, rows: Ints) -> int:
        """How many steps these rows' outcomes typically took."""
        sample = thinned(rows, 2_000)
        return int(np.ceil(np.median(self.arrivals.step[sample] - self.issued[sample])))

    @cached_property
    def centre(self) -> Floats:
        return np.where(np.isnan(self.prediction), (self.lower + self.upper) / 2, self.prediction)

    @cached_property
    def growth(self) -> Floats:
        """Steps by symbols: the log returns summed so far."""
        return np.cumsum(self.returns if self.returns is not None else [[0.0]], axis=0)

    @cached_property
    def error_volatility(self) -> Volatility:
        rows = self.arrivals.between(0, len(self.steps) - 1)
        errors = (self.outcome - self.centre)[rows]
        shape = len(self.steps), len(self.symbols)
        cells = (self.arrivals.step * shape[1] + self.symbol)[rows]
        counts = np.maximum(np.bincount(cells, minlength=shape[0] * shape[1]), 1)

        def mean(values: Floats) -> Floats:
            return (np.bincount(cells, np.nan_to_num(values), len(counts)) / counts).reshape(shape)

        return Volatility(mean(np.abs(errors)), lambda: mean(errors))

    @cached_property
    def volatility(self) -> Volatility:
        """From prices, or without them from matured errors."""
        returns = self.returns
        if returns is None:
            return self.error_volatility
        return Volatility(np.abs(returns), lambda: returns)

    def latest(self, values: Floats) -> Floats:
        """Steps by symbols: the value on each symbol's last forecast by each step, or NaN."""
        table = np.full((len(self.steps) + 1, len(self.symbols)), np.nan)
        given = ~np.isnan(values)
        table[np.searchsorted(self.steps, self.time[given]), self.symbol[given]] = values[given]
        return pd.DataFrame(table[:-1]).ffill(limit=MEMORY).to_numpy()

    def fingerprint(self, since: np.datetime64) -> str:
        """A hash of the values from `since` on. Row order and provenance do not count."""
        rows = slice(np.searchsorted(self.time, since), None)
        digest = hashlib.sha256()
        parts = [
            _name_hashes(self.symbols)[self.symbol[rows]],
            _name_hashes(self.regimes)[self.regime[rows]],
            np.append(self.steps, self.steps[-1:])[self.arrivals.step[rows]],
            *(values[rows] for values in (self.time, self.prediction, self.lower, self.upper)),
            self.scale[rows],
            self.outcome[rows],
        ]
        if self.probabilities is not None:
            parts.append(self.probabilities[rows])
        if self.returns is not None:
            recent = self.returns[np.searchsorted(self.steps, since) :]
            by_name = np.argsort(np.array(self.symbols))
            moved = np.count_nonzero(recent, axis=0)[by_name] > 0
            parts.append(recent.take(by_name[moved], axis=1))
        for part in parts:
            digest.update(part.tobytes())
        return digest.hexdigest()


def thinned(rows: Ints, most: int) -> Ints:
    """At most `most` of the rows, evenly spread. The stride is uneven, so no symbol is skipped."""
    if len(rows) <= most:
        return rows
    return rows[(_ticks(most) * (len(rows) / most)).astype(np.int64)]


@cache
def _ticks(count: int) -> Floats:
    ticks = np.arange(count)
    return ticks + ticks * 0.6180339887 % 1


def _name_hashes(names: tuple[str, ...]) -> Ints:
    digests = b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in names)
    return np.frombuffer(digests, dtype=np.int64)
