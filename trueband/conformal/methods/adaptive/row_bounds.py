"""The bounds that each of a model's rows had on its date of issue."""

from collections.abc import Collection

import numpy as np

from trueband.artifact.grid import finish
from trueband.conformal.array_ops import ARRAYS
from trueband.conformal.arrays import Floats, Ints, joined, read_only
from trueband.conformal.stream import Stream


class RowBounds:
    """The streams' rows in turn, as in `ModelRows`. Bounds seldom change, so rows hold a code.

    Attributes:
        whole: Whether each row's outcome is taken to be a whole number.
    """

    def __init__(self, streams: Collection[Stream]) -> None:
        dated = [it.bounds for it in streams]
        floors, floor = np.unique(joined(it.floor for it in dated), return_inverse=True)
        caps, cap = np.unique(joined(it.cap for it in dated), return_inverse=True)
        self._floors, self._caps = floors.repeat(len(caps)), np.tile(caps, len(floors))
        codes = (floor * len(caps) + cap).astype(np.uint8)
        by_stream = np.split(codes, np.cumsum([len(it.floor) for it in dated]))
        self._code = joined(
            own[it.history.issued] for own, it in zip(by_stream, dated, strict=False)
        )
        self.whole = read_only(joined(it.integer[it.history.issued] for it in dated), bool)
        self._adjustment = joined(it.history.adjustment for it in dated)
        self._binds = any(it.binding.any() for it in dated)

    def of(self, taken: Ints) -> tuple[Floats, Floats]:
        """Return these rows' floors and caps, in the history's unit."""
        code, own = self._code[taken], self._adjustment[taken]
        return self._floors[code] / own, self._caps[code] / own

    def finish(self, values: Floats, taken: Ints) -> Floats:
        """Bound and round values whose last axis is these rows, as serving does."""
        if not self._binds:
            return values
        code, own = self._code[taken], self._adjustment[taken]
        limits = self._floors.take(code), self._caps.take(code), self.whole[taken]
        found: Floats = finish(ARRAYS, values * own, *limits)
        return found / own
