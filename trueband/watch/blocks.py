"""Parts many slices into blocks, each on the dates that its slices have rows.

One table of every symbol by every date would not fit in memory, and is mostly empty where symbols
come and go.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Ints
from trueband.conformal.quantile import group_order

CELLS = 30_000  # slices times dates in a block, which stay in the processor's cache


class Block(NamedTuple):
    """Some slices, the dates that they are judged on, and their rows.

    Attributes:
        dates: From the slices' first row until a window after their last, and then the last of all.
        rows: Slice after slice.
        place: The place of each row's slice among `slices`.
    """

    slices: Ints
    dates: Ints
    rows: Ints
    place: Ints


def blocks(slice_of: Ints, date: Ints, dates: int, window: int) -> Iterator[Block]:
    """Yield the blocks of rows with these slices and dates. Slice 0 is none, and is left out."""
    order, starts = group_order(slice_of, int(slice_of.max(initial=0)) + 1)
    sizes = np.diff(starts)
    first, stop = np.full(len(sizes), dates), np.zeros(len(sizes), np.int64)
    np.minimum.at(first, slice_of, date)
    np.maximum.at(stop, slice_of, np.minimum(date + window + 1, dates))
    left = np.flatnonzero(sizes[1:]) + 1
    # Slices go with those that last about as long, and begin at about the same time.
    left = left[np.lexsort((first[left], np.log2((stop - first)[left]).astype(int)))]
    while len(left):
        near = left[: CELLS // window + 1]
        width = np.maximum.accumulate(stop[near]) - np.minimum.accumulate(first[near])
        count = max(int(np.sum(width * np.arange(1, len(near) + 1) <= CELLS)), 1)
        own, left = left[:count], left[count:]
        yield Block(
            slices=own,
            dates=np.append(
                np.arange(first[own].min(), min(stop[own].max(), dates - 1)), dates - 1
            ),
            rows=np.concatenate([order[starts[it] : starts[it + 1]] for it in own]),
            place=np.arange(count).repeat(sizes[own]),
        )
