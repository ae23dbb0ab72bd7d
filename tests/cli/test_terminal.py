"""What a person at a terminal sees: progress, and a summary of one screen."""

import io
import logging
import sys

import pytest

import trueband
from tests.panels import simulate
from trueband.cli.progress import progress
from trueband.steps.describe import describe


def summary(models, horizons):
    figures = {"coverage": 0.79, "width": 2.0}
    streams = [
        {
            "model": f"m{model}",
            "horizon": horizon,
            "method": "adaptive",
            "state": "breach" if (model, horizon) == (models - 1, "100") else "ok",
            "reason": f"Reason {horizon}.",
            "waiting": None,
            "refused": None,
            "provisional": False,
            "refits": [{"as_of": "2024-04-01T00:00:00", "detail": "A new quarter."}],
            "splits": {"by": "time", "holdout_start": "2024-01-01", "holdout_end": "2024-03-31"},
            "evidence": {
                "dates": 90,
                "levels": [{"coverage": 0.8, "calibrated": figures, "raw": figures}],
            },
        }
        for model in range(models)
        for horizon in sorted(map(str, range(1, horizons + 1)))
    ]
    warnings = [f"Held-out coverage is {it / 3:.1f}%." for it in range(horizons)]
    alerts = [f"m0/{it}, 2024-04-01, held-out: {text}" for it, text in enumerate(warnings)]
    warnings += [f"{it} rows are late (first: line {it}, S{it})." for it in range(horizons)]
    lists = {"streams": streams, "warnings": warnings, "alerts": alerts, "declared": []}
    return lists | {"as_of": "2024-04-01T00:00:00", "published": True, "version": 2}


@pytest.mark.parametrize("models", [1, 40])
def test_a_summary_of_168_horizons_fits_one_screen_and_names_the_worst(models):
    lines = describe(summary(models, 168)).splitlines()
    assert len(lines) <= 24
    assert lines[2].startswith(f"Model m{models - 1}, adaptive, 168 horizons: ok at 167, breach")
    assert "Horizon 100: Reason 100." in lines[2] + lines[3]
    assert [it.split()[0] for it in lines if "(167 more like this.)" in it] == [
        "Warning:",
        "Alert:",
    ]


def test_a_terminal_is_shown_the_step_and_the_date(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    log = simulate(80, 4).log
    with progress("Reading"):
        logging.getLogger("trueband.progress").debug("Replaying %s", "[bold]")
        trueband.backtest(log, method="split")
    assert "Replaying [bold]" in terminal.getvalue()
    assert str(log["time"].max())[:10] in terminal.getvalue()
