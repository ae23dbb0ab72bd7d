"""A model's known forecasts and prices, as arrays on a calendar of dates for each horizon.

A date is a moment at which offsets may change: a midnight, by default. Whatever is known by a date
may shape the bands of forecasts issued from that date on.
"""

import logging
import math
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from trueband.artifact.lead import Lead
from trueband.conformal import digests, targets
from trueband.conformal.arrays import (
    Bools,
    Floats,
    Hashes,
    Ints,
    Moment,
    Times,
    as_time,
    median,
    subsample,
)
from trueband.conformal.codes import narrow
from trueband.conformal.limits import Limits
from trueband.conformal.quantile import group_order
from trueband.conformal.tables import Entries, Table
from trueband.conformal.volatility import MEMORY, Volatility

_PROGRESS = logging.getLogger("trueband.progress")


@dataclass(frozen=True, eq=False)
class Arrivals:
    """Rows in the order in which their outcomes became known."""

    date: Ints  # for each row; the number of dates if its outcome is not known
    order: Ints
    starts: Ints

    @classmethod
    def on(cls, date: Ints, dates: int) -> "Arrivals":
        order, starts = group_order(date, dates + 1)
        return cls(date, narrow(order), starts)

    def between(self, first: int, last: int) -> Ints:
        """Return the rows that matured from one date to another, both included."""
        return self.order[self.starts[first] : self.starts[last + 1]]


class Coded(NamedTuple):
    """Times as numbers into a list of them, which takes a quarter of the room."""

    codes: Ints
    times: Times  # the last is NaT, for the code -1


class Categories(NamedTuple):
    """A categorical feature. A later run may number the names otherwise, so save names."""

    codes: Ints  # into `names`; -1 where the value is missing
    names: tuple[str, ...]  # of the whole model and all dates, in alphabetical order


