"""When a horizon has the history for a first version. Runs and backtests both ask here.

With `gate.min_dates` set, that many dates are needed beyond the purge and embargo. Without it, 30
always do, and fewer do where the dates say enough. With x the dates that it takes to say as much as
one independent row (1 for a lone series, near 0 for many unrelated ones, more where horizons
overlap), the dates of outcomes needed are:

    3 + 7 max(x, sqrt(x))                        for a method whose horizons share a fit
    also 300 x, and room for a held-out check    for any other
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trueband.conformal.arrays import Floats, Ints
from trueband.conformal.history import History
from trueband.conformal.noise import dependence
from trueband.conformal.quantile import TooFewError
from trueband.conformal.stream import Stream
from trueband.settings.policy import Policy, Splits

FULL_DATES = 30  # of evidence; a version that has fewer is provisional
MIN_EMBARGO = 10
LEAST_DATES = 3  # dependence cannot be measured on so few
LONE_DATES = 7  # further dates, for one series with no overlap
INDEPENDENT_ROWS = 300  # for a method that has no priors to lean on


def embargo_for(delay: int, splits: Splits) -> int:
    """The dates between the last calibration outcome and the first holdout forecast."""
    return max(2 * delay, MIN_EMBARGO) if splits.embargo is None else splits.embargo


@dataclass(frozen=True, eq=False)
class Matured:
    """The rows of a horizon's window whose outcomes are known on a date."""

    history: History
    policy: Policy
    rows: Ints
    dates: Ints  # on which they were issued
    delay: int

    @classmethod
    def on(cls, history: History, date: int, policy: Policy) -> "Matured":
        rows = history.matured(date, policy.window)
        dates = np.flatnonzero(np.bincount(history.issued[rows]))
        return cls(history, policy, rows, dates, history.delay(rows) if len(rows) else 0)

    @property
    def density(self) -> float:
        """The share of the calendar's dates on which forecasts are issued."""
        return len(self.dates) / float(np.ptp(self.dates) + 1) if len(self.dates) else 1.0

    def gap(self, embargo: int) -> int:
        """Return the dates of issue that the purge and this embargo leave out."""
        return math.ceil((embargo + self.delay) * self.density)

    @property
    def full_gap(self) -> int:
        return self.gap(embargo_for(self.delay, self.policy.splits))

    @property
    def provisional(self) -> bool:
        """Whether the evidence is still thin."""
        return len(self.dates) < min(FULL_DATES + self.full_gap, self.policy.window)

    @property
    def embargo(self) -> int:
        """The usual embargo, or while the history is too short for that, one horizon."""
        splits = self.policy.splits
        settled = self.policy.gate.min_dates is not None or splits.embargo is not None
        if settled or len(self.dates) >= FULL_DATES + self.full_gap:
            return embargo_for(self.delay, splits)
        return max(self.delay, 1)

    def dates_needed(self, shares_fit: bool) -> int:
        """Return how many dates a first version needs, as far as these rows show."""
        asked = self.policy.gate.min_dates
        full = (asked or FULL_DATES) + self.full_gap
        if asked or len(self.dates) >= full:
            return full
        dates_a_row = self._dependence() * max((1 + self.delay * self.density) / 2, 1)
        needed = LEAST_DATES + LONE_DATES * max(dates_a_row, math.sqrt(dates_a_row))
        if not shares_fit:
            needed = max(needed, INDEPENDENT_ROWS * dates_a_row, self.gap(self.embargo) + 2)
        return min(math.ceil(needed - 1e-9), full)

    def parted(self) -> tuple[int, Ints, Ints]:
        """Return the boundary, the rows known by then, and those issued after the embargo.

        With too few dates for both, there are no rows.
        """
        spare, rows = len(self.dates) - self.gap(self.embargo), self.rows
        if spare < 1:
            return 0, rows[:0], rows[:0]
        start = int(self.dates[-math.ceil(self.policy.splits.holdout * spare)])
        boundary, history = start - self.embargo - 1, self.history
        earlier = rows[history.arrivals.date[rows] <= boundary]
        return boundary, earlier, rows[history.issued[rows] >= start]

    def shortage(self, dates: int, rows: int) -> str:
        """Say that a version needs this many dates and rows."""
        gap, why = self.full_gap, "for a provisional one, given how much each of these dates says"
        if dates >= (self.policy.gate.min_dates or FULL_DATES) + gap:
            why = f"{dates - gap} of evidence and {gap} for the purge and embargo"
        return (
            f"{len(self.rows):,} rows on {len(self.dates)} dates have a known outcome. A version "
            f"needs {dates} dates ({why}), and {rows} rows to calibrate each fold at "
            f"{max(self.policy.recipe.coverage):.4g} coverage. Add history, or wait for more "
            "outcomes."
        )

    def _dependence(self) -> float:
        """The `dependence` of the residuals' signs or of their sizes, whichever is more."""
        if len(self.dates) < 2:
            return len(self.dates) / len(self.rows) if len(self.rows) else 1.0
        history, rows = self.history, self.rows
        symbol, date = history.symbol[rows], history.issued[rows]
        counts = np.maximum(np.bincount(symbol), 1)

        def centred(values: Floats) -> Floats:
            apart: Floats = values - (np.bincount(symbol, values) / counts)[symbol]
            return np.where(np.abs(apart) > 1e-9 * np.abs(values), apart, 0)

        residuals = centred(history.outcome[rows] - np.nan_to_num(history.centre[rows]))
        sides = residuals > 0, centred(np.abs(residuals)) > 0
        shares = [dependence(above, date) for above in sides if above.any()]
        return float(np.clip(max(shares, default=1), len(self.dates) / len(rows), 1))


