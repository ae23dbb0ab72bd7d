"""Backtests a project's declared totals and paths, on what each date's version would hold."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from trueband.artifact.grid import finish, interpolate, tails
from trueband.artifact.ops import SCALARS
from trueband.conformal.history import ModelHistory
from trueband.joint.cases import Cases, find_cases, horizons_of, path_as_band
from trueband.joint.errors import PastErrors
from trueband.joint.outcomes import SUM_LEVELS, Marginal, band_coverage, weighted_sum
from trueband.joint.scenarios import Copula
from trueband.replay.backtest import begin_backtest
from trueband.replay.engine import Replay
from trueband.settings.joint import Declared, Path
from trueband.settings.policy import Policy


def backtest_declared(
    history: ModelHistory, policy: Policy, declared: Sequence[Declared], start: np.datetime64 | None
) -> pd.DataFrame:
    """Replay one model, and score its totals and paths, with the columns of the record."""
    for it in declared:
        horizons_of(it, history.streams)
    replay, files = begin_backtest(history, policy, start, True), {}
    dates = [it.dates[np.unique(it.issued)] for it in history.streams.values()]
    for date in np.unique(np.concatenate(dates)):
        replay.advance(date)
        if data := replay.past_errors():
            files[date] = data
    columns = {it: _outcomes(replay, it) for it in history.horizons}
    scores = []
    for own in declared:
        cases = find_cases(own, history.streams, columns)
        coverage = own.section.coverage or policy.recipe.coverage[0]
        newest = np.array(list(files), "datetime64[us]").searchsorted(cases.table["time"], "right")
        held = list(files.values())
        bands = _bands(replay, own, cases, [held[it - 1] for it in newest], coverage)
        lower, upper = np.reshape(list(bands), (-1, 2)).T
        table = cases.table.drop(columns=["start", "stop"]).assign(
            model=own.name, horizon=cases.horizon
        )
        scores.append(
            table.assign(coverage=coverage, live=True, band_lower=lower, band_upper=upper)
        )
    return pd.concat(scores, ignore_index=True)


def _outcomes(replay: Replay, horizon: str) -> dict[str, np.ndarray]:
    stream, live = replay.calibrator.streams[horizon], replay.live.get(horizon)
    history, served = stream.history, ~np.isnan(stream.issued.lower[0])
    served[: live.first_live if live else None] = False
    return {
        "outcome": history.outcome * history.adjustment,
        "scored_at": np.append(history.dates, np.datetime64("NaT"))[history.arrivals.date],
        "served": served,
    }


def _bands(
    replay: Replay, declared: Declared, cases: Cases, files: Sequence[bytes], coverage: float
) -> Iterator[tuple[float, float]]:
    """Band each case, given the file of past errors that it would have been served with."""
    weights, outcomes = (cases.members[it].to_numpy() for it in ("weight", "outcome"))
    runs = np.flatnonzero(
        [place == 0 or it is not files[place - 1] for place, it in enumerate(files)]
    )
    for places in np.split(np.arange(len(files)), runs)[1:]:
        copula, table = Copula(PastErrors.from_bytes(files[places[0]])), cases.table.iloc[places]
        first, levels = table["start"].iloc[0], dict[str, float]()
        marginals = _marginals(replay, cases.members.iloc[first : table["stop"].iloc[-1]])
        for symbol, start, stop in table[["symbol", "start", "stop"]].itertuples(index=False):
            parts = marginals[start - first : stop - first]
            if isinstance(declared.section, Path):
                if symbol not in levels:
                    levels[symbol], _ = band_coverage(copula, [it.series for it in parts], coverage)
                lower, upper = np.transpose([_band(it, levels[symbol]) for it in parts])
                yield path_as_band(lower, upper, outcomes[start:stop])
            else:
                values, limits, _ = weighted_sum(copula, parts, weights[start:stop].tolist())
                yield _band(Marginal((symbol, cases.horizon), SUM_LEVELS, values, limits), coverage)


def _band(part: Marginal, coverage: float) -> tuple[float, float]:
    lower, upper = (interpolate(part.values, it, part.levels) for it in tails(coverage))
    return finish(SCALARS, lower, *part.limits), finish(SCALARS, upper, *part.limits)


def _marginals(replay: Replay, members: pd.DataFrame) -> list[Marginal]:
    """Return the distribution that each of these forecasts was issued, in its own unit."""
    found = {}
    for horizon, own in members.groupby("horizon"):
        stream, rows = replay.calibrator.streams[str(horizon)], own["row"].to_numpy()
        history, bounds = stream.history, stream.bounds
        for places, levels, grid in replay.calibrator.grids(str(horizon), rows):
            taken = rows[places]
            limits = (
                it[history.issued[taken]].tolist()
                for it in (bounds.floor, bounds.cap, bounds.integer)
            )
            for place, symbol, values, limit in zip(
                own.index[places],
                history.symbol[taken].tolist(),
                (grid * history.adjustment[taken]).T.tolist(),
                zip(*limits, strict=True),
                strict=True,
            ):
                found[place] = Marginal(
                    (history.symbols[symbol], str(horizon)), levels, values, limit
                )
    return [found[place] for place in members.index]
