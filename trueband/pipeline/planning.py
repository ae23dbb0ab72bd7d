"""Decides where a stream goes on from, and whether to refit whatever its triggers say."""

from dataclasses import replace
from datetime import datetime

from trueband.pipeline.cycle import Cycle, StreamRun
from trueband.pipeline.job import Job, load_job, read_known, restatement
from trueband.policy.document import window_fingerprint
from trueband.policy.replay import Trigger
from trueband.warehouse import checkpoints
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.connection import Connection
from trueband.warehouse.known import Known

ASKED = Trigger("manual", "`trueband run` asked for a refit.")


def plan_job(connection: Connection, cycle: Cycle, run: StreamRun, found: Known) -> Job:
    pulled, policy, head = cycle.pulled, cycle.project.settings.policy(), run.head
    times = pulled.since[run.stream], pulled.as_of
    job = load_job(connection, run.stream, policy, found, times, head)
    if head is None or job.resume is None:
        return replace(job, forced=_fresh_start(cycle, run))
    forced = run.restated = restatement(connection, found, head)
    changed = job.resume.memory.fingerprint != window_fingerprint(job.history, job.step, policy)
    again = job.step == job.resume.step or pulled.as_of == head.known_at
    asked = cycle.manual and (changed or not _just_fitted(job, head))
    parent = checkpoints.read(connection, head.parent)
    if changed and again and parent and parent.origin == head.origin:
        # The same check on other data, as after a half-written file or prices that came late.
        # It is made again from where it began, so that the first attempt leaves no trace.
        times = min(parent.since, times[0]), pulled.as_of
        found = read_known(connection, run.stream, policy, pulled.batch, *times)
        job = load_job(connection, run.stream, policy, found, times, parent)
        forced, asked = restatement(connection, found, parent), asked or head.forced == ASKED.cause
    return replace(job, forced=forced or (ASKED if asked else None))


def _fresh_start(cycle: Cycle, run: StreamRun) -> Trigger:
    if run.head:
        return Trigger("config", "The recipe or the log's columns changed.")
    if cycle.live is None:
        return Trigger("first", "The first version.")
    return ASKED if run.live else Trigger("new_stream", f"{run.stream} has enough history.")


def _just_fitted(job: Job, head: Checkpoint) -> bool:
    refitted = datetime.fromisoformat(head.published()["refit"]["as_of"])
    return refitted == job.history.steps[job.step].item() and head.settings() == job.policy
