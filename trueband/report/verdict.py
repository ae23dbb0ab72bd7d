"""The first words of a report: a headline, its tone, and whatever a person should know."""

import time
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import NamedTuple

from trueband.artifact.codec import Json
from trueband.artifact.record import Artifact
from trueband.registry.versions import Pointer, in_force
from trueband.report.page import date, level, percent
from trueband.report.section import standing
from trueband.settings.moment import now
from trueband.settings.policy import Monitor
from trueband.steps.health import STATES, Status, problems, state_of
from trueband.validation.finding import counted
from trueband.watch.shortfalls import Finding, tolerance
from trueband.watch.slices import ALL

MOST_NOTES = 8
# From best to worst.
_TONES = {"near": "good", "unsure": "warn", "over": "warn", "under": "bad"}
_HELD_OUT = {
    "near": "The bands held on unseen data",
    "unsure": "The bands were off target on unseen data, though chance may explain it",
    "over": "The bands covered more than they need to on unseen data",
    "under": "The bands fell short on unseen data",
}


class Verdict(NamedTuple):
    headline: str
    tone: str
    notes: Sequence[str] = ()


def severity(health: Json | None) -> int:
    """Rank a stream by how much it needs a person."""
    if health is None:
        return 0
    return len(STATES) if health.get("refused") else STATES.index(health["state"])


def urgency(health: Json | None) -> tuple[int, float]:
    """Sort the streams that most need a person first, and among equals the least covered."""
    coverage = health and health.get("coverage")
    return -severity(health), coverage if isinstance(coverage, float) else 1.0


def findings(streams: Sequence[Json]) -> list[Json]:
    """List the slices that the judge found short, the worst first."""
    found = [it["worst"] for it in streams if it.get("worst")]
    return sorted(found, key=lambda it: (-it["breach"], (it["coverage"] - 1) / (1 - it["target"])))


def of_project(
    status: Status,
    pointer: Pointer,
    live: Artifact | None,
    newest: Json | None,
    monitor: Monitor,
    explained: Collection[str] = (),
    undelivered: Sequence[str] = (),
) -> Verdict:
    """Judge a project.

    Args:
        newest: A summary of the last version written, which may be held.
        explained: The streams whose coverage the page gives in full, so that they need no note.
        undelivered: What `Outbox.problems` says.
    """
    streams = status["streams"]
    others = [*filter(None, [pointer.fault]), *undelivered]
    faults = problems(status) + others
    noted = [
        it
        for it in streams
        if it["state"] != "breach" or it["refused"] or it["stream"] not in explained
    ]
    notes = problems(status | {"streams": _merged(noted)}) + others
    notes += [
        f"{it['stream']}: paused. {it['reason']}"
        for it in _merged(streams)
        if it["state"] == "paused"
    ]
    notes += _cautions(pointer, live, newest) + (_held_out_alerts(live) if live else [])
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"And {len(notes) - MOST_NOTES} more: see `trueband status`."]
    if live is None:
        first = [] if newest else ["`trueband run` publishes the first."]
        return Verdict("No version is live", "bad" if faults else "warn", notes + first)
    headline, tone = (
        (_fault(status, pointer, monitor), "bad") if faults else _coverage(streams, live, monitor)
    )
    gap = max((it["gap"]["dates"] for it in streams if it.get("gap")), default=0)
    # A gap may explain coverage, but no other fault.
    if gap and (not faults or any(it["state"] == "breach" for it in streams)):
        headline += f". There was a gap of {gap:,} dates with no run"
    return Verdict(headline, "warn" if (notes or gap) and tone == "good" else tone, notes)


def _merged(streams: Sequence[Json]) -> list[Json]:
    """Let one horizon speak for all those of its model that are in the same state."""
    alike: dict[object, list[Json]] = {}
    for it in streams:
        model = it["stream"].rsplit("/", 1)[0]
        alike.setdefault((model, it["state"], it["refused"]), []).append(it)
    return [
        first | {"stream": first["stream"] + f" and {len(rest)} more" * bool(rest)}
        for first, *rest in alike.values()
    ]


def _held_out_alerts(live: Artifact) -> list[str]:
    """Give each model's first alert in full, and count the horizons with others."""
    alerts: dict[str, list[str]] = {}
    for it in live.alerts:
        alerts.setdefault(it.partition("/")[0], []).append(it)
    return [
        first + f" Its model has {counted(len(rest), 'other such alert')}." * bool(rest)
        for first, *rest in alerts.values()
    ]


def _fault(status: Status, pointer: Pointer, monitor: Monitor) -> str:
    streams = status["streams"]
    states = {stream["state"] for stream in streams}
    where = _where([it for it in streams if it["state"] == "breach"], len(streams), monitor)
    headlines = {
        "The live version has no bands for a stream": "not served" in states,
        f"The served bands miss more often than chance explains{where}": "breach" in states,
        "The last run failed": status["error"],
        "The gate refused an update": any(stream["refused"] for stream in streams),
        "Outcomes have stopped arriving, so the bands are unchecked": "stale" in states,
        "The checks have stopped": state_of(status) == "stale",
        "The artifact store is damaged": pointer.fault,
        "An alert has not been delivered": True,
    }
    return next(headline for headline, holds in headlines.items() if holds)


