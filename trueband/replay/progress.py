"""Where a replay has brought one horizon: what to publish, what to store and what to tell."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from trueband.artifact.hashing import file_hash
from trueband.artifact.record import Fit, Refit
from trueband.conformal.arrays import Times
from trueband.conformal.base import name_of
from trueband.conformal.expected_range import expected_range
from trueband.conformal.raw import raw_band, raw_quantiles
from trueband.evaluation.readiness import Matured
from trueband.replay.live import LiveStream
from trueband.replay.stale_symbols import stale_symbols
from trueband.replay.triggers import Event, periods
from trueband.settings.policy import Monitor, Policy

DAY, SATURDAY_NOON = timedelta(days=1), np.datetime64("2000-01-01T12", "us")
STEPS = 36  # without news, at a `step` under a day
CLOSURES = 3  # times the longest gap so far, so that a holiday may lengthen a night or a weekend
FRIDAY = timedelta(days=5, hours=12)  # after that noon, in UTC: from then on a weekend may begin


@dataclass(frozen=True, eq=False, kw_only=True)
class Progress:
    """One horizon on its last date. `events` and `scores` are those since the saved state.

    Attributes:
        as_of: That date.
        drift: Whether either sign of drift shows on it, cooldown aside.
        method: The name of the method that made `fit`.
        stale_after: When `fit` should have been replaced.
        fingerprint: A hash of the data in the rolling window.
        scores: A row for each matured forecast and level, with the policy's band:
            `symbol`, `time`, `scored_at`, `live` (false in the warm-up), `regime`, `prediction`,
            `lower`, `upper`, `outcome`, `coverage`, `band_lower` and `band_upper`.
        last_outcome: The last date on which an outcome became known. Before any, `as_of`.
        patience: How long without an outcome is too long.
        errors: The file of the model's past errors, which `fit` names by its hash.
    """

    as_of: datetime
    events: tuple[Event, ...]
    drift: bool
    method: str
    fit: Fit
    refit: Refit
    stale_after: datetime
    fingerprint: str
    scores: pd.DataFrame
    last_outcome: datetime
    patience: timedelta
    errors: bytes | None

    @classmethod
    def of(cls, live: LiveStream, policy: Policy, fit: Fit, errors: bytes | None) -> "Progress":
        """Describe a live horizon, given the calibrator's record of it."""
        stream, history, recipe = live.stream, live.history, policy.recipe
        outcome_times = history.dates[history.outcome_dates_by(live.date)]
        news = outcome_times
        if len(news) < 2:  # a long horizon's forecasts show how often its outcomes will come
            news = np.unique(history.time[history.time <= history.dates[live.date]])
        wait = patience(news, policy)
        holds_until = as_of = history.dates[live.date]
        if not stream.method.moves_daily(stream.design):
            period = int(periods(history.dates, policy.monitor)[live.date])
            holds_until = np.datetime64((period + 1) * policy.monitor.every_months, "M")
        stands_in = type(stream.method) is not type(recipe.build())
        rows = history.matured(live.date, policy.window)
        refitted = history.date_at(np.datetime64(live.refit.as_of))
        newest = history.issued_on(history.issued[history.starts[live.date + 1] - 1])
        raw = [level for level, it in history.quantiles.items() if not np.isnan(it[newest]).all()]
        fit = replace(
            servable(live, fit),
            raw_levels=tuple(raw),
            errors=file_hash(errors) if errors and stream.gives_quantiles else None,
            stale_symbols=stale_symbols(
                history, live.date, policy.window, _in_days(news, policy.monitor), fit.symbols
            ),
            provisional=fit.provisional or Matured.on(history, refitted, policy).provisional,
            expected_range=expected_range(history, rows) if len(rows) else None,
        )
        return cls(
            as_of=as_of.item(),
            events=tuple(live.events),
            drift=live.drift() is not None,
            method=name_of(type(stream.method)) if stands_in else recipe.method,
            fit=fit,
            refit=live.refit,
            stale_after=holds_until.astype("datetime64[us]").item() + wait,
            fingerprint=history.fingerprint(live.date, policy.window),
            scores=_scores(live),
            last_outcome=(outcome_times[-1] if len(outcome_times) else as_of).item(),
            patience=wait,
            errors=errors,
        )


def servable(live: LiveStream, fit: Fit) -> Fit:
    """Add to the calibrator's record of a horizon the rest of what decides its bands."""
    return replace(
        fit, bounds=live.stream.bounds.record(live.date), lead=live.history.lead(live.date)
    )


def patience(dates: Times, policy: Policy) -> timedelta:
    """Return how long without news is too long, given the dates on which there was some.

    With a `step` under a day, that is 36 steps, or as long as the feed may well be closed.
    """
    longest, dates = _in_days(dates, policy.monitor), dates[-policy.window :]
    if policy.step_length >= DAY or policy.monitor.stale_days is not None or len(dates) < 2:
        return longest
    wait: timedelta = max(STEPS * policy.step_length, CLOSURES * np.diff(dates).max().item())
    if dates[-1] - dates[0] < DAY:  # a night may be yet to come
        wait = max(wait, DAY)
    since_saturday = (dates - SATURDAY_NOON) % (7 * np.timedelta64(DAY))
    met_weekend = (since_saturday < np.timedelta64(DAY)).any() or since_saturday[-1] < dates[
        -1
    ] - dates[0]
    if not met_weekend and since_saturday[-1].item() >= FRIDAY:
        return longest
    return min(wait, longest)


def _in_days(dates: Times, monitor: Monitor) -> timedelta:
    """A week, or three of the usual gaps. A symbol gets that long, for it may keep other hours."""
    if monitor.stale_days is not None:
        return timedelta(seconds=round(monitor.stale_days * 86_400))
    gaps = np.sort(np.diff(dates[-monitor.window :].astype("datetime64[us]")))
    return max(timedelta(days=7), 3 * gaps[len(gaps) // 2].item()) if len(gaps) else timedelta(7)


def _scores(live: LiveStream) -> pd.DataFrame:
    stream, history = live.stream, live.history
    rows = stream.issued.matured(live.scored_from, live.date)
    own = history.adjustment[rows]  # scores are in the unit that each forecast came in
    raw, issued, none = (
        raw_quantiles(history, stream.coverage),
        stream.issued,
        np.full(len(rows), np.nan),
    )
    bands = [raw_band(raw, coverage) for coverage in stream.coverage]
    lower, upper = (
        np.concatenate([band[side][rows] * own if band else none for band in bands])
        for side in (0, 1)
    )
    regimes = np.array([None, *stream.regimes.names[1:]])[live.regimes(rows)]
    levels = len(stream.coverage)
    each, own = np.tile(rows, levels), np.tile(own, levels)
    return pd.DataFrame(
        {
            "symbol": pd.Categorical.from_codes(history.symbol[each], pd.Index(history.symbols)),
            "time": history.time[each],
            "scored_at": history.dates[history.arrivals.date[each]],
            "live": each >= live.first_live,
            "regime": np.tile(regimes, levels),
            "prediction": history.prediction[each] * own,
            "lower": lower,
            "upper": upper,
            "outcome": stream.outcome[each] * own,
            "coverage": np.repeat(stream.coverage, len(rows)),
            "band_lower": issued.lower[:, rows].ravel() * own,
            "band_upper": issued.upper[:, rows].ravel() * own,
        },
        copy=False,
    )
