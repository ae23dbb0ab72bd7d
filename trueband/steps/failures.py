"""Records a run that fails at any point, and tells a person once an episode."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path

from trueband.errors import PartlyRefusedError, StoreError, TruebandError
from trueband.inputs.address import scrubbed
from trueband.memory import within_memory
from trueband.registry.versions import Pointer, Registry
from trueband.runtime.environment import no_proxy_for_loopback
from trueband.settings.moment import now
from trueband.settings.project import FILE_NAME
from trueband.settings.salvage import salvage_store
from trueband.steps import markers
from trueband.steps.delivery import addresses, deliver
from trueband.steps.health import read_status, write_error
from trueband.steps.notify import what_is_live
from trueband.steps.outbox import Outbox, editing

ALIKE = 0.85  # the share of words that two errors of one kind have in common
# What differs between two days' errors of one kind: examples, counts, dates and plurals.
_PARTICULARS = re.compile(r"\(first[^)]*\)|\S*\d\S*|s\b")


@dataclass
class Attempt:
    """A run in progress.

    Attributes:
        publishing_over: What was live, once the run has begun to publish.
        scheduling: It is `schedule` itself, and no single run.
    """

    folder: Path
    publishing_over: Pointer | None = None
    scheduling: bool = False

    @cached_property
    def outcome(self) -> str:
        """What the failed run has left live. The store is asked, since a step can fail halfway."""
        nothing = "No more checks will run" if self.scheduling else "Nothing was published"
        try:
            live = Registry(salvage_store(self.folder)).pointer().version
        except (TruebandError, OSError):
            unknown = "Whether it published is unknown" if self.publishing_over else nothing
            return f"{unknown}; the artifact store cannot be read."
        if self.publishing_over and live != self.publishing_over.version:
            return f"Version {live} was published before the failure, and is live."
        still = f"version {live} is still live" if live else "no version is live yet"
        return f"{nothing}; {still}."

    def reason(self, error: BaseException) -> str:
        """Say what failed, without secrets."""
        if not isinstance(error, Exception):
            return "The run was stopped by a signal before it had finished."
        if isinstance(error, TruebandError):
            return str(error).removesuffix(f" {self.outcome}")
        secret = [*addresses(self.folder), os.environ.get("PREFECT_API_URL", "")]
        return scrubbed(f"{type(error).__name__}: {error}".rstrip(".: ") + ".", secret)

    def is_news(self, error: BaseException) -> bool:
        """Whether nobody has been told of this kind of failure since the last good run."""
        return _is_news(Outbox.read(self.folder), _kind(self.reason(error)))


_CURRENT: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


@contextmanager
def recorded(project: str | os.PathLike[str], *, scheduling: bool = False) -> Iterator[Attempt]:
    """Record any failure of the block, tell a person, and add to the error what is still live.

    A command's block holds its flow's. They share one attempt, which the outer one records.
    """
    folder, attempt = Path(project).resolve(), _CURRENT.get()
    with ExitStack() as stack:
        if not (attempt and attempt.folder == folder and not attempt.scheduling):
            attempt = Attempt(folder, scheduling=scheduling)
            if not any((folder / name).exists() for name in (FILE_NAME, "status.json")):
                yield attempt  # a mistyped folder is no project, and gets no files
                return
            stack.callback(_CURRENT.reset, _CURRENT.set(attempt))
            stack.enter_context(no_proxy_for_loopback())
            stack.enter_context(_watched(attempt))
        try:
            with within_memory():
                yield attempt
        except PartlyRefusedError:
            raise
        except TruebandError as error:
            raise type(error)(f"{attempt.reason(error)} {attempt.outcome}") from None
        except OSError as error:
            raise StoreError(f"{attempt.reason(error)} {attempt.outcome}") from error


@contextmanager
def _watched(attempt: Attempt) -> Iterator[None]:
    folder = attempt.folder
    with ExitStack() as stack:
        marker = None
        try:
            marker = stack.enter_context(markers.running(folder))
            _report_killed_runs(folder)
            yield
        except PartlyRefusedError:
            _end_episode(folder)
            raise
        except BaseException as error:
            if not _fail(folder, attempt.reason(error), attempt.outcome) and marker:
                marker.keep()
            raise
        _end_episode(folder)


def _report_killed_runs(folder: Path) -> None:
    for marker in markers.abandoned(folder):
        live = ""
        with suppress(TruebandError):
            live = what_is_live(Registry(salvage_store(folder)).pointer().version)
        if _fail(folder, marker.reason, f"{live} Another run has now begun.".lstrip()):
            marker.remove()


def _fail(folder: Path, reason: str, outcome: str) -> bool:
    """Record a failure and tell of it. Returns whether the record could be written."""
    written = False
    with suppress(StoreError, OSError):
        write_error(folder / "status.json", f"{reason} {outcome}")
        written = True
    with editing(folder) as outbox:
        if _is_news(outbox, kind := _kind(reason)):
            outbox.failures.append(kind)
            at = now()
            outbox.add(
                f"failed {at}", f"A run failed ({at:%Y-%m-%d %H:%M} UTC). {reason} {outcome}"
            )
        deliver(outbox)
    return written


def _end_episode(folder: Path) -> None:
    # A run that goes back in time, or hands its refit over, has not shown that all is well.
    if not read_status(folder / "status.json")["error"]:
        with editing(folder) as outbox:
            outbox.failures.clear()


def _kind(reason: str) -> str:
    return " ".join(_PARTICULARS.sub("", reason).split())


def _is_news(outbox: Outbox, kind: str) -> bool:
    return all(
        SequenceMatcher(None, kind.split(), told.split()).ratio() < ALIKE
        for told in outbox.failures
    )
