"""Which of many Sharpe ratios and lifts are more than luck, and what follows for each signal."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from arch.bootstrap import MCS

from trueband.conformal.arrays import Floats
from trueband.conformal.bootstrap import REPLICATES, block_length, date_counts
from trueband.studies.signal_trading import Book
from trueband.studies.signal_trial import CHOSEN, RAW, Trial

LEVEL = 0.05  # the chance of any false finding in a whole protocol
MOSTLY_TIED = 0.5
NO_FILTER, NO_EVIDENCE = "no filter", "no evidence"


def weigh(trials: Mapping[str, Trial], book: Book) -> pd.DataFrame:
    """A row for each signal and method, from one bootstrap of the dates for all of them.

    A lift counts only if the filtered book also makes money. With costs, a filter lifts the Sharpe
    ratio of pure noise too, because a thinner book loses the same share with more variance.
    """
    profits = pd.concat({name: trial.profits for name, trial in trials.items()}, axis=1)
    terms = profits.apply(lambda column: book.sharpe_terms(column.to_numpy()))
    figures = pd.concat({name: trial.figures for name, trial in trials.items()})
    figures.index.names = ["signal", "method"]
    filtered = terms[figures.index].to_numpy()
    raw = terms[[(name, RAW) for name, _ in figures.index]].to_numpy()
    series = np.hstack([filtered, filtered - raw, raw])
    # One length for all, so that the draws keep how the books move together.
    lengths = [block_length(column, book.horizon) for column in terms.to_numpy().T]
    block = min(max(int(np.quantile(lengths, 0.9)), 2 * book.horizon), len(terms) // 10)
    means, draws = series.mean(axis=0), date_counts(len(terms), block) @ series / len(terms)
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    parts = np.array([means, low, high, step_down(means, draws)]).reshape(4, 3, -1)
    table = pd.DataFrame(
        {
            name + suffix: parts[part, kind]
            for kind, name in enumerate(("sharpe", "lift", "raw_sharpe"))
            for part, suffix in enumerate(("", "_low", "_high", "_p"))
        },
        figures.index,
    )
    table["significant"] = (
        (table["lift_p"] <= LEVEL) & (table["sharpe_p"] <= LEVEL) & (figures["tied"] < MOSTLY_TIED)
    )
    table["raw_significant"] = table["raw_sharpe_p"] <= LEVEL
    best = {name: best_set(pd.DataFrame(terms[name]).drop(columns=RAW), block) for name in trials}
    table["among_best"] = [method in best[name] for name, method in figures.index]
    return table.join(figures).reset_index()


def step_down(means: Floats, draws: Floats) -> Floats:
    """P-values for each mean being above zero, corrected for all of them (Romano and Wolf 2005).

    Each t-statistic meets the bootstrap's largest among those that are no stronger than itself.
    The first step is a test of superior predictive ability.
    """
    errors = draws.std(axis=0)
    varies = np.flatnonzero(errors > 1e-12)
    order = varies[np.argsort(means[varies] / errors[varies])]
    by_luck = np.maximum.accumulate((draws - means)[:, order] / errors[order], axis=1)
    reached = (1 + (by_luck >= means[order] / errors[order]).sum(axis=0)) / (1 + len(draws))
    p_values = np.ones(len(means))
    p_values[order] = np.maximum.accumulate(reached[::-1])[::-1]
    return p_values


def best_set(terms: pd.DataFrame, block: int) -> set[str]:
    """The model confidence set: the methods that cannot be told from the best."""
    # Methods that made the same trades would have a difference with no variance.
    twin = {name: next(it for it in terms if terms[it].equals(terms[name])) for name in terms}
    kept = list(dict.fromkeys(twin.values()))
    if len(kept) > 1:
        test = MCS(-terms[kept], LEVEL, REPLICATES, block, bootstrap="circular", seed=0)
        test.compute()
        kept = list(test.included)
    return {str(name) for name in terms if twin[name] in kept}


def recommend(rows: pd.DataFrame) -> str:
    """For one signal's walk-forward rows: a method, NO_FILTER or NO_EVIDENCE.

    A method needs a significant lift, and choosing on earlier data must have helped as well.
    """
    rows = rows.set_index("method")
    proven = rows[rows["significant"]].drop(CHOSEN, errors="ignore")
    if len(proven) and rows["lift"][CHOSEN] > 0:
        return str(proven["sharpe"].idxmax())
    return NO_FILTER if rows["raw_significant"].any() else NO_EVIDENCE
