"""What `trueband backtest` prints: a card for a model with one horizon, else one table."""

from collections.abc import Sequence

import pandas as pd

from trueband.artifact.codec import Json
from trueband.comparison import Comparison
from trueband.evaluation import risk
from trueband.evaluation.readiness import Matured
from trueband.report import horizons
from trueband.report.horizons import Horizon
from trueband.report.page import level
from trueband.report.rivals import difference, rival_lines
from trueband.report.slices import slice_lines
from trueband.steps.describe import HEADER, figures_row
from trueband.validation.finding import counted
from trueband.warehouse.known import Stream

MOST_TESTED = 3  # horizons
_PROVISIONAL = "Provisional: the history is still short, so these figures are thin evidence."


def by_model(comparison: Comparison) -> dict[tuple[str, float], list[Horizon]]:
    """Gather the scorecards by model and coverage, with the horizons in order."""
    policy = comparison.policy
    found: dict[tuple[str, float], list[Horizon]] = {}
    thin = {
        stream: Matured.on(history, history.issued[-1], policy).provisional
        for stream, (history, _) in comparison.inputs.streams.items()
    }
    for card in comparison.scorecards:
        provisional = bool(card["methods"]) and thin[Stream(card["model"], card["horizon"])]
        own = Horizon(card["horizon"], card["methods"], card["quantiles"], provisional)
        found.setdefault((card["model"], card["coverage"]), []).append(own)
    return {key: horizons.in_order(own) for key, own in found.items()}


def described(comparison: Comparison) -> list[str]:
    """Put a backtest's figures into lines."""
    lines = []
    for (model, coverage), own in by_model(comparison).items():
        cards = [
            it
            for it in comparison.scorecards
            if (it["model"], it["coverage"]) == (model, coverage) and it["methods"]
        ]
        subject = f"Stream {model}/{own[0].name}" if len(own) == 1 else f"Model {model}"
        title = f"{subject} at {level(coverage)}"
        if not cards:
            lines += [f"{title}: the history is too short for any band to be scored.", ""]
        elif len(own) == 1:
            lines += [*_card(title, cards[0], own[0]), ""]
        else:
            lines += [*_over_horizons(title, cards, own), ""]
    for model, watched in comparison.watched.items():
        lines += [*slice_lines(model, watched, comparison.by), ""]
    if len(comparison.watched) > 1:
        lines += [
            "Each model above is on its own rows. They compare only on the rows they share.",
            "",
        ]
    for card in comparison.rivals:
        lines += [*rival_lines(card), ""]
    return [*lines, lag_line(comparison.lag)]


def lag_line(lag: int) -> str:
    """Say which version a backtest took each forecast to be served by."""
    if lag:
        return f"Lag {lag}: each forecast got the version of {counted(lag, 'date')} before its own."
    return "Lag 0: each forecast got its own date's version. For the one before, use --lag 1."


def tail_lines(tests: pd.DataFrame) -> list[str]:
    """Describe `risk.tail_tests`, with the horizons pooled where they would not fit a screen."""
    many = tests["horizon"].nunique() > MOST_TESTED
    return risk.summary(tests.drop(columns="horizon") if many else tests)


def _span(cards: Sequence[Json]) -> str:
    return f"{min(it['first'] for it in cards)[:10]} to {max(it['last'] for it in cards)[:10]}"


def _card(title: str, card: Json, own: Horizon) -> list[str]:
    methods = card["methods"]
    name, first = next(iter(methods.items()))
    lines = [
        f"{title}: {first['rows']:,} forecasts on {first['dates']:,} dates, {_span([card])}",
        *([f"  {_PROVISIONAL}"] if own.provisional else []),
        HEADER,
        *(figures_row(*pair) for pair in methods.items()),
        "",
        *_quantile_rows([own]),
        f"{'quarter error':>34}{'worst quarter':>15}{'refits a year':>15}{'alerts':>8}",
        *(_steadiness_row(*pair) for pair in methods.items()),
        "",
    ]
    for other, figures in methods.items():
        if against := figures["against_first"]:
            lines.append(f"  Interval score of {other} against {name}: {difference(against)}")
        if "set_size" in figures:
            lines.append(f"  Mean set size of {other}: {figures['set_size']:.2f}")
    if against := own.quantiles and own.quantiles["against_raw"].get(name):
        lines.append(f"  Pinball loss of {name} against raw, symbols alike: {difference(against)}")
    worst = ", ".join(f"{symbol} {share:.1%}" for symbol, share in first["worst_symbols"].items())
    return [
        *lines,
        f"  Symbols furthest from target under {name}: {worst}",
        *_tests(first["tests"]),
    ]


