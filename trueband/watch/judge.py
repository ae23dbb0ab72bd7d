"""The judge: from a model's scored bands, its state now and the alerts that it has earned.

It is a pure function of the scores and the settings, and looks back a fixed number of dates. So
daily runs, a catch-up and a backtest reach the same alerts.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from trueband.conformal.arrays import Bools
from trueband.evaluation.metrics import off_target
from trueband.settings.policy import Monitor
from trueband.watch import sentences
from trueband.watch.dependence import Dependence, standard_errors, with_dependence
from trueband.watch.episodes import Alert, find_alerts
from trueband.watch.shortfalls import Finding, Search, Shortfall, listed, tolerance
from trueband.watch.slices import ALL, HORIZON
from trueband.watch.tally import Rows, Tally, ratio
from trueband.watch.windows import FEWEST_DATES

State = Literal["no evidence", "ok", "watch", "breach"]
EVIDENCE = 2.0  # standard errors by which `ok` rules out twice the target's misses
SIGN = 1.0  # standard errors from which a short record that is off target is watched
MOST_FINDINGS = 10  # across horizons, that are traced to the horizons that they touch


@dataclass(frozen=True)
class Verdict:
    """Where a model or one of its horizons stands on the last scored date.

    Attributes:
        state: `ok` needs evidence for it. `watch` is off target, perhaps by chance.
        reason: The same in a sentence or two.
        coverage: At the first level, over the window, with dates counting alike. `below` and
            `above` are the rest. None with no live outcome in the window.
        dates: The dates of the window that have one.
        worst: The significant slice, horizon or further level that falls furthest short.
    """

    state: State = "no evidence"
    reason: str = "No outcome of a live band has matured yet."
    coverage: float | None = None
    below: float | None = None
    above: float | None = None
    dates: int = 0
    worst: Finding | None = None


@dataclass(frozen=True)
class Judgement:
    """A model's verdict, each scored horizon's, and all alerts in order of date."""

    model: Verdict = Verdict()
    horizons: dict[str, Verdict] = field(default_factory=dict)
    alerts: Sequence[Alert] = ()

    def of(self, horizon: str) -> Verdict:
        """Return a horizon's verdict, which is `no evidence` if it has no scores."""
        return self.horizons.get(horizon, Verdict())


def judge(
    scores: pd.DataFrame,
    settings: Monitor,
    coverage: float | None = None,
    sets: Collection[str] = (),
) -> Judgement:
    """Judge one model's scored bands, with all its horizons and levels.

    Args:
        scores: Rows in any order, with `horizon`, `coverage`, `time`, `scored_at`, `live`,
            `outcome`, `band_lower` and `band_upper`. Slices come from any of `target_clock`,
            `regime`, `prediction` and `by:<name>`. Rows that are not live only show how misses
            move together. `windows.needed_since` says how many dates are needed.
        settings: The window, the tolerance and the significance.
        coverage: The first level, whose figures the verdicts give. By default, the first row's.
        sets: The horizons that are classifications, whose misses have no side.
    """
    scores = scorable(scores)
    if not scores["live"].any():
        return Judgement()
    rows = Rows.of(scores, settings, sets)
    return judge_rows(rows, settings, float(rows.coverage[0]) if coverage is None else coverage)


def judge_rows(rows: Rows, settings: Monitor, first: float) -> Judgement:
    """As `judge`, for scores that have been read already. `first` is the first level."""
    targets = [first, *sorted(set(pd.unique(rows.coverage).tolist()) - {first})]
    spans, levels, standing = (rows.windows.long, rows.windows.short), [], None
    for target in targets:
        search = Search(rows, settings, spans, 1 if target == first else len(targets))
        for tally, dependence in with_dependence(rows.tallies(target), rows.windows):
            search.add(tally, dependence)
            standing = standing or _Standing(rows, tally, dependence, settings)
        levels.append(search.shortfalls())
    assert standing
    shortfalls = np.concatenate(levels)
    age, fading = len(rows.dates) - 1 - shortfalls["date"], np.zeros(len(rows.cut), bool)
    fading[shortfalls["place"][(age < rows.windows.short) & (shortfalls["margin"] > 0)]] = True
    found = _findings(rows, listed(shortfalls[age == 0]), settings)
    horizons = {
        name: standing.verdict(
            code + 1, [it for it, touched in found if touched[code]], fading[code + 1] or fading[0]
        )
        for code, name in enumerate(rows.cuts[1].values)
    }
    model = standing.verdict(0, [it for it, _ in found], bool(fading.any()))
    return Judgement(model, horizons, find_alerts(rows, shortfalls, settings))


