"""A model's past errors on common dates of issue, and the file that keeps them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from trueband.conformal.arrays import Floats

STEPS = 32  # of a stored score, in one standard deviation
MISSING = -128

Series = tuple[str, str]  # a symbol and a horizon


@dataclass(frozen=True, eq=False, kw_only=True)
class PastErrors:
    """The normal score of each series' error, on some dates of issue.

    Attributes:
        period: The seconds within which forecasts count as issued together.
        weights: How much each date counts, oldest first.
        codes: Symbols by horizons by dates: `STEPS` times the score, or `MISSING`.
    """

    symbols: tuple[str, ...]
    horizons: tuple[str, ...]
    period: int
    weights: Floats
    codes: NDArray[np.int8]

    def to_bytes(self) -> bytes:
        """Write the file: a line of JSON, and then a byte for each score."""
        names = {"symbols": self.symbols, "horizons": self.horizons}
        header = names | {"period": self.period, "weights": self.weights.round(6).tolist()}
        return json.dumps(header, separators=(",", ":")).encode() + b"\n" + self.codes.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read what `to_bytes` wrote."""
        line, _, codes = data.partition(b"\n")
        header = json.loads(line)
        shape = [len(header[name]) for name in ("symbols", "horizons", "weights")]
        return cls(
            symbols=tuple(header["symbols"]),
            horizons=tuple(header["horizons"]),
            period=header["period"],
            weights=np.array(header["weights"]),
            codes=np.frombuffer(codes, np.int8).reshape(shape),
        )

    def scores(self, series: Sequence[Series]) -> Floats:
        """Return the scores of these series by dates. NaN is missing, as is any unknown series."""
        symbols, horizons = self._places
        codes = np.full((len(series), len(self.weights)), MISSING, np.int8)
        for row, (symbol, horizon) in enumerate(series):
            if symbol in symbols and horizon in horizons:
                codes[row] = self.codes[symbols[symbol], horizons[horizon]]
        return np.where(codes == MISSING, np.nan, codes / STEPS)

    @cached_property
    def _places(self) -> list[dict[str, int]]:
        return [{it: at for at, it in enumerate(names)} for names in (self.symbols, self.horizons)]
