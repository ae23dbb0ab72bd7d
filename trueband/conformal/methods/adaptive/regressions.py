"""The default method's estimators. A table of terms is terms by rows, and rows have weights."""

from typing import NamedTuple

import numpy as np

from trueband.artifact.conditional import Newcomer
from trueband.artifact.grid import LEVELS, LOGITS, logit
from trueband.artifact.terms import MIDDLE
from trueband.conformal.arrays import Bools, Floats, Ints, median

OUTLIER = 6  # a residual counts as at most this many scales
DISPERSION = 0.6  # the variance of a residual's size, in scales
HUBER, FARTHEST = (
    0.5,
    30,
)  # in scales: where the shift's loss turns linear, and the most that counts
SHIFT_RIDGES = (1, 0.2, 0.04, 0.008, 0.0016)  # as shares of the rows' weight
EVIDENCE = 0.998  # the share of the held-out loss that a shift must get under
ODDS_RIDGE = 1.0
PRIOR_VARIANCE = 0.5  # logs that vary this much tell as much about a slope as its prior does


class Shift(NamedTuple):
    coefficients: Floats
    held_out: Floats  # each row's shift, from the folds that it is not in


def fit_scale(
    terms: Floats,
    size: Floats,
    weight: Floats,
    prior: Floats,
    firmness: Floats,
    yields: Bools,
    block: Ints,
    start: Floats | None,
) -> Floats:
    """Fit E[size] = exp(coefficients @ terms) by Fisher scoring, with a ridge toward `prior`.

    The first term is the constant. `firmness` is each prior's weight in independent rows, and
    rows of one `block` of dates count only as far as they are independent. A prior that `yields`
    has heavy tails, so it hardly holds back an effect that proves large.
    """
    coefficients = prior.copy() if start is None else start
    if start is None:
        root = np.sqrt(np.minimum(size * np.exp(-prior @ terms), 100)).mean()
        coefficients[0] = np.log(max(1.2 * root**2, 1e-3))

    def excess() -> Floats:
        ratio = size * np.exp(np.minimum(-coefficients @ terms, 50))
        found: Floats = weight * (np.minimum(ratio, OUTLIER) - 1)
        return found

    effect, information = _design_effect(terms * excess(), block), (terms * weight) @ terms.T
    for _ in range(4):
        gap = coefficients - prior
        ridge = effect / (1 / firmness + yields * gap**2 / DISPERSION)
        slope = terms @ excess() - ridge * gap
        coefficients = coefficients + np.linalg.solve(information + np.diag(ridge), slope)
    return coefficients


def _design_effect(scores: Floats, block: Ints) -> Floats:
    """For each term, how many rows say as much as one independent row."""
    scores -= scores.mean(axis=1, keepdims=True)
    sums = np.add.reduceat(scores, np.flatnonzero(np.diff(block, prepend=-1)), axis=1)
    effect: Floats = np.vecdot(sums, sums) / np.maximum(np.vecdot(scores, scores), 1e-12)
    return np.maximum(effect, 1)


def fit_shift(terms: Floats, score: Floats, weight: Floats, fold: Ints, start: Floats) -> Shift:
    """Fit a Huber regression whose ridge is chosen on folds of dates. Zeros unless it gains."""
    none = Shift(np.zeros(len(terms)), np.zeros(len(score)))
    parts = [np.flatnonzero(fold == number) for number in np.flatnonzero(np.bincount(fold))]
    if len(parts) < 3:
        return none
    tables = [terms.take(rows, axis=1) for rows in parts]
    score, fitted, best = np.clip(score, -FARTHEST, FARTHEST), start, none
    plain = weight @ np.abs(score - median(score))
    for _ in range(2):
        pull = weight / np.maximum(np.abs(score - fitted), HUBER)
        pulled = [table * pull[rows] for table, rows in zip(tables, parts, strict=True)]
        grams = np.array([it @ table.T for it, table in zip(pulled, tables, strict=True)])
        slopes = np.array([it @ score[rows] for it, rows in zip(pulled, parts, strict=True)])
        gram, slope = grams.sum(axis=0), slopes.sum(axis=0)
        ridges = np.multiply.outer(pull.sum() * np.array(SHIFT_RIDGES), np.eye(len(terms)))
        without = np.linalg.solve(
            (gram - grams)[:, None] + ridges, (slope - slopes)[:, None, :, None]
        )
        held_out = np.empty((len(ridges), len(score)))
        for table, rows, coefficients in zip(tables, parts, without[..., 0], strict=True):
            held_out[:, rows] = coefficients @ table
        least, best = EVIDENCE * plain, none
        for ridge, own, loss in zip(
            ridges, held_out, np.abs(score - held_out) @ weight, strict=True
        ):
            if loss < least:
                least, best = 0.999 * loss, Shift(np.linalg.solve(gram + ridge, slope), own)
        if best is none:
            break
        fitted = best.coefficients @ terms
    return best


def fit_odds(terms: Floats, zero: Bools, weight: Floats) -> Floats:
    """Fit a ridge logistic regression by Newton's method. The first term is the constant."""
    coefficients, ridge = np.zeros(len(terms)), np.full(len(terms), ODDS_RIDGE)
    ridge[0] = 0.01
    for _ in range(8):
        chance = 1 / (1 + np.exp(-np.clip(coefficients @ terms, -12, 12)))
        curvature = (terms * (weight * chance * (1 - chance))) @ terms.T + np.diag(ridge)
        slope = terms @ (weight * (zero - chance)) - ridge * coefficients
        coefficients += np.linalg.solve(curvature, slope)
    return coefficients


def fit_shape(scores: Floats, weight: Floats, symmetric: bool) -> tuple[float, ...]:
    """Return weighted quantiles on the grid, by ranks out of n + 1.

    Past the third score from either end, the tail is exponential.
    """
    count = len(scores)
    edge = min(max(LEVELS[0], 3 / (count + 1)), 0.2)
    if symmetric:
        scores, weight = np.append(scores, -scores), np.tile(weight, 2)
    order = scores.argsort()
    if np.ptp(weight) and not np.diff(scores[order]).all():  # then the order of ties counts
        order = scores.argsort(kind="stable")
    share = weight[order] * count / weight.sum()
    inner = np.clip(LEVELS, edge, 1 - edge)
    shape = np.interp(inner, (np.cumsum(share) - share / 2 + 0.5) / (count + 1), scores[order])
    reach = np.where(np.less(LEVELS, 0.5), shape[MIDDLE] - shape[0], shape[-1] - shape[MIDDLE])
    shape += reach / logit(1 - edge) * (LOGITS - np.log(inner / (1 - inner)))
    return tuple(((shape - shape[::-1]) / 2 if symmetric else shape).tolist())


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
        target, terms = np.log(np.abs(residual[moved])), logs[:, moved]
        centred = terms - terms.mean(axis=1, keepdims=True)
        ridge = PRIOR_VARIANCE * len(target) * np.diag([1, 0.1])
        slopes = np.linalg.solve(centred @ centred.T + ridge, centred @ target + ridge @ prior)
        slopes = np.clip(slopes, 0, 1)
        rest = target - slopes @ terms
        factor = float(np.mean(np.exp(np.minimum(rest, median(rest) + 3) / 2)) ** 2)
    scores = residual / (factor * np.exp(slopes @ logs))
    shape = fit_shape(scores, np.ones(len(scores)), symmetric)
    return Newcomer(least=least, power=float(slopes[0]), factor=factor, shape=shape), float(
        slopes[1]
    )
