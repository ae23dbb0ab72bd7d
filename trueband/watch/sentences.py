"""Puts the judge's findings into words."""

from trueband.watch.shortfalls import Finding
from trueband.watch.slices import ALL


def shortfall(finding: Finding, dates: str = "the last") -> str:
    """Say where bands fall short, on which side, and by how much."""
    alpha = 1 - finding.target
    excess = finding.below - alpha / 2, finding.above - alpha / 2
    tail = "both tails"
    if min(excess) < max(excess) / 3:
        tail = "the lower tail" if finding.below > finding.above else "the upper tail"
    where, span = "", f"Over {dates} {finding.dates} dates"
    if finding.by != ALL:
        where, span = f" for {finding.name}", f"On {dates} {finding.dates} dates with such rows"
    form = ".1%" if finding.target > 0.9 else ".0%"
    return (
        f"Too many misses in {tail}{where}. {span} the {100 * finding.target:.4g}% band covered "
        f"{finding.coverage:{form}}: {finding.below:{form}} of outcomes fell below it and "
        f"{finding.above:{form}} above."
    )


def worst_slice(finding: Finding) -> str:
    """Name the worst slice."""
    return (
        f"The worst slice is {finding.name}, where the {100 * finding.target:.4g}% band covered "
        f"{finding.coverage:.1%} of {finding.rows:,} outcomes on {finding.dates:,} dates."
    )


def recent(dates: int, target: float, below: float, above: float) -> str:
    """Give the rolling coverage."""
    span = f"{dates} dates" if dates > 1 else "date"
    return (
        f"Over the last {span} the bands covered {1 - below - above:.1%}, against a "
        f"target of {100 * target:.4g}% ({below:.1%} below, {above:.1%} above)."
    )
