"""The default method's estimators. A table of terms is terms by rows, and rows have weights."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trueband.artifact.conditional import Newcomer
from trueband.artifact.grid import LEVELS, LOGITS, logit
from trueband.artifact.terms import MIDDLE
from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats, Ints, median

OUTLIER = 6  # a residual counts as at most this many scales
DISPERSION = 0.6  # the variance of a residual's size, in scales
HUBER, FARTHEST = (
    0.5,
    30,
)  # in scales: where the shift's loss turns linear, and the most that counts
SHIFT_RIDGES = (1, 0.2, 0.04, 0.008, 0.0016)  # as shares of the rows' weight
EVIDENCE = 0.998  # the share of the held-out loss that a shift must get under
ODDS_RIDGE, MOST_STEPS = 1.0, 8
SETTLED = 0.001  # the gain in a row's mean log likelihood, under which a step is the last
PRIOR_VARIANCE = 0.5  # logs that vary this much tell as much about a slope as its prior does


class Shift(NamedTuple):
    coefficients: Floats
    held_out: Floats  # each row's shift, from the folds that it is not in


def fit_scale(
    terms: Floats,
    information: Floats,
    size: Floats,
    weight: Floats,
    prior: Floats,
    firmness: Floats,
    yields: Bools,
    block: Ints,
    start: Floats | None,
) -> Floats:
    """Fit E[size] = exp(coefficients @ terms) by Fisher scoring, with a ridge toward `prior`.

    The first term is the constant, and `information` is the terms' `gram`. `firmness` is each
    prior's weight in independent rows, and rows of one `block` of dates count only as far as they
    are independent. A prior that `yields` has heavy tails, so it hardly holds back a large effect.
    """
    coefficients = prior.copy() if start is None else start
    if start is None:
        root = np.sqrt(np.minimum(size * np.exp(-prior @ terms), 100)).mean()
        coefficients[0] = np.log(max(1.2 * root**2, 1e-3))

    def excess() -> Floats:
        ratio = size * np.exp(np.minimum(-coefficients @ terms, 50))
        found: Floats = weight * (np.minimum(ratio, OUTLIER) - 1)
        return found

    errors = excess()
    effect = _design_effect(terms, errors, block)
    for step in range(4 if start is None else 2):
        gap = coefficients - prior
        ridge = effect / (1 / firmness + yields * gap**2 / DISPERSION)
        slope = terms @ (excess() if step else errors) - ridge * gap
        coefficients = coefficients + np.linalg.solve(information + np.diag(ridge), slope)
    return coefficients


def gram(terms: Floats, weight: Floats) -> Floats:
    """Return the weighted products of all pairs of terms."""
    rooted = terms * np.sqrt(weight)
    return rooted @ rooted.T  # BLAS halves the work for a table times itself


@compiled
def _design_effect(terms: Floats, errors: Floats, block: Ints) -> Floats:
    """For each term, how many rows say as much as one independent row."""
    starts, runs, blocks = np.empty(len(block) + 1, np.uint64), 0, 0
    for row in range(len(block)):
        starts[runs], blocks = row, max(blocks, block[row] + 1)
        runs += row == 0 or block[row] != block[row - 1]
    starts[runs], effect = len(block), np.empty(len(terms))
    for term, values in enumerate(terms):
        sums, counts = np.zeros(blocks), np.zeros(blocks)
        total = squares = apart = 0.0
        for run in range(runs):
            part = part_squares = 0.0
            for place in range(starts[run], starts[run + 1]):
                part += values[place] * errors[place]
                part_squares += (values[place] * errors[place]) ** 2
            sums[block[starts[run]]] += part
            counts[block[starts[run]]] += starts[run + 1] - starts[run]
            total, squares = total + part, squares + part_squares
        mean = total / len(block)
        for own in range(blocks):
            apart += (sums[own] - mean * counts[own]) ** 2
        effect[term] = max(apart / max(squares - total * mean, 1e-12), 1.0)
    return effect


def fit_shift(terms: Floats, score: Floats, weight: Floats, folds: Ints, start: Floats) -> Shift:
    """Take a step of a Huber regression whose ridge is chosen on folds. Zeros unless it gains.

    The rows come fold by fold, and `folds` has where each starts and the last ends. They are
    reweighted by their distance from `start`.
    """
    none = Shift(np.zeros(len(terms)), np.zeros(len(score)))
    parts = [slice(*it) for it in pairwise(folds.tolist()) if it[0] < it[1]]
    if len(parts) < 3:
        return none
    score = np.clip(score, -FARTHEST, FARTHEST)
    pull = weight / np.maximum(np.abs(score - start), HUBER)
    grams = np.array([gram(terms[:, rows], pull[rows]) for rows in parts])
    slopes = np.array([terms[:, rows] @ (pull[rows] * score[rows]) for rows in parts])
    whole, slope = grams.sum(axis=0), slopes.sum(axis=0)
    ridges = np.multiply.outer(pull.sum() * np.array(SHIFT_RIDGES), np.eye(len(terms)))
    without = np.linalg.solve((whole - grams)[:, None] + ridges, (slope - slopes)[:, None, :, None])
    shifts = zip(without[..., 0], parts, strict=True)
    held_out = np.hstack([it @ terms[:, rows] for it, rows in shifts])
    least, chosen = EVIDENCE * weight @ np.abs(score - median(score)), None
    for place, own in enumerate(held_out):
        if (loss := np.abs(score - own) @ weight) < least:
            least, chosen = 0.999 * loss, place
    if chosen is None:
        return none
    return Shift(np.linalg.solve(whole + ridges[chosen], slope), held_out[chosen])


def fit_odds(terms: Floats, zero: Bools, weight: Floats) -> Floats:
    """Fit a ridge logistic regression by Newton's method. The first term is the constant.

    Each row starts halfway from its outcome to the share of zeros, which halves the steps needed.
    """
    coefficients, ridge = np.zeros(len(terms)), np.full(len(terms), ODDS_RIDGE)
    ridge[0] = 0.01
    chance = (zero + weight @ zero / weight.sum()) / 2
    unexplained = np.log(chance / (1 - chance))  # the start's log odds, which no term gives yet
    for step in range(MOST_STEPS):
        variance = weight * chance * (1 - chance)
        slope = terms @ (weight * (zero - chance) + variance * unexplained) - ridge * coefficients
        move = np.linalg.solve(gram(terms, variance) + np.diag(ridge), slope)
        coefficients += move
        if step and move @ slope / 2 < SETTLED * weight.sum():
            break
        chance, unexplained = 1 / (1 + np.exp(-np.clip(coefficients @ terms, -12, 12))), 0.0
    return coefficients


def fit_shape(scores: Floats, weight: Floats | None, symmetric: bool) -> tuple[float, ...]:
    """Return weighted quantiles on the grid, by ranks out of n + 1.

    Past the third score from either end, the tail is exponential.
    """
    count = len(scores)
    edge = min(max(LEVELS[0], 3 / (count + 1)), 0.2)
    if symmetric:
        scores = np.append(scores, -scores)
    if weight is None:
        scores, share = np.sort(scores), np.full(len(scores), count / len(scores))
    else:
        order = _stable_order(scores)
        scores, share = scores[order], weight.take(order, mode="wrap")
        share *= count / share.sum()
    inner = np.clip(LEVELS, edge, 1 - edge)
    shape = np.interp(inner, (np.cumsum(share) - share / 2 + 0.5) / (count + 1), scores)
    reach = np.where(np.less(LEVELS, 0.5), shape[MIDDLE] - shape[0], shape[-1] - shape[MIDDLE])
    shape += reach / logit(1 - edge) * (LOGITS - np.log(inner / (1 - inner)))
    return tuple(((shape - shape[::-1]) / 2 if symmetric else shape).tolist())


def _stable_order(values: Floats) -> Ints:
    """The stable order. NumPy's other sort is many times quicker, and leaves only ties to mend."""
    order = values.argsort()
    ascending = values[order]
    same = np.append(False, ascending[1:] == ascending[:-1])
    tied = np.flatnonzero(same | np.append(same[1:], False))
    order[tied] = np.sort((~same[tied]).cumsum() * len(order) + order[tied]) % len(order)
    return order


