"""The part of a backtest that is about a project's declared totals and paths."""

import numpy as np
import pandas as pd

from trueband.api import Inputs
from trueband.artifact.codec import Json
from trueband.replay.declared import backtest_declared
from trueband.settings.moment import moment
from trueband.settings.policy import Policy
from trueband.settings.project import Settings
from trueband.watch.judge import judge


def declared_figures(
    settings: Settings, inputs: Inputs, policy: Policy, start: str | None, lag: int
) -> tuple[list[str], list[Json]]:
    """Backtest each total and path. Returns lines for a person, and each one's figures."""
    declared, first = settings.declared(inputs.models), moment(start, "--start")
    if declared and lag:
        return ["Totals and paths are left out, for they are backtested without --lag.", ""], []
    cards = []
    for model in dict.fromkeys(it.model for it in declared):
        own = [it for it in declared if it.model == model]
        begin = None if first is None else np.datetime64(first)
        scores = backtest_declared(inputs.models[model], policy, own, begin)
        cards += [_card(it.name, scores[scores["model"] == it.name], policy) for it in own]
    return [*map(_line, cards), *[""] * bool(cards)], cards


def _card(name: str, scores: pd.DataFrame, policy: Policy) -> Json:
    if scores.empty:
        return {"name": name, "dates": 0}
    target, horizon = float(scores["coverage"].iloc[0]), scores["horizon"].iloc[0]
    outcome, lower, upper = (scores[it] for it in ("outcome", "band_lower", "band_upper"))
    is_path = name.startswith("path:")
    alerts = judge(scores, policy.monitor, target, [horizon] * is_path).alerts
    beyond = np.maximum(lower - outcome, outcome - upper)
    card = {
        "name": name,
        "target": target,
        "dates": scores["time"].nunique(),
        "rows": len(scores),
        "coverage": float((beyond <= 0).mean()),
        "below": float((outcome < lower).mean()),
        "above": float((outcome > upper).mean()),
        "alerts": [{"as_of": it.as_of.isoformat(), "detail": it.detail} for it in alerts],
    }
    width, penalty = float((upper - lower).mean()), 2 * np.maximum(beyond, 0).mean() / (1 - target)
    return card if is_path else card | {"width": width, "interval_score": width + float(penalty)}


def _line(card: Json) -> str:
    if not card["dates"]:
        return f"{card['name']}: no date had all of its forecasts, bands and outcomes."
    sizes = (
        "width" in card
        and f" Width {card['width']:.4g}, interval score {card['interval_score']:.4g}."
    )
    return (
        f"{card['name']} at {100 * card['target']:.4g}%: held {card['coverage']:.1%} on "
        f"{card['dates']:,} dates ({card['below']:.1%} below, {card['above']:.1%} above)."
        f"{sizes or ''} Alerts: {len(card['alerts'])}."
    )