@dataclass(frozen=True, eq=False)
class History:
    """One stream's rows, sorted by time and then symbol, with an array for each column.

    Symbols and regimes are numbers into `symbols` and `regimes`, where 0 is an unknown one. The
    arrays hold the future too: on a date, a method may read only what was known by then. They may
    be read-only views. Numbers of rows, dates and symbols have 32 bits, so a product can overflow.
    """

    dates: Times
    symbols: tuple[str, ...]
    regimes: tuple[str, ...]
    classes: tuple[str, ...]
    position: Ints  # of each row in the frame that it came from
    time: Times
    issued: Ints  # the last date at or before `time`
    arrivals: Arrivals
    symbol: Ints
    regime: Ints
    prediction: Floats
    lower: Floats
    upper: Floats
    crossed: Bools  # the raw bounds came in the wrong order, and have been swapped
    scale: Floats
    outcome: Floats  # for a classification, the number of the true class
    adjustment: (
        Floats  # a price target's splits and dividends: multiply by it for the row's own unit
    )
    logarithm: Bools  # the outcome is a log return that was computed from prices
    probabilities: Floats | None  # rows by classes
    # The raw quantiles by probability, in rising order. NaN on a row that lacks one.
    quantiles: dict[float, Floats]
    price_digests: tuple[Times, Hashes]  # each time that has prices, and a hash of them
    returns: Entries | None  # the log return that became known on each date, unless it is 0
    ranges: Entries | None  # at the same cells: log(high / low) of the date's last price, or 0
    outcome_codes: Coded  # see `outcome_time`
    stated: targets.Stated
    # The features by name. A feature with no value yet is among the numbers, all NaN.
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    categories: Mapping[str, Categories] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)

    @cached_property
    def outcome_time(self) -> Times:
        """When each outcome became known. Like the outcome, it may be read only once matured."""
        return self.outcome_codes.times[self.outcome_codes.codes]

    @cached_property
    def target_time(self) -> Times:
        """The time that each row is for, as far as that was known at issue. Else NaT."""
        return targets.targets(self, local=False)

    @cached_property
    def target_clock(self) -> Times:
        """`target_time` on the local clock: what `artifact.lead.target_clock` gives a request."""
        zoned = self.stated.issue_offset is not None or self.stated.target_offset is not None
        return targets.targets(self, local=True) if zoned else self.target_time

    @cached_property
    def leads(self) -> targets.Leads:
        """The lead on every date."""
        return targets.leads(self)

    def lead(self, date: int) -> Lead | None:
        """Return the lead that a version of this date must publish, if the stream keeps to one."""
        return self.leads.distinct[int(self.leads.on_date[date])]

    @cached_property
    def starts(self) -> Ints:
        """Where each date's rows start, and where the last one's end."""
        return self.issued.searchsorted(np.arange(len(self.dates) + 1, dtype=self.issued.dtype))

    def issued_on(self, date: int) -> slice:
        """Return the rows that are served the offsets of `date`."""
        return slice(self.starts.item(date), self.starts.item(date + 1))

    def date_at(self, time: Moment | None) -> int:
        """Return the last date at or before `time`, or -1. With no time, the last of all."""
        if time is None:
            return len(self.dates) - 1
        return int(self.dates.searchsorted(as_time(time), "right")) - 1

    @cached_property
    def outcome_dates(self) -> Ints:
        """The dates on which any outcome became known."""
        return np.flatnonzero(np.diff(self.arrivals.starts[:-1]))

    def outcome_dates_by(self, date: int) -> Ints:
        """Return the dates up to `date` on which any outcome became known."""
        return self.outcome_dates[: self.outcome_dates.searchsorted(date, "right")]

    def matured(self, date: int, length: int) -> Ints:
        """Return the rows that matured on the last `length` outcome dates up to `date`."""
        window = self.outcome_dates_by(date)[-length:]
        return self.arrivals.between(window[0], date) if len(window) else window

    def sample(self, rows: Ints, count: int) -> Ints:
        """Draw about `count` of these rows, by a hash of each one's symbol and time.

        A row that is added or kept out leaves the draw of the others, and so the fit, as it was.
        """
        if len(rows) <= count:
            return rows
        return rows.compress(self._lots.take(rows) < 2**32 * count // len(rows))

    @cached_property
    def _lots(self) -> "np.typing.NDArray[np.uint32]":
        return digests.row_keys(self).astype(np.uint32)

    def delay(self, rows: Ints) -> int:
        """Return how many dates these rows' outcomes typically took."""
        if self._only_delay is not None:
            return self._only_delay
        sample = subsample(rows, 2_000)
        return math.ceil(median(self.arrivals.date[sample] - self.issued[sample]))

    @cached_property
    def _only_delay(self) -> int | None:
        """How many dates every known outcome took, if that never differs."""
        waits = (self.arrivals.date - self.issued)[self.arrivals.date < len(self.dates)]
        return waits.item(0) if len(waits) and not np.ptp(waits) else None

    @cached_property
    def centre(self) -> Floats:
        """Each row's prediction, or without one the middle of its raw band."""
        if not (missing := np.isnan(self.prediction)).any():
            return self.prediction
        return np.where(missing, (self.lower + self.upper) / 2, self.prediction)

    @cached_property
    def residual_volatility(self) -> Volatility:
        """The volatility of the residuals, each on the date when it became known, unless wild."""
        rows = self.arrivals.between(0, len(self.dates) - 1)
        sizes = np.nan_to_num(np.abs(self.outcome - self.centre)[rows], copy=False)
        entries = Entries(self._shape, self.arrivals.date[rows], self.symbol[rows], sizes)
        return Volatility(entries.mean(), screened=True)

    @cached_property
    def volatility(self) -> Volatility:
        """The volatility of the prices, or without them of the residuals."""
        if (returns := self.returns) is None:
            return self.residual_volatility
        return Volatility(returns)

    def latest(self, values: Floats) -> Table:
        """Return, dates by symbols, the value on each symbol's last forecast so far, or NaN."""
        date = np.searchsorted(self.dates, self.time)
        given = np.flatnonzero(~np.isnan(values) & (date < len(self.dates)))
        entries = Entries(self._shape, date, self.symbol, values).take(given).last()
        return entries.table(
            lambda tile: pd.DataFrame(tile).ffill(limit=MEMORY).to_numpy(), MEMORY, np.nan
        )

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.dates), len(self.symbols)

    @cached_property
    def digests(self) -> Hashes:
        """For each date, a hash of the forecasts, outcomes and prices that became known on it."""
        return digests.by_date(self)

    def fingerprint(self, date: int, length: int) -> str:
        """Hash what became known by `date`, since the first forecast of its window was issued."""
        rows = self.matured(date, length)
        first = int(self.issued[rows.min() if len(rows) else 0])
        return digests.fingerprint(self.digests[first : date + 1])

    def renumbered(self, symbols: tuple[str, ...], regimes: tuple[str, ...]) -> Self:
        """Number the symbols and regimes by these lists, which hold all of them."""
        symbol = narrow(pd.Index(symbols).get_indexer(pd.Index(self.symbols)))

        def moved(entries: Entries | None) -> Entries | None:
            shape = len(self.dates), len(symbols)
            return entries and replace(entries, shape=shape, symbol=symbol[entries.symbol]).last()

        return replace(
            self,
            symbols=symbols,
            regimes=regimes,
            symbol=symbol[self.symbol],
            regime=pd.Index(regimes).get_indexer(pd.Index(self.regimes))[self.regime],
            returns=moved(self.returns),
            ranges=moved(self.ranges),
        )


