"""`trueband status`, for a person or a probe. It never opens the warehouse."""

import time
from pathlib import Path

from trueband.cli.command import Reply, command
from trueband.errors import RefusedError
from trueband.steps.health import problems, read_status, state_of


@command
def status(project: Path) -> Reply:
    """Show the last check, the last refit and the state. Exit code 3 when unhealthy."""
    from trueband.registry.times import seconds
    from trueband.registry.versions import Registry, in_force
    from trueband.settings.project import ProjectFolder

    opened = ProjectFolder.open(project)
    checked, registry = read_status(opened.status), Registry(opened.store)
    pointer, live = registry.pointer(), registry.live()
    found = problems(checked) + ([pointer.fault] if pointer.fault else [])
    if live is None:
        found.append("No version is live. `trueband run` publishes the first.")
    elif checked["as_of"] and checked["as_of"] > live.stale_after and not found:
        found.append(f"Version {live.version} has been stale since {live.stale_after[:10]}.")
    widening = in_force(live.widening, time.time()) if live else None
    refits = [stream["last_refit"] for stream in checked["streams"] if stream["last_refit"]]
    refit = max(refits, key=lambda it: it["as_of"], default=None)
    document = {
        "healthy": not found,
        "state": state_of(checked),
        "version": pointer.version,
        "pinned": pointer.pinned,
        "provisional": any(it.fit.provisional for it in live.streams) if live else False,
        "widening": widening and widening.to_json(),
        "last_check": checked["last_check"],
        "as_of": checked["as_of"],
        "last_refit": refit,
        "problems": found,
        "streams": checked["streams"],
    }
    lines = [f"State:      {document['state']}{', unhealthy' if found else ''}"]
    if live:
        notes = ", pinned by a rollback" if pointer.pinned else ""
        notes += ", provisional" if document["provisional"] else ""
        notes += " (served as stale)" if time.time() > seconds(live.stale_after) else ""
        lines.append(f"Live:       version {live.version}, as of {live.as_of[:10]}{notes}")
        if widening:
            lines.append(f"Widened:    by {widening.factor:g} until {widening.until}")
    if checked["last_check"]:
        lines.append(f"Last check: {checked['last_check']} UTC, as of {checked['as_of'][:10]}")
    if refit:
        lines.append(f"Last refit: {refit['as_of'][:10]} ({refit['cause']})")
    lines += [f"  {it['stream']}: {it['state']}. {it['reason']}" for it in checked["streams"]]
    lines += [f"Problem: {problem}" for problem in found]
    return Reply("\n".join(lines), document, RefusedError.exit_code if found else 0)
