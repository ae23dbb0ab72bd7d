"""One fit of the default method, which all horizons share, and the quantiles that it gives."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from trueband.artifact.conditional import SEASON, Conditional, Effect, Newcomer
from trueband.artifact.features import PREFIX
from trueband.artifact.formula import LARGEST_ODDS, modelled
from trueband.artifact.terms import HIGH, LOW
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Floats, Ints, State
from trueband.conformal.methods.adaptive import readings
from trueband.conformal.methods.adaptive.recall import Recall, SeriesState
from trueband.conformal.methods.adaptive.rows import ModelRows

DEAD = 10  # zeros in a row, after which the next is at least as likely as Laplace's rule says
MANY = 8  # horizons, past which the shift may bend along them


@dataclass(frozen=True, eq=False, kw_only=True)
class Fitted:
    """What a refit decides.

    Attributes:
        model: All that does not depend on the horizon or the date.
        delays: For each horizon that had rows, the dates of issue that an outcome takes.
        shortest: The length of the shortest of them.
        growth: The power of the horizon's length in the unit of each kind of newcomer.
        scale, odds: The coefficients of the terms that read only the memory. None are fitted on
            a history that is too short, and every series is then a newcomer.
        new_odds: The log odds of a zero for a symbol with no outcomes.
        shift_names, shift: The formula's terms of the shift, and `bases` by those terms and then
            `Recall.shift_terms`. Empty for no shift.
        per_return: See `open_forecasts.outcome_per_return`.
        errors_are_returns: No row had prices, but the shortest errors look like one step's returns.
        tilts: Whether the lower tail follows `motion.tilt`.
    """

    model: Conditional
    delays: dict[str, float]
    shortest: float
    growth: list[float]
    scale: dict[str, float] = field(default_factory=dict)
    odds: dict[str, float] = field(default_factory=dict)
    new_odds: float = 0.0
    shift_names: list[str] = field(default_factory=list)
    shift: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    per_return: float = 0.0
    errors_are_returns: bool = False
    tilts: bool = False

    @property
    def of_returns(self) -> bool:
        """Whether the outcomes are returns, as far as prices or their look tell."""
        return self.per_return > 0 or self.errors_are_returns

    def near(self, length: Floats) -> Floats | None:
        """Return the shortest horizon over each of these, or None if only one was fitted."""
        return np.minimum(self.shortest / length, 1) if len(self.delays) > 1 else None

    def bases(self, length: Floats) -> Floats:
        """Return the functions of the horizon that each slope of the shift is linear in."""
        near, one = self.near(length), np.ones(np.shape(length))
        bent = [np.sqrt(near) - near] if near is not None and len(self.delays) > MANY else []
        return np.array([one] if near is None else [one, near, *bent])

    def at(self, length: Any) -> Conditional:
        """Return the model of a horizon of this length. An array gives arrays for the numbers."""

        def grown(newcomer: Newcomer, growth: float) -> Newcomer:
            return replace(newcomer, factor=newcomer.factor * length**growth)

        model, (size_growth, spread_growth) = self.model, self.growth
        return replace(
            model,
            by_size=grown(model.by_size, size_growth),
            by_spread=model.by_spread and grown(model.by_spread, spread_growth),
            shift=dict(zip(self.shift_names, self._slopes(length), strict=False)),
        )

    def state(self, recall: Recall, length: Floats) -> SeriesState:
        """Return what the formula reads of these series, but for their season and trackers."""
        state, none = SeriesState(recall), np.zeros(len(length))
        parts = recall.scale_terms(self.near(length), bool(self.odds), self.errors_are_returns)

        def total(coefficients: dict[str, float], terms: dict[str, Floats]) -> Floats:
            return sum((coefficients.get(name, 0) * it for name, it in terms.items()), none)

        state |= {part: total(self.scale, terms) for part, terms in parts.items()}
        slopes = self._slopes(length)[len(self.shift_names) :]
        state["shift"] = sum(map(np.multiply, slopes, recall.shift_terms()), none)
        if not self.scale:
            state["unit"] = none
        if self.model.odds is not None:
            state["met"] = recall.read(readings.state, "has outcomes") * bool(self.odds)
            odds = sum((total(self.odds, terms) for terms in parts.values()), none)
            state["odds"] = np.where(state["met"], odds, self.new_odds)
            run = recall.read(readings.state, "run")
            state["least odds"] = np.where(run >= DEAD, np.log1p(run), -LARGEST_ODDS)
        return state

    def quantiles(self, rows: ModelRows, taken: Ints, recall: Recall) -> Floats:
        """Return, levels by rows, the quantiles of some rows before any tracker."""
        length = rows.lengths[recall.horizon]
        state = self.state(recall, length)
        state |= season_at_issue(recall, self.model.season)
        effects = [(name, _effect(rows, taken, name, it)) for name, it in self._tables().items()]
        said = rows.said(taken, (LOW, HIGH))
        found: Floats = modelled(ARRAYS, self.at(length), said, state, effects).quantiles
        return found

    def tilt(self, recall: Recall) -> Floats:
        """Return the log of the factor on each lower tail."""
        if not self.tilts:
            return np.zeros(len(recall.unit))
        return recall.read(readings.tilt, self.errors_are_returns)

    def save(self) -> State:
        return vars(self) | {"model": self.model.to_json()}

    @classmethod
    def load(cls, saved: State) -> "Fitted":
        # Without `_read`, so that it is published with the same members as a fresh one.
        model = replace(Conditional.from_json(saved["model"]), _read=None)
        fields: State = {"model": model}
        return cls(**saved | fields)

    def _slopes(self, length: Floats) -> Floats:
        """The shift's slopes by these lengths."""
        slopes: Floats = self.shift.T @ self.bases(length)[: len(self.shift)]
        return slopes

    def _tables(self) -> dict[str, dict[str, list[float]]]:
        """The tables of effects, by the names of `ModelRows.label`."""
        model = self.model
        given = {PREFIX + name: table for name, table in model.categories.items()}
        return ({"regime": model.regimes} if model.regimes else {}) | given | model.calendar


def season_at_issue(recall: Recall, season: str | None) -> dict[str, Floats]:
    """Return the SEASON of each row's symbol at its target."""
    if season is None:
        return dict.fromkeys(SEASON, np.zeros(len(recall.unit)))
    return recall.read(readings.season, season)


def _effect(rows: ModelRows, taken: Ints, name: str, table: dict[str, list[float]]) -> Effect:
    if name not in rows.given and (name == "regime" or name.startswith(PREFIX)):
        return Effect()  # the history that is loaded has no value of it
    codes, names = rows.label(name)
    effects = np.array([*(table.get(it, Effect()) for it in names), Effect()])
    return Effect(*effects.T.take(codes[taken], axis=1))
