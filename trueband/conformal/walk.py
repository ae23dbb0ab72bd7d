"""Walks one stream forward a date at a time. Backtests, daily runs and held-out checks all use it.

At each step: `learn` from the outcomes that arrive, perhaps `refit`, then `issue` its bands.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.fitting import Fit, Fitter
from trueband.conformal.history import Arrivals
from trueband.conformal.offsets import Pool
from trueband.conformal.table import Table, padded
from trueband.conformal.tracker import State

WARM_UP = 126  # dates over which an online method runs before its first version


class Offsets(NamedTuple):
    values: Floats  # levels by cells by tails
    active: Bools
    saturated: Bools
    memos: list[Floats]


class Walk:
    """The walk of a batch method, whose offsets move only at a refit.

    It holds the bands as they were issued, so that each outcome is judged against its own.
    """

    def __init__(self, fitter: Fitter, fit: Fit, arrivals: Arrivals | None = None) -> None:
        """`arrivals` overrides when outcomes come in, for those that were delivered late."""
        self.fitter, self.history = fitter, fitter.history
        self.arrivals = arrivals or self.history.arrivals
        shape = len(fitter.recipe.coverage), len(self.history.time)
        self.lower, self.upper = np.full(shape, np.nan), np.full(shape, np.nan)
        self.unit, self.cell = np.ones(shape[1]), np.zeros(shape[1], np.int64)
        self._by_coverage = np.argsort(fitter.recipe.coverage)
        self.fit = self._grown(fit)
        self.states: list[State] = self._start()

    def resume(self, states: list[State]) -> None:
        """Take up stored states. Symbols and groups that are new since then start afresh."""
        for fresh, stored in zip(self.states, states, strict=True):
            for name, values in stored.items():
                fresh[name][: len(values)] = values

    def refit(self, fit: Fit, step: int) -> None:
        self.fit = self._grown(fit)

    def learn(self, step: int) -> Ints:
        """Take in the outcomes that arrive at `step`. Returns those rows that had a band."""
        rows: Ints = self.arrivals.between(step, step)
        rows = rows.compress(~np.isnan(self.lower[0][rows]))
        shared = self.fitter.shared
        of_pool = None if shared is None else shared[self.history.symbol[rows]]
        if len(rows) and (of_pool is None or of_pool.any()):
            self._update(step, rows, of_pool)
        return rows

    def issue(self, step: int) -> Table:
        """Set the offsets in effect from `step` on, and band the forecasts issued under them."""
        table = self._table(step)
        self.apply(table, step)
        return table

    def apply(self, table: Table, step: int) -> None:
        rows = self.history.issued_at(step)
        bands = table.bands(self.fitter, rows)
        self.lower[:, rows], self.upper[:, rows], self.unit[rows], self.cell[rows] = bands

    def _start(self) -> list[State]:
        return []

    def _update(self, step: int, rows: Ints, of_pool: Bools | None) -> None:
        """`of_pool` is false for held-out rows, which may move only their own symbol's state."""

    def _offsets(self, step: int, scale: Floats) -> Offsets:
        values = np.empty((*self.fit.offsets.shape[:2], 2))
        values[:] = self.fit.offsets
        return Offsets(values, self.fit.active, np.zeros(values.shape[:2], bool), [])

    def _grown(self, fit: Fit) -> Fit:
        """The fit with a cell for every group, also those that it did not tell apart."""
        cells = len(self.fitter.cell_names)
        return replace(
            fit,
            offsets=padded(fit.offsets.swapaxes(0, 1), cells).swapaxes(0, 1),
            active=np.append(fit.active, np.zeros(cells - len(fit.active), bool)),
            symbols=padded(fit.symbols, len(self.history.symbols)),
            pool=Pool(fit.pool.scores, np.pad(fit.pool.sizes, (0, cells - len(fit.pool.sizes)))),
        )

    def _table(self, step: int) -> Table:
        fitter, fit = self.fitter, self.fit
        scale = fitter.scales.at(step, fit.scale)
        offsets, active, saturated, memos = self._offsets(step, scale)
        if fitter.recipe.widen_only:
            offsets = np.maximum(offsets, 0)
        if fitter.design.anchor != "band" and fitter.design.separate:
            offsets -= np.minimum(offsets[..., :1] + offsets[..., 1:], 0) / 2
        if len(offsets) > 1:  # more coverage must never mean a narrower band
            offsets[self._by_coverage] = np.maximum.accumulate(offsets[self._by_coverage])
        by_regime = fitter.design.group_by == "regime"
        regime = fitter.regimes.of_symbols(step, fit.edges) if by_regime else None
        seen, spread = fitter.scales.seen(step), fitter.scales.latest_spread(step, fit.scale)
        if seen is None:
            seen = fit.symbols if regime is None else fit.symbols | (regime > 0)
        return Table(
            scale=scale,
            spread=None if spread is None else np.where(seen, spread, spread[0]),
            regime=None if regime is None else regime * seen,
            seen=seen,
            spread_weight=fit.scale.spread_weight,
            floor=fit.scale.floor,
            offsets=offsets,
            active=active,
            saturated=saturated,
            thresholds=fit.thresholds,
            memos=memos,
        )
