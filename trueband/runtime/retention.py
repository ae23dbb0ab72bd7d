"""Deletes trueband's old runs from the database of a Prefect server of our own.

That database may hold other flows' runs too, so Prefect's own vacuum, which takes all, stays off.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa
from prefect.server.database import provide_database_interface

KEPT = timedelta(days=90)
FLOWS = ("trueband-run", "trueband-monitor", "trueband-fan-out")
AT_ONCE = 50  # runs in one transaction, so that a run in progress never waits long


async def keep_pruned() -> None:
    """Prune now, and then once a day for as long as the server runs."""
    while True:
        with suppress(sa.exc.OperationalError):  # a busy database can wait for the next time
            while await _prune(datetime.now(UTC) - KEPT):
                await asyncio.sleep(1)
        await asyncio.sleep(timedelta(days=1).total_seconds())


async def _prune(before: datetime) -> bool:
    """Delete some runs that ended before a time, and say whether there were any."""
    db = provide_database_interface()
    run = db.FlowRun
    ours = run.flow_id.in_(sa.select(db.Flow.id).where(db.Flow.name.in_(FLOWS)))
    # A run that another flow called is part of that flow's record.
    old = sa.select(run.id).where(ours, run.end_time < before, run.parent_task_run_id.is_(None))
    async with db.session_context() as session:
        found = (await session.scalars(old.limit(AT_ONCE))).all()
    if found:
        async with db.session_context(begin_transaction=True) as session:
            for table in (db.Log, db.Artifact, db.ArtifactCollection):
                await session.execute(sa.delete(table).where(table.flow_run_id.in_(found)))
            await session.execute(sa.delete(run).where(run.id.in_(found)))  # with tasks and states
    return bool(found)
