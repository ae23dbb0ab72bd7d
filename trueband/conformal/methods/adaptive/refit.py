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

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.methods.adaptive import regressions
from trueband.conformal.methods.adaptive.calendar import is_level
from trueband.conformal.methods.adaptive.fitted import Fitted
from trueband.conformal.methods.adaptive.memory import Memory
from trueband.conformal.methods.adaptive.newcomers import for_newcomers
from trueband.conformal.methods.adaptive.open_forecasts import outcome_per_return
from trueband.conformal.methods.adaptive.recall import Recall
from trueband.conformal.methods.adaptive.rows import ModelRows
from trueband.conformal.methods.adaptive.terms import Terms
from trueband.conformal.methods.adaptive.turns import Sample, fit_in_turns
from trueband.conformal.noise import dependence
from trueband.conformal.quantile import group_order

SAMPLE = 12_000  # the trackers correct more error than further rows would remove
SMALLEST_SAMPLE, REDUNDANCY = 2_000, 8  # see `rows_worth_fitting`
ROUGH = 1_000  # rows for the first turn of the scale and the shift, which only starts the second
FEWEST_SCALED = 20  # rows with a unit, for the regressions
CONTROLS = 4  # for each zero, how many other rows the odds are fitted on
FEWEST_CONTROLS = 1_000
FOLDS = 5
ZEROS = 0.005  # the share of zeros from which they are modelled apart
RECENCY, PRICED_RECENCY = 0.5, 2  # weights halve over this many times the dates in the window


def rows_worth_fitting(rows: ModelRows, taken: Ints) -> int:
    """Return how many of these rows a fit should take.

    Where symbols and horizons miss together, further rows of the same dates say little. A fit then
    takes REDUNDANCY times as many rows as are independent. A user's feature may be rare, so a fit
    with one takes them all.
    """
    if len(taken) <= SMALLEST_SAMPLE or rows.given or rows.numbers:
        return len(taken)
    outcome, date = rows.outcome[taken], rows.date[taken]
    above = outcome > rows.centre[taken]
    dates = np.count_nonzero(np.bincount(date))
    if dates < 2 or above.all() or not above.any():
        return len(taken)
    independent = dates / max(dependence(above, date), dates / len(taken))
    sized = max(int(np.count_nonzero(outcome)), 1) / len(taken)  # a zero tells no scale
    return int(max(REDUNDANCY * independent, SMALLEST_SAMPLE / sized))


def refit(
    memory: Memory, taken: Ints, recall: Recall, floored: bool, symmetric: bool, coverage: float
) -> Fitted:
    """Fit on at least `newcomers.FEWEST` matured rows, which come in the order of their outcomes.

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
    fit = for_newcomers(rows, taken, above, recall, floored, symmetric, coverage)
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
        odds = _fit_odds(rows, taken, terms.scale, weight)
    taken, weight = taken[kept], weight[kept]
    residual = rows.outcome[taken] - rows.centre[taken]
    block = (tick[order[kept]] - first) // int(2 * max(fit.delays.values()))
    sample = Sample(terms.only(kept), residual, recall.unit[kept], weight, block, starts[:-1])
    # A month or a feature's value may be too rare for a part of the rows to show its effect.
    rough = rows.thinned(taken, len(taken) if len(terms.both) else ROUGH)
    gamma, slopes, scale, shift = fit_in_turns(sample, rough, symmetric)
    count, split, shifts = len(terms.names), len(slopes) - len(terms.both), bool(slopes.any())
    scales, zeros = (dict(zip(terms.names, it.tolist(), strict=False)) for it in (gamma, odds))
    model = replace(
        terms.effects.published(fit.model, gamma[count:], slopes[split:], odds[count:]),
        shape=regressions.fit_shape(residual / scale - shift, weight, symmetric),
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


def _fit_odds(rows: ModelRows, taken: Ints, terms: Floats, weight: Floats) -> Floats:
    """Fit the odds on every zero, and on a sample of the other rows that stands for them all.

    Where zeros are rare, they hold nearly all the information (King and Zeng, 2001).
    """
    zero = rows.outcome[taken] == 0
    zeros, others = np.flatnonzero(zero), np.flatnonzero(~zero)
    controls = others[rows.thinned(taken[others], max(CONTROLS * len(zeros), FEWEST_CONTROLS))]
    used = np.append(zeros, controls)
    weight = weight[used]
    weight[len(zeros) :] *= len(others) / len(controls)
    return regressions.fit_odds(terms.take(used, axis=1), zero[used], weight)
