"""The report of a backtest: the first method in full, and the others beside it."""

from pathlib import Path
from typing import Any

import numpy as np

from trueband.comparison import Comparison
from trueband.conformal.history import History
from trueband.conformal.raw import raw_band, raw_quantiles
from trueband.conformal.regimes import Regimes
from trueband.evaluation.metrics import Scored
from trueband.evaluation.splits import Plan, plan_splits
from trueband.replay.backtest import Backtest
from trueband.report import verdict
from trueband.report.fans import backtest_fan
from trueband.report.horizons import Horizon
from trueband.report.page import write_page
from trueband.report.section import (
    DRAWN_STREAMS,
    LISTED_EVENTS,
    LISTED_MODELS,
    LISTED_STREAMS,
    first_of_each_model,
    horizon_table,
    pictured,
    quantiles_pictured,
)
from trueband.report.slices import shown, with_worst_slices
from trueband.report.text import by_model, lag_line
from trueband.report.track import Track, in_order
from trueband.settings.moment import now
from trueband.warehouse.known import Stream

LISTED_SLICES = 30
Document = dict[str, Any]


def write_report(comparison: Comparison, out: Path) -> Path:
    """Of each model, the horizon whose first level is furthest from its target is drawn."""
    policy = comparison.policy
    methods = {stream.model: next(iter(own)) for stream, own in comparison.results.items()}
    target, models = policy.recipe.coverage[0], by_model(comparison)
    cards: dict[Stream, list[Document]] = {}
    for card in comparison.scorecards:
        if card["methods"]:
            cards.setdefault(Stream(card["model"], card["horizon"]), []).append(card)
    order = sorted(
        cards, key=lambda it: -abs(cards[it][0]["methods"][methods[it.model]]["coverage"] - target)
    )
    worst = first_of_each_model(order)
    lone = [it for it in worst if len(models[it.model, target]) == 1]
    thin = sum(it.provisional for stream in worst for it in models[stream.model, target])
    return write_page(
        out,
        "backtest.html",
        written=now(),
        method=" and ".join(dict.fromkeys(methods.values())),
        verdict=with_worst_slices(
            verdict.of_backtest(comparison.scorecards, policy.monitor.tolerance, thin),
            comparison.watched,
        ),
        slices={
            model: shown(comparison.watched[model].slices, comparison.by, LISTED_SLICES).to_dict(
                "records"
            )
            for model in [it.model for it in worst[:LISTED_MODELS]]
            if model in comparison.watched
        },
        rivals=comparison.rivals,
        lag=lag_line(comparison.lag),
        monitor=policy.monitor,
        cards=[card for stream in lone[:LISTED_STREAMS] for card in cards[stream]],
        tables=[
            horizon_table(
                stream.model, coverage, models[stream.model, coverage], methods[stream.model]
            )
            for stream in [it for it in worst if it not in lone][:LISTED_MODELS]
            for coverage in policy.recipe.coverage
        ],
        stream_count=len(order),
        sections=[
            _section(comparison, stream, cards[stream], models[stream.model, target])
            for stream in worst[:DRAWN_STREAMS]
        ],
    )


def _section(
    comparison: Comparison, stream: Stream, cards: list[Document], own: list[Horizon]
) -> Document:
    method, policy = next(iter(comparison.results[stream])), comparison.policy
    history, results = comparison.inputs.streams[stream][0], comparison.results[stream]
    events, classes = results[method].events, bool(history.classes)
    track = _track(history, list(results.values()), policy.recipe.coverage)
    model = comparison.inputs.models[stream.model].only([stream.horizon])
    plan = plan_splits(model, policy, history.time[-1])[stream.horizon]
    card = cards[0]
    figures = {"calibrated": card["methods"][method], "raw": card["methods"].get("raw")}
    block = {
        "label": "Backtest",
        "first": card["first"],
        "last": card["last"],
        "levels": [{"coverage": card["coverage"], **figures}],
        "regimes": in_order(track.by_regime()),
    }
    drawn = pictured(str(stream), track, events, policy.monitor, classes)
    streams = {it.name: Stream(stream.model, it.name) for it in own}
    fan = backtest_fan(
        {
            horizon: (comparison.inputs.streams[it][0], comparison.results[it][method])
            for horizon, it in streams.items()
        },
        drawn["symbol"],
    )
    return {
        "name": str(stream),
        "model": stream.model,
        "horizons": len(own),
        "quantiles": quantiles_pictured(stream.model, own, method, fan),
        "method": method,
        "target": card["coverage"],
        "classes": classes,
        "cards": cards,
        "blocks": [block],
        "warm_up": False,
        "track": drawn,
        "events": events[::-1][:LISTED_EVENTS],
        "event_count": len(events),
        "splits": plan.summary() if isinstance(plan, Plan) else None,
        "refit": None,
    }


def _track(history: History, results: list[Backtest], targets: tuple[float, ...]) -> Track:
    """The first method's first level, on the rows of its scorecard."""
    first, regimes = results[0], Regimes(history)
    banded = [np.isfinite(first.outcome), *(np.isfinite(it.lower[0]) for it in results)]
    rows = np.flatnonzero(np.logical_and.reduce(banded))
    scored = Scored(
        outcome=first.outcome[rows],
        lower=first.lower[0, rows],
        upper=first.upper[0, rows],
        symbol=history.symbol[rows],
        date=history.arrivals.date[rows],
        coverage=targets[0],
        delay=history.delay(rows),
    )
    raw = raw_band(raw_quantiles(history, targets), targets[0])
    lower, upper = raw or np.full((2, len(history.time)), np.nan)
    return Track(
        calibrated=scored,
        raw_lower=lower[rows],
        raw_upper=upper[rows],
        time=history.time[rows],
        dates=history.dates,
        symbols=history.symbols,
        regime=regimes.of_rows(rows, regimes.edges(rows)),
        regimes=regimes.names,
    )
