"""One run's record of each stream, filled in step by step."""

from dataclasses import dataclass, field

from trueband.conformal.fitting import TooFewError
from trueband.errors import TruebandError
from trueband.pipeline.calibrate import Calibrated
from trueband.pipeline.job import Job
from trueband.pipeline.pull import Pull
from trueband.policy.document import Document
from trueband.policy.replay import Trigger
from trueband.registry.versions import Pointer, Registry
from trueband.settings.project import Project
from trueband.validation.finding import Finding
from trueband.warehouse.checkpoints import Checkpoint
from trueband.warehouse.known import Stream


@dataclass
class StreamRun:
    stream: Stream
    head: Checkpoint | None  # its latest checkpoint: the new one, once that is stored
    live: Document | None  # in the live version
    findings: list[Finding] = field(default_factory=list)
    job: Job | None = None
    restated: Trigger | None = None
    overdue: float = 0.0  # the share of outcomes that should have come in a while ago, and did not
    calibrated: Calibrated | None = None
    refusal: TruebandError | None = None

    @property
    def waiting(self) -> bool:
        """A new stream that is only short of history is no fault."""
        return isinstance(self.refusal, TooFewError) and not self.head and not self.live

    @property
    def refused(self) -> bool:
        return self.refusal is not None and not self.waiting

    @property
    def document(self) -> Document | None:
        """What the next version holds of it. A refused stream keeps what it had."""
        return self.head.published() if self.head else self.live

    @property
    def before(self) -> Document:
        """The stream as it stood where its job starts."""
        return self.job.parent.published() if self.job and self.job.parent else {}

    def refuse(self, error: TruebandError) -> None:
        self.refusal, self.calibrated = error, None


@dataclass
class Cycle:
    project: Project
    manual: bool
    pulled: Pull
    registry: Registry
    pointer: Pointer
    live: Document | None
    runs: list[StreamRun]
    findings: list[Finding] = field(default_factory=list)  # on the prices

    @classmethod
    def begin(cls, project: Project, manual: bool, pulled: Pull) -> "Cycle":
        registry = Registry(project.store)
        pointer, live = registry.pointer(), registry.live()
        served = {Stream(it["model"], it["horizon"]): it for it in live["streams"]} if live else {}
        runs = [
            StreamRun(it, pulled.heads.get(it), served.get(it), refusal=pulled.refusals.get(it))
            for it in sorted({*pulled.since, *pulled.refusals})
        ]
        return cls(project, manual, pulled, registry, pointer, live, runs)

    @property
    def advancing(self) -> list[tuple[StreamRun, Calibrated]]:
        return [(run, run.calibrated) for run in self.runs if run.calibrated]

    def refuse_if_all_are(self) -> None:
        errors = {str(run.stream): run.refusal for run in self.runs if run.refusal}
        if len(errors) == len(self.runs):
            (stream, first), others = next(iter(errors.items())), len(errors) - 1
            more = f" So were the {others} other streams." if others else ""
            raise type(first)(f"Stream {stream} was refused. {first}{more}")
