"""The default method's estimators. A table of terms is terms by rows, and rows have weights."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trueband.artifact.grid import LEVELS, LOGITS, logit
from trueband.artifact.terms import MIDDLE
from trueband.compiled import compiled
from trueband.conformal.arrays import Bools, Floats, Ints, median

OUTLIER = 6  # a residual counts as at most this many scales
DISPERSION = 0.6  # the variance of a residual's size, in scales
HUBER = 0.5  # in scales: where the shift's loss turns linear
FARTHEST = 30  # in scales: the most that a residual counts as in the shift
SHIFT_RIDGES = (0.2, 0.003)  # as shares of the rows' weight
EVIDENCE = 0.996  # the share of the held-out loss without a shift that one must get under
ODDS_RIDGE, MOST_STEPS = 1.0, 8
SETTLED = 0.001  # the gain in a row's mean log likelihood, under which a step is the last
_LEVELS, _LOGITS = np.array(LEVELS), np.array(LOGITS)


class Prior(NamedTuple):
    """What each of the scale's coefficients is pulled toward.

    Attributes:
        firmness: The pull's weight, in independent rows.
        yields: Whether the prior has heavy tails, so that it hardly holds back a large effect.
    """

    mean: Floats
    firmness: Floats
    yields: Bools


class Shift(NamedTuple):
    coefficients: Floats
    held_out: Floats  # each row's shift, from the folds that it is not in


def fit_scale(
    terms: Floats, size: Floats, weight: Floats, prior: Prior, block: Ints, start: Floats | None
) -> Floats:
    """Fit E[size] = exp(coefficients @ terms) by Fisher scoring, with a ridge toward `prior`.

    The first term is the constant. Rows of one `block` of dates count only as far as they are
    independent.
    """
    coefficients = prior.mean.copy() if start is None else start
    if start is None:
        root = np.sqrt(np.minimum(size * np.exp(-coefficients @ terms), 100)).mean()
        coefficients[0] = np.log(max(1.2 * root**2, 1e-3))

    def excess() -> Floats:
        ratio = size * np.exp(np.minimum(-coefficients @ terms, 50))
        found: Floats = weight * (np.minimum(ratio, OUTLIER) - 1)
        return found

    errors, information = excess(), gram(terms, weight)
    effect = _design_effect(terms, errors, block)
    for step in range(4 if start is None else 2):
        gap = coefficients - prior.mean
        ridge = effect / (1 / prior.firmness + prior.yields * gap**2 / DISPERSION)
        slope = terms @ (excess() if step else errors) - ridge * gap
        coefficients = coefficients + solve_ridge(information, ridge, slope)
    return coefficients


def gram(terms: Floats, weight: Floats) -> Floats:
    """Return the weighted products of all pairs of terms."""
    rooted = terms * np.sqrt(weight)
    return rooted @ rooted.T  # BLAS halves the work for a table times itself


def solve_ridge(gram: Floats, ridge: Floats | float, slope: Floats) -> Floats:
    """Solve (gram + diag(ridge)) x = slope. NumPy's call costs more than such a small system."""
    from scipy.linalg.lapack import dposv  # late, as Numba is, which loads it too

    ridged = gram.copy()
    ridged.ravel()[:: len(gram) + 1] += ridge
    found: Floats = dposv(ridged.T, slope, overwrite_a=True, lower=True)[1]
    return found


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
    ridges = pull.sum() * np.array(SHIFT_RIDGES)
    held_out = np.empty((len(ridges), len(score)))
    for rows, others, other_slope in zip(parts, whole - grams, slope - slopes, strict=True):
        without = np.array([solve_ridge(others, it, other_slope) for it in ridges])
        np.matmul(without, terms[:, rows], out=held_out[:, rows])
    least, chosen = EVIDENCE * _loss_without_shift(score, weight, parts), None
    for place, own in enumerate(held_out):
        if (loss := float(np.abs(score - own) @ weight)) < least:
            least, chosen = 0.999 * loss, place
    if chosen is None:
        return none
    return Shift(solve_ridge(whole, ridges[chosen], slope), held_out[chosen])


def _loss_without_shift(score: Floats, weight: Floats, parts: list[slice]) -> float:
    """The held-out loss of no shift or of a constant one, whichever is less.

    A fold's constant is the mean of the other folds' medians. One from its own rows would be hard
    to beat on a history of few waves, and would then serve the last wave's bias to the next.
    """
    counts = np.array([it.stop - it.start for it in parts])
    sums = counts * [median(score[it]) for it in parts]
    constant = np.repeat((sums.sum() - sums) / (len(score) - counts), counts)
    return float(min(weight @ np.abs(score), weight @ np.abs(score - constant)))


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
        move = solve_ridge(gram(terms, variance), ridge, slope)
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
    inner = _LEVELS.clip(edge, 1 - edge)
    shape = np.interp(inner, (np.cumsum(share) - share / 2 + 0.5) / (count + 1), scores)
    reach = np.where(_LEVELS < 0.5, shape[MIDDLE] - shape[0], shape[-1] - shape[MIDDLE])
    shape += reach / logit(1 - edge) * (_LOGITS - np.log(inner / (1 - inner)))
    return tuple(((shape - shape[::-1]) / 2 if symmetric else shape).tolist())


def _stable_order(values: Floats) -> Ints:
    """The stable order. NumPy's other sort is many times quicker, and leaves only ties to mend."""
    order = values.argsort()
    ascending = values[order]
    same = np.append(False, ascending[1:] == ascending[:-1])
    tied = np.flatnonzero(same | np.append(same[1:], False))
    order[tied] = np.sort((~same[tied]).cumsum() * len(order) + order[tied]) % len(order)
    return order