def scorable(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the rows that have an outcome and a band."""
    whole = scores[["outcome", "band_lower", "band_upper"]].notna().all(axis=1)
    return scores if whole.all() else scores[whole]


def _findings(
    rows: Rows, shortfalls: Sequence[Shortfall], settings: Monitor
) -> list[tuple[Finding, Bools]]:
    """Describe one date's shortfalls, the worst first, each with the horizons that share in it."""
    horizon, found, traced = rows.cuts[1], [], 0
    for own in sorted(shortfalls, key=lambda it: (-round(it.margin, 6), -it.place)):
        cut, code = rows.slices[own.place]
        touched = np.arange(len(horizon.values)) == code
        if cut is not horizon:
            if (traced := traced + 1) > MOST_FINDINGS and own.place:
                continue
            chosen, alpha = own.window(rows), 1 - own.coverage
            codes, size = horizon.codes[chosen], len(horizon.values)
            missed = ratio(
                np.bincount(codes, rows.missed[chosen], size), np.bincount(codes, minlength=size)
            )
            limit = alpha + tolerance(alpha, settings)
            # Misses that are all on one side may be few enough in all.
            touched = missed > limit if (missed > limit).any() else missed > 0
        found.append((own.finding(rows), touched))
    return found


def _gravity(finding: Finding) -> tuple[bool, float]:
    """Rank by the shortfall, for a large slice that overlaps the cause is surer but not worse."""
    short = (finding.target - finding.coverage) / (1 - finding.target)
    # An hour says more than the horizons that it stands for, unless one is clearly worse.
    return finding.breach, short * (0.75 if finding.by == HORIZON else 1)


class _Standing:
    """The first level's rolling coverage, and how much it says, for the model and each horizon."""

    def __init__(self, rows: Rows, tally: Tally, dependence: Dependence, settings: Monitor) -> None:
        live, alpha, windows = tally.live, tally.alpha, rows.windows
        self.target, self.tolerance = tally.coverage, tolerance(alpha, settings)
        count = live.rows[:, -windows.long :]
        self.dates = np.count_nonzero(count, axis=1)
        self.below, self.above, self.tied = (
            ratio(ratio(it[:, -windows.long :], count).sum(axis=1), self.dates)
            for it in (live.below, live.above, live.tied)
        )

        def errors(span: int, allowed: float) -> np.ndarray:
            weight = live.weight[:, -span:]
            missed = ratio((live.below + live.above)[:, -span:], live.rows[:, -span:])
            rate = ratio((weight * missed).sum(axis=1), weight.sum(axis=1))
            independent = weight.sum(axis=1) / dependence.effect[0, :, -1]
            return standard_errors(rate, allowed, independent, dependence.freedom[:, -1])

        bad = min(max(2 * alpha, alpha + 0.1), (1 + alpha) / 2)
        sure = np.minimum(errors(windows.long, bad), errors(windows.reference, bad)) < -EVIDENCE
        self.sure = sure & (
            np.count_nonzero(live.rows[:, -windows.reference :], axis=1) > FEWEST_DATES
        )
        self.suspect = (errors(windows.long, alpha) > SIGN) | (self.dates >= windows.short)
        # Outcomes on a bound count whichever way is nearer the target.
        self.off = (
            off_target(1 - self.below - self.above, self.tied, self.target) > self.tolerance + 1e-12
        )
        # Of k horizons, chance takes one about sqrt(2 log k) standard errors from target.
        chance = np.sqrt(2 * np.log(len(rows.cuts[1].values)))
        self.off &= self.off[0] | (np.abs(errors(windows.long, alpha)) > chance)

    def verdict(self, place: int, found: Sequence[Finding], fading: bool) -> Verdict:
        dates, below, above = (
            int(self.dates[place]),
            float(self.below[place]),
            float(self.above[place]),
        )
        if not dates:
            return Verdict(reason="No outcome of a live band has matured lately.")
        coverage, sure = 1 - below - above, self.sure[place]
        reason = [sentences.recent(dates, self.target, below, above)]
        own = (ALL, HORIZON) if place else (ALL,)
        named = [it for it in found if it.by not in own or it.target != self.target]
        worst = max(named, key=_gravity, default=None)
        state: State = "ok" if sure else "no evidence"
        if found and found[0].breach:
            state = "breach"
        elif found or fading or (self.off[place] and (sure or self.suspect[place])):
            state = "watch"
        elif not sure:
            reason.append("That is too little evidence to judge them.")
        if worst:
            reason.append(sentences.worst_slice(worst))
        elif fading and not found:
            reason.append("A recent breach is fading.")
        return Verdict(state, " ".join(reason), coverage, below, above, dates, worst)
