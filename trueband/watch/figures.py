"""The figures of scored bands over their whole span, by slice: for backtests and `evaluate`."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools, Floats
from trueband.evaluation.metrics import interval_score
from trueband.evaluation.pinball import pinball
from trueband.settings.policy import Monitor
from trueband.watch.dependence import with_dependence
from trueband.watch.shortfalls import Finding, Search
from trueband.watch.tally import Rows, Tally, ratio

NORMAL_95 = 1.96


def band_figures(
    rows: Rows, scores: pd.DataFrame, settings: Monitor, sets: Collection[str] = ()
) -> pd.DataFrame:
    """Measure the live bands of each level and slice, with rows counting alike.

    Args:
        rows: `scores` as the judge reads them.
        scores: One model's, each with an outcome and a band.
        settings: The tolerance and the significance.
        sets: The horizons that are classifications, which have no width.

    Returns:
        `by`, `value`, `target`, `rows`, `dates`, `coverage` and its 95% interval `coverage_low` to
        `coverage_high`, `below`, `above`, `width` and `interval_score`. `significant` marks what
        falls short by more than the tolerance and than chance explains, among so many slices.
        `worst` marks the significant slice whose interval ends furthest below its target.
    """
    outcome, lower, upper = (
        scores[it].to_numpy(float) for it in ("outcome", "band_lower", "band_upper")
    )
    losses = {
        "width": upper - lower,
        "interval_score": interval_score(outcome, lower, upper, rows.coverage),
    }
    span, targets, parts = len(rows.dates), pd.unique(rows.coverage).tolist(), []
    for target in targets:
        search = Search(rows, settings, (span,), 1 if target == targets[0] else len(targets))
        figures: dict[str, Any] = {}
        windows = replace(rows.windows, reference=span)
        for tally, dependence in with_dependence(rows.tallies(target), windows):
            search.add(tally, dependence)
            for name, values in _coverage(tally, dependence.effect[0, :, -1]).items():
                if name not in figures:
                    figures[name] = np.zeros(len(rows.cut), values.dtype)
                figures[name][tally.place] = values
        found = search.shortfalls()
        significant = np.isin(np.arange(len(rows.cut)), found["place"][found["date"] == span - 1])
        means = _means(rows, rows.live & (rows.coverage == target), losses)
        figures |= dict.fromkeys(losses, np.nan) if sets else means
        part = _slices(rows).assign(target=target, **figures, significant=significant)
        parts.append(_telling(part))
    table = pd.concat(parts, ignore_index=True)
    short = (table["target"] - table["coverage_high"]) / (1 - table["target"])
    # Of equals the last, for an hour says more than the horizon that it stands for.
    candidates = short[table["significant"] & (table["by"] != rows.cuts[0].by)].round(9)[::-1]
    return table.assign(worst=table.index == (candidates.idxmax() if len(candidates) else -1))


def quantile_figures(
    rows: Rows, outcome: Floats, quantiles: Mapping[float, Floats]
) -> pd.DataFrame:
    """Measure each quantile's `hit_rate` and `pinball` loss in each slice.

    Outcomes that equal the quantile count whichever way brings the hit rate nearer its level.
    """
    parts = []
    for level, quantile in quantiles.items():
        values: dict[str, Floats | Bools] = {
            "under": outcome < quantile,
            "at_most": outcome <= quantile,
            "pinball": pinball(outcome, quantile, level),
        }
        means = _means(rows, given := np.isfinite(quantile), values)
        count = [np.bincount(place, minlength=size + 1)[1:] for size, place in rows.places(given)]
        part = _slices(rows).assign(
            quantile=level,
            rows=np.concatenate(count),
            hit_rate=np.clip(level, means["under"], means["at_most"]),
            pinball=means["pinball"],
        )
        parts.append(_telling(part))
    return pd.concat(parts, ignore_index=True)


def worst_of(figures: pd.DataFrame) -> Finding | None:
    """Return the slice that `band_figures` marks as the worst."""
    fields = [it for it in Finding._fields if it in figures]
    found = figures.loc[figures["worst"], fields].to_dict("split")["data"]
    return Finding._make([*found[0], False]) if found else None


def _slices(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(
        [(cut.by, cut.values[code]) for cut, code in rows.slices], columns=["by", "value"]
    )


def _telling(part: pd.DataFrame) -> pd.DataFrame:
    """Keep the first line, which has all rows, and the slices that have some of them."""
    rows = part["rows"].to_numpy()
    kept: Bools = (rows > 0) & ((rows < rows[0]) | (np.arange(len(rows)) == 0))
    return part[kept]


def _means(rows: Rows, chosen: Bools, values: Mapping[str, Floats | Bools]) -> dict[str, Floats]:
    means: dict[str, list[Floats]] = {name: [] for name in values}
    own = {name: it[chosen] for name, it in values.items()}
    for size, place in rows.places(chosen):
        count = np.bincount(place, minlength=size + 1)
        for name, it in own.items():
            means[name].append(ratio(np.bincount(place, it, size + 1), count)[1:])
    return {name: np.concatenate(it) for name, it in means.items()}


def _coverage(tally: Tally, effect: Floats) -> dict[str, Any]:
    """Wilson's interval, on as many independent rows as the slice's dates are worth."""
    live = tally.live
    count = live.rows.sum(axis=1)
    below, above = (ratio(it.sum(axis=1), count) for it in (live.below, live.above))
    # A date's rate has a variance of effect / weight, and here it counts by its rows.
    independent = ratio(count**2, effect * ratio(live.rows**2, live.weight).sum(axis=1), 1)
    covered, pull = 1 - below - above, NORMAL_95**2 / independent
    middle = (covered + pull / 2) / (1 + pull)
    half = np.sqrt(np.maximum(pull * covered * (1 - covered), 0) + pull**2 / 4) / (1 + pull)
    return {
        "rows": count.astype(np.int64),
        "dates": np.count_nonzero(live.rows, axis=1),
        "coverage": covered,
        "coverage_low": middle - half,
        "coverage_high": middle + half,
        "below": below,
        "above": above,
    }
