"""Approximate nearest neighbours: k-means cells, of which a query reads only the closest.

Points have whole-number coordinates, so every distance is exact. A query's answer then cannot
depend on which other queries share its batch, as it could through rounding.
"""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from trueband.forecasters.panel import Floats, Ints

_BATCH_ENTRIES = 4_000_000


@dataclass(frozen=True)
class Cells:
    """Points sorted by the cell they lie in. `order` gives their original positions."""

    centres: Floats
    points: Floats
    cell: Ints
    order: Ints

    @classmethod
    def around(cls, points: Floats) -> Self:
        count = max(1, int(len(points) ** 0.5 / 2.5))
        sample = np.random.default_rng(0).choice(points, 20 * count)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            means = KMeans(count, init="random", n_init=1, max_iter=6, random_state=0).fit(sample)
        centres = means.cluster_centers_.round()
        parts = np.array_split(points, 1 + len(points) // 2048)
        cell = np.concatenate([_distances(part, centres).argmin(axis=1) for part in parts])
        order = np.argsort(cell.astype(np.int16), kind="stable")
        return cls(centres, points[order], cell[order], order)

    def nearest(self, queries: Floats, count: int, allowed: NDArray[np.bool_]) -> Ints:
        """For each query, the positions of `count` near points among those allowed, unsorted."""
        kept = np.flatnonzero(allowed[self.order])
        points, order = self.points[kept], self.order[kept]
        sizes = np.bincount(self.cell[kept], minlength=len(self.centres))
        # One product gives distance * radix + position: a sort key that breaks ties and
        # names its own point.
        radix = 1 << len(points).bit_length()
        offset = (points**2).sum(axis=1) * radix + np.arange(len(points))
        table = np.column_stack([-2.0 * radix * points, offset])
        # Chosen to read over 95% of the true neighbours, on narrow panels and on wide ones.
        budget = int(1.8 * count * (len(points) / count) ** 0.45)
        batches = 1 + len(queries) * (budget + sizes.max()) // _BATCH_ENTRIES
        found = []
        for batch in np.array_split(queries, min(batches, len(queries))):
            keys = self._keys(batch, table, sizes, budget)
            keys.partition(count - 1, axis=1)
            found.append(order[keys[:, :count].astype(np.int64) & (radix - 1)])
        return np.concatenate(found)

    def _keys(self, queries: Floats, table: Floats, sizes: Ints, budget: int) -> Floats:
        """A row a query: the keys of the points in its closest cells, up to about `budget`."""
        ranked = _distances(queries, self.centres).argsort(axis=1, kind="stable")
        starts = np.empty_like(ranked)
        np.put_along_axis(starts, ranked, sizes[ranked].cumsum(axis=1) - sizes[ranked], axis=1)
        width = budget + sizes.max()
        keys = np.full(len(queries) * width, np.inf)
        slots = sliding_window_view(keys, sizes.max(), writeable=True)
        queries = np.column_stack([queries, np.ones(len(queries))])
        for cell, points in enumerate(np.split(table, sizes.cumsum()[:-1])):
            (readers,) = (starts[:, cell] < budget).nonzero()
            if len(readers):
                at = readers * width + starts[readers, cell]
                slots[at, : len(points)] = queries[readers] @ points.T
        return keys.reshape(len(queries), width)


def _distances(points: Floats, centres: Floats) -> Floats:
    """Squared distances, less each point's own squared length, which changes no ranking."""
    distances: Floats = points @ (-2 * centres.T)
    distances += (centres**2).sum(axis=1)
    return distances
