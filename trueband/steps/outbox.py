"""The alerts that are still to be sent, kept in outbox.json.

It is a plain file, so that it works when the warehouse, Prefect or the settings do not.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock

from trueband.atomic import replacing
from trueband.settings.moment import now

FILE_NAME = "outbox.json"


@dataclass
class Message:
    """An alert that has not reached every address.

    Attributes:
        key: Tells the same alert, queued again after a kill, from a new one.
        queued: When, in UTC.
        reached: A short hash of each address that has it. An address may hold a token.
        tries: How many runs have failed to send it.
        fault: Why the last one failed.
    """

    key: str
    text: str
    queued: str
    reached: list[str] = field(default_factory=list)
    tries: int = 0
    fault: str | None = None


@dataclass
class Outbox:
    """A project's waiting messages, and what people have been told in episodes that still last.

    Attributes:
        failures: The kinds of failure since the last good run.
        approvals: The refits that are known to wait for approval.
    """

    folder: Path
    messages: list[Message] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    approvals: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path) -> "Outbox":
        """Read the outbox. One that is missing or damaged is empty."""
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads((folder / FILE_NAME).read_bytes())
            messages = [Message(**it) for it in stored["messages"]]
            return cls(folder, messages, stored["failures"], stored["approvals"])
        return cls(folder)

    def add(self, key: str, text: str) -> None:
        """Queue a message, unless it is waiting already."""
        if all(message.key != key for message in self.messages):
            self.messages.append(Message(key, text, now().isoformat(timespec="seconds")))

    def save(self) -> bool:
        """Write the outbox, and say whether that worked. A full disk must not stop an alert."""
        if self == self.read(self.folder):
            return True
        document = {name: value for name, value in asdict(self).items() if name != "folder"}
        draft = self.folder / f".{FILE_NAME}.new"
        with suppress(OSError):
            with replacing(self.folder / FILE_NAME, draft=draft):
                draft.write_text(json.dumps(document, indent=2), encoding="utf-8")
            return True
        return False

    def problems(self) -> list[str]:
        """Say what could not be delivered, for `status`."""
        failed = [message for message in self.messages if message.fault]
        if not failed:
            return []
        count = "1 alert has" if len(failed) == 1 else f"{len(failed)} alerts have"
        return [
            f"{count} not been delivered. {failed[0].fault} Each run tries again. The oldest, "
            f"from {failed[0].queued} UTC: {failed[0].text}"
        ]


@contextmanager
def editing(folder: Path) -> Iterator[Outbox]:
    """Open the outbox for one process at a time, so that no two send the same message."""
    with ExitStack() as stack:
        with suppress(OSError):  # a folder that cannot be written is itself worth an alert
            stack.enter_context(FileLock(folder / ".outbox.lock"))
        outbox = Outbox.read(folder)
        stack.callback(outbox.save)
        yield outbox
