"""The memory of some series on some dates, and the terms of a fit that read only it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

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

YOUNG = 10  # observations that a series' own unit needs to count as much as a newcomer's


class Readings:
    """What was known of each of these symbols, at its horizon, on its date.

    Attributes:
        unit: The series' slow level of error, or 0 for none. With prices, the symbol's slow level
            of move times the market's error per move, and the series' own departure from that.
        bare: 1 where the unit does not come from prices, else 0.
        made: What `Recall.read` has worked out.
    """

    taken: Ints  # the rows, if it was made `at_issue`

    def __init__(self, panel: Panel, symbol: Ints, horizon: Ints, date: Ints) -> None:
        memory = self.memory = panel.memory
        self.panel, self.length = panel, memory.rows.lengths[horizon]
        self.symbol, self.horizon, self.date = symbol, horizon, date
        self.own = memory.own.at(memory.series(symbol, horizon), date)
        self.lead = self.own if memory.lead is memory.own else memory.lead.at(symbol, date)
        self.panel_errors = dict(zip(ERRORS, panel.errors(date), strict=True))
        self.unit, self.count = self.own.level(SLOW), self.own.remembered
        self.bare: Floats = np.ones(len(date))
        self.price_terms: dict[str, Floats] = {}
        self.of_prices: Motions | None = None
        self.made: dict[tuple[Any, ...], Any] = {}
        if memory.moves is not None:
            self._use_prices(panel, memory.moves.at(symbol, date))

    @classmethod
    def at_issue(cls, panel: Panel, taken: Ints) -> "Readings":
        """Read what was known when each of these rows was issued."""
        rows = panel.memory.rows
        keys = (it[taken].astype(np.int64) for it in (rows.symbol, rows.horizon, rows.date))
        found = cls(panel, *keys)
        found.taken = taken
        return found

    def _use_prices(self, panel: Panel, moves: Reading) -> None:
        market = panel.market(self.date)
        gap = market.gap[self.horizon, np.arange(len(self.date))]
        priced = (moves.remembered >= ENOUGH) & ~np.isnan(gap)
        doubt, belief = np.sqrt(self.length), market.belief
        real = belief * departure(self.own, moves, gap, doubt * (1 - belief))
        # The part of a departure that chance could explain is a term, for the fit to weigh.
        apart = (1 - belief) * departure(self.own, moves, gap, doubt)
        self.unit = np.where(priced, moves.level(SLOW) * np.exp(gap + real), self.unit)
        self.bare = np.where(priced, 0.0, 1.0)
        self.count = np.maximum(self.count, moves.remembered * priced)
        terms = {"price apart": apart, "price errors": _over_slow(self.own, MEDIUM)}
        ranged = None if self.memory.rows.ranges is None else ranged_share(moves)
        self.of_prices = Motions(moves, ranged, Motion.of(moves, ranged), panel.motion(self.date))
        terms |= self.of_prices.own_terms(self.length) | self.of_prices.market_terms()
        self.price_terms = {name: priced * values for name, values in terms.items()}

    @cached_property
    def of_errors(self) -> Motions:
        return Motions(self.lead, None, Motion.of(self.lead), self.panel.error_motion(self.date))

    @cached_property
    def zeros(self) -> Reading:
        return self.memory.zeros.at(self.symbol, self.date)


def tilt(known: Readings, errors_are_returns: bool) -> Floats:
    """Return the log of the factor on each lower tail, for outcomes that are returns."""
    motions = known.of_errors if errors_are_returns else known.of_prices
    return np.zeros(len(known.date)) if motions is None else motions.tilt()


def error_terms(known: Readings, errors_are_returns: bool) -> dict[str, Floats]:
    """Return the terms of the log scale that read a series' own errors, or its symbol's."""
    youth = {"youth": 1 / (known.own.weight(SLOW) + 1)}
    if errors_are_returns:
        return youth | known.of_errors.own_terms(known.length)
    return {
        "own fast": known.bare * _over_slow(known.own, FAST),
        "own medium": known.bare * _over_slow(known.own, MEDIUM),
        "lead fast": known.bare * _over_slow(known.lead, FAST),
    } | youth


def panel_terms(known: Readings, errors_are_returns: bool) -> dict[str, Floats]:
    """Return those that read the panel's errors."""
    if errors_are_returns:
        return known.of_errors.market_terms()
    return {f"panel {it}": known.bare * known.panel_errors[it] for it in ("fast", "medium")}


def price_terms(known: Readings) -> dict[str, Floats]:
    """Return those that read prices."""
    return known.price_terms


def zero_terms(known: Readings) -> dict[str, Floats]:
    """Return those that read the symbol's outcomes of 0."""
    terms = {"run": np.log1p(_run(known))}
    for half_life in ZERO_LIVES:
        count = known.zeros.weight(half_life)
        zeros = count * known.zeros.mean("zero", half_life)
        terms[f"zeros {half_life}"] = np.log((zeros + 0.2) / (count - zeros + 0.2)) / 3
    return terms


def season(known: Readings, name: str, slot: Ints | None = None) -> dict[str, Floats]:
    """Return the symbol's mean error and outcome in each slot, and how far to trust them.

    By default, the slots are those of the rows' targets.
    """
    slot = known.memory.rows.label(name).codes[known.taken] if slot is None else slot
    cell = np.where(slot < 0, -1, known.symbol * len(SLOTS[name]) + slot)
    found = known.memory.season(name, int(known.date.max())).at(cell, known.date)
    return {
        "season error": found.mean("error", SEASON_LIFE),
        "season outcome": found.mean("outcome", SEASON_LIFE),
        "season weight": 1 - 1 / (found.weight(SEASON_LIFE) + 1),
    }


def state(known: Readings, name: str) -> Floats:
    """Return one of the figures that the formula or a refit reads by name."""
    return _READERS[name](known)


def _run(known: Readings) -> Floats:
    """How many of the symbol's last outcomes in a row were 0."""
    return np.minimum(known.zeros.mean("run", NEWEST), known.zeros.remembered)


def _over_slow(errors: Reading, half_life: float) -> Floats:
    return log_ratio(errors.level(half_life), errors.level(SLOW))


def _mean(lead: bool, column: str, half_life: float, known: Readings) -> Floats:
    return (known.lead if lead else known.own).mean(column, half_life)


def _panel(name: str, known: Readings) -> Floats:
    values: Floats = known.panel_errors[name]
    return values


def _medium_spread(known: Readings) -> Floats:
    """The mean over the rows that had one."""
    share = known.own.mean("has raw", MEDIUM)
    spread: Floats = np.maximum(known.own.mean("spread", MEDIUM), 0) / np.maximum(share, 1e-6)
    return spread


_SPEEDS = {"newest": NEWEST, "fast": FAST, "medium": MEDIUM, "slow": SLOW}
_READERS: dict[str, Callable[[Readings], Floats]] = {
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
    "medium level": lambda it: it.own.level(MEDIUM),
    "slow error": lambda it: it.bare * it.own.mean("error", SLOW),  # past returns foretell none
    "run": _run,
    "has outcomes": lambda it: (it.zeros.remembered > 0).astype(np.float64),
}
