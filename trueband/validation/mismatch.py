"""Finds a stream whose outcomes are in another unit than its raw bands, from start to end."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.known import KnownModel
from trueband.validation.finding import counted, first_row, locate
from trueband.validation.series import symbol_codes

Switch = tuple[int, float, str]  # a change of unit: its stream, its ratio, and what it is


def mismatches(
    known: KnownModel, outcome: Floats, band: Floats, sound: Bools, ratio: float
) -> Iterator[Switch]:
    """The streams whose `sound` outcomes are over `ratio` times their `band`, or under it."""
    both = np.flatnonzero(np.isfinite(outcome) & np.isfinite(band) & (band > 0) & sound)
    relative, symbol = (
        np.abs(outcome[both]) / band[both],
        symbol_codes(known.rows)[both] + np.intp(1),
    )
    for stream, (first, stop) in enumerate(pairwise(both.searchsorted(known.starts))):
        if stop - first >= 20 and (
            found := _mismatch(relative[first:stop], symbol[first:stop], ratio)
        ):
            wrong, word = first + np.flatnonzero(found[0]), found[1]
            size = float(np.exp(abs(np.median(np.log(relative[wrong])))))
            where = locate(first_row(known.rows.iloc[both[wrong]]))
            rows = counted(len(wrong), "row")
            what = f"{rows} have outcomes about {size:,.0f} times {word} than their raw bands"
            yield stream, size, f"{what} (first: {where})"


def _mismatch(relative: Floats, symbol: Ints, ratio: float) -> tuple[Bools, str] | None:
    """Which of a stream's outcomes, as shares of their bands, are "larger" or "smaller"."""
    count, over = np.bincount(symbol), relative > ratio
    outgrown = (count >= 20) & (np.bincount(symbol, over) > 0.4 * count)
    if over.mean() > 0.4:
        outgrown[:] = True
    if outgrown.any():
        return over & outgrown[symbol], "larger"
    # One quiet symbol can be far inside a band that all share, so this side needs the stream.
    under = (relative > 0) & (relative < 1 / ratio)
    if under.sum() > 0.9 * max((relative > 0).sum(), len(relative) / 2):
        return under, "smaller"
    return None
