"""Regimes: the log's own labels, or terciles of realised volatility."""

from functools import cached_property

import numpy as np

from trueband.conformal.arrays import Floats, Ints, Rows
from trueband.conformal.history import History, thinned

TERCILES = ("", "low", "middle", "high")


class Regimes:
    """Regimes are numbered by `names`; 0 means that none is known."""

    def __init__(self, history: History, own: bool) -> None:
        self._history, self._own = history, own
        self.names = history.regimes if own else TERCILES

    def edges(self, rows: Ints) -> Floats:
        """The terciles of these rows' volatility at issue; empty with the log's own regimes."""
        if self._own:
            return np.zeros(0)
        realised = self._realised(thinned(rows, 100_000))
        realised = realised[~np.isnan(realised)]
        return np.quantile(realised, [1 / 3, 2 / 3]) if len(realised) else np.zeros(0)

    def of_symbols(self, step: int, edges: Floats) -> Ints:
        if self._own:
            latest: Ints = self._latest[step]
            return latest
        return _tercile(self._history.volatility.realised[step], edges)

    def of_rows(self, rows: Rows, edges: Floats) -> Ints:
        if not self._own:
            return _tercile(self._realised(rows), edges)
        history = self._history
        given = history.regime[rows]
        return np.where(given > 0, given, self._latest[history.issued[rows], history.symbol[rows]])

    def _realised(self, rows: Rows) -> Floats:
        history = self._history
        return history.volatility.realised[history.issued[rows], history.symbol[rows]]

    @cached_property
    def _latest(self) -> Ints:
        regime = self._history.regime
        latest = self._history.latest(np.where(regime > 0, regime, np.nan))
        return np.nan_to_num(latest).astype(np.int64)


def _tercile(realised: Floats, edges: Floats) -> Ints:
    return np.where(np.isnan(realised) | (len(edges) == 0), 0, np.searchsorted(edges, realised) + 1)
