"""The deployments that `trueband schedule` serves. Each only wakes `monitor` up."""

import asyncio
import difflib
import logging
from collections.abc import Callable
from typing import Any
from zoneinfo import available_timezones

from prefect.client.orchestration import get_client
from prefect.deployments import arun_deployment
from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.runner import Runner
from prefect.schedules import Cron, Interval, Schedule
from prefect.types.entrypoint import EntrypointType

from trueband.errors import InputError
from trueband.flows.recalibration import monitor
from trueband.horizon import duration
from trueband.settings.project import ProjectFolder
from trueband.tasks.telling import DRIFT, resource_id

NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_log = logging.getLogger(__name__)


def deployments(project: ProjectFolder, **options: Any) -> list[RunnerDeployment]:
    """The daily check, the quarterly one, and the rerun on drift. `options` go to Prefect."""
    times = project.settings.schedule
    on_drift = DeploymentEventTrigger(
        expect={DRIFT}, match={"prefect.resource.id": resource_id(project)}
    )
    plans: dict[str, tuple[dict[str, Any], dict[str, bool]]] = {
        "daily": ({"schedule": _schedule(times.monitor, times.timezone)}, {"hand_over": True}),
        "quarterly": ({"schedule": _schedule(times.quarterly, times.timezone)}, {}),
        "drift": ({"triggers": [on_drift]}, {}),
    }
    return [
        RunnerDeployment.from_flow(
            monitor,
            name=f"{project.slug}-{name}",
            parameters={"project": str(project.folder), **parameters},
            entrypoint_type=EntrypointType.MODULE_PATH,
            paused=False,  # a `schedule` that stops leaves them paused
            **when,
            **options,
        )
        for name, (when, parameters) in plans.items()
    ]


def deploy(project: ProjectFolder, work_pool: str) -> list[str]:
    """Leave the deployments to a work pool's workers, which must see the project at its path."""
    made = deployments(project, work_pool_name=work_pool)
    with get_client(sync_client=True) as client:
        if work_pool not in {pool.name for pool in client.read_work_pools()}:
            raise InputError(
                f"Prefect has no work pool {work_pool}. `prefect work-pool create` makes one."
            )
    for deployment in made:
        deployment.apply()
    return [deployment.name for deployment in made]


def serve(
    served: list[RunnerDeployment], poll_seconds: float, server_lives: Callable[[], bool]
) -> None:
    """Serve until interrupted. One check starts at once, to make up for any downtime."""

    async def main() -> None:
        runner = Runner(name="trueband", limit=1, query_seconds=poll_seconds)
        daily, *_ = [await runner.aadd_deployment(deployment) for deployment in served]
        await arun_deployment(daily, timeout=0)
        _log.info("Serving %s. Ctrl-C stops.", ", ".join(it.name for it in served))
        serving = asyncio.create_task(runner.start())
        # Left to itself, the runner would wait five minutes for a server that cannot come back.
        while server_lives():
            if (await asyncio.wait([serving], timeout=1))[0]:
                return serving.result()
        runner.pause_on_shutdown = False
        raise ConnectionError("The Prefect server has stopped.")

    asyncio.run(main())


def _schedule(when: str, timezone: str) -> Schedule:
    if timezone not in available_timezones():
        near = difflib.get_close_matches(timezone, sorted(available_timezones()), n=1)
        raise InputError(
            f"[schedule] has the `timezone` {timezone!r}, which is no time zone. Give a name such "
            f"as {near[0] if near else 'America/New_York'}."
        )
    line = NAMED.get(when.strip().lower(), when.strip())
    try:
        period = None if " " in line else duration(line)
        return Interval(period, timezone=timezone) if period else Cron(line, timezone=timezone)
    except ValueError:
        raise InputError(
            f"[schedule] has {when!r}. Give a cron line such as '0 6 * * *', a period such as 6h, "
            f"or one of {', '.join(NAMED)}."
        ) from None
