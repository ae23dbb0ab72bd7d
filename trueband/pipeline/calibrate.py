"""One stream's part of a run: split, fit and evaluate. It touches no file, so it can fan out."""

from dataclasses import dataclass

from trueband.errors import TruebandError
from trueband.pipeline.advance import Advanced, advance
from trueband.pipeline.evidence import Evidence, evaluate, split
from trueband.pipeline.job import Job
from trueband.pipeline.kept import Kept
from trueband.policy.document import Document


@dataclass(frozen=True, eq=False)
class Calibrated:
    advanced: Advanced
    evidence: Evidence | None  # only a refit is evaluated


def calibrate(job: Job, kept: Kept, live: Document | None) -> Calibrated | TruebandError:
    """A refusal is returned, so that one bad stream does not stop the others."""
    try:
        plan = split(job) if job.resume is None else None  # too short a history is refused first
        advanced = advance(job, kept)
        if advanced.fit is None:
            return Calibrated(advanced, None)
        return Calibrated(advanced, evaluate(job, plan or split(job), live))
    except TruebandError as error:
        return error


def has_work(job: Job) -> bool:
    """Whether there is a new date to process, or a refit to make."""
    return job.resume is None or job.forced is not None or job.step > job.resume.step
