"""One signal under one protocol: every method's trades, daily profits and plain figures."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from trueband.api import Inputs
from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.history import History
from trueband.conformal.quantile import TooFewError
from trueband.evaluation.readiness import embargo_for
from trueband.forecasters import signal
from trueband.forecasters.panel import Panel
from trueband.settings.policy import Splits
from trueband.studies.signal_protocols import (
    METHODS,
    PUBLISHED,
    Filtered,
    Protocol,
    published,
    walk_forward,
)
from trueband.studies.signal_trading import Book

RAW, CHOSEN = "raw", "chosen"
CHOOSE_EVERY = 63  # dates
FIRST_CHOICE = "adaptive"  # until there are two such spans to judge by


@dataclass(frozen=True, eq=False)
class Trial:
    """`profits` has a column for RAW and for each method, and `figures` a row for each method."""

    profits: pd.DataFrame
    figures: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Stage:
    """What all signals share under a protocol: a history that lacks only their forecasts."""

    protocol: Protocol
    book: Book
    history: History
    rows: Ints  # the panel's row for each of the history's

    @classmethod
    def of(cls, panel: Panel, protocol: Protocol) -> Self:
        keys = {"symbol": panel.symbols[panel.symbol], "time": panel.dates[panel.date]}
        rows = np.flatnonzero(panel.date >= protocol.first_fit - 1)
        log = pd.DataFrame(keys).iloc[rows].assign(prediction=0.0)
        ranges = panel.data.filter(["high", "low"]).iloc[panel.order].reset_index(drop=True)
        prices = pd.DataFrame(keys | {"price": panel.value}).join(ranges)
        inputs = Inputs.read(log, prices, protocol.policy("aci"))
        ((history, labels),) = inputs.streams.values()
        book = Book(panel, protocol.horizon, protocol.first_test, protocol.cost)
        return cls(protocol, book, history, rows[labels])

    def trial(self, name: str) -> Trial | None:
        """None if the signal has too few values to calibrate, or never trades."""
        protocol, panel = self.protocol, self.book.panel
        options = signal.Options.parse(protocol.forecaster(name))
        log = signal.forecast(panel, protocol.horizon, 0, options).reindex(self.rows)
        given: dict[str, Any] = {
            key: log[key].to_numpy() for key in ("prediction", "lower", "upper")
        }
        history, start = replace(self.history, **given), panel.dates.to_numpy()[protocol.first_test]
        if not np.nan_to_num(history.prediction[history.time >= start]).any():
            return None
        try:
            made = {
                method: published(history, protocol.policy(method), start, log["signal"].to_numpy())
                if protocol.name == PUBLISHED
                else walk_forward(history, protocol.policy(method), start)
                for method in METHODS
            }
        except TooFewError:
            return None
        # Every method is judged on the same rows.
        tested = ~np.isnan(sum(it.lower for it in made.values())) & (history.time >= start)
        side = np.where(tested, np.sign(history.prediction), 0)
        return self._judge(made, tested, side, log["beta"].to_numpy()) if side.any() else None

    def _judge(self, made: dict[str, Filtered], tested: Bools, side: Floats, beta: Floats) -> Trial:
        book, outcome = self.book, self.history.outcome
        profits = {
            name: book.profits(self._trades(side * it.selected)) for name, it in made.items()
        }
        if self.protocol.name != PUBLISHED:
            date = np.maximum(book.panel.date[self.rows] - book.first, 0)
            choice = choose(pd.DataFrame(profits), embargo_for(book.horizon, Splits()))[date]
            parts = zip(*(vars(it).values() for it in made.values()), strict=True)
            made[CHOSEN] = Filtered(*(np.choose(choice, part) for part in parts))
            profits[CHOSEN] = book.profits(self._trades(side * made[CHOSEN].selected))
        profits[RAW] = book.profits(self._trades(side))
        known = tested & ~np.isnan(outcome)

        def trading(selected: Bools) -> dict[str, float]:
            trades = self._trades(side * selected)
            return {
                "hit_rate": _share(side * outcome > 0, known & selected & (side != 0)),
                "turnover": book.turnover(trades),
                "overlapping_sharpe": book.overlapping_sharpe(trades),
            }

        raw = {f"raw_{name}": value for name, value in trading(tested).items()}
        figures = {}
        for method, it in made.items():
            covered = (it.lower <= outcome) & (outcome <= it.upper)
            figures[method] = {
                **trading(it.selected),
                **raw,
                "coverage": _share(covered, known),
                "selected_coverage": _share(covered, known & it.selected),
                "selected": _share(it.selected, tested),
                "tied": _share(it.tied, tested & it.selected),
                "reversed": _share(beta < 0, tested),
            }
        return Trial(pd.DataFrame(profits), pd.DataFrame(figures).T)

    def _trades(self, sides: Floats) -> Floats:
        trades = np.zeros(len(self.book.panel.date))
        trades[self.rows] = sides
        return trades


def choose(profits: pd.DataFrame, embargo: int) -> Ints:
    """Each date's method: that of the best Sharpe ratio up to an embargo before its span."""
    choice = np.full(len(profits), list(profits).index(FIRST_CHOICE))
    for first in range(2 * CHOOSE_EVERY + embargo, len(profits), CHOOSE_EVERY):
        past = profits.to_numpy()[: first - embargo]
        choice[first:] = np.argmax(past.mean(axis=0) / np.maximum(past.std(axis=0), 1e-300))
    return choice


def _share(true: Bools, among: Bools) -> float:
    return float(true[among].mean()) if among.any() else np.nan
