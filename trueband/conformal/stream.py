"""One horizon as a method sees it: its history, its scores, and the bands issued so far."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from trueband.artifact.rule import unit as unit_of
from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats, Ints, Rows
from trueband.conformal.band import place
from trueband.conformal.bounds import DatedBounds, ModelBounds
from trueband.conformal.classes import class_scores
from trueband.conformal.history import History
from trueband.conformal.issued import Issued
from trueband.conformal.offsets import Offsets
from trueband.conformal.regimes import Regimes

if TYPE_CHECKING:
    from trueband.conformal.base import Method

Derived = TypeVar("Derived")
NO_EDGES = np.zeros(0)


class Bands(NamedTuple):
    lower: Floats  # levels by rows
    upper: Floats
    unit: Floats
    group: Ints


class Stream:
    """One horizon of a model under one method.

    Attributes:
        history: The rows, as arrays.
        coverage: The target of each level.
        rising: The levels in the order of their targets.
        shared: In a held-out check, the symbols that may shape what all have in common. Else None.
        low, high: Each row's anchor. They are equal unless it is the raw band.
        outcome: What the band aims at. For a classification, that is the true class's score.
        groups: The name of each group, from the pool on.
        gives_quantiles: False where only bands will be asked for, so nothing more need be kept.
    """

    def __init__(
        self,
        history: History,
        method: "Method",
        coverage: tuple[float, ...],
        class_score: str = "lac",
        shared: Bools | None = None,
        *,
        model_bounds: ModelBounds | None = None,
        quantiles: bool = True,
    ) -> None:
        self.class_score, self.gives_quantiles = class_score, quantiles and not history.classes
        self._model_bounds = model_bounds or ModelBounds([history], shared)
        self.history, self.coverage, self.shared = history, coverage, shared
        self.method = method.for_classes() if history.classes else method
        self.design = design = self.method.design(history)
        self.rising = np.argsort(coverage)
        self.rows_needed = design.rows_needed(coverage)
        self.regimes = Regimes(history)
        self.low = self.high = (
            history.prediction if design.anchor == "prediction" else history.centre
        )
        self.outcome = history.outcome
        self.class_scores: Floats | None = None  # rows by classes
        if design.anchor == "band":
            self.low, self.high = history.lower, history.upper
        elif history.probabilities is not None:
            self.class_scores = class_scores(history.probabilities, class_score)
            self.low = self.high = np.zeros(len(history.time))
            true = self.class_scores[np.arange(len(self.low)), self._class_groups - 1]
            self.outcome = np.where(np.isnan(history.outcome), np.nan, true)
        names = {
            "symbol": history.symbols,
            "regime": self.regimes.names,
            "class": ("", *history.classes),
        }
        self.groups = names.get(design.group_by or "", ("",))
        self._derived: dict[object, Any] = {}

    def residuals(self, rows: Rows) -> Floats:
        """Return each row's outcome less the middle of its anchor. The rows must have matured."""
        return self.outcome[rows] - (self.low[rows] + self.high[rows]) / 2

    def scores(self, rows: Ints, unit: Floats) -> Floats:
        """Return the conformity scores, rows by tails: (low - y) / unit and (y - high) / unit."""
        return conformity_scores(self.outcome, self.low, self.high, rows, unit)

    def missed(self, rows: Ints) -> Bools:
        """Return, levels by rows, whether each outcome fell outside the band that it was issued."""
        outcome, issued = self.outcome[rows], self.issued
        return (outcome < issued.lower.take(rows, 1)) | (outcome > issued.upper.take(rows, 1))

    def offsets(
        self,
        date: int,
        lower: ArrayLike,
        upper: ArrayLike | None = None,
        *,
        scale: ArrayLike = 1.0,
    ) -> Offsets:
        """Make what `serve` returns: [anchor - scale * lower, anchor + scale * upper].

        Args:
            date: The date that is being served.
            lower, upper: An offset for each level. Without `upper`, the band is symmetric.
            scale: A number, or one for each of `history.symbols`. Entry 0 serves unknown symbols.
        """
        values = np.empty((len(self.coverage), len(self.groups), 2))
        for tail, given in enumerate((lower, lower if upper is None else upper)):
            values[..., tail] = np.reshape(given, (-1, 1))
        scales = np.ones(len(self.history.symbols)) * np.asarray(scale)
        return Offsets(
            values=values,
            active=np.arange(len(self.groups)) == 0,
            saturated=np.zeros(values.shape[:2], bool),
            scale=scales,
            seen=(self._first_dates <= date) | (scales != scales[0]),
        )

    def bands(self, offsets: Offsets, rows: Rows) -> Bands:
        """Band these rows, as serving would before it applies the outcome's bounds."""
        unit, own = self.units_and_groups(offsets, rows)
        group: Ints = own * offsets.active[own]
        values: Floats = offsets.values.take(group, axis=1)
        anchor = self.low[rows], self.high[rows]
        lower, upper, _ = place(np, *anchor, unit, values[..., 0], values[..., 1])
        return Bands(lower, upper, unit, group)

    def units_and_groups(self, offsets: Offsets, rows: Rows) -> tuple[Floats, Ints]:
        """Return these rows' units under these offsets, and their groups, thin or not."""
        history = self.history
        symbol = history.symbol[rows]
        unit = offsets.scale.take(symbol)
        if offsets.spread is not None:
            given = self.spread[rows]
            spread = np.where(np.isnan(given), offsets.spread[symbol], given)
            unit = unit_of(unit, spread, offsets.spread_weight, offsets.floor)
        elif offsets.floor:
            unit = unit_of(unit, 0.0, 0.0, offsets.floor)
        if offsets.regime is None:
            return unit, self.group_of(rows, NO_EDGES)
        named = history.regime[rows]
        return unit, np.where(named > 0, named, offsets.regime[symbol])

    def group_of(self, rows: Rows, regime_edges: Floats) -> Ints:
        """Return each row's group. A class is known only with the outcome."""
        if self.design.group_by == "regime":
            return self.regimes.of_rows(rows, regime_edges)
        return self._fixed_groups[rows]

    def derived(self, make: "Callable[[Stream], Derived]") -> Derived:
        """Return `make(stream)`, worked out once: for tables that depend on the history alone."""
        if make not in self._derived:
            self._derived[make] = make(self)
        made: Derived = self._derived[make]
        return made

    @cached_property
    def issued(self) -> Issued:
        """The bands as they were issued, so that each outcome is judged against its own."""
        return Issued(self)

    @cached_property
    def bounds(self) -> DatedBounds:
        """The outcome's floor, cap and whole numbers on each date."""
        return self._model_bounds.of(self.history, self.method.infers_bounds)

    @cached_property
    def spread(self) -> Floats:
        """Each row's own spread: half of its raw band, or its `scale`."""
        history = self.history
        return (
            (history.upper - history.lower) / 2 if self.design.spread == "band" else history.scale
        )

    @cached_property
    def _class_groups(self) -> Ints:
        return np.nan_to_num(self.history.outcome, nan=-1).astype(np.int64) + 1

    @cached_property
    def _fixed_groups(self) -> Ints:
        """Each row's group, where no refit changes that."""
        by, symbol = self.design.group_by, self.history.symbol
        if by == "class":
            return self._class_groups
        return symbol.astype(np.int64) if by == "symbol" else np.zeros(len(symbol), np.int64)

    @cached_property
    def _first_dates(self) -> Ints:
        """The date by which each symbol's first forecast was known."""
        history = self.history
        first = np.full(len(history.symbols), len(history.dates))
        np.minimum.at(first, history.symbol, np.searchsorted(history.dates, history.time))
        return first


@compiled
def conformity_scores(
    outcome: Floats, low: Floats, high: Floats, rows: Ints, unit: Floats
) -> Floats:
    """See `Stream.scores`."""
    scores = np.empty((len(rows), 2))
    for own, row in enumerate(rows):
        scores[own, 0] = (low[row] - outcome[row]) / unit[own]
        scores[own, 1] = (outcome[row] - high[row]) / unit[own]
    return scores
