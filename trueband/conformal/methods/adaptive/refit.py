"""Fits the default method to a window's rows, at all horizons together.

With e the residual and u the unit that each row had on its date of issue:

    scale   s = u * exp(gamma . z), by a gamma regression of abs(e - s * shift) / u
    shift   a Huber regression of e / s, kept only if it gains on held-out dates
    shape   the quantiles of e / s less its held-out shift
    zeros   where the floor is 0 and outcomes lie on it, logit P(0) = delta . z, and the rest is
            fitted on the other rows
"""

from dataclasses import replace

import numpy as np

from trueband.artifact.conditional import Conditional
from trueband.artifact.formula import LARGEST_SCALE
from trueband.artifact.grid import LOGITS
from trueband.conformal.arrays import Bools, Floats, Ints, median, quantile
from trueband.conformal.methods.adaptive import regressions
from trueband.conformal.methods.adaptive.calendar import is_level
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.memory import Memory, has_news
from trueband.conformal.methods.adaptive.open_forecasts import outcome_per_return
from trueband.conformal.methods.adaptive.recall import Recall
from trueband.conformal.methods.adaptive.rows import ModelRows
from trueband.conformal.methods.adaptive.terms import Terms
from trueband.conformal.quantile import group_order

SAMPLE = 12_000  # the trackers correct more error than further rows would remove
FEWEST, FEWEST_SCALED = 8, 20  # rows for any fit, and rows with a unit for the regressions
FEW = 500  # rows; with under this many, one reweighting leaves the shift far from its best
NEWCOMER_SAMPLE = 4_000  # rows, for two slopes and a shape
FOLDS = 5
ZEROS = 0.005  # the share of zeros from which they are modelled apart
RECENCY, PRICED_RECENCY = 0.5, 2  # weights halve over this many times the dates in the window
LISTING = 1.25  # a stock's first days are this much wilder than the panel's
FIRMNESS, GIVEN_FIRMNESS = 30, 3  # a prior's weight in rows: less for what the user gave
PRIOR = {
    **{"own fast": 0.15, "own medium": 0.4, "newcomer": 0.7, "scale": 0.5},
    **{"size over medium": 0.3, "spread over medium": 0.3},
    "price apart": 0.5,
}
# Markets are alike, and a window holds few storms to learn from. These are rounded from decades of
# funds, stocks, indices and currencies, so they are firmer.
MARKET_FIRMNESS = 200
MARKET_PRIOR = {
    **{"price fast": 0.22, "price medium": 0.47, "price trend": -0.15, "price slow_trend": 0.0},
    **{"market fast": 0.27, "market medium": 0.05, "market trend": -0.22, "market slow_trend": 0.0},
    **{"range fast": 0.35, "range medium": -0.2, "price jumps": 0.3},
}


def refit(
    memory: Memory, taken: Ints, recall: Recall, floored: bool, symmetric: bool, coverage: float
) -> Fitted:
    """Fit on at least FEWEST matured rows, which come in the order of their outcomes.

    Args:
        memory: The model.
        taken, recall: The rows, and what was known when each was issued.
        floored: Whether the outcome's floor is 0.
        symmetric: Fit no shift, no skew and no zeros, and mix in no raw quantiles.
        coverage: What a raw band is taken to claim.
    """
    rows = memory.rows
    zero = rows.outcome[taken] == 0
    hurdle = floored and not symmetric and ZEROS < zero.mean() < 1
    above = ~zero if hurdle else np.ones(len(taken), bool)
    fit = _for_newcomers(rows, taken, above, recall, floored, symmetric, coverage)
    per_return, centre = outcome_per_return(memory, taken), rows.centre[taken]
    unpriced = bool(recall.bare.all()) and not floored and min(fit.delays.values()) < 1.5
    like_returns = unpriced and not is_level(centre, rows.outcome[taken] - centre)
    fit = replace(fit, per_return=per_return, errors_are_returns=like_returns)
    if hurdle:
        odds = float(np.log((zero.sum() + 0.5) / (above.sum() + 0.5)))
        fit = replace(fit, model=replace(fit.model, odds={}), new_odds=odds)
    scaled = above & (recall.unit > 0)
    if scaled.sum() >= FEWEST_SCALED:
        fit = replace(fit, tilts=fit.of_returns and not symmetric)
        return _regress(fit, rows, taken, recall, scaled, symmetric)
    # Where every forecast was exact so far, the first errors must open the band by themselves.
    return fit if any(fit.model.by_size.shape) else replace(fit, scale={"one": 0.0})


