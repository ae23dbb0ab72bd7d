"""Splits that are disjoint in symbol and in time, with a purge and an embargo."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Ints, Moment, iso
from trueband.conformal.history import History, ModelHistory
from trueband.conformal.quantile import TooFewError, group_order
from trueband.evaluation.folds import fold_of
from trueband.evaluation.readiness import Matured, Readiness
from trueband.settings.policy import Policy


@dataclass(frozen=True, eq=False)
class Fold:
    """The rows that one fold is calibrated on, and those that it is tested on."""

    number: int
    shared: Bools | None  # the symbols that may be fitted on; None when split by time alone
    calibration: Ints
    holdout: Ints


@dataclass(frozen=True, eq=False)
class Plan:
    """Calibration outcomes are known by `boundary`. Holdout forecasts come after the embargo."""

    history: History
    folds: list[Fold]
    embargo: int
    boundary: int
    end: int
    provisional: bool = False  # so short that the check may find too few rows

    @property
    def by_symbol(self) -> bool:
        return self.folds[0].shared is not None

    def rows(self) -> pd.DataFrame:
        """One row for each fold and forecast in it, with its dates as positions too."""
        history, (fold, role, rows) = self.history, self._members()
        times = {"time": history.time, "issued": history.issued, "known": history.arrivals.date}
        return self._frame(fold, role, rows, {name: it[rows] for name, it in times.items()})

    def spans(self) -> pd.DataFrame:
        """One row for each fold, role and symbol."""
        history, (fold, role, rows) = self.history, self._members()
        key = (2 * fold + role) * len(history.symbols) + history.symbol[rows]
        order, starts = group_order(key, int(key.max()) + 1)
        starts = starts[:-1][np.diff(starts) > 0]
        issued, known, first = (
            history.issued[rows[order]],
            history.arrivals.date[rows[order]],
            order[starts],
        )
        columns = {
            "first_issued": np.minimum.reduceat(issued, starts),
            "last_issued": np.maximum.reduceat(issued, starts),
            "last_known": np.maximum.reduceat(known, starts),
        }
        return self._frame(fold[first], role[first], rows[first], columns)

    def _members(self) -> tuple[Ints, Ints, Ints]:
        """The fold, the role and the row of each forecast in each fold."""
        parts = [
            (fold.number, role, rows)
            for fold in self.folds
            for role, rows in enumerate((fold.calibration, fold.holdout))
        ]
        numbers, roles, members = zip(*parts, strict=True)
        sizes = [len(part) for part in members]
        return np.repeat(numbers, sizes), np.repeat(roles, sizes), np.concatenate(members)

    def _frame(self, fold: Ints, role: Ints, rows: Ints, more: Mapping[str, Any]) -> pd.DataFrame:
        symbol = _named(self.history.symbol[rows], self.history.symbols)
        names = {"fold": fold, "role": _named(role, ("calibration", "holdout")), "symbol": symbol}
        return pd.DataFrame({**names, **more})

    def summary(self) -> dict[str, Any]:
        """The fields of the artifact's `Splits`."""
        history = self.history
        first = min(fold.calibration.min() for fold in self.folds)
        times = {
            "calibration_start": history.time[first],
            "boundary": history.dates[self.boundary],
            "holdout_start": history.dates[self.boundary + self.embargo + 1],
            "holdout_end": history.time[max(fold.holdout.max() for fold in self.folds)],
        }
        return {
            "by": "symbol and time" if self.by_symbol else "time",
            "folds": len(self.folds),
            "embargo": self.embargo,
            **{name: iso(time) for name, time in times.items()},
            "held_out": [
                sorted(history.symbols[code] for code in np.unique(history.symbol[fold.holdout]))
                for fold in self.folds
            ],
        }


def held_out_symbols(
    names: Sequence[str], present: Bools, folds: int
) -> Iterator[tuple[int, Bools]]:
    """Each fold that has a symbol, with its symbols. Nothing if there are too few to split."""
    fold = np.array([fold_of(name, folds) for name in names])
    used = np.unique(fold[present])
    if present.sum() >= folds and len(used) > 1:
        yield from ((int(number), fold == number) for number in used)


def plan_splits(
    history: ModelHistory, policy: Policy, as_of: Moment | None
) -> dict[str, Plan | TooFewError | None]:
    """Split each horizon's rolling window, or say how much more history that horizon needs.

    None stands for a horizon that may have a provisional version, but is too short to split.

    Args:
        history: The model.
        policy: Gives the window, the splits, the gate's minimum and the coverage to calibrate.
        as_of: Only outcomes known by then are split. With None, all are.

    Raises:
        InputError: The recipe needs columns that a horizon lacks.
    """
    streams = policy.recipe.streams(history)
    readiness, plans = Readiness(streams, policy), dict[str, Plan | TooFewError | None]()
    for horizon, stream in streams.items():
        date = stream.history.date_at(as_of)
        refusal = readiness.refusal(horizon, date)
        plans[horizon] = refusal or plan_stream(stream.history, date, policy, stream.rows_needed)
    return plans


def plan_stream(history: History, date: int, policy: Policy, rows_needed: int) -> Plan | None:
    """Split one horizon's window as known on `date`. None if too few rows would calibrate."""
    matured = Matured.on(history, date, policy)
    boundary, earlier, later = matured.parted()
    if len(earlier) < rows_needed:
        return None
    present = np.bincount(history.symbol[later], minlength=len(history.symbols)) > 0
    folds = [
        Fold(
            number, ~out, earlier[~out[history.symbol[earlier]]], later[out[history.symbol[later]]]
        )
        for number, out in held_out_symbols(history.symbols, present, policy.splits.folds)
    ]
    if not folds or min(len(fold.calibration) for fold in folds) < rows_needed:
        folds = [Fold(0, None, earlier, later)]
    return Plan(history, folds, matured.embargo, boundary, date, matured.provisional)


def _named(codes: Ints, names: Sequence[str]) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(codes, pd.Index(names))
