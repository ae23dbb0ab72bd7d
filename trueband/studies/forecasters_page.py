"""The forecaster study's files: its tables, its bands and one HTML page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import Markup

from trueband.inputs.write import write_table
from trueband.report import charts
from trueband.report.page import write_page
from trueband.studies.forecasters import AFTER_SWITCH, Study

PLOTTED = 150  # steps; more would hide the bands
_SHADES = ("none", "#e9e4da", "#dcebe4", "#f0dfe9")


def write_study(study: Study, folder: Path, name: str, skipped: Sequence[str] = ()) -> Path:
    """Write results.csv, regimes.csv, bands.parquet and report.html, and return the page."""
    write_table(study.results, folder / "results.csv")
    write_table(study.regimes, folder / "regimes.csv")
    write_table(study.bands, folder / "bands.parquet")
    results, symbol = study.results, study.bands["symbol"].min()
    shown = study.bands[study.bands["symbol"] == symbol]
    return write_page(
        folder / "report.html",
        "forecasters.html",
        name=name,
        study=study,
        skipped=skipped,
        results=results.to_dict("records"),
        most_accurate=results.iloc[results["rmse"].argmin()],
        best=results.iloc[results["interval_score"].argmin()],
        regimes={
            kind: _by_regime(rows) for kind, rows in study.regimes.groupby("kind", sort=False)
        },
        charts=[_chart(str(model), rows) for model, rows in shown.groupby("model", sort=False)],
        symbol=symbol if study.bands["symbol"].nunique() > 1 else None,
        after_switch=AFTER_SWITCH,
    )


def _by_regime(rows: pd.DataFrame) -> dict[str, Any]:
    sizes = rows.groupby("regime", sort=False)["rows"].first()
    coverage = rows.groupby(["model", "method"], sort=False)["coverage"].agg(list)
    return {
        "headings": [f"{regime} ({size:,} rows)" for regime, size in sizes.items()],
        "rows": list(coverage.items()),
    }


def _chart(model: str, rows: pd.DataFrame) -> Markup:
    plain, aware = (
        rows[rows["method"] == method].reset_index(drop=True).tail(PLOTTED)
        for method in ("aci", "regime-aci")
    )
    steps, regime = aware.index + 1, aware.get("true_regime", aware["regime"])
    missed = ~aware["outcome"].between(aware["band_lower"], aware["band_upper"])
    with charts.house_style():
        figure = charts.new_figure(3.0)
        axes = figure.subplots()
        for place, label in enumerate(sorted(set(regime))):
            axes.broken_barh(
                [(run.index[0] + 0.5, len(run)) for run in _runs(regime) if run.iloc[0] == label],
                (0, 1),
                transform=axes.get_xaxis_transform(),
                facecolor=_SHADES[place % len(_SHADES)],
                linewidth=0,
                label=f"regime {label}" if place else None,
            )
        bounds = aware["band_lower"], aware["band_upper"]
        axes.fill_between(
            steps, *bounds, color=charts.CALIBRATED, alpha=0.35, lw=0, label="regime-aci"
        )
        axes.plot(steps, plain["band_lower"], color=charts.RAW, lw=0.6, label="aci")
        axes.plot(steps, plain["band_upper"], color=charts.RAW, lw=0.6)
        axes.plot(steps, aware["outcome"], color=charts.INK, lw=0.6)
        axes.plot(
            steps[missed], aware["outcome"][missed], ".", color=charts.COLORS[3], label="miss"
        )
        axes.set(title=model, xlabel="Step of the test span")
        axes.margins(x=0)
        figure.legend(loc="outside lower center", ncols=4, columnspacing=1, handlelength=1.2)
        return charts.inline(figure, f"Bands around the forecasts of {model}")


def _runs(regime: pd.Series) -> list[pd.Series]:
    return [run for _, run in regime.groupby((regime != regime.shift()).cumsum())]
