"""`trueband status`, for a person or a probe."""

from pathlib import Path

from trueband.cli.command import Reply, command


@command
def status(project: Path) -> Reply:
    """Show the last check, the last refit and the state. Exit code 3 when unhealthy."""
    from trueband.operations import status as health

    return health.status(project)
