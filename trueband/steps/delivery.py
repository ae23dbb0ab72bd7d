"""Sends the outbox's messages to each notification address, and marks what has arrived."""

import hashlib
import logging
import os
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from trueband.errors import InputError
from trueband.inputs.address import expanded
from trueband.runtime.environment import no_proxy_for_loopback
from trueband.settings.project import ProjectFolder
from trueband.settings.salvage import salvage_notify
from trueband.steps.outbox import Message, Outbox

VARIABLE = "TRUEBAND_NOTIFY"
WAITS = (1.0, 3.0)  # seconds before the second and the third try
LONGEST = 1800  # characters in a body, since a plain webhook may lead to Discord, which takes 2,000
MOST_APART = 12  # more messages than this share bodies, so that they flood nobody
MOST_FAILURES = 3  # in a row, after which an address is left to the next run
# Commas also occur inside an address, as in a list of recipients.
_BETWEEN = re.compile(r"[\s,;]+(?=[\w+]+://)|(?:(?<=\}),|,?\s+)(?=\$\{)")
_log = logging.getLogger(__name__)


def addresses(folder: Path) -> list[str]:
    """List a project's notification addresses as the user wrote them, with any ${VARIABLES}."""
    try:
        given = os.environ.get(VARIABLE) or ProjectFolder.open(folder).settings.notify or ()
    except (InputError, OSError):
        given = tuple(salvage_notify(folder))
    texts = [given] if isinstance(given, str) else given
    return [address for text in texts for address in _BETWEEN.split(text.strip()) if address]


def deliver(outbox: Outbox) -> None:
    """Send each message to each address that lacks it. What fails stays in the outbox."""
    if not outbox.messages:
        return
    outbox.save()
    faults: dict[str, str] = {}  # by a message's key
    with no_proxy_for_loopback():
        for number, (mark, service) in enumerate(_services(addresses(outbox.folder)), 1):
            if isinstance(service, str):
                fault = service
            else:
                _send_all(outbox, mark, service)
                fault = f"The service ({service.service_name}) did not take it."
            for message in outbox.messages:
                if mark not in message.reached:
                    faults.setdefault(message.key, f"Notification address {number}: {fault}")
    outbox.messages = [message for message in outbox.messages if message.key in faults]
    for message in outbox.messages:
        message.tries, message.fault = message.tries + 1, faults[message.key]
    for fault in dict.fromkeys(faults.values()):
        _log.warning("An alert could not be sent. %s The next run tries again.", fault)


def _services(written: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield each address's mark, with its Apprise service or else a sentence on why it has none."""
    for template in written:
        import apprise

        # Apprise's own warnings quote the address, and with it any token.
        logging.getLogger("apprise").propagate = False
        names = re.findall(r"\$\{(\w+)\}", template)
        if unset := [name for name in names if not os.environ.get(name, "").strip("\"' ")]:
            yield "", f"It needs the environment variable {unset[0]}, which is not set."
            continue
        for address in _BETWEEN.split(expanded(template)):
            service = apprise.Apprise.instantiate(address)
            unknown = "It is not a URL that Apprise knows. Check `notify`."
            mark = hashlib.sha256(address.encode()).hexdigest()[:6]
            yield mark, unknown if service is None else service


def _send_all(outbox: Outbox, mark: str, service: Any) -> None:
    # What has failed least goes first, so that messages which a service refuses block no others.
    due = sorted((it for it in outbox.messages if mark not in it.reached), key=lambda it: it.tries)
    title, failures = f"trueband: {outbox.folder.name} needs attention", 0
    for group in _groups(due, min(LONGEST, service.body_maxlen - len(title))):
        body = "\n\n".join(_shortened(message.text) for message in group)
        if _send(service, title, body, () if failures else WAITS):
            failures = 0
            for message in group:
                message.reached.append(mark)
            outbox.save()
        elif (failures := failures + 1) == MOST_FAILURES:
            return


def _groups(messages: list[Message], room: int) -> list[list[Message]]:
    """Decide which messages share a body."""
    groups = [[message] for message in messages[:MOST_APART]]
    for message in islice(messages, MOST_APART, None):
        if sum(len(it.text) + 2 for it in (*groups[-1], message)) > room:
            groups.append([])
        groups[-1].append(message)
    return groups


def _shortened(text: str) -> str:
    """Cut from the middle, since the end says what is live and what to do."""
    half = LONGEST // 2 - 3
    return text if len(text) <= LONGEST else f"{text[:half]} ... {text[-half:]}"


def _send(service: Any, title: str, body: str, waits: tuple[float, ...]) -> bool:
    import apprise

    service.overflow_mode = apprise.OverflowMode.SPLIT  # in parts, where its limit is lower still
    sender = apprise.Apprise(service)
    for wait in (0, *waits):
        time.sleep(wait)
        if sender.notify(body, title, apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT):
            return True
    return False
