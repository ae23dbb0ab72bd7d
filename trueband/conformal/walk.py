"""Walks one stream forward a date at a time. Backtests, daily runs and held-out checks all use it.

At each step: `learn` from the outcomes that arrive, perhaps `refit`, then `issue` that date's bands.
"""

from dataclasses import replace

import numpy as np

from trueband.conformal.aci import Aci, DtAci
from trueband.conformal.adaptive import Adaptive
from trueband.conformal.agaci import AgAci
from trueband.conformal.arrays import Floats, Ints, Rows
from trueband.conformal.fitting import Fit, Fitter
from trueband.conformal.history import Arrivals
from trueband.conformal.offsets import Pool
from trueband.conformal.pid import Pid
from trueband.conformal.table import Table, padded
from trueband.conformal.tracker import Basis, Feedback, State, Tracker
from trueband.settings.recipe import Recipe

WARM_UP = 126  # dates over which a tracker runs before its first version


def _tracker(method: str, recipe: Recipe) -> Tracker | None:
    trackers: dict[str, Tracker] = {
        "adaptive": Adaptive(recipe.rate),
        "aci": Aci() if recipe.rate is None else Aci(recipe.rate),
        "agaci": AgAci(),
        "dtaci": DtAci(),
        "pid": Pid(recipe.rate, recipe.forecast_scores),
    }
    return trackers.get(method)


class Walk:
    """Holds the bands as they were issued, so that each outcome is judged against its own."""

    def __init__(
        self,
        fitter: Fitter,
        fit: Fit,
        states: list[State] | None = None,
        arrivals: Arrivals | None = None,
    ) -> None:
        """`states` resume the trackers. `arrivals` override when outcomes come in."""
        self.fitter, self.history = fitter, fitter.history
        self.arrivals = arrivals or self.history.arrivals
        self._tracker = _tracker(fitter.design.method, fitter.recipe)
        shape = len(fitter.recipe.coverage), len(self.history.time)
        self.lower, self.upper = np.full(shape, np.nan), np.full(shape, np.nan)
        self._unit, self._cell = np.ones(shape[1]), np.zeros(shape[1], np.int64)
        self._memos: dict[int, list[Floats]] = {}
        self._by_coverage = np.argsort(fitter.recipe.coverage)
        self.refit(fit)
        self.states = [self._tracker.start(basis) for basis in self._bases] if self._tracker else []
        for fresh, stored in zip(self.states, states or [], strict=False):
            for name, values in stored.items():
                fresh[name][: len(values)] = values

    def refit(self, fit: Fit) -> None:
        """Go on from a new fit. Trackers keep their state."""
        cells, symbols = len(self.fitter.cell_names), len(self.history.symbols)
        added = cells - len(fit.active)
        self.fit = fit = replace(
            fit,
            offsets=padded(fit.offsets.swapaxes(0, 1), cells).swapaxes(0, 1),
            active=np.append(fit.active, np.zeros(added, bool)),
            symbols=padded(fit.symbols, symbols),
            pool=Pool(fit.pool.scores, np.pad(fit.pool.sizes, (0, cells - len(fit.pool.sizes)))),
        )
        separate = self.fitter.design.separate
        self._bases = [
            Basis(1 - coverage, separate, offsets, fit.pool, fit.delay, fit.noise.of_a_date)
            for coverage, offsets in zip(self.fitter.recipe.coverage, fit.offsets, strict=True)
        ]

    def learn(self, step: int) -> Ints:
        """Feed the trackers the outcomes that arrive at `step`. Returns the rows that had a band."""
        rows = self.arrivals.between(step, step)
        rows = rows[~np.isnan(self.lower[0, rows])]
        if self._tracker is None or not len(rows):
            return rows
        issued, shared = self.history.issued[rows], self.fitter.shared
        dates, issue = issued[:1], np.zeros_like(rows)
        if issued[0] != issued[-1]:
            dates, issue = np.unique(issued, return_inverse=True)
        scores = self.fitter.scores(rows, self._unit[rows])
        of_pool = None if shared is None else shared[self.history.symbol[rows]]
        if of_pool is None or of_pool.any():
            for level, (state, basis) in enumerate(zip(self.states, self._bases, strict=True)):
                memos = np.array([self._memos[date][level] for date in dates.tolist()])
                feedback = Feedback(self._cell[rows], scores, of_pool, memos, issue)
                self._tracker.update(state, basis, feedback)
        if step % 64 == 0:
            self._forget(step)
        return rows

    def issue(self, step: int) -> Table:
        """Set the offsets in effect from `step` on, and band the forecasts issued under them."""
        table = self._table(step)
        self.apply(table, step)
        return table

    def apply(self, table: Table, step: int) -> None:
        rows: Rows = self.history.issued_at(step)
        bands = table.bands(self.fitter, rows)
        self.lower[:, rows], self.upper[:, rows], self._unit[rows], self._cell[rows] = bands
        self._memos[step] = table.memos

    def _forget(self, step: int) -> None:
        """Drop the memos of dates whose outcomes have all arrived."""
        for date in list(self._memos):
            arriving = self.arrivals.step[self.history.issued_at(date)]
            if not ((arriving > step) & (arriving < len(self.history.steps))).any():
                del self._memos[date]

    def _table(self, step: int) -> Table:
        fitter, fit = self.fitter, self.fit
        offsets = np.empty((*fit.offsets.shape[:2], 2))
        saturated, memos = np.zeros(offsets.shape[:2], bool), []
        if self._tracker is None:
            offsets[:] = fit.offsets
        else:
            for level, (state, basis) in enumerate(zip(self.states, self._bases, strict=True)):
                offsets[level], saturated[level], memo = self._tracker.serve(state, basis)
                memos.append(memo)
        if fitter.recipe.widen_only:
            offsets = np.maximum(offsets, 0)
        if (
            len(offsets) > 1
        ):  # trackers move apart, but more coverage must never mean a narrower band
            offsets[self._by_coverage] = np.maximum.accumulate(offsets[self._by_coverage])
        if fitter.design.separate and fitter.design.anchor != "band":
            offsets -= np.minimum(offsets[..., :1] + offsets[..., 1:], 0) / 2
        by_regime = fitter.design.group_by == "regime"
        regime = fitter.regimes.of_symbols(step, fit.edges) if by_regime else None
        seen, spread = fitter.scales.seen(step), fitter.scales.latest_spread(step)
        if seen is None:
            seen = fit.symbols if regime is None else fit.symbols | (regime > 0)
        return Table(
            scale=fitter.scales.at(step, fit.scale),
            spread=None if spread is None else np.where(seen, spread, spread[0]),
            regime=None if regime is None else regime * seen,
            seen=seen,
            spread_weight=fit.scale.spread_weight,
            floor=fit.scale.floor,
            offsets=offsets,
            active=seen if fitter.design.method == "adaptive" else fit.active,
            saturated=saturated,
            thresholds=fit.thresholds,
            memos=memos,
        )