def fit_newcomer(
    residual: Floats,
    moved: Bools,
    size: Floats,
    length: Floats,
    least: float,
    prior: tuple[float, float],
    symmetric: bool,
) -> tuple[Newcomer, float]:
    """Fit abs(residual) = factor * size^power * length^growth. Returns the growth too.

    Only the rows that `moved` tell the slopes, which are shrunk toward `prior`.
    """
    logs = np.log([np.maximum(size, least), length])
    slopes, factor = np.array(prior), 1.0
    if moved.any():
        target, terms = np.log(np.abs(residual[moved])), logs.compress(moved, axis=1)
        centred = terms - terms.mean(axis=1, keepdims=True)
        ridge = PRIOR_VARIANCE * len(target) * np.diag([1, 0.1])
        slopes = np.linalg.solve(centred @ centred.T + ridge, centred @ target + ridge @ prior)
        slopes = np.clip(slopes, 0, 1)
        rest = target - slopes @ terms
        factor = float(np.mean(np.exp(np.minimum(rest, median(rest) + 3) / 2)) ** 2)
    scores = residual / (factor * np.exp(slopes @ logs))
    shape = fit_shape(scores, None, symmetric)
    return Newcomer(least=least, power=float(slopes[0]), factor=factor, shape=shape), float(
        slopes[1]
    )
