"""The deployments that `trueband schedule` serves. Each only wakes `monitor` up."""

import asyncio
import logging
from typing import Any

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
            raise InputError(f"Prefect has no work pool {work_pool}. Create it first.")
    for deployment in made:
        deployment.apply()
    return [deployment.name for deployment in made]


def serve(served: list[RunnerDeployment], poll_seconds: float) -> None:
    """Serve until interrupted. One check starts at once, to make up for any downtime."""

    async def main() -> None:
        runner = Runner(name="trueband", limit=1, query_seconds=poll_seconds)
        daily, *_ = [await runner.aadd_deployment(deployment) for deployment in served]
        await arun_deployment(daily, timeout=0)
        _log.info("Serving %s. Ctrl-C stops.", ", ".join(it.name for it in served))
        await runner.start()

    asyncio.run(main())


def _schedule(when: str, timezone: str) -> Schedule:
    try:
        period = None if " " in when.strip() else duration(when)
        return Interval(period, timezone=timezone) if period else Cron(when, timezone=timezone)
    except ValueError as error:
        raise InputError(
            f"[schedule] has {when!r}, which is no cron line or period such as 6h: {error}"
        ) from None
