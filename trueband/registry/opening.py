"""Finds the store that a folder, a project or an s3:// address stands for."""

import os
from pathlib import Path

from trueband.errors import InputError
from trueband.registry.store import Folder, Location, Store


def open_store(location: Location) -> Store:
    """Open the store at a folder or an s3:// address, or the one that a project folder names."""
    address = os.fspath(location)
    if "://" not in address:
        address = _project_store(Path(address).expanduser())
    if address.startswith("s3://"):
        from trueband.registry.s3 import Bucket

        return Bucket(address)
    if "://" in address:
        raise InputError(f"{address} is not an artifact store. Give a folder or an s3:// address.")
    return Folder(Path(address))


def _project_store(folder: Path) -> str:
    # Not through trueband.settings, which needs pydantic: a serving image has no dependencies.
    settings = folder / "trueband.toml"
    if not settings.is_file():
        return str(folder)
    import tomllib

    try:
        given = tomllib.loads(settings.read_text(encoding="utf-8-sig"))
        store: str = given.get("artifacts", {}).get("store", "artifacts")
        return store if "://" in store else str(folder / store)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{settings}: cannot read `artifacts.store`: {error}") from None
