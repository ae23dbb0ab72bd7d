"""The first words of a report: a headline, its tone, and whatever a person should know."""

import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from trueband.artifact.codec import Json
from trueband.artifact.record import Artifact
from trueband.registry.versions import Pointer, in_force
from trueband.report.page import date, level, percent
from trueband.report.section import fewest_dates, standing
from trueband.settings.moment import now
from trueband.settings.policy import Monitor
from trueband.steps.health import STATES, Status, problems, state_of
from trueband.validation.finding import counted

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
    return len(STATES) if health["refused"] else STATES.index(health["state"])


def of_project(
    status: Status,
    pointer: Pointer,
    live: Artifact | None,
    newest: Json | None,
    monitor: Monitor,
) -> Verdict:
    """Judge a project. `newest` summarises the last version written, which may be held."""
    faults = problems(status) + ([pointer.fault] if pointer.fault else [])
    cautions = _cautions(pointer, live, newest)
    notes = faults + cautions + (list(live.alerts) if live else [])
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"And {len(notes) - MOST_NOTES} more: see `trueband status`."]
    if live is None:
        first = [] if newest else ["`trueband run` publishes the first."]
        return Verdict("No version is live", "bad" if faults else "warn", notes + first)
    if faults:
        return Verdict(_fault(status), "bad", notes)
    headline, tone = _coverage(status["streams"], live, monitor)
    return Verdict(headline, "warn" if notes and tone == "good" else tone, notes)


def _fault(status: Status) -> str:
    states = {stream["state"] for stream in status["streams"]}
    headlines = {
        "The bands are missing more often than chance explains": "breach" in states,
        "The last run failed": status["error"],
        "The gate refused an update": any(stream["refused"] for stream in status["streams"]),
        "Outcomes have stopped arriving, so the bands are unchecked": "stale" in states,
        "The checks have stopped": state_of(status) == "stale",
        "The artifact store is damaged": True,
    }
    return next(headline for headline, holds in headlines.items() if holds)


def _coverage(streams: list[Json], live: Artifact, monitor: Monitor) -> tuple[str, str]:
    drifting = [it for it in streams if it["state"] == "watch"]
    if drifting:
        under = sum(it["coverage"] < it["target"] for it in drifting)
        where = f" in {len(drifting)} of {len(streams)} streams" if len(streams) > 1 else ""
        side = "above" if not under else "below" if under == len(drifting) else "off"
        return f"Recent coverage is {side} target{where}, but there is no breach", "warn"
    judged = sum(it.get("dates", 0) >= fewest_dates(monitor) for it in streams)
    if judged:
        rest = "" if judged == len(streams) else ", where there are enough outcomes to tell"
        return f"The bands are on target{rest}", "good"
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
    return f"{_HELD_OUT[worst]}{where}. It is too early to judge them live", _TONES[worst]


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
    if newest and newest["status"] == "held":
        number = newest["version"]
        found.append(f"Version {number} is held. `trueband promote {number}` makes it live.")
    if live and (widening := in_force(live.widening, time.time())):
        found.append(
            f"Bands are widened {widening.factor:g} times until {date(widening.until)} UTC: "
            f"{widening.reason}"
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
