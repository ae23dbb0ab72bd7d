"""Regimes: the log's own labels, or terciles of realised volatility."""

from functools import cached_property

import numpy as np

from trueband.conformal.arrays import Floats, Ints, Rows, subsample
from trueband.conformal.history import History
from trueband.conformal.tables import Table

TERCILES = ("", "low", "middle", "high")


class Regimes:
    """Regimes are numbered by `names`; 0 means that none is known."""

    def __init__(self, history: History) -> None:
        self._history, self.own = history, bool(history.regime.any())
        self.names = history.regimes if self.own else TERCILES

    def edges(self, rows: Ints) -> Floats:
        """The terciles of these rows' volatility at issue; empty with the log's own regimes."""
        if self.own:
            return np.zeros(0)
        realised = self._realised(subsample(rows, 100_000))
        realised = realised[~np.isnan(realised)]
        return np.quantile(realised, [1 / 3, 2 / 3]) if len(realised) else np.zeros(0)

    def of_symbols(self, date: int, edges: Floats) -> Ints:
        """Each symbol's regime on a date."""
        if self.own:
            return _numbers(self._latest.at(date))
        return _tercile(self._history.volatility.realised.at(date), edges)

    def of_rows(self, rows: Rows, edges: Floats) -> Ints:
        """Each row's regime at issue. A row that names none has its symbol's last."""
        if not self.own:
            return _tercile(self._realised(rows), edges)
        history = self._history
        given = history.regime[rows]
        latest = self._latest.at(history.issued[rows], history.symbol[rows])
        return np.where(given > 0, given, _numbers(latest))

    def _realised(self, rows: Rows) -> Floats:
        history = self._history
        return history.volatility.realised.at(history.issued[rows], history.symbol[rows])

    @cached_property
    def _latest(self) -> Table:
        regime = self._history.regime
        return self._history.latest(np.where(regime > 0, regime, np.nan))


def _numbers(regimes: Floats) -> Ints:
    return np.fmax(regimes, 0).astype(np.int64)


def _tercile(realised: Floats, edges: Floats) -> Ints:
    return np.where(np.isnan(realised) | (len(edges) == 0), 0, np.searchsorted(edges, realised) + 1)
