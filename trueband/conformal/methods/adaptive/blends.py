"""Chooses how much of the raw quantiles to mix into the fitted ones.

Five blends, from none of the raw forecast to all of it, compete. A blend's regret is its decayed
pinball loss less the blends' mean, kept by level over the panel, and by symbol over all levels.
The share served is the mean of the blends under the weights

    exp(PRIOR[level] * share - PANEL * regret[level] - OWN * own_regret[symbol])
"""

import math

import numpy as np

from trueband.artifact.grid import LEVELS, LOGITS
from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats, Ints

BLENDS, LIFE = np.linspace(0, 1, 5), 100  # the shares of raw that compete, and their memory
PANEL, OWN = 3, 5

_GRID, _LEVELS, _KEEP = len(LEVELS), np.array(LEVELS), 0.5 ** (1 / LIFE)
_NEARBY = np.exp(-0.5 * (np.subtract.outer(LOGITS, LOGITS) / 1.5) ** 2)
# Few outcomes fall in a far tail to fit it on, so there the raw quantile has more of a start.
PRIOR = np.clip(0.05 / np.minimum(_LEVELS, 1 - _LEVELS), 1, 5)
_FAINTEST = -700  # the log of a weight that is not yet lost in rounding


@compiled
def raw_shares(regret: Floats, own_regret: Floats, symbol: Ints) -> Floats:
    """Return the share of raw, symbols by levels. Only these symbols' are filled in."""
    by_level, by_symbol = np.empty(regret.shape), np.empty(len(BLENDS))
    for level in range(_GRID):
        best = -np.inf
        for blend, share in enumerate(BLENDS):
            by_level[blend, level] = PRIOR[level] * share - PANEL * regret[blend, level]
            best = max(best, by_level[blend, level])
        for blend in range(len(BLENDS)):
            by_level[blend, level] = math.exp(max(by_level[blend, level] - best, _FAINTEST))
    shares, done = np.empty((len(own_regret), _GRID)), np.zeros(len(own_regret), np.bool_)
    for own in symbol:
        if done[own]:
            continue
        done[own], least = True, np.inf
        for blend in range(len(BLENDS)):
            least = min(least, own_regret[own, blend])
        for blend in range(len(BLENDS)):
            by_symbol[blend] = math.exp(OWN * (least - own_regret[own, blend]))
        for level in range(_GRID):
            total = mean = 0.0
            for blend in range(len(BLENDS)):
                weight = by_level[blend, level] * by_symbol[blend]
                total, mean = total + weight, mean + BLENDS[blend] * weight
            shares[own, level] = mean / total
    return shares


@compiled
def step_regrets(
    regret: Floats,
    own_regret: Floats,
    symbol: Ints,
    shared: Bools,
    outcome: Floats,
    fitted: Floats,
    raw: Floats,
    width: Floats,
    floor: Floats,
) -> None:
    """Learn from one step's outcomes. `fitted` and `raw` are levels by rows."""
    counts, sharing = np.zeros(len(own_regret)), 0
    for row, own in enumerate(symbol):
        for blend in range(len(BLENDS) if counts[own] == 0 else 0):
            own_regret[own, blend] *= _KEEP
        counts[own] += 1
        sharing += shared[row]
    total, losses = np.zeros(regret.shape), _losses(outcome, fitted, raw, width, floor)
    for blend in range(len(BLENDS)):
        for row in range(len(symbol)):
            summed = 0.0
            for level in range(_GRID):
                summed += losses[blend, level, row]
                total[blend, level] += losses[blend, level, row] * shared[row]
            own_regret[symbol[row], blend] += summed / counts[symbol[row]]
    for blend in range(len(BLENDS) if sharing else 0):
        for level in range(_GRID):
            nearby = 0.0
            for other in range(_GRID):
                nearby += total[blend, other] * _NEARBY[other, level]
            regret[blend, level] = _KEEP * regret[blend, level] + nearby / sharing


@compiled
def _losses(outcome: Floats, fitted: Floats, raw: Floats, width: Floats, floor: Floats) -> Floats:
    """Blends by levels by rows: the pinball loss less the blends' mean, in a unit that bounds it.

    A row with no raw quantiles has none. Rows are the inner loop, so that several go at once.
    """
    count = len(outcome)
    losses, mean = np.empty((len(BLENDS), _GRID, count)), np.zeros((_GRID, count))
    per_unit = np.zeros(count)
    for level, chance in enumerate(_LEVELS):
        for blend, share in enumerate(BLENDS):
            for row in range(count):
                start = fitted[level, row]
                gap = outcome[row] - max(start + share * (raw[level, row] - start), floor[row])
                losses[blend, level, row] = loss = gap * chance - min(gap, 0.0)
                mean[level, row] += loss * (1 / len(BLENDS))
        for row in range(count):
            per_unit[row] += mean[level, row]
    for row in range(count):
        per_unit[row] = 1 / max(width[row] + 0.3 * per_unit[row], 1e-300)
    for blend in range(len(BLENDS)):
        for level in range(_GRID):
            for row in range(count):
                apart = (losses[blend, level, row] - mean[level, row]) * per_unit[row]
                bounded = min(max(apart, -1.0), 1.0)
                losses[blend, level, row] = 0.0 if np.isnan(raw[0, row]) else bounded
    return losses
