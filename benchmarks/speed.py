"""Every speed figure beside its peer, in one run: `make bench DATA="LARGE SMALL"`.

LARGE and SMALL are files of daily prices, with date, symbol and adj_close.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import cohort, commands, methods, serving
from benchmarks.commands import ROUNDS, Cost, Feed

Row = tuple[str, str, str, str]
BEFORE_DAILY = -ROUNDS - 1


def library(large: Path, small: Path) -> Iterator[Row]:
    def row(work: str, timing: dict[str, float], scale: float, unit: str) -> Row:
        ours, peer = (
            f"{timing[it] * scale:.3g} {unit}" for it in ("trueband_seconds", "peer_seconds")
        )
        return work, ours, peer, f"{timing['speedup']:.1f}x faster"

    yield row("Split on arrays, against crepes", methods.split_on_arrays(), 1e3, "ms")
    yield row("500 groups, against crepes", methods.groups_on_arrays(), 1e3, "ms")
    for name, prices in (("large", large), ("small", small)):
        yield row(f"aci a row, {name}, against MAPIE", methods.aci_backtest(prices), 1e6, "µs")
        yield row(f"adaptive a row, {name}", methods.adaptive_backtest(prices), 1e6, "µs")
    search = cohort.compare(small)
    search["peer_seconds"] = search["brute_force_seconds"]
    yield row(f"Cohort search, {search['recall']:.1%} found, against brute force", search, 1, "s")


def flows(large: Path, small: Path, folder: Path, copies: int) -> Iterator[Row]:
    def row(work: str, ours: Cost, peer: Cost) -> Row:
        shown = (f"{it.seconds:.1f} s, {it.gigabytes:.2f} GB" for it in (ours, peer))
        return work, next(shown), next(shown), f"{ours.seconds / peer.seconds:.2f}x its time"

    empty = commands.empty_flow(folder)
    for name, prices in (("small", small), ("large", large)):
        feed = Feed(prices, folder / name)
        first, daily = feed.first_run("new", BEFORE_DAILY), feed.daily("new")
        yield row(f"First run, {name}, against an empty flow", first, empty)
        yield row(f"Daily monitor, {name}, against the same", daily, empty)
    feed.first_run("old", len(feed.dates) // 2)
    feed.monitor("old", BEFORE_DAILY)
    yield row(
        "Daily monitor after half the log's dates, against a new project", feed.daily("old"), daily
    )
    yield from served(folder / "large" / "old")
    if copies > 1:
        feed = Feed(large, folder / "wide", copies)
        yield row(
            f"First run, {feed.rows:,} rows, against large",
            feed.first_run("new", BEFORE_DAILY),
            first,
        )
        yield row("Daily monitor on those, against large", feed.daily("new"), daily)


def served(project: Path) -> Iterator[Row]:
    band, http = serving.compare_band(project), serving.compare_http(project)
    calls = (f"{band[it]:.2f} µs" for it in ("trueband_us", "crepes_us"))
    yield "One band(), against crepes", next(calls), next(calls), f"{band['speedup']:.1f}x faster"
    rates = (f"{http[it]:,.0f} a second" for it in ("trueband_per_second", "empty_per_second"))
    yield (
        "HTTP, against an empty endpoint",
        next(rates),
        next(rates),
        f"{http['ratio']:.2f}x its rate",
    )
    yield "import and load", f"{serving.load_seconds(project):.3f} s", "", ""
    for name, seconds in commands.quick_commands(project).items():
        yield f"trueband {name}", f"{seconds:.2f} s", "", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("large", type=Path)
    parser.add_argument("small", type=Path)
    parser.add_argument("--copies", type=int, default=10, help="how many times wider to scale to")
    given = parser.parse_args()
    print("| Work | trueband | Peer | Ratio |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        scaled = flows(given.large, given.small, Path(folder), given.copies)
        for part in (library(given.large, given.small), scaled):
            for row in part:
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