@dataclass(frozen=True, eq=False)
class ModelHistory:
    """A model's history at each horizon. All horizons number their symbols and regimes alike."""

    streams: Mapping[str, History]

    @property
    def horizons(self) -> tuple[str, ...]:
        return tuple(self.streams)

    @property
    def symbols(self) -> tuple[str, ...]:
        return next((history.symbols for history in self.streams.values()), ("",))

    @property
    def regimes(self) -> tuple[str, ...]:
        return next((history.regimes for history in self.streams.values()), ("",))

    def only(self, horizons: Container[str]) -> "ModelHistory":
        """Leave out the horizons that are not among these."""
        return ModelHistory({name: it for name, it in self.streams.items() if name in horizons})

    def digests(self) -> tuple[Times, Hashes]:
        """Return the dates on which anything became known, and a hash of all that did on each.

        The order of the rows does not count, nor where they came from. A history that starts later
        has the same hashes, once the outcomes of the forecasts that it lacks have all matured.
        """
        parts = {name: (it.dates, it.digests) for name, it in self.streams.items()}
        return digests.merged(parts)

    def numbered_after(self, symbols: Sequence[str], regimes: Sequence[str]) -> "ModelHistory":
        """Keep the numbers that a saved state has for these names, and put new names after them."""
        names = (
            tuple(dict.fromkeys([*symbols, *self.symbols])),
            tuple(dict.fromkeys([*regimes, *self.regimes])),
        )
        if names == (self.symbols, self.regimes):
            return self
        return ModelHistory({name: it.renumbered(*names) for name, it in self.streams.items()})

    def walk(self, spans: Mapping[str, range]) -> Iterator[dict[str, int]]:
        """Step through each horizon's span of dates in time order.

        Yields, for each of the model's dates, the horizons that have it and its position in each.
        """
        moments: dict[int, dict[str, int]] = {}
        for horizon, span in spans.items():
            times = self.streams[horizon].dates[span.start : span.stop].astype(np.int64).tolist()
            for date, time in enumerate(times, span.start):
                moments.setdefault(time, {})[horizon] = date
        for time in sorted(moments):
            if _PROGRESS.isEnabledFor(logging.DEBUG):
                horizon, date = next(iter(moments[time].items()))
                dates = self.streams[horizon].dates
                _PROGRESS.debug("%.10s", dates[date], extra={"share": (date + 1) / len(dates)})
            yield moments[time]
