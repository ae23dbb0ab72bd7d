"""The memory of some series on some dates, and the terms of a fit that read only it."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.methods.adaptive.averages import Reading
from trueband.conformal.methods.adaptive.memory import (
    ENOUGH,
    FAST,
    MEDIUM,
    NEWEST,
    SEASON_LIFE,
    SLOW,
    ZERO_LIVES,
)
from trueband.conformal.methods.adaptive.motion import Motion, Motions, ranged_share
from trueband.conformal.methods.adaptive.panel import ERRORS, Panel, departure, log_ratio
from trueband.conformal.methods.adaptive.rows import SLOTS

YOUNG = 2  # observations that a series' own unit needs to count as much as a newcomer's


class Recall:
    """What was known of each of these symbols, at its horizon, on its date.

    Attributes:
        unit: The series' slow level of error, or 0 for none. With prices, the symbol's slow level
            of move times the market's error per move, and the series' own departure from that.
        bare: 1 where the unit does not come from prices, else 0.
    """

    def __init__(self, panel: Panel, symbol: Ints, horizon: Ints, date: Ints) -> None:
        memory = self._memory = panel.memory
        self._panel, self._length = panel, memory.rows.lengths[horizon]
        self.symbol, self.horizon, self.date = symbol, horizon, date
        self.own = memory.own.at(memory.series(symbol, horizon), date)
        self.lead = self.own if memory.lead is memory.own else memory.lead.at(symbol, date)
        self.panel = dict(zip(ERRORS, panel.errors(date), strict=True))
        self.unit, self.count = self.own.level(SLOW), self.own.count
        self.bare: Floats = np.ones(len(date))
        self._price_terms: dict[str, Floats] = {}
        self._of_prices: Motions | None = None
        if memory.moves is not None:
            self._use_prices(panel, memory.moves.at(symbol, date))

    @classmethod
    def at_issue(cls, panel: Panel, rows: Ints) -> "Recall":
        """Recall what was known when each of these rows was issued."""
        known = panel.memory.rows
        return cls(panel, known.symbol[rows], known.horizon[rows], known.date[rows])

    def _use_prices(self, panel: Panel, moves: Reading) -> None:
        market = panel.market(self.date)
        gap = market.gap[self.horizon, np.arange(len(self.date))]
        priced = (moves.count >= ENOUGH) & ~np.isnan(gap)
        doubt, belief = np.sqrt(self._memory.rows.lengths[self.horizon]), market.belief
        real = belief * departure(self.own, moves, gap, doubt * (1 - belief))
        # The part of a departure that chance could explain is a term, for the fit to weigh.
        apart = (1 - belief) * departure(self.own, moves, gap, doubt)
        self.unit = np.where(priced, moves.level(SLOW) * np.exp(gap + real), self.unit)
        self.bare, self.count = (
            np.where(priced, 0.0, 1.0),
            np.maximum(self.count, moves.count * priced),
        )
        terms = {"price apart": apart, "price errors": _over_slow(self.own, MEDIUM)}
        ranged = None if self._memory.rows.ranges is None else ranged_share(moves)
        self._of_prices = Motions(moves, ranged, Motion.of(moves, ranged), panel.motion(self.date))
        terms |= self._of_prices.own_terms(self._length) | self._of_prices.market_terms()
        self._price_terms = {name: priced * values for name, values in terms.items()}

    @cached_property
    def _of_errors(self) -> Motions:
        return Motions(self.lead, None, Motion.of(self.lead), self._panel.error_motion(self.date))

    def tilt(self, errors_are_returns: bool) -> Floats:
        """Return the log of the factor on each lower tail, for outcomes that are returns."""
        motions = self._of_errors if errors_are_returns else self._of_prices
        return np.zeros(len(self.date)) if motions is None else motions.tilt()

    @property
    def is_priced(self) -> bool:
        """Whether most of these units come from prices."""
        return bool(self.bare.mean() < 0.5)

    @cached_property
    def zeros(self) -> Reading:
        return self._memory.zeros.at(self.symbol, self.date)

    @cached_property
    def run(self) -> Floats:
        """How many of the symbol's last outcomes in a row were 0."""
        return np.minimum(self.zeros.mean("run", NEWEST), self.zeros.count)

    def season(self, name: str, slot: Ints) -> dict[str, Floats]:
        """Return the symbol's mean error and outcome in each slot, and how far to trust them."""
        cell = np.where(slot < 0, -1, self.symbol * len(SLOTS[name]) + slot)
        season = self._memory.season(name).at(cell, self.date)
        return {
            "season error": season.mean("error", SEASON_LIFE),
            "season outcome": season.mean("outcome", SEASON_LIFE),
            "season weight": 1 - 1 / (season.weight(SEASON_LIFE) + 1),
        }

    def scale_terms(
        self, near: Floats | None, hurdle: bool, errors_are_returns: bool
    ) -> dict[str, dict[str, Floats]]:
        """Return the terms of the log scale, under each of `formula.STATE_PARTS`.

        `near` is the shortest horizon over each one's own, where a fit has several. With
        `errors_are_returns`, the lead's errors stand for the moves of prices.
        """
        bare = self.bare
        baseline = {"one": np.ones(len(bare))}
        errors = {
            "own fast": bare * _over_slow(self.own, FAST),
            "own medium": bare * _over_slow(self.own, MEDIUM),
            "lead fast": bare * _over_slow(self.lead, FAST),
            "youth": 1 / (self.own.weight(SLOW) + 1),
        }
        if near is not None:
            baseline |= {"near": near, "far": np.log(near) / 2}
            errors |= {f"near {name}": near * errors[name] for name in ("own fast", "lead fast")}
        panel = {f"panel {it}": bare * self.panel[it] for it in ("fast", "medium")}
        if errors_are_returns:
            errors = {"youth": errors["youth"]} | self._of_errors.own_terms(self._length)
            panel = self._of_errors.market_terms()
        return {
            "baseline": baseline,
            "own errors": errors,
            "panel errors": panel,
            "prices": {} if errors_are_returns else self._price_terms,
            "zeros": self._zero_terms() if hurdle else {},
        }

    def shift_terms(self) -> list[Floats]:
        """Return the terms of the shift that are already in scales."""
        return [np.ones(len(self.date)), self.panel["newest error"], self.panel["fast error"]]

    def _zero_terms(self) -> dict[str, Floats]:
        terms = {"run": np.log1p(self.run)}
        for half_life in ZERO_LIVES:
            count = self.zeros.weight(half_life)
            zeros = count * self.zeros.mean("zero", half_life)
            terms[f"zeros {half_life}"] = np.log((zeros + 0.2) / (count - zeros + 0.2)) / 3
        return terms


