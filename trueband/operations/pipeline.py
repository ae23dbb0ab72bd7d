"""The replies of `run`, `monitor` and `schedule`, with their exit codes."""

from pathlib import Path
from typing import Any

from trueband.errors import RefusedError
from trueband.operations import running
from trueband.operations.reply import Reply
from trueband.operations.sources import Reading
from trueband.settings.moment import moment
from trueband.settings.project import ProjectFolder
from trueband.steps.describe import describe
from trueband.steps.failures import recorded


def flow(name: str, project: Path, as_of: str | None, reading: Reading, **options: Any) -> Reply:
    """Call `running.run` or `running.monitor`, by name, with the columns that `reading` names."""
    time, columns = moment(as_of, "--as-of"), None
    with recorded(project):
        if reading.given:
            opened = ProjectFolder.open(project)
            sources = reading.sources(opened.settings.sources(), opened.folder)
            columns = {kind: source.columns for kind, source in sources.items()}
        summary = getattr(running, name)(project, time, columns=columns, **options)
    unhealthy = any(stream["refused"] for stream in summary["streams"])
    unhealthy |= name == "monitor" and summary["state"] == "stale"
    return Reply(describe(summary), summary, RefusedError.exit_code if unhealthy else 0)


def schedule(project: Path, *, port: int, work_pool: str | None, poll: float) -> Reply:
    """Call `running.schedule`, and say how it ended."""
    names = running.schedule(project, port=port, work_pool=work_pool, poll=poll)
    if work_pool:
        return Reply(f"Deployed {', '.join(names)} to {work_pool}.", {"deployments": names})
    return Reply("Stopped.", {"stopped": True})
