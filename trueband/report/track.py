"""The bands of one stream at one level beside their outcomes, reduced to what a page shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Floats, Ints, Times
from trueband.conformal.regimes import TERCILES
from trueband.evaluation.metrics import Scored, measure

MOST_REGIMES = 8
WORST_SYMBOLS = 6
LAST_FORECASTS = 250


@dataclass(frozen=True, eq=False)
class Track:
    """`calibrated.date` indexes `dates`: when each outcome became known. Regime 0 is none."""

    calibrated: Scored
    raw_lower: Floats
    raw_upper: Floats
    time: Times
    dates: Times
    symbols: Sequence[str]
    regime: Ints
    regimes: Sequence[str]

    @classmethod
    def of_scores(cls, rows: pd.DataFrame, coverage: float) -> "Track":
        """From rows of the warehouse's `scores`, with text as categories."""
        date, known = pd.factorize(rows["scored_at"], sort=True)
        dates, time = known.to_numpy(), rows["time"].to_numpy()
        delay = int(np.ceil(np.median(date + 1 - np.searchsorted(dates, time, side="right"))))
        outcome, lower, upper, raw_lower, raw_upper = (
            rows[name].to_numpy(float)
            for name in ("outcome", "band_lower", "band_upper", "lower", "upper")
        )
        named = ("symbol", "regime")
        symbol, regime = (rows[name].cat.codes.to_numpy().astype(np.int64) for name in named)
        return cls(
            Scored(outcome, lower, upper, symbol, date, coverage, delay),
            raw_lower,
            raw_upper,
            time,
            dates,
            list(rows["symbol"].cat.categories),
            regime + 1,
            ["", *rows["regime"].cat.categories],
        )

    @cached_property
    def raw(self) -> Scored | None:
        """None unless every row has a raw band, so that both sides count the same rows."""
        if not np.isfinite(self.raw_lower + self.raw_upper).all():
            return None
        return replace(self.calibrated, lower=self.raw_lower, upper=self.raw_upper)

    def figures(self) -> dict[str, Any]:
        """In the shape of a level of an artifact's evidence."""
        return {
            "coverage": self.calibrated.coverage,
            "calibrated": measure(self.calibrated),
            "raw": self.raw and measure(self.raw),
        }

    def by_regime(self) -> dict[str, Any]:
        """The commonest regimes, in the shape of an artifact's evidence."""
        counts = np.bincount(self.regime)[1:]
        found = {}
        for code in np.argsort(-counts)[: min(MOST_REGIMES, np.count_nonzero(counts))] + 1:
            rows = self.regime == code
            found[self.regimes[code]] = {
                "calibrated": measure(self.calibrated.where(rows)),
                "raw": self.raw and {"coverage": float(self.raw.covered[rows].mean())},
            }
        return found

    def by_symbol(self) -> list[dict[str, Any]]:
        """From the least covered up. A short record, worst by chance alone, is left out."""
        scored = self.calibrated
        table = pd.DataFrame(
            {
                "rows": np.bincount(scored.symbol),
                "coverage": scored.by_symbol(scored.covered),
                "below": scored.by_symbol(scored.outcome < scored.lower),
                "above": scored.by_symbol(scored.outcome > scored.upper),
                "raw": self.raw and scored.by_symbol(self.raw.covered),
            }
        )
        table["symbol"] = self.symbols[: len(table)]
        judged = table[table["rows"] >= table["rows"].max() / 4]
        rows: list[Any] = judged.sort_values(["coverage", "symbol"]).to_dict("records")
        return rows

    def daily(self) -> pd.DataFrame:
        """Each date's shares of outcomes inside the band, below it, above it and inside raw."""
        scored = self.calibrated
        values: dict[str, Any] = {
            "coverage": scored.covered,
            "below": scored.outcome < scored.lower,
            "above": scored.outcome > scored.upper,
            "tied": scored.tied,
        }
        return self._daily(values | ({"raw": self.raw.covered} if self.raw else {}))

    def widths(self) -> pd.DataFrame:
        """Each date's mean width."""
        sides = {"calibrated": self.calibrated, "raw": self.raw}
        return self._daily({name: it.upper - it.lower for name, it in sides.items() if it})

    def of_symbol(self, symbol: str) -> pd.DataFrame:
        """A symbol's last forecasts, by their time of issue."""
        scored = self.calibrated
        rows = np.flatnonzero(scored.symbol == self.symbols.index(symbol))
        rows = rows[np.argsort(self.time[rows])[-LAST_FORECASTS:]]
        columns = {name: getattr(scored, name) for name in ("outcome", "lower", "upper", "covered")}
        if self.raw:
            columns |= {"raw_lower": self.raw_lower, "raw_upper": self.raw_upper}
        return pd.DataFrame({name: it[rows] for name, it in columns.items()}, self.time[rows])

    def _daily(self, values: dict[str, Any]) -> pd.DataFrame:
        means = {name: np.divide(*self.calibrated.by_date(it)) for name, it in values.items()}
        return pd.DataFrame(means, self.dates[np.flatnonzero(np.bincount(self.calibrated.date))])


def in_order(regimes: dict[str, Any]) -> list[tuple[str, Any]]:
    """Volatility's terciles from low to high, and the user's own regimes by name."""
    own = not set(regimes) <= set(TERCILES)
    names = sorted(regimes) if own else [name for name in TERCILES if name in regimes]
    return [(name, regimes[name]) for name in names[:MOST_REGIMES]]