class Readiness:
    """Says whether each of a model's horizons may have a version on a date."""

    def __init__(self, streams: Mapping[str, Stream], policy: Policy) -> None:
        self._streams, self._policy = streams, policy
        self._shortages: dict[tuple[str, int], str | None] = {}
        self._shared_ready: dict[np.datetime64, bool] = {}

    def refusal(self, horizon: str, date: int) -> TooFewError | None:
        """Return what the horizon still needs, or None if it is ready."""
        shortage, stream = self._shortage(horizon, date), self._streams[horizon]
        if shortage is None:
            return None
        if self._policy.gate.min_dates is None and date >= stream.history.issued[0]:
            shares_fit, time = stream.method.shares_fit, stream.history.dates[date]
            if self._any_ready(time) if shares_fit else self._was_ready(horizon, date):
                return None
        return TooFewError(shortage)

    def _any_ready(self, time: np.datetime64) -> bool:
        """Whether some horizon has the evidence for the fit that all of them share."""
        if time not in self._shared_ready:
            self._shared_ready[time] = any(
                self._was_ready(horizon, stream.history.date_at(time))
                for horizon, stream in self._streams.items()
                if stream.method.shares_fit
            )
        return self._shared_ready[time]

    def _was_ready(self, horizon: str, date: int) -> bool:
        """Measured dependence wavers, and one more date must not take a version away."""
        recent = self._streams[horizon].history.outcome_dates_by(date)[-2 * FULL_DATES :]
        return any(self._shortage(horizon, it) is None for it in reversed(recent.tolist()))

    def _shortage(self, horizon: str, date: int) -> str | None:
        if (horizon, date) not in self._shortages:
            self._shortages[horizon, date] = _shortage(self._streams[horizon], date, self._policy)
        return self._shortages[horizon, date]


def _shortage(stream: Stream, date: int, policy: Policy) -> str | None:
    """Say what a horizon's own rows lack for a version."""
    matured, shares_fit = Matured.on(stream.history, date, policy), stream.method.shares_fit
    needed, rows, dates = matured.dates_needed(shares_fit), len(matured.rows), len(matured.dates)
    if dates >= needed:
        unchecked = shares_fit and policy.gate.min_dates is None
        if (rows if unchecked else len(matured.parted()[1])) >= stream.rows_needed:
            return None
    return matured.shortage(needed, stream.rows_needed)