class SeriesState(dict[str, Floats]):
    """The state that the formula reads, by name. It holds only what has been set or read."""

    def __init__(self, recall: Recall) -> None:
        super().__init__()
        self._recall = recall

    def __missing__(self, name: str) -> Floats:
        found = self[name] = _READERS[name](self._recall)
        return found


def _over_slow(errors: Reading, half_life: float) -> Floats:
    return log_ratio(errors.level(half_life), errors.level(SLOW))


def _mean(lead: bool, column: str, half_life: float, recall: Recall) -> Floats:
    reading: Reading = recall.lead if lead else recall.own
    return reading.mean(column, half_life)


def _panel(name: str, recall: Recall) -> Floats:
    values: Floats = recall.panel[name]
    return values


def _medium_spread(recall: Recall) -> Floats:
    """The mean over the rows that had one."""
    share = recall.own.mean("has raw", MEDIUM)
    spread: Floats = np.maximum(recall.own.mean("spread", MEDIUM), 0) / np.maximum(share, 1e-6)
    return spread


_SPEEDS = {"newest": NEWEST, "fast": FAST, "medium": MEDIUM, "slow": SLOW}
_READERS: dict[str, Callable[[Recall], Floats]] = {
    **{
        f"{prefix}{speed} {column}": partial(_mean, bool(prefix), column, half_life)
        for prefix in ("", "lead ")
        for speed, half_life in _SPEEDS.items()
        for column in ("error", "size", "outcome")
    },
    **{f"panel {name}": partial(_panel, name) for name in ERRORS},
    "unit": lambda it: it.unit,
    "youth": lambda it: YOUNG / (YOUNG + it.count),
    "medium spread": _medium_spread,
    "slow error": lambda it: it.bare * it.own.mean("error", SLOW),  # past returns foretell none
}
