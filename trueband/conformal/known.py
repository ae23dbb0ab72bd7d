"""What was known of a model: the rows that screening and its history are made from."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Ints

QUANTILE = "quantile:"


def raw_quantiles(columns: Iterable[str]) -> dict[float, str]:
    """Find the columns of raw quantiles among known rows, by level in rising order."""
    named = (it for it in columns if it.startswith(QUANTILE))
    return dict(sorted((float(it.removeprefix(QUANTILE)), it) for it in named))


@dataclass(frozen=True, eq=False)
class Known:
    """One stream's rows of sql/known.sql and sql/known_prices.sql, in no particular order.

    Each feature is a column `feature:<name>`, and each raw quantile one such as `quantile:0.1`.
    They may be absent if no row has a value. Where the target is a price, `adjustment` undoes
    splits and dividends: a row's numbers have been divided by it, so its band must be multiplied.
    """

    rows: pd.DataFrame
    prices: pd.DataFrame

    def by_time(self) -> pd.DataFrame:
        return self.rows.sort_values("time", kind="stable", ignore_index=True)


@dataclass(frozen=True, eq=False)
class KnownModel(Mapping[str, Known]):
    """What was known of each of a model's horizons, with the rows of all in one frame.

    Work on that frame takes its time by the row, however many horizons there are. A stream's
    number is its place in `horizons`.
    """

    horizons: tuple[str, ...]
    rows: pd.DataFrame  # stream after stream
    starts: Ints  # where each stream's rows start, and where the last one's end
    prices: tuple[pd.DataFrame, ...]  # of each stream. Most often they are all the same frame

    @classmethod
    def of_one(cls, horizon: str, rows: pd.DataFrame, prices: pd.DataFrame) -> Self:
        """Hold a single stream."""
        return cls((horizon,), rows, np.array([0, len(rows)]), (prices,))

    def __len__(self) -> int:
        return len(self.horizons)

    def __iter__(self) -> Iterator[str]:
        return iter(self.horizons)

    def __getitem__(self, horizon: str) -> Known:
        return self._by_horizon[horizon]

    @cached_property
    def _by_horizon(self) -> dict[str, Known]:
        return {
            horizon: Known(self.rows.iloc[span].reset_index(drop=True), prices)
            for horizon, span, prices in zip(self.horizons, self.spans, self.prices, strict=True)
        }

    @cached_property
    def spans(self) -> list[slice]:
        """Each stream's place among the rows."""
        return [slice(*ends) for ends in pairwise(self.starts.tolist())]

    @cached_property
    def stream(self) -> Ints:
        """The number of each row's stream, in as few bits as will do."""
        numbers = np.arange(len(self), dtype=np.min_scalar_type(-len(self) - 1))
        return np.repeat(numbers, np.diff(self.starts))

    def holds(self, marked: Bools) -> Bools:
        """Return, for each stream, whether any of its rows is marked."""
        return np.array([marked[span].any() for span in self.spans], bool)

    def shared_prices(self) -> Iterator[tuple[pd.DataFrame, list[int]]]:
        """Yield each distinct frame of prices, with the numbers of the streams that have it."""
        streams: dict[int, list[int]] = {}
        for stream, prices in enumerate(self.prices):
            streams.setdefault(id(prices), []).append(stream)
        return ((self.prices[own[0]], own) for own in streams.values())