def _side(stream: Json, monitor: Monitor) -> int:
    """Return -1 if a stream's recent coverage is below the tolerance, 1 if above, and else 0."""
    if stream.get("coverage") is None:
        return 0
    off = float(stream["coverage"] - stream["target"])
    return (1 if off > 0 else -1) * (abs(off) > tolerance(1 - stream["target"], monitor))


def _where(troubled: Sequence[Json], count: int, monitor: Monitor) -> str:
    """Name the slice, if the trouble is only there, or else count the streams that have it."""
    found = findings(troubled)
    if found and all(it.get("worst") and _side(it, monitor) >= 0 for it in troubled):
        worst = Finding(**found[0])
        return f" at the {level(worst.target)} level" if worst.by == ALL else f" for {worst.name}"
    return f" in {len(troubled)} of {count} streams" if len(troubled) < count else ""


def _coverage(streams: list[Json], live: Artifact, monitor: Monitor) -> tuple[str, str]:
    states = [it["state"] for it in streams]
    if watched := [it for it in streams if it["state"] == "watch"]:
        sides = {-1 if it.get("worst") else _side(it, monitor) for it in watched} - {0}
        if not sides:
            return "The served bands have lately missed too often, but there is no breach", "warn"
        side = "off" if len(sides) > 1 else "above" if 1 in sides else "below"
        where = _where(watched, len(streams), monitor)
        return f"Served coverage is {side} target{where}, but there is no breach", "warn"
    if "ok" in states:
        rest = "" if set(states) == {"ok"} else f" in {states.count('ok')} of {len(states)} streams"
        return f"The served bands are on target{rest}", "warn" if rest else "good"
    if "paused" in states:
        return "The feed is paused, so the bands are unchecked", "warn"
    if any(it.get("dates") for it in streams):
        return "There is too little evidence yet to judge the served bands", "warn"
    firsts = [stream.evidence.levels[0] for stream in live.streams if stream.evidence]
    found = [
        standing(asdict(held), it.coverage, monitor.tolerance)
        for it in firsts
        if (held := it.calibrated) and held.coverage is not None
    ]
    if not found:
        return "The bands have not been checked yet", "warn"
    worst = _worst(found)
    count = found.count(worst) + found.count("under") * (worst == "unsure")
    where = f", in {count} of {len(found)} streams" if count < len(found) else ""
    return f"{_HELD_OUT[worst]}{where}. No served band has an outcome yet", _TONES[worst]


def _worst(found: Sequence[str]) -> str:
    """The worst standing. Among many streams, one in twenty may fall short by chance alone."""
    if 20 * found.count("under") <= len(found):
        found = ["unsure" if it == "under" else it for it in found]
    return max(found, key=list(_TONES).index)


def _cautions(pointer: Pointer, live: Artifact | None, newest: Json | None) -> list[str]:
    found = []
    if pointer.pinned:
        found.append(
            f"Version {pointer.version} is pinned by a rollback. `trueband release` lifts the pin."
        )
    found += [
        f"Model {model} is pinned at version {version} by a rollback. "
        "`trueband release` lifts the pin."
        for model, version in pointer.pinned_models.items()
    ]
    if newest and newest["status"] == "held":
        number = newest["version"]
        found.append(f"Version {number} is held. `trueband promote {number}` makes it live.")
    widenings = (
        {f"The bands of {model}": it for model, it in live.model_widenings.items()} if live else {}
    )
    for subject, given in ({"Bands": live.widening if live else None} | widenings).items():
        if widening := in_force(given, time.time()):
            found.append(
                f"{subject} are widened {widening.factor:g} times until {date(widening.until)} "
                f"UTC: {widening.reason}"
            )
    if thin := [it.name for it in (live.streams if live else ()) if it.fit.provisional]:
        more = f" and {len(thin) - 1} more" if len(thin) > 1 else ""
        found.append(f"Provisional: the history of {thin[0]}{more} is short, so evidence is thin.")
    if live and live.stale_after < now().isoformat():
        found.append(
            f"The live version is as of {date(live.as_of)}, so its bands are served as stale."
        )
    return found


def of_backtest(cards: Sequence[Json], tolerance: float, provisional: int = 0) -> Verdict:
    """Judge a backtest by each scorecard's first method. `provisional` counts short streams."""
    scored = [(it["coverage"], next(iter(it["methods"].values()))) for it in cards if it["methods"]]
    if not scored:
        return Verdict("The history is too short for any band to be scored", "warn")
    found = [standing(figures, target, tolerance) for target, figures in scored]
    if len(scored) == 1:
        target, figures = scored[0]
        covered = percent(figures["coverage"])
        headline = f"Coverage would have been {covered}, against a target of {level(target)}"
    else:
        headline = (
            f"{found.count('near')} of {len(found)} streams and levels would have been within "
            f"{100 * tolerance:g} points of target"
        )
    short = len(cards) - len(scored)
    notes = [f"{short} more had too short a history to be scored."] if short else []
    tone = _TONES[_worst(found)]
    if provisional:
        where = f" of {counted(provisional, 'stream')}" if len(scored) > 1 else ""
        notes.append(f"Provisional: the history{where} is short, so this is thin evidence.")
    return Verdict(headline, "warn" if provisional and tone == "good" else tone, notes)
