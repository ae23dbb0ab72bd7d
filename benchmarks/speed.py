"""Every speed figure beside its peer: `make bench DATA="LARGE SMALL QUANTILES HORIZONS"`.

LARGE and SMALL are files of daily prices, with date, symbol and adj_close. QUANTILES and HORIZONS
are logs, as `benchmarks.logs` describes: one with many raw quantiles, one with many horizons.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import cohort, commands, methods, replays, serving
from benchmarks.commands import ROUNDS, Cost, Feed
from benchmarks.interfaces import interfaces

Row = tuple[str, str, str, str]
BEFORE_DAILY = -ROUNDS - 1


def backtests(given: argparse.Namespace, folder: Path) -> Iterator[Row]:
    yield from replays.against_conforme(given.large, given.small)
    yield from replays.against_multiqt(given.quantiles)


def calls(given: argparse.Namespace, folder: Path) -> Iterator[Row]:
    yield _timed("Split on arrays, against crepes", methods.split_on_arrays())
    yield _timed("500 groups, against crepes", methods.groups_on_arrays())
    for reads_row, work in enumerate(["the symbol, against crepes", "the row, against MAPIE"]):
        band = serving.compare_band(bool(reads_row))
        ours, peer = (f"{band[it]:.3g} µs" for it in ("trueband_us", "peer_us"))
        yield f"One band() that reads {work}", ours, peer, f"{band['speedup']:.1f}x its speed"


def search(given: argparse.Namespace, folder: Path) -> Iterator[Row]:
    found = cohort.compare(given.small)
    found["peer_seconds"] = found["brute_force_seconds"]
    yield _timed(f"Cohort search, {found['recall']:.1%} found, against brute force", found)


def flows(given: argparse.Namespace, folder: Path) -> Iterator[Row]:
    empty = commands.empty_flow(folder)
    for name in ("small", "large"):
        feed = Feed(getattr(given, name), folder / name)
        first, daily = feed.first_run("new", BEFORE_DAILY), feed.daily("new")
        yield _costs(f"First run, {name}, against an empty flow", first, empty)
        yield _costs(f"Daily monitor, {name}, against the same", daily, empty)
    for work, costs in commands.many_horizons(given.horizons, folder).items():
        yield _costs(f"{work}, all horizons, against the first alone", *costs)
    yield _costs("Monitor on 300,000 steps, against 30,000", *commands.short_steps(folder))
    project = folder / "large" / "new"
    http = serving.compare_http(project)
    ours, peer = (f"{http[it]:,.0f} a second" for it in ("trueband_per_second", "empty_per_second"))
    yield "HTTP, against an empty endpoint", ours, peer, f"{http['ratio']:.2f}x its rate"
    yield "import and load", f"{serving.load_seconds(project):.3f} s", "", ""
    for name, seconds in commands.quick_commands(project).items():
        yield f"trueband {name}", f"{seconds:.2f} s", "", ""


def memory(given: argparse.Namespace, folder: Path) -> Iterator[Row]:
    work = {
        f"{it:,} symbols that live 30 dates": f"short_lived_backtest({it})" for it in (8000, 20_000)
    }
    work[f"LARGE {given.copies} times over"] = (
        f"wide_backtest({str(given.large)!r}, {given.copies})"
    )
    for name, call in work.items():
        cost = commands.cost(sys.executable, "-c", f"from benchmarks.methods import *; {call}")
        yield f"Backtest of {name}", _shown(cost), "", ""
    feed = Feed(given.large, folder / "replayed")
    feed.through(-1)
    cost = commands.cost(commands.TRUEBAND, "backtest", "--forecasts", feed.folder / "log.parquet")
    yield "The backtest command on LARGE", _shown(cost), "", ""


def features(given: argparse.Namespace, folder: Path) -> Iterator[Row]:
    return interfaces(folder)


def _timed(work: str, timing: dict[str, float]) -> Row:
    ours, peer = (f"{1000 * timing[it]:,.1f} ms" for it in ("trueband_seconds", "peer_seconds"))
    return work, ours, peer, f"{timing['speedup']:.1f}x its speed"


def _shown(cost: Cost) -> str:
    return f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB"


def _costs(work: str, ours: Cost, peer: Cost) -> Row:
    return work, _shown(ours), _shown(peer), f"{ours.seconds / peer.seconds:.2f}x its time"


def main() -> None:
    parts = {part.__name__: part for part in (backtests, calls, flows, memory, search, features)}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("large", "small", "quantiles", "horizons"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--copies", type=int, default=10, help="how many times wider to scale to")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    given = parser.parse_args()
    print("| Work | trueband | Peer | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name in given.only:
            for row in parts[name](given, Path(folder)):
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
