"""The report of a backtest: the first method in full, and the others beside it."""

from pathlib import Path
from typing import Any

import numpy as np

from trueband.comparison import Comparison
from trueband.conformal.history import History
from trueband.conformal.regimes import Regimes
from trueband.evaluation.metrics import Scored
from trueband.evaluation.splits import Plan, plan_splits
from trueband.replay.backtest import Backtest
from trueband.report import verdict
from trueband.report.page import write_page
from trueband.report.section import DRAWN_STREAMS, LISTED_EVENTS, LISTED_STREAMS, pictured
from trueband.report.track import Track, in_order
from trueband.settings.moment import now
from trueband.warehouse.known import Stream

Document = dict[str, Any]


def write_report(comparison: Comparison, out: Path) -> Path:
    """The streams whose first level is furthest from its target are drawn."""
    method, policy = next(iter(comparison.policies.items()))
    cards: dict[Stream, list[Document]] = {}
    for card in comparison.scorecards:
        if card["methods"]:
            cards.setdefault(Stream(card["model"], card["horizon"]), []).append(card)
    target = policy.recipe.coverage[0]
    order = sorted(cards, key=lambda it: -abs(cards[it][0]["methods"][method]["coverage"] - target))
    return write_page(
        out,
        "backtest.html",
        written=now(),
        method=method,
        verdict=verdict.of_backtest(comparison.scorecards, policy.monitor.tolerance),
        monitor=policy.monitor,
        cards=[card for stream in order[:LISTED_STREAMS] for card in cards[stream]],
        stream_count=len(order),
        sections=[_section(comparison, stream, cards[stream]) for stream in order[:DRAWN_STREAMS]],
    )


def _section(comparison: Comparison, stream: Stream, cards: list[Document]) -> Document:
    method, policy = next(iter(comparison.policies.items()))
    history, results = comparison.inputs.streams[stream][0], comparison.results[stream]
    events, classes = results[method].events, bool(history.classes)
    track = _track(history, list(results.values()), policy.recipe.coverage[0])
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
    return {
        "name": str(stream),
        "method": method,
        "target": card["coverage"],
        "classes": classes,
        "cards": cards,
        "blocks": [block],
        "warm_up": False,
        "track": pictured(str(stream), track, events, policy.monitor, classes),
        "events": events[::-1][:LISTED_EVENTS],
        "event_count": len(events),
        "splits": plan.summary() if isinstance(plan, Plan) else None,
        "refit": None,
    }


def _track(history: History, results: list[Backtest], coverage: float) -> Track:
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
        coverage=coverage,
        delay=history.delay(rows),
    )
    return Track(
        calibrated=scored,
        raw_lower=history.lower[rows],
        raw_upper=history.upper[rows],
        time=history.time[rows],
        dates=history.dates,
        symbols=history.symbols,
        regime=regimes.of_rows(rows, regimes.edges(rows)),
        regimes=regimes.names,
    )
