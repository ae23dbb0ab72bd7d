"""What was served for a symbol at a time, by which version, and why it was that wide."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trueband.artifact.aliases import resolve
from trueband.artifact.codec import Json
from trueband.conformal.classes import class_scores
from trueband.conformal.known import KnownModel
from trueband.errors import InputError
from trueband.horizon import horizon_name
from trueband.operations.explanation import describe
from trueband.operations.finding import find_forecasts
from trueband.operations.reply import Reply
from trueband.operations.results import Explanation
from trueband.operations.widths import Part, largest_change, parts_of, width_steps
from trueband.registry import history
from trueband.registry.times import seconds
from trueband.registry.versions import Registry
from trueband.serving.past import requests, served_columns
from trueband.serving.rules import Rule, Rules
from trueband.settings.project import ProjectFolder
from trueband.steps.served import Issued, Servings, servings
from trueband.steps.server_log import ServerLog, read_server_log
from trueband.steps.timeline import Timeline
from trueband.warehouse import scores
from trueband.warehouse.connection import connect
from trueband.warehouse.histories import model_history
from trueband.warehouse.known import Stream

_KEY = ["model", "horizon", "time"]
_FLAGS = ("fallback", "collapsed", "saturated", "widened", "out_of_range", "provisional")
_NO_PRICES = pd.DataFrame(columns=["symbol", "time", "price"])
_BAND = ["band_lower", "band_upper"]
# The fields of a forecast that nothing served.
_UNSERVED: Json = {
    **dict.fromkeys(("version", "basis", "live", "as_of", "cause", "method", "widening")),
    **dict.fromkeys(("coverage", *_BAND, "band_set", "width", "covered", "not_served")),
    **{name: [] for name in ("flags", "parts", "classes")},
}


def explain(
    folder: Path,
    symbol: str,
    at: str | None = None,
    *,
    model: str | None = None,
    horizon: str | int | None = None,
    coverage: float | None = None,
) -> Explanation:
    """Explain each of a symbol's streams. `Project.explain` describes the arguments."""
    project = ProjectFolder.open(folder)
    if not project.warehouse.exists():
        raise InputError(f"{project.folder} has served nothing yet. `trueband run` starts it.")
    registry = Registry(project.store)
    live = registry.live()
    model = resolve(live, model) if live and model is not None else model
    steps = None if horizon is None else horizon_name(horizon, nowcast=True)
    with connect(project.warehouse) as connection:
        rows = find_forecasts(connection, project, symbol, at, model, steps)
        since = rows["time"].min().to_pydatetime()
        scored = scores.read(connection, symbol=symbol, since=since, served=False)
        record = _Record(
            project=project,
            registry=registry,
            timeline=Timeline.read(connection, registry, project.settings.step_length),
            server_log=read_server_log(connection, project.served, since),
            scored=scored[scored["time"].isin(rows["time"])].astype(dict.fromkeys(_KEY[:2], "str")),
        )
    by_stream = {Stream(*map(str, name)): own for name, own in rows.groupby(_KEY[:2])}
    streams = [record.explain(it, own.tail(1), coverage) for it, own in by_stream.items()]
    usual = resolve(live, None) if live else None
    streams.sort(
        key=lambda it: (
            it["not_served"] is not None,
            it["model"] != usual,
            it["model"],
            it["horizon"].zfill(10),
        )
    )
    chosen = Stream(streams[0]["model"], streams[0]["horizon"])
    first, others = record.explain(chosen, by_stream[chosen], coverage), streams[1:]
    document = {"symbol": symbol, **first, "others": others}
    return Explanation.of(
        Reply(describe(document), document),
        parts=pd.DataFrame(first["parts"], columns=list(Part._fields)),
        streams=pd.DataFrame(streams)[
            [*_KEY, "version", "coverage", *_BAND, "band_set", "outcome"]
        ],
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class _Record:
    """All that tells what served a symbol's forecasts. `scored` has their rows of the scores."""

    project: ProjectFolder
    registry: Registry
    timeline: Timeline
    server_log: ServerLog
    scored: pd.DataFrame
    _rules: dict[int, Rules] = field(default_factory=dict)
    _entries: dict[int, history.Entry] = field(default_factory=dict)

    def explain(self, stream: Stream, rows: pd.DataFrame, coverage: float | None) -> Json:
        """Explain the last of a stream's `rows`, beside the one before it if there is one."""
        scored = self.scored[(self.scored[_KEY[:2]] == list(stream)).all(axis=1)]
        issued = self._issued(stream, rows, scored)
        served = servings(stream, issued, self.timeline, self.server_log)
        found: list[Json] = []
        for row in reversed(range(len(rows))):
            own = scored[scored["time"] == issued.history.time[row]]
            request = _request(issued, row)
            told = _UNSERVED | _forecast(issued, row, request, own)
            try:
                told |= self._serving(stream, issued, served, row, request, own, coverage)
            except InputError as error:
                if not found:
                    raise
                told["not_served"] = str(error)  # the date before need not have had this coverage
            found.append(told | {"covered": _covered(told)})
            coverage = told["coverage"] or coverage
        now, before = found[0], found[1] if found[1:] else None
        parts = [[Part(*it.values()) for it in told["parts"]] for told in found]
        change = largest_change(*parts) if before and all(parts) else None
        return {**stream._asdict(), **now, "largest_change": change, "before": before}

    def _issued(self, stream: Stream, rows: pd.DataFrame, scored: pd.DataFrame) -> Issued:
        """Put the rows in the form that the record is made from. An outcome counts once scored."""
        known = rows["time"].map(scored.groupby("time")["scored_at"].first().to_dict())
        logged = {name: rows[name].where(known.notna()) for name in ("outcome", "label")}
        rows = rows.assign(**logged, outcome_time=pd.to_datetime(known), derived=False)
        policy = self.project.settings.policy(stream.model)
        alone = KnownModel.of_one(stream.horizon, rows, _NO_PRICES)
        own = model_history(alone, policy).streams[stream.horizon]
        issued = Issued.of(rows, own, policy)
        return replace(issued, bare=issued.bare and not rows["timed"].any())

    def _serving(
        self,
        stream: Stream,
        issued: Issued,
        served: Servings,
        row: int,
        request: Json,
        scored: pd.DataFrame,
        coverage: float | None,
    ) -> Json:
        """Say which version served a row, and what it served."""
        number, basis, when = int(served.version[row]), str(served.basis[row]), served.moment[[row]]
        scored = scored[scored["live"]]
        if len(recorded := scored["version"].dropna()) and recorded.iloc[0] != number:
            number, basis = int(recorded.iloc[0]), "record"
        if not number:
            starts = (it.since for it in self.timeline.rows if it.version)
            began = next((f"The first counts from {it:%Y-%m-%d}." for it in starts), "None is yet.")
            return {"not_served": f"No version was live then. {began}"}
        if number not in self._rules:
            self._rules[number] = Rules(self.registry.read(number))
        rules = self._rules[number]
        artifact, record = rules.artifact, rules.artifact.stream(str(stream))
        told = {
            "version": number,
            "basis": "disowned" if served.disowned[row] else basis,
            "live": self._live(stream.model, when),
            "as_of": (record or artifact).as_of,
            "cause": artifact.trigger.to_json(),
        }
        if record is None:
            return told | {"not_served": f"Version {number} did not serve {stream}."}
        rows = np.array([row])
        rule = rules.find(request["symbol"], request.get("regime"), *stream, coverage)
        coverage = rules.level(record, coverage).coverage
        band = served_columns(artifact, record, issued.history, rows, when, coverage).iloc[0]
        flags = [name for name in _FLAGS if band.get(f"band_{name}")]
        flags += ["stale"] * (seconds(when[0].item()) > rule.stale_after)
        widening = artifact.widening_of(stream.model) if "widened" in flags else None
        told |= {"method": record.method, "coverage": coverage, "flags": flags}
        told["widening"] = widening and widening.to_json()
        level = scored[(scored["coverage"] - coverage).abs() < 1e-9]
        if rule.anchor == "classes":
            return told | _set(rule, request, band["band_set"], level)
        steps = width_steps(rule, request, widening is not None)
        # The server's log has what a caller got, whose request may have said less than the log.
        lower, upper = map(float, (level.iloc[0] if len(level) else band)[_BAND])
        if not np.allclose([lower, upper], band[_BAND].to_numpy(float), rtol=1e-9, atol=0):
            steps.append(("as recorded", upper - lower))
        return told | {
            "band_lower": lower,
            "band_upper": upper,
            "width": upper - lower,
            "parts": [it._asdict() for it in parts_of(steps)],
        }

    def _live(self, model: str, when: np.ndarray) -> Json | None:
        """Say which version was live by the clock, since when, and which rollback pinned it."""
        past = self.timeline.rows[: self.timeline.entry_at(when)[0] + 1]
        if not past:
            return None
        other = max(
            (at for at, it in enumerate(past) if it.version != past[-1].version), default=-1
        )
        pin = None
        if _pins(self._entry(past[-1].sequence), model):
            rollbacks = (self._entry(it.sequence) for it in past[::-1] if it.action == "rollback")
            pin = next(({"who": it.who, "reason": it.reason} for it in rollbacks), None)
        since = min(it.since for it in past[other + 1 :])
        return {"version": past[-1].version, "since": since.isoformat(), "pin": pin}

    def _entry(self, sequence: int) -> history.Entry:
        if sequence not in self._entries:
            store = self.registry.store
            head = history.read_head(store).entry
            found = head if head.sequence == sequence else history.read_entry(store, sequence)
            self._entries[sequence] = found
        return self._entries[sequence]


def _covered(told: Json) -> bool | None:
    if told["outcome"] is None or told["not_served"]:
        return told["covered"] if told["band_set"] is not None else None
    if told["band_set"] is not None:
        return told["outcome"] in told["band_set"]
    return bool(told["band_lower"] <= told["outcome"] <= told["band_upper"])


def _pins(entry: history.Entry, model: str) -> bool:
    return entry.pinned or model in (entry.pinned_models or ())


def _request(issued: Issued, row: int) -> dict[str, Any]:
    """The fields that a caller gave for one row."""
    given = requests(issued.history, np.array([row])).iloc[0]
    fields = given.dropna().items()
    return {str(name): float(it) if isinstance(it, float) else it for name, it in fields}


def _forecast(issued: Issued, row: int, request: Json, scored: pd.DataFrame) -> Json:
    """Describe a row apart from what served it: its time, its inputs and any outcome."""
    inputs = {
        name: it.isoformat() if isinstance(it, datetime) else it
        for name, it in request.items()
        if name not in ("symbol", "time")
    }
    outcome: float | str | None = float(scored["outcome"].iloc[0]) if len(scored) else None
    if classes := issued.history.classes:  # the record has only whether the set held the class
        number = issued.history.outcome[row]
        outcome = None if np.isnan(number) else classes[int(number)]
    return {
        "time": issued.history.time[row].item().isoformat(),
        "local_time": request["time"].isoformat(),
        "inputs": inputs,
        "matured": bool(len(scored)),
        "outcome": outcome,
        "suspect": bool(scored["suspect"].any()),
    }


def _set(rule: Rule, request: dict[str, Any], members: list[str], scored: pd.DataFrame) -> Json:
    """A set's width is its size, to which each class adds 1 if its score is within its limit."""
    chances = np.array([[request[f"p_{name}"] for name in rule.class_limits]])
    found = zip(chances[0], class_scores(chances, str(rule.class_score))[0], strict=True)
    classes = [
        {"class": name, "probability": float(chance), "score": float(score), "limit": limit}
        for (name, limit), (chance, score) in zip(rule.class_limits.items(), found, strict=True)
    ]
    held = scored["outcome"].between(scored["band_lower"], scored["band_upper"])
    return {
        "band_set": list(members),
        "width": len(members),
        "covered": bool(held.iloc[0]) if len(held) else None,
        "classes": classes,
    }
