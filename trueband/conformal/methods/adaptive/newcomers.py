"""The part of a fit for series with no past errors, whose width follows their size or spread."""

from dataclasses import replace

import numpy as np

from trueband.artifact.conditional import Conditional, Newcomer
from trueband.artifact.grid import LOGITS
from trueband.conformal.arrays import Bools, Floats, Ints, median, quantile
from trueband.conformal.methods.adaptive.calendar import is_level
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.memory import has_news
from trueband.conformal.methods.adaptive.recall import Recall
from trueband.conformal.methods.adaptive.regressions import fit_shape, solve_ridge
from trueband.conformal.methods.adaptive.rows import ModelRows

FEWEST = 8  # rows for any fit
SAMPLE = 2_000  # rows, for two slopes and a shape
LISTING = 1.25  # a stock's first days are this much wilder than the panel's
PRIOR_VARIANCE = 0.5  # logs that vary this much tell as much about a slope as its prior does


def for_newcomers(
    rows: ModelRows,
    taken: Ints,
    above: Bools,
    recall: Recall,
    floored: bool,
    symmetric: bool,
    coverage: float,
) -> Fitted:
    """Fit as if every series were new. Only the rows `above` zero tell the widths."""
    horizon = rows.horizon[taken]
    waits = np.bincount(horizon, rows.tick[rows.arrivals.date[taken]] - rows.tick[rows.date[taken]])
    counts = np.bincount(horizon)
    delays = {
        rows.horizons[it]: float(max(waits[it] / counts[it], 1)) for it in np.flatnonzero(counts)
    }
    blends, taken = bool(rows.has_raw[taken[above]].any()) and not symmetric, taken[above]
    taken = taken[rows.thinned(taken, SAMPLE)]
    length = rows.lengths[rows.horizon[taken]]
    residual, size = rows.outcome[taken] - rows.centre[taken], np.abs(rows.centre[taken])
    moved = has_news(rows, taken) | ((rows.outcome[taken] == 0) & (size > 0))
    typical = median(np.abs(residual[moved])) if moved.any() else 1.0
    follows = float(is_level(size[moved], residual[moved]))

    def least(sizes: Floats) -> float:
        smallest = quantile(sizes[sizes > 0], 0.02) if sizes.any() else typical
        return smallest * (1e-3 if floored and sizes.all() else 1)

    by_size, size_growth = _fit_newcomer(
        residual, moved, size, length, least(size), (follows, 0.5), symmetric
    )
    if not size.any():  # nothing tells how errors would follow a forecast that is not 0
        by_size = replace(by_size, power=0.0, factor=by_size.factor * typical**by_size.power)
    if recall.is_priced:
        by_size = replace(by_size, factor=LISTING * by_size.factor)
    by_spread, spread_growth, spread = None, 0.0, rows.spread[taken]
    if (wide := spread > 0).sum() >= FEWEST:
        by_spread, spread_growth = _fit_newcomer(
            residual[wide],
            moved[wide],
            spread[wide],
            length[wide],
            least(spread),
            (1, 0),
            symmetric,
        )
    model = Conditional(
        band_coverage=coverage,
        shape=tuple(0.85 * it for it in LOGITS),  # a logistic residual whose level is 1
        by_size=by_size,
        by_spread=by_spread,
        blends=blends,
    )
    shortest = float(rows.lengths[horizon].min())
    return Fitted(
        model=model, delays=delays, shortest=shortest, growth=[size_growth, spread_growth]
    )


def _fit_newcomer(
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
        ridge = PRIOR_VARIANCE * len(target) * np.array([1, 0.1])
        slopes = solve_ridge(centred @ centred.T, ridge, centred @ target + ridge * prior)
        slopes = np.clip(slopes, 0, 1)
        rest = target - slopes @ terms
        factor = float(np.mean(np.exp(np.minimum(rest, median(rest) + 3) / 2)) ** 2)
    scores = residual / (factor * np.exp(slopes @ logs))
    shape = fit_shape(scores, None, symmetric)
    power, growth = slopes.tolist()
    return Newcomer(least=least, power=power, factor=factor, shape=shape), growth
