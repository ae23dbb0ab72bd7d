"""How much a slice's dates say, given that rows move together and horizons overlap.

A slice's design effect is the variance of its miss rate over what independent rows would give. It
is the product of two parts, each measured on the dates up to the one that is judged:

    within a date   from the gap between each date's rate and that of the dates before its overlap
    across dates    from the gap between neighbouring blocks of dates, shrunk to what the delay of
                    outcomes suggests, which is at most (1 + delay) / 2

Gaps between neighbours, unlike gaps from a mean, hardly grow when coverage shifts for good. So a
breach does not pass for noise.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.special import rel_entr

from trueband.conformal.arrays import Floats
from trueband.conformal.noise import broad_miss
from trueband.watch.tally import Tally, between, ratio, running, trailing
from trueband.watch.windows import Windows

PRIOR_BLOCKS = 15  # the weight of the prior on the overlap
SHORTEST_BLOCK = 7  # dates. Misses come in runs even where no horizons overlap
PRIOR_PAIRS = 20  # the weight of the prior on the likeness of neighbouring dates
FADING = 0.85  # misses stop being alike a little sooner than the outcomes that they come from
PERSISTENCE, MOST_PERSISTENT = 3, 0.8  # 2 is exact for AR(1), but misses fade more slowly
BLOCK_BIAS = 14  # blocks miss the part of a run that outlasts them. Set by simulation
SURPRISE = 1.3  # an overlap this many times the expected one is not put down to chance
MOST_GROWTH = 1.5
MOST_DOUBT, EARLY_DOUBT = 5, 500
FREEDOM = 3  # degrees of freedom that the prior is worth


@dataclass(frozen=True, eq=False)
class Dependence:
    """What the dates up to each one show.

    Attributes:
        effect: Rates by slices by dates. Dates of weight w say as much as w / effect independent
            rows. The rates are those of `Counts.rates`.
        freedom: Slices by dates: the degrees of freedom of that estimate.
        fading: Rates by dates: how much of an error of all rows lasts from one date to the next.
    """

    effect: Floats
    freedom: Floats
    fading: Floats


def with_dependence(
    tallies: Iterable[Tally], windows: Windows
) -> Iterator[tuple[Tally, Dependence]]:
    """Measure the design effects in `Rows.tallies`, each on the last `windows.reference` dates."""
    fading = None
    for tally in tallies:
        dependence = _measure(tally, windows, fading)
        fading = dependence.fading
        yield tally, dependence


def _measure(tally: Tally, windows: Windows, fading: Floats | None) -> Dependence:
    """Without `fading`, the tally's first slice must have all rows."""
    every, delay, span = tally.every, tally.delay, windows.reference
    weight, active = every.weight, every.rows > 0
    misses = every.rates(broad_miss(tally.alpha)) * weight
    weights, sums, actives = running(weight), running(misses), running(active)
    total, dates = between(weights, span), between(actives, span)
    mean = ratio(between(sums, span), total)
    variance = mean * (1 - mean)

    def effect_of(first: tuple[Any, Any], second: tuple[Any, Any], otherwise: Floats) -> Floats:
        """Compare two spans, each given as its length and how many dates back it ends."""
        one, other = between(weights, *first), between(weights, *second)
        gap = between(sums, *first) * ratio(1, one) - between(sums, *second) * ratio(1, other)
        size = ratio(one * other, one + other)
        spread = trailing(gap**2 * size, span)
        return ratio(spread, trailing(size > 1e-9, span) * variance, otherwise)

    independent = ratio(trailing(weight * ratio(weight, every.rows), span), total, 1)
    identical = ratio(trailing(weight**2, span), total, 1)
    back = np.minimum(delay, windows.long - windows.short)
    within = effect_of((1, 0), (windows.short, back), identical)

    # Only the dates on which the slice has rows overlap: Mondays a week apart may not.
    near = ratio(trailing((between(actives, back) - active) * active, span), dates)
    density = ratio(dates, np.minimum(tally.date + 1, span))
    full = 1 + (delay - 1) * np.maximum(ratio(near, back - 1), density) / 2
    # Less does where its symbols change from date to date, which neighbouring dates show.
    jitter = effect_of((1, 0), (1, 1), within)
    likeness = (within - jitter) / np.maximum(within, independent)
    within = np.maximum(within, independent)
    pairs = trailing(between(actives, 2) > 1, span)
    lesser = np.clip(1 + FADING * likeness * delay, 1, full)
    expected = full + (lesser - full) * pairs / (pairs + PRIOR_PAIRS)
    # Likeness beyond what the overlap explains is a persistent error, taken to fade geometrically.
    beyond = np.clip(1 - (1 - likeness + 1 / np.sqrt(1 + pairs)) * delay, 0, MOST_PERSISTENT)
    # All rows together show how slowly it fades better than a small slice does.
    fading = beyond[:, 0] if fading is None else fading
    lasting = np.maximum(beyond, fading[:, None, tally.date])
    persistent = PERSISTENCE * np.clip(likeness, beyond, lasting) / (1 - lasting)
    expected *= 1 + persistent * pairs / (pairs + PRIOR_PAIRS)

    block = np.minimum(np.maximum(2 * delay, SHORTEST_BLOCK), windows.long // 2)
    measured = ratio(effect_of((block, 0), (block, block), within * expected), within, 1)
    measured *= (
        1 + BLOCK_BIAS * np.clip((measured - 1) / np.maximum(block, SHORTEST_BLOCK), 0, 0.5) ** 2
    )
    trust = dates / (dates + PRIOR_BLOCKS * np.maximum(2 * delay, block)) * (block >= delay)
    shrunk = trust * measured + (1 - trust) * expected
    across = np.maximum(np.maximum(shrunk, measured / SURPRISE), 1)
    across[1:3] = np.maximum(across[1:3], across[1:3].mean(axis=0))  # a tail alone has few misses

    # A large shift looks like persistence. Unlike a wild date, it adds little from one date to the
    # next, so the effect may grow only so much faster than that does, with room for the error of
    # the earlier estimate.
    jitter = np.maximum(jitter, independent)
    usual = np.maximum(within * across / jitter, full) * (1 + 3 * delay / np.sqrt(1 + pairs))
    usual = np.where(pairs >= windows.short, usual, np.inf)
    before = minimum_filter1d(usual, span, mode="nearest", origin=(span - 1) // 2)
    across = np.minimum(across, MOST_GROWTH * before * jitter / within)

    # One date's worth of doubt that the rows are all copies, so a short record claims little.
    # Some dates on which they clearly were not copies soon dispel it.
    apart = dates / np.maximum(across[:3].mean(axis=0), 1)
    doubt = np.minimum(identical - within, within * (MOST_DOUBT + ratio(EARLY_DOUBT, apart**2)))
    within = np.minimum(within + doubt / (1 + apart), identical)
    return Dependence(within * across, apart + FREEDOM, fading)


def standard_errors(rate: Floats, allowed: Any, rows: Floats, freedom: Floats) -> Floats:
    """Return how far a rate is above what is allowed, as a normal deviate. Below is negative.

    It is the root of the binomial likelihood ratio on that many independent rows, which allows for
    the skew of rare misses. Wallace's z^2 = f log(1 + t^2 / f) allows for an estimated variance.
    """
    rate = np.clip(rate, 0, 1)
    squared = 2 * rows * np.maximum(rel_entr(rate, allowed) + rel_entr(1 - rate, 1 - allowed), 0)
    deviate: Floats = np.sign(rate - allowed) * np.sqrt(freedom * np.log1p(squared / freedom))
    return deviate
