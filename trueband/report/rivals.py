"""Two models on their common rows, in words. The cards are `evaluation.rivals.side_by_side`'s."""

from collections.abc import Sequence

from trueband.artifact.codec import Json
from trueband.report.horizons import MOST_RANGES
from trueband.report.page import level
from trueband.steps.describe import HEADER, figures_row


def difference(against: Json) -> str:
    """Give a relative difference with its interval."""
    span = against["interval"]
    within = f" (95% interval {span[0]:+.1%} to {span[1]:+.1%})" if span else ""
    return f"{against['difference']:+.1%}{within}"


def rival_lines(card: Json) -> list[str]:
    """Describe one level over all horizons."""
    (first, one), (second, other) = card["models"].items()
    lines = [
        f"{second} beside {first} at {level(card['coverage'])}: {card['rows']:,} common rows on "
        f"{card['dates']:,} dates, {card['first'][:10]} to {card['last'][:10]}"
    ]
    if (score := card["interval_score"]) is None:
        return [*lines, f"  Their sets covered {other['coverage']:.1%} and {one['coverage']:.1%}."]
    lines += [HEADER, figures_row(first, one), figures_row(second, other)]
    lines.append(f"  Interval score of {second} against {first}: {difference(score)}")
    if not score["interval"]:
        lines.append("  There are too few dates to tell which is better.")
    elif score["interval"][0] <= 0 <= score["interval"][1]:
        lines.append("  Chance could explain that difference.")
    else:
        lines.append(f"  The bands of {first if score['difference'] > 0 else second} are better.")
    if None not in (one["error"], other["error"]):
        lines.append(
            f"  Mean absolute error: {first} {one['error']:.4g}, {second} {other['error']:.4g}."
        )
    if card["other_outcomes"]:
        lines.append(
            f"  Warning: their outcomes differ on {card['other_outcomes']:,} of these rows, so "
            "they may not forecast the same thing."
        )
    return lines


def horizon_lines(cards: Sequence[Json]) -> list[str]:
    """Give each horizon's difference, or with many, how often each model is clearly better."""
    scores = {it["horizon"]: it["interval_score"] for it in cards if it["interval_score"]}
    if len(scores) <= MOST_RANGES:
        return [f"    Horizon {horizon}: {difference(it)}" for horizon, it in scores.items()]
    first, second = cards[0]["models"]
    spans = [it["interval"] for it in scores.values() if it["interval"]]
    return [
        f"  Of {len(scores)} horizons, {first} is clearly better at "
        f"{sum(it[0] > 0 for it in spans)} and {second} at "
        f"{sum(it[1] < 0 for it in spans)}. --json has each."
    ]
