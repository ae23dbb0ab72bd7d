"""`trueband splits` and `verify`: how a version was made, and whether it can be made again."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from trueband.artifact.record import Artifact
from trueband.cli.command import Reply, command
from trueband.errors import RefusedError, StoreError

if TYPE_CHECKING:
    pass


def _artifact(project: "ProjectFolder", version: int | None) -> Artifact:
    from trueband.serving.reader import load

    return load(project.store, version).artifact


@command
@click.option("--version", type=int, help="Default: the live one.")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
def splits(project: Path, version: int | None, out: Path) -> Reply:
    """Write the folds behind a version's held-out evidence."""
    import pandas as pd

    from trueband.inputs.write import check_output, write_table
    from trueband.settings.project import ProjectFolder
    from trueband.steps.verify import folds

    check_output(out)
    opened = ProjectFolder.open(project)
    artifact = _artifact(opened, version)
    rows = pd.concat([folds(opened, stream) for stream in artifact.streams], ignore_index=True)
    write_table(rows, out)
    reply = {"out": str(out), "version": artifact.version, "rows": len(rows)}
    return Reply(f"Wrote {len(rows):,} rows of version {artifact.version}'s folds to {out}.", reply)


@command
@click.argument("version", type=int, required=False)
def verify(project: Path, version: int | None) -> Reply:
    """Check every hash, and rebuild a version (default: the live one) from the data it knew."""
    from trueband.registry.versions import Registry
    from trueband.settings.project import ProjectFolder
    from trueband.steps import verify as verifying

    opened = ProjectFolder.open(project)
    faults, skipped = Registry(opened.store).verify_hashes(), []
    text = "Every hash holds, and version {} is rebuilt from the data as it was known."
    try:
        artifact = _artifact(opened, version)
        version, verified = artifact.version, verifying.verify(opened, artifact)
        faults, skipped = faults + verified.faults, verified.not_recomputed
    except StoreError as error:
        if not faults:
            raise
        faults.append(str(error))
    if skipped:
        text = (
            "Every hash holds, and the stored data behind version {} is whole. The offsets of "
            f"{len(skipped)} of its streams were not recomputed: they come from another version of "
            "the method than the installed one."
        )
    reply = {"ok": not faults, "version": version, "faults": faults, "not_recomputed": skipped}
    return Reply(
        "\n".join(dict.fromkeys(faults)) or text.format(version),
        reply,
        RefusedError.exit_code if faults else 0,
    )
