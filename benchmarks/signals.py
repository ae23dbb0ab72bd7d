"""The signal study on prices whose truth is known, and its wall time on real ones.

python -m benchmarks.signals [PRICES] [--start DATE] [--seeds 10] [--dates 1000]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from trueband.studies.signal_evidence import NO_EVIDENCE
from trueband.studies.signal_markets import market
from trueband.studies.signals import Options, Study, run_study

PULL = 0.04


def seconds(prices_path: str | Path, start: str = "2010-01-01") -> dict[str, float]:
    """The whole command under each choice of protocol, start-up and report included."""
    times = {}
    for protocol in ("walk-forward", "both"):
        with tempfile.TemporaryDirectory() as out:
            line = ["study", "signals", "--prices", str(prices_path), "--start", start]
            line += ["--protocol", protocol, "--out", out]
            started = time.perf_counter()
            subprocess.check_output([sys.executable, "-m", "trueband", *line])
            times[protocol] = time.perf_counter() - started
    return times


def random_walks(seeds: int = 10, dates: int = 1000) -> dict[str, Any]:
    """At most one seed in ten should show a significant lift."""
    found = [
        _findings(run_study(market(dates=dates, seed=seed), options=Options(protocol="both")))
        for seed in range(seeds)
    ]
    return {
        "seeds": seeds,
        "seeds_with_a_significant_lift": sum(bool(it["significant"]) for it in found),
        "seeds_with_advice": sum(bool(it["advice"]) for it in found),
        "findings": found,
    }


def planted(dates: int = 2500) -> dict[str, Any]:
    """Five-day returns revert in calm regimes only, so a filter that seeks calm should help."""
    return _findings(run_study(market(dates=dates, pull=PULL)))


def _findings(study: Study) -> dict[str, Any]:
    rows = study.results[study.results["significant"]]
    return {
        "significant": [
            f"{row.protocol} {row.signal} {row.method}: {row.raw_sharpe:.2f} to {row.sharpe:.2f}"
            for row in rows.itertuples()
        ],
        "advice": {name: it for name, it in study.advice.items() if it != NO_EVIDENCE},
        "smallest_p": study.results[["lift_p", "sharpe_p"]].max(axis=1).min(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prices", nargs="?")
    parser.add_argument("--start", default="2010-01-01")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--dates", type=int, default=1000, help="of each random walk")
    arguments = parser.parse_args()
    figures = {
        "seconds": seconds(arguments.prices, arguments.start) if arguments.prices else None,
        "planted": planted(),
        "random_walks": random_walks(arguments.seeds, arguments.dates),
    }
    print(json.dumps(figures, indent=2))
