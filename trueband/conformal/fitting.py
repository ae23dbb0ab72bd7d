"""A refit: from a window of matured rows to a scale model and offsets."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints, Rows, iso
from trueband.conformal.band import confidence, place
from trueband.conformal.classes import class_scores
from trueband.conformal.design import settle
from trueband.conformal.history import History, thinned
from trueband.conformal.lean import fit_lean, lean
from trueband.conformal.noise import Noise, measure_noise
from trueband.conformal.offsets import Pool, Sample, sides
from trueband.conformal.pending import outcome_per_return
from trueband.conformal.quantile import rows_needed, unbiased
from trueband.conformal.regimes import Regimes
from trueband.conformal.scale import ScaleFit, Scales
from trueband.errors import RefusedError
from trueband.settings.recipe import Recipe

ONLINE_SAMPLE = 16_000  # a tracker corrects more error than further rows would remove


class TooFewError(RefusedError):
    """There is not yet enough history to fit or to validate."""


@dataclass(frozen=True, eq=False)
class Fit:
    """All that a refit decides. It holds until the next one."""

    scale: ScaleFit
    leaning: Floats  # empty for none
    per_return: float  # see `outcome_per_return`
    edges: Floats
    offsets: Floats  # levels by cells by sides; thin cells repeat the pool's
    active: Bools  # the cells with offsets of their own
    symbols: Bools  # those in the window
    pool: Pool
    thresholds: Floats  # of confidence, for each level; NaN for none
    delay: int
    noise: Noise
    window: dict[str, str | int]  # what was fitted on, for the artifact


class Fitter:
    """Fits one recipe to one stream. Only `shared` symbols are fitted on; by default, all."""

    def __init__(self, history: History, recipe: Recipe, shared: Bools | None = None) -> None:
        self.history, self.recipe, self.shared = history, recipe, shared
        self.design = design = settle(recipe, history)
        self.scales = Scales(history, design, shared)
        self.regimes = Regimes(history, design.own_regimes)
        self.low = self.high = (
            history.prediction if design.anchor == "prediction" else history.centre
        )
        self.outcome = history.outcome
        if design.anchor == "band":
            self.low, self.high = history.lower, history.upper
        elif self.class_scores is not None:
            self.low = self.high = np.zeros(len(history.time))
            true = self.class_scores[np.arange(len(self.low)), self._class_cells - 1]
            self.outcome = np.where(np.isnan(history.outcome), np.nan, true)
        groups = {
            "symbol": history.symbols,
            "regime": self.regimes.names,
            "class": ("", *history.classes),
        }
        self.cell_names = groups.get(design.group_by or "", ("",))

    @cached_property
    def class_scores(self) -> Floats | None:
        probabilities = self.history.probabilities
        return (
            None if probabilities is None else class_scores(probabilities, self.recipe.class_score)
        )

    @cached_property
    def _class_cells(self) -> Ints:
        return np.nan_to_num(self.history.outcome, nan=-1).astype(np.int64) + 1

    @cached_property
    def rows_needed(self) -> int:
        return rows_needed(self.design.level(max(self.recipe.coverage)))

    def scores(self, rows: Rows, unit: Floats) -> Floats:
        """Rows by tails."""
        outcome, scores = self.outcome[rows], np.empty((2, len(unit)))
        np.subtract(self.low[rows], outcome, out=scores[0])
        np.subtract(outcome, self.high[rows], out=scores[1])
        scores /= unit
        return scores.T

    def cells(self, rows: Rows, edges: Floats) -> Ints:
        """The group of each row. A class is known only with the outcome."""
        if self.design.group_by == "regime":
            return self.regimes.of_rows(rows, edges)
        if self.design.group_by == "class":
            return self._class_cells[rows]
        return self.history.symbol[rows] * (self.design.group_by == "symbol")

    def fit(self, rows: Ints, stretch: Floats | None = None, worth: float = math.inf) -> Fit:
        """Fit on matured rows. `stretch` multiplies the scores of each step of issue.

        `worth` is how many independent rows they amount to, if that is far fewer than they are.
        """
        history, design, recipe = self.history, self.design, self.recipe
        if self.shared is not None:
            rows = rows[self.shared[history.symbol[rows]]]
        grouped = design.group_by is not None and design.method != "adaptive"
        if design.online and not grouped:
            rows = thinned(rows, ONLINE_SAMPLE)
        centre = (self.low[rows] + self.high[rows]) / 2
        errors = np.abs(self.outcome[rows] - centre)
        rows, errors = self._enough(rows, errors)
        delay = history.delay(rows)
        scale, unit = self.scales.fit(rows, errors, delay)
        rows, unit = self._enough(rows, unit)
        edges = self.regimes.edges(rows) if design.group_by == "regime" else np.zeros(0)
        date = history.issued[rows]
        scores = self.scores(rows, unit if stretch is None else unit / stretch[date])
        leaning = np.zeros(0)
        if design.method == "adaptive" and design.separate:
            leaning = fit_lean(history, rows, scores[:, 1], delay)
        if len(leaning):
            scores += lean(history, date, history.symbol[rows], leaning)[:, None] * [1, -1]
        cell = self.cells(rows, edges) if grouped else np.zeros_like(rows)
        sample = Sample(
            sides(scores, design.separate), cell, date, len(self.cell_names) if grouped else 1
        )
        offsets, active = self._offsets(sample, delay, worth)
        served = np.where(active[cell], cell, 0)
        outside = scores > (offsets[0].take(served, axis=0) if grouped else offsets[0])
        return Fit(
            scale=scale,
            leaning=leaning,
            per_return=outcome_per_return(history, rows) if design.method == "adaptive" else 0.0,
            edges=edges,
            offsets=offsets,
            active=active,
            symbols=np.bincount(history.symbol[rows], minlength=len(history.symbols)) > 0,
            pool=sample.pool() if design.online else Pool(np.zeros((0, 1)), np.zeros(0, np.int64)),
            thresholds=np.array([self._threshold(rows, unit, level, served) for level in offsets]),
            delay=delay,
            noise=measure_noise(outside, date, delay, 1 - recipe.coverage[0]),
            window={
                "first_date": iso(history.time[rows.min()]),
                "last_date": iso(history.time[rows.max()]),
                "dates": int(np.count_nonzero(np.bincount(date))),
                "rows": len(rows),
                "crossed": int(history.crossed[rows].sum()),
            },
        )

    def _enough(self, rows: Ints, values: Floats) -> tuple[Ints, Floats]:
        """The rows that have a value."""
        usable = ~np.isnan(values)
        if np.count_nonzero(usable) < self.rows_needed:
            raise TooFewError(
                f"{max(self.recipe.coverage):.4g} coverage needs at least {self.rows_needed} "
                f"usable rows with outcomes, and there are {np.count_nonzero(usable)}. "
                "Add history, or ask for less coverage."
            )
        return (rows, values) if usable.all() else (rows[usable], values[usable])

    def _offsets(self, sample: Sample, delay: int, worth: float) -> tuple[Floats, Bools]:
        recipe, weights = self.recipe, None
        if self.design.method == "weighted":
            age = np.unique(-sample.date, return_inverse=True)[1]
            weights = 0.5 ** (age / recipe.half_life)
        levels = [unbiased(self.design.level(coverage), worth) for coverage in recipe.coverage]
        if recipe.bootstrap:
            offsets = np.array([sample.upper_bounds(level, weights, delay) for level in levels])
        else:
            offsets = np.array([sample.offsets(level, weights) for level in levels])
        active = np.isfinite(offsets).all(axis=(0, 2))
        if not active[0]:
            raise TooFewError(
                f"{max(recipe.coverage):.4g} coverage needs the weight of {self.rows_needed} "
                "rows, and the decayed weights sum to less. Raise `half_life`, or add history."
            )
        return np.where(active[:, None], offsets, offsets[:, :1]), active

    def _threshold(self, rows: Ints, unit: Floats, offsets: Floats, cell: Ints) -> float:
        """The confidence that the top share of the window's rows reach. NaN if ties decide it."""
        share = self.recipe.top_share
        if share is None or self.history.classes:
            return np.nan
        lower, upper, _ = place(self.low[rows], self.high[rows], unit, *offsets[cell].T[[0, -1]])
        values = confidence(self.history.centre[rows], lower, upper)
        threshold = float(np.quantile(values, 1 - share))
        tied = np.isclose(values, threshold, rtol=1e-9, atol=0)
        return np.nan if tied.sum() > max(1, share * len(values) / 2) else threshold
