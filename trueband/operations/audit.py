"""How a version was made, and whether it can be made again."""

from pathlib import Path

import pandas as pd

from trueband.errors import RefusedError, StoreError
from trueband.inputs.write import check_output, write_table
from trueband.operations.reply import Reply
from trueband.operations.results import Splits, Verification
from trueband.registry.versions import Registry
from trueband.serving.reader import load
from trueband.settings.project import ProjectFolder
from trueband.steps import verify as verifying
from trueband.steps.verify import folds


def splits(project: Path, version: int | None = None, out: Path | None = None) -> Splits:
    """List the folds behind a version's held-out evidence, and write them to `out`."""

    if out:
        check_output(out)
    opened = ProjectFolder.open(project)
    artifact = load(opened.store, version).artifact
    rows = pd.concat([folds(opened, stream) for stream in artifact.streams], ignore_index=True)
    what = f"{len(rows):,} rows of version {artifact.version}'s folds"
    if out:
        write_table(rows, out)
    document = {"out": out and str(out), "version": artifact.version, "rows": len(rows)}
    return Splits.of(Reply(f"Wrote {what} to {out}." if out else f"{what}.", document), folds=rows)


def verify(project: Path, version: int | None = None) -> Verification:
    """Check every hash, and rebuild a version (default: the live one) from the data it knew."""

    opened = ProjectFolder.open(project)
    faults, skipped = Registry(opened.store).verify_hashes(), []
    text = "Every hash holds, and version {} is rebuilt from the data as it was known."
    try:
        artifact = load(opened.store, version).artifact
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
    text = "\n".join(dict.fromkeys(faults)) or text.format(version)
    return Verification.of(Reply(text, reply, RefusedError.exit_code if faults else 0))
