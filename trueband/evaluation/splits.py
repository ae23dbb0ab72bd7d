"""Splits that are disjoint in symbol and in time, with a purge and an embargo."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Ints, Moment, iso
from trueband.conformal.history import History, ModelHistory
from trueband.conformal.quantile import TooFewError
from trueband.evaluation.folds import fold_of
from trueband.settings.policy import Policy, Splits

MIN_EMBARGO = 10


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

    @property
    def by_symbol(self) -> bool:
        return self.folds[0].shared is not None

    def rows(self) -> pd.DataFrame:
        """One row for each fold and forecast in it, with its dates as positions too."""
        history = self.history
        parts = [
            (fold.number, role, rows)
            for fold in self.folds
            for role, rows in enumerate((fold.calibration, fold.holdout))
        ]
        numbers, roles, members = zip(*parts, strict=True)
        rows, sizes = np.concatenate(members), [len(part) for part in members]
        return pd.DataFrame(
            {
                "fold": np.repeat(numbers, sizes),
                "role": _named(np.repeat(roles, sizes), ("calibration", "holdout")),
                "symbol": _named(history.symbol[rows], history.symbols),
                "time": history.time[rows],
                "issued": history.issued[rows],
                "known": history.arrivals.date[rows],
            }
        )

    def spans(self) -> pd.DataFrame:
        """One row for each fold, role and symbol."""
        groups = self.rows().groupby(["fold", "role", "symbol"], as_index=False)
        return groups.agg(
            first_issued=("issued", "min"),
            last_issued=("issued", "max"),
            last_known=("known", "max"),
        )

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


def embargo_for(delay: int, splits: Splits) -> int:
    """The dates between the last calibration outcome and the first holdout forecast."""
    return max(2 * delay, MIN_EMBARGO) if splits.embargo is None else splits.embargo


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
) -> dict[str, Plan | TooFewError]:
    """Split each horizon's rolling window, or say how much more history that horizon needs.

    Args:
        history: The model.
        policy: Gives the window, the splits, the gate's minimum and the coverage to calibrate.
        as_of: Only outcomes known by then are split. With None, all are.

    Raises:
        InputError: The recipe needs columns that a horizon lacks.
    """
    plans: dict[str, Plan | TooFewError] = {}
    for horizon, stream in policy.recipe.calibrator(history).streams.items():
        try:
            date = stream.history.date_at(as_of)
            plans[horizon] = plan_stream(stream.history, date, policy, stream.rows_needed)
        except TooFewError as error:
            plans[horizon] = error.as_result()
    return plans


def plan_stream(history: History, date: int, policy: Policy, rows_needed: int) -> Plan:
    """Split one horizon's window as known on `date`, or raise `TooFewError`."""
    rows = history.matured(date, policy.window)
    issued = history.issued[rows]
    dates = np.flatnonzero(np.bincount(issued))
    delay = history.delay(rows) if len(rows) else 0
    embargo = embargo_for(delay, policy.splits)
    density = len(dates) / (np.ptp(dates) + 1) if len(dates) else 1
    gap = math.ceil((embargo + delay) * density)
    shortage = (
        f"{len(rows):,} rows on {len(dates)} dates have a known outcome. A version needs "
        f"{policy.gate.min_dates + gap} dates ({policy.gate.min_dates} of evidence and {gap} for "
        f"the purge and embargo), and {rows_needed} rows to calibrate each fold at "
        f"{max(policy.recipe.coverage):.4g} coverage. Add history, or wait for more outcomes."
    )
    if len(dates) < policy.gate.min_dates + gap:
        raise TooFewError(shortage)
    start = dates[-math.ceil(policy.splits.holdout * (len(dates) - gap))]
    boundary = int(start) - embargo - 1
    earlier, later = rows[history.arrivals.date[rows] <= boundary], rows[issued >= start]
    present = np.bincount(history.symbol[later], minlength=len(history.symbols)) > 0
    folds = [
        Fold(
            number, ~out, earlier[~out[history.symbol[earlier]]], later[out[history.symbol[later]]]
        )
        for number, out in held_out_symbols(history.symbols, present, policy.splits.folds)
    ]
    if not folds or min(len(fold.calibration) for fold in folds) < rows_needed:
        folds = [Fold(0, None, earlier, later)]
    if len(earlier) < rows_needed:
        raise TooFewError(shortage)
    return Plan(history, folds, embargo, boundary, date)


def _named(codes: Ints, names: Sequence[str]) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(codes, pd.Index(names))