def _for_newcomers(
    rows: ModelRows,
    taken: Ints,
    above: Bools,
    recall: Recall,
    floored: bool,
    symmetric: bool,
    coverage: float,
) -> Fitted:
    """The fit that treats every series as new: its width follows its forecast's size or spread."""
    horizon = rows.horizon[taken]
    waits = np.bincount(horizon, rows.tick[rows.arrivals.date[taken]] - rows.tick[rows.date[taken]])
    counts = np.bincount(horizon)
    delays = {
        rows.horizons[it]: float(max(waits[it] / counts[it], 1)) for it in np.flatnonzero(counts)
    }
    blends, taken = bool(rows.has_raw[taken[above]].any()) and not symmetric, taken[above]
    if len(taken) > NEWCOMER_SAMPLE:  # by lot, as they were drawn
        lots = rows.lots(taken)
        taken = taken[lots < lots.max() * NEWCOMER_SAMPLE / len(taken)]
    length = rows.lengths[rows.horizon[taken]]
    residual, size = rows.outcome[taken] - rows.centre[taken], np.abs(rows.centre[taken])
    moved = has_news(rows, taken) | ((rows.outcome[taken] == 0) & (size > 0))
    typical = median(np.abs(residual[moved])) if moved.any() else 1.0
    follows = float(is_level(size[moved], residual[moved]))

    def least(sizes: Floats) -> float:
        smallest = quantile(sizes[sizes > 0], 0.02) if sizes.any() else typical
        return smallest * (1e-3 if floored and sizes.all() else 1)

    by_size, size_growth = regressions.fit_newcomer(
        residual, moved, size, length, least(size), (follows, 0.5), symmetric
    )
    if not size.any():  # nothing tells how errors would follow a forecast that is not 0
        by_size = replace(by_size, power=0.0, factor=by_size.factor * typical**by_size.power)
    if recall.is_priced:
        by_size = replace(by_size, factor=LISTING * by_size.factor)
    by_spread, spread_growth, spread = None, 0.0, rows.spread[taken]
    if (wide := spread > 0).sum() >= FEWEST:
        by_spread, spread_growth = regressions.fit_newcomer(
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


def _regress(
    fit: Fitted, rows: ModelRows, taken: Ints, recall: Recall, scaled: Bools, symmetric: bool
) -> Fitted:
    """Add the regressions to a fit for newcomers. The scale and the shift use the `scaled` rows."""
    tick = rows.tick[rows.arrivals.date[taken]]
    first, last = tick[scaled][[0, -1]]
    # Those rows come first, fold by fold, so that each fold's are a slice of every table.
    fold = (last - tick) // max((last - first + 1) // 10, 1) % FOLDS
    order, starts = group_order(np.where(scaled, fold, FOLDS), FOLDS + 1)
    age, span, kept = tick[-1] - tick[order], tick[-1] - tick[0], slice(starts[FOLDS])
    taken, recall = taken[order], recall.only(order)
    terms = Terms.of(fit, rows, taken, recall)
    recency = PRICED_RECENCY if recall.is_priced or fit.errors_are_returns else RECENCY
    weight = np.exp2(age / (-recency * (span + 10)))
    hurdle, odds = fit.model.odds is not None, np.zeros(len(terms.scale))
    if hurdle:
        odds = regressions.fit_odds(terms.scale, rows.outcome[taken] == 0, weight)
    residual = rows.outcome[taken] - rows.centre[taken]
    gamma, slopes, scores = _alternate(
        terms.only(kept),
        residual[kept],
        recall.unit[kept],
        weight[kept],
        starts[:-1],
        block=(tick[order[kept]] - first) // int(2 * max(fit.delays.values())),
        symmetric=symmetric,
    )
    count, split, shifts = len(terms.names), len(slopes) - len(terms.both), bool(slopes.any())
    scales, zeros = (dict(zip(terms.names, it.tolist(), strict=False)) for it in (gamma, odds))
    model = replace(
        terms.effects.published(fit.model, gamma[count:], slopes[split:], odds[count:]),
        shape=regressions.fit_shape(scores, weight[kept], symmetric),
        scale={name: scales[name] for name in terms.of_row},
        odds={name: zeros[name] for name in terms.of_row} if hurdle else None,
        scale_unit=terms.scale_unit,
        season=terms.season if shifts else None,
    )
    return replace(
        fit,
        model=model,
        scale={name: scales[name] for name in terms.of_state},
        odds={name: zeros[name] for name in terms.of_state if hurdle},
        shift_names=terms.shift_names if shifts else [],
        shift=slopes[:split].reshape(len(terms.bases), -1) if shifts else fit.shift,
    )


def _alternate(
    terms: Terms,
    residual: Floats,
    unit: Floats,
    weight: Floats,
    folds: Ints,
    *,
    block: Ints,
    symmetric: bool,
) -> tuple[Floats, Floats, Floats]:
    """Fit the scale and the shift in turn, twice. Returns both, and the conformity scores.

    A shift that gains nothing in the first turn is not tried again.
    """
    prior = np.array(
        [(PRIOR | MARKET_PRIOR).get(name, 0.0) for name in terms.names] + [0.0] * len(terms.both)
    )
    given = [name == "scale" for name in terms.names] + terms.effects.given
    firmness = np.where(given, GIVEN_FIRMNESS, 1.0 * FIRMNESS)
    firmness[np.flatnonzero([name in MARKET_PRIOR for name in terms.names])] = MARKET_FIRMNESS
    firmness[0], yields = 1e-9, np.arange(len(prior)) >= len(terms.names)
    gamma, offset, slopes = None, np.zeros(len(unit)), np.zeros(terms.shift_count)
    information, shifts = regressions.gram(terms.scale, weight), not symmetric
    for _ in range(2):
        size = np.abs(residual - offset) / unit
        gamma = regressions.fit_scale(
            terms.scale, information, size, weight, prior, firmness, yields, block, gamma
        )
        scale = unit * np.exp(np.clip(gamma @ terms.scale, -LARGEST_SCALE, LARGEST_SCALE))
        if shifts:
            stake = weight * np.minimum(scale / unit, 10)  # pinball loss is in the outcome's unit
            table, score, fitted = terms.shift(scale), residual / scale, offset / scale
            slopes, held_out = regressions.fit_shift(table, score, stake, folds, fitted)
            if len(unit) < FEW and slopes.any():
                slopes, held_out = regressions.fit_shift(table, score, stake, folds, slopes @ table)
            offset, shifts = held_out * scale, bool(slopes.any())
    assert gamma is not None
    return gamma, slopes, (residual - offset) / scale