def _quantile_rows(own: Sequence[Horizon]) -> list[str]:
    """Each method's pinball loss, and how far its hit rates are from their levels."""
    losses, tables = horizons.pinball(own), horizons.by_level(own)
    if not losses:
        return []
    levels = next(it.quantiles for it in own if it.quantiles)["pinball_levels"]
    lines = [f"{'pinball loss':>34}{'hit rate error':>16}"]
    for name, loss in losses.items():
        hits = tables[name]["hit_rate"].loc[levels]
        error = f"{100 * (hits - hits.index).abs().mean():.2f} points"
        lines.append(f"  {name:<17}{loss:>15.4g}{error:>16}")
    whose = "the raw forecast's " if "raw" in losses else ""
    span = f"{levels[0]:g} to {levels[-1]:g}"
    return [*lines, f"  These are means over {whose}{len(levels)} quantile levels, {span}.", ""]


def _over_horizons(title: str, cards: Sequence[Json], own: Sequence[Horizon]) -> list[str]:
    method = next(iter(cards[0]["methods"]))
    table = horizons.table(own, method)
    rows = [_horizon_cells(line) for line in table]
    filled = [name for name in rows[-1] if any(row[name] for row in rows)]
    widths = {name: max(len(name), *(len(row[name]) for row in rows)) + 2 for name in filled}
    totals = {name: horizons.pooled(own, name) for name in cards[0]["methods"]}
    return [
        f"{title}: {table[-1]['calibrated']['rows']:,} forecasts at {len(own)} horizons, "
        f"{_span(cards)}",
        HEADER.replace(" (95% interval)", "").replace("coverage", f"{'coverage':>23}"),
        *(figures_row(name, figures) for name, figures in totals.items() if figures),
        "",
        *_quantile_rows(own),
        f"  By horizon, under {method}. --json has every figure of each.",
        *(
            "".join(f"{row[name]:>{widths[name]}}" for name in filled).rstrip()
            for row in (dict(zip(filled, filled, strict=True)), *rows)
        ),
    ]


def _horizon_cells(line: Json) -> dict[str, str]:
    own, raw = line["calibrated"] or {}, line["raw"] or {}
    figures = {
        "coverage": (own.get("coverage"), ".1%"),
        "lowest": (own.get("lowest") if line["horizons"] > 1 else None, ".1%"),
        "raw": (raw.get("coverage"), ".1%"),
        "width": (own.get("width"), ".4g"),
        "pinball": (line["pinball"], ".4g"),
        "raw pinball": (line["raw_pinball"], ".4g"),
        "change": (line["against_raw"], "+.1%"),
    }
    cells = {name: "" if it is None else format(it, form) for name, (it, form) in figures.items()}
    return {"horizon": line["label"], **cells, "": horizons.remark(line)}


def _steadiness_row(name: str, figures: Json) -> str:
    error, worst = figures["quarter_error"], figures["worst_quarter"]
    cells = ("-", "-") if error is None else (f"{100 * error:.2f} points", f"{worst:.1%}")
    row = f"  {name:<17}{cells[0]:>15}{cells[1]:>15}"
    if "refits" in figures:
        row += f"{figures['refits_a_year']:>15.1f}{len(figures['alerts']):>8}"
    return row


def _tests(tests: Json) -> list[str]:
    if not tests["symbols"]:
        return ["  No symbol has enough non-overlapping outcomes for Kupiec or Christoffersen."]
    lines = [
        f"  Of {tests['symbols']} symbols' non-overlapping outcomes, at 5%, Kupiec rejects "
        f"{tests['kupiec_rejected']} and Christoffersen {tests['christoffersen_rejected']}."
    ]
    if any(tests["basel"].values()):
        zones = ", ".join(f"{count} {zone}" for zone, count in tests["basel"].items())
        lines.append(f"  Basel traffic light of the lower tail, on each one's last 250: {zones}.")
    return lines
