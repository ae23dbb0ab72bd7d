"""The signal study's files: results.csv, the daily profits and one HTML page."""

from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from trueband.inputs.write import write_table
from trueband.report import charts
from trueband.report.page import write_page
from trueband.studies.signal_evidence import LEVEL, NO_EVIDENCE
from trueband.studies.signal_protocols import WALK_FORWARD
from trueband.studies.signal_trial import CHOSEN, RAW
from trueband.studies.signals import Study

POINTS = 300  # on a curve
VOLATILITY = 0.1  # a year, that every curve is scaled to


def write_study(study: Study, folder: Path, name: str) -> Path:
    """Write results.csv, profits.parquet and report.html, and return the page."""
    write_table(study.results, folder / "results.csv")
    daily = {protocol: table.unstack() for protocol, table in study.profits.items()}
    profits = pd.concat(daily, names=["protocol", "signal", "method", "time"])
    write_table(pd.DataFrame({"profit": profits}), folder / "profits.parquet")
    return write_page(
        folder / "report.html",
        "signals.html",
        name=name,
        study=study,
        level=LEVEL,
        volatility=VOLATILITY,
        sections=[_section(study, protocol) for protocol in study.profits],
    )


def headline(study: Study, protocol: str) -> str:
    rows = study.results[study.results["protocol"] == protocol]
    lifted, paying = (rows["signal"][rows[test]] for test in ("significant", "raw_significant"))
    pairs = f"of {len(rows)} pairs of signal and method"
    text = f"None {pairs} has a significant lift"
    if len(lifted):
        text = f"A significant lift in {len(lifted)} {pairs}, for {', '.join(lifted.unique())}"
    if len(paying):
        text += f". Significant without a filter: {', '.join(paying.unique())}"
    return text


def summary(study: Study) -> pd.DataFrame:
    """For each protocol and signal, the method that did best in hindsight."""
    best = _best(study.results).rename(columns={"method": "best_in_hindsight"})
    advice = best["signal"].map(study.advice).where(best["protocol"] == WALK_FORWARD).fillna("")
    shown = ["protocol", "signal", "raw_sharpe", "best_in_hindsight", "sharpe", "significant"]
    return best[shown].assign(advice=advice)


def _best(results: pd.DataFrame) -> pd.DataFrame:
    fixed = results[results["method"] != CHOSEN]
    return fixed.loc[fixed.groupby(["protocol", "signal"], sort=False)["sharpe"].idxmax()]


def _section(study: Study, protocol: str) -> dict[str, Any]:
    results, profits = study.results[study.results["protocol"] == protocol], study.profits[protocol]
    signals = []
    for best in _best(results).to_dict("records"):
        name = best["signal"]
        rows = results[results["signal"] == name].to_dict("records")
        signals.append(
            {
                "name": name,
                "rows": rows,
                "best": best,
                "advice": study.advice.get(name, NO_EVIDENCE),
                "chart": _curves(profits[name], best, study.dates_a_year),
            }
        )
    return {
        "protocol": protocol,
        "headline": headline(study, protocol),
        "found": results["significant"].any(),
        "dates": profits.index,
        "methods": list(results["method"].unique()),
        "largest": max(results["lift"].abs().max(), 1),
        "signals": signals,
    }


def _curves(profits: pd.DataFrame, best: dict[Any, Any], dates_a_year: float) -> Markup:
    size = (profits.std() * dates_a_year**0.5).replace(0, 1)
    curves = (profits * VOLATILITY / size).cumsum()
    curves = curves.iloc[:: -max(len(curves) // POINTS, 1)]
    lines = {
        RAW: ("no filter", charts.RAW),
        best["method"]: (f"{best['method']}, in hindsight", charts.COLORS[4]),
        CHOSEN: (CHOSEN, charts.CALIBRATED),
    }
    with charts.house_style():
        figure = charts.new_figure(2.5)
        # Fixed margins: solving a layout would take longer than the drawing.
        figure.set_layout_engine("none")
        axes = figure.add_axes((0.13, 0.22, 0.85, 0.67))
        for method in [method for method in lines if method in curves]:
            label, color = lines[method]
            axes.plot(curves.index, curves[method], label=label, color=color, lw=1.1)
        axes.set_title(best["signal"], y=1)
        axes.yaxis.set_major_formatter("{x:z.0%}")
        axes.margins(x=0)
        figure.legend(loc="lower center", ncols=3, columnspacing=1, handlelength=1.2, borderpad=0)
        return charts.inline(figure, f"Cumulative profit of {best['signal']}, {best['protocol']}")
