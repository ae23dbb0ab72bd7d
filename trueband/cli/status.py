"""`trueband status`, for a person or a probe."""

from pathlib import Path

from trueband.cli.command import Reply, command
from trueband.errors import RefusedError


@command
def status(project: Path) -> Reply:
    """Show the last check, the last refit and the state. Exit code 3 when unhealthy."""
    from trueband.operations import status as health

    document = health.status(project)
    code = 0 if document["healthy"] else RefusedError.exit_code
    return Reply(health.describe_status(document), document, code)
