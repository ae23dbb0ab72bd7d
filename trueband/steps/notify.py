"""Words alerts for a person, and sends them to the notification address."""

import logging
import os
from contextlib import suppress

from trueband.errors import InputError
from trueband.inputs.address import expanded
from trueband.settings.project import ProjectFolder
from trueband.warehouse.events import Alert

VARIABLE = "TRUEBAND_NOTIFY"
ADVICE = {
    "breach": "The monitor is already correcting the bands. To do more, `trueband widen`.",
    "held-out": "The version was not refused for this. Compare methods with `trueband backtest`.",
    "stale": "Check the feed with `trueband check`. If the model is gone, list it under `retired`.",
    "thin": "No refit has been possible since that date, and its offsets keep serving.",
    "refused": "Its last good offsets keep serving.",
}
_log = logging.getLogger(__name__)


def what_is_live(version: int | None) -> str:
    return f"Version {version} is live." if version else "No version is live yet."


def worded(alert: Alert, live: int | None) -> str:
    return (
        f"{alert.stream}, {alert.as_of:%Y-%m-%d}, {alert.cause}: {alert.detail} "
        f"{what_is_live(live)} {ADVICE[alert.cause]}"
    )


def send(project: ProjectFolder, messages: list[str]) -> bool:
    """Whether the messages went out, or had nowhere to go. The address is never logged."""
    address = os.environ.get(VARIABLE) or project.settings.notify
    if not address or not messages:
        return True
    import apprise

    # Apprise's own warnings quote the address, and with it any token.
    logging.getLogger("apprise").propagate = False
    sender, title, sent = (
        apprise.Apprise(),
        f"trueband: {project.folder.name} needs attention",
        False,
    )
    with suppress(InputError):  # a variable is not set
        sent = sender.add(expanded(address)) and bool(
            sender.notify(
                "\n\n".join(messages), title, apprise.NotifyType.WARNING, apprise.NotifyFormat.TEXT
            )
        )
    if not sent:
        _log.warning(
            "The notification could not be sent. Check `notify` and its variables; the next run "
            "tries again."
        )
    return bool(sent)
