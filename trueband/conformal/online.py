"""The walk of aci, agaci, dtaci and pid, and the choice of walk for a method."""

import numpy as np

from trueband.conformal.aci import Aci, DtAci
from trueband.conformal.adaptive import AdaptiveWalk
from trueband.conformal.agaci import AgAci
from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.fitting import Fit, Fitter
from trueband.conformal.history import Arrivals
from trueband.conformal.pid import Pid
from trueband.conformal.table import Table
from trueband.conformal.tracker import Basis, Feedback, State, Tracker
from trueband.conformal.walk import Offsets, Walk


def begin_walk(fitter: Fitter, fit: Fit, arrivals: Arrivals | None = None) -> Walk:
    if fitter.design.method == "adaptive":
        return AdaptiveWalk(fitter, fit, arrivals)
    return (TrackerWalk if fitter.design.online else Walk)(fitter, fit, arrivals)


class TrackerWalk(Walk):
    """Runs a tracker for each coverage level. A refit renews its scores and keeps its state."""

    def _start(self) -> list[State]:
        recipe = self.fitter.recipe
        trackers: dict[str, Tracker] = {
            "aci": Aci() if recipe.rate is None else Aci(recipe.rate),
            "agaci": AgAci(),
            "dtaci": DtAci(),
            "pid": Pid(recipe.rate, recipe.forecast_scores),
        }
        self._tracker = trackers[self.fitter.design.method]
        self._memos: dict[int, list[Floats]] = {}
        self._bases = self._bases_of_fit()
        return [self._tracker.start(basis) for basis in self._bases]

    def refit(self, fit: Fit, step: int) -> None:
        super().refit(fit, step)
        self._bases = self._bases_of_fit()

    def apply(self, table: Table, step: int) -> None:
        super().apply(table, step)
        self._memos[step] = table.memos

    def _bases_of_fit(self) -> list[Basis]:
        fit, separate = self.fit, self.fitter.design.separate
        return [
            Basis(1 - coverage, separate, offsets, fit.pool, fit.delay)
            for coverage, offsets in zip(self.fitter.recipe.coverage, fit.offsets, strict=True)
        ]

    def _offsets(self, step: int, scale: Floats) -> Offsets:
        served = super()._offsets(step, scale)
        for level, (state, basis) in enumerate(zip(self.states, self._bases, strict=True)):
            served.values[level], served.saturated[level], memo = self._tracker.serve(state, basis)
            served.memos.append(memo)
        return served

    def _update(self, step: int, rows: Ints, of_pool: Bools | None) -> None:
        # Each row counts once for the pool and once for its own group.
        counted = rows if of_pool is None else rows[of_pool]
        cell, cells, counts = (
            np.zeros_like(counted),
            np.zeros(1, np.int64),
            np.array([len(counted)]),
        )
        if self.fitter.design.group_by:
            grouped = rows[self.cell[rows] > 0]
            grouped = grouped[np.argsort(self.cell[grouped], kind="stable")]
            counted, cell = np.append(counted, grouped), np.append(cell, self.cell[grouped])
            cells, counts = np.unique(cell, return_counts=True)
        scores, issued = (
            self.fitter.scores(counted, self.unit[counted]),
            self.history.issued[counted],
        )
        for level, (state, basis) in enumerate(zip(self.states, self._bases, strict=True)):
            memo = self._recall(level, issued, cell)
            self._tracker.update(state, basis, Feedback(cell, scores, memo, cells, counts))
        if len(self._memos) % 64 == 0:
            self._forget(step)

    def _recall(self, level: int, issued: Ints, cell: Ints) -> Floats:
        if (issued == issued[0]).all():
            return self._memos[int(issued[0])][level].take(cell, axis=0)
        dates, date = np.unique(issued, return_inverse=True)
        memo: Floats = np.array([self._memos[step][level] for step in dates.tolist()])[date, cell]
        return memo

    def _forget(self, step: int) -> None:
        """Drop the memos of dates whose outcomes have all arrived."""
        for date in list(self._memos):
            arriving = self.arrivals.step[self.history.issued_at(date)]
            if not ((arriving > step) & (arriving < len(self.history.steps))).any():
                del self._memos[date]
