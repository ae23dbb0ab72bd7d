"""From trades to daily profits and Sharpe ratios.

A trade is held for the horizon, so a day's book is the mean of that many days' trades. It is marked
to market daily: those returns do not overlap, and the root of a year's dates annualises them.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trueband.conformal.arrays import Floats
from trueband.forecasters.panel import Panel


@dataclass(frozen=True, eq=False)
class Book:
    """Trades are +1, -1 or 0 for each of the panel's rows. Series start at the date `first`."""

    panel: Panel
    horizon: int
    first: int
    cost: float

    @cached_property
    def dates_a_year(self) -> float:
        dates = self.panel.dates
        return float((len(dates) - 1) * 365.25 / (dates[-1] - dates[0]).days)

    def profits(self, trades: Floats) -> Floats:
        """Each date's return after costs. A position earns from the close after its own."""
        held = self._positions(trades)
        before = self._earlier(held, 1)
        return self._by_date(before * self._returns - self.cost * np.abs(held - before))

    def turnover(self, trades: Floats) -> float:
        """The amount traded in a year, over the mean gross position."""
        held = self._positions(trades)
        traded, gross = np.abs(held - self._earlier(held, 1)).sum(), np.abs(held).sum()
        return float(self.dates_a_year * traded / gross) if gross else np.nan

    def sharpe(self, profits: Floats) -> float:
        return float(self.sharpe_terms(profits).mean())

    def sharpe_terms(self, profits: Floats) -> Floats:
        """A series whose mean is the annual Sharpe ratio, and varies as that ratio does.

        It is the ratio plus each date's influence on it (the delta method, as in Ledoit and Wolf
        2008), so any test of means also tests Sharpe ratios. A book that never trades scores 0.
        """
        if not profits.std():
            return np.zeros(len(profits))
        ratio, z = profits.mean() / profits.std(), (profits - profits.mean()) / profits.std()
        terms: Floats = self.dates_a_year**0.5 * (ratio + z - ratio / 2 * (z**2 - 1))
        return terms

    def overlapping_sharpe(self, trades: Floats) -> float:
        """The usual mistake: each date's mean trade over the whole horizon, taken as daily."""
        gains = trades * self.panel.outcome(self.horizon)
        counted = (trades != 0) & ~np.isnan(gains)
        counts = self._by_date(counted.astype(float))
        totals = self._by_date(np.where(counted, gains, 0))
        return self.sharpe(totals[counts > 0] / counts[counts > 0]) if counts.any() else 0.0

    def _positions(self, trades: Floats) -> Floats:
        """Each symbol that is listed on a date has an equal share of the capital."""
        sized = trades / np.bincount(self.panel.date)[self.panel.date] / self.horizon
        return sum((self._earlier(sized, lag) for lag in range(1, self.horizon)), sized)

    def _earlier(self, values: Floats, bars: int) -> Floats:
        return np.where(self.panel.age >= bars, np.roll(values, bars), 0)

    def _by_date(self, values: Floats) -> Floats:
        totals = np.bincount(self.panel.date, values, len(self.panel.dates))
        return totals[self.first :].astype(float)

    @cached_property
    def _returns(self) -> Floats:
        return np.expm1(self.panel.moves())
