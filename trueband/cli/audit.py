"""`trueband splits` and `verify`: how a version was made, and whether it can be made again."""

from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trueband.cli.command import Reply, command
from trueband.errors import RefusedError, StoreError

if TYPE_CHECKING:
    from trueband.settings.project import Project


def _document(project: "Project", version: int | None) -> dict[str, Any]:
    from trueband.serving.reader import load

    return load(project.store, version).document


@command
@click.option("--version", type=int, help="Default: the live one.")
@click.option("--out", required=True, type=click.Path(dir_okay=False, path_type=Path))
def splits(project: Path, version: int | None, out: Path) -> Reply:
    """Write the folds behind a version's held-out evidence."""
    import pandas as pd

    from trueband.inputs.write import check_output, write_table
    from trueband.pipeline.rebuild import folds
    from trueband.settings.project import Project

    check_output(out)
    opened = Project.open(project)
    document = _document(opened, version)
    rows = pd.concat([folds(opened, stream) for stream in document["streams"]], ignore_index=True)
    write_table(rows, out)
    reply = {"out": str(out), "version": document["version"], "rows": len(rows)}
    return Reply(
        f"Wrote {len(rows):,} rows of version {document['version']}'s folds to {out}.", reply
    )


@command
@click.argument("version", type=int, required=False)
def verify(project: Path, version: int | None) -> Reply:
    """Check every hash, and rebuild a version (default: the live one) from the data it knew."""
    from trueband.pipeline.rebuild import rebuilt_faults
    from trueband.registry.versions import Registry
    from trueband.settings.project import Project

    opened = Project.open(project)
    faults = Registry(opened.store).verify_hashes()
    try:
        document = _document(opened, version)
        version = document["version"]
        faults += [fault for it in document["streams"] for fault in rebuilt_faults(opened, it)]
        if faults and document["code_version"] != (installed := metadata.version("trueband")):
            faults.append(
                f"It was made by trueband {document['code_version']}; this is {installed}."
            )
    except StoreError as error:
        if not faults:
            raise
        faults.append(str(error))
    text = f"Every hash holds, and version {version} is rebuilt from the data as it was known."
    reply = {"ok": not faults, "version": version, "faults": faults}
    return Reply(
        "\n".join(dict.fromkeys(faults)) or text, reply, RefusedError.exit_code if faults else 0
    )
