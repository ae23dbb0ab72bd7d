"""The offsets in effect from one step on, and the bands that they give."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from trueband.conformal.arrays import Bools, Floats, Ints, Rows
from trueband.conformal.band import place
from trueband.conformal.fitting import Fitter

Scalar = TypeVar("Scalar", bound=np.generic)


class Bands(NamedTuple):
    lower: Floats  # levels by rows
    upper: Floats
    unit: Floats
    cell: Ints


@dataclass(frozen=True, eq=False)
class Table:
    """What an artifact publishes of a stream, with symbols and groups as numbers."""

    scale: Floats  # for each symbol
    spread: Floats | None
    regime: Ints | None
    seen: Bools
    spread_weight: float
    floor: float
    offsets: Floats  # levels by cells by tails
    active: Bools  # for each cell
    saturated: Bools  # levels by cells
    thresholds: Floats
    memos: list[Floats]  # for each level's tracker

    def bands(self, fitter: Fitter, rows: Rows) -> Bands:
        history = fitter.history
        symbol = history.symbol[rows]
        unit = self.scale[symbol]
        if self.spread is not None:
            given = fitter.scales.given_spread[rows]
            unit = unit + self.spread_weight * np.where(np.isnan(given), self.spread[symbol], given)
        unit = np.maximum(unit, self.floor)
        if self.regime is None:
            cell = fitter.cells(rows, np.zeros(0))
        else:
            cell = np.where(history.regime[rows] > 0, history.regime[rows], self.regime[symbol])
        cell = cell * self.active[cell]
        offsets = self.offsets.take(cell, axis=1)
        low, high = fitter.low[rows], fitter.high[rows]
        lower, upper, _ = place(low, high, unit, offsets[..., 0], offsets[..., 1])
        return Bands(lower, upper, unit, cell)

    def grown(self, symbols: int, cells: int) -> "Table":
        """The same table for a stream that has gained symbols or groups since."""
        return replace(
            self,
            scale=padded(self.scale, symbols),
            spread=None if self.spread is None else padded(self.spread, symbols),
            regime=None if self.regime is None else padded(self.regime, symbols),
            active=np.append(self.active, np.zeros(cells - len(self.active), bool)),
            memos=[padded(memo, cells) for memo in self.memos],
        )


def padded(values: NDArray[Scalar], length: int) -> NDArray[Scalar]:
    """Newcomers take the first entry, which is the unknown symbol's or the pool's."""
    return np.concatenate([values, np.repeat(values[:1], length - len(values), axis=0)])
