"""From a source's address to its sheets: a file, a folder, a glob, S3 or a database."""

import glob
import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from trueband.errors import InputError
from trueband.inputs.address import expanded, is_database, shown
from trueband.inputs.formats import Cutoff, File, is_data_file, read_file
from trueband.inputs.limits import check_limit
from trueband.inputs.sheet import Sheet
from trueband.settings.source import Source


def load(
    source: Source, folder: Path, cutoff: Cutoff | None = None
) -> Iterator[tuple[Sheet, bool]]:
    """Each sheet of a source, and whether it came from a folder or a glob."""
    address = expanded(source.source)
    if is_database(address):
        from trueband.inputs.database import read_database

        yield read_database(address, source, folder, cutoff), False
        return
    rows = 0
    for file in _files(address, folder):
        with file.open() as opened:
            sheet = read_file(opened, file.name, source, cutoff)
        check_limit("rows", rows := rows + len(sheet.cells), shown(source.source))
        yield _with_partitions(sheet) if file.one_of_many else sheet, file.one_of_many


def signature(source: Source, folder: Path) -> str | None:
    """Text that changes when the files, or the way to read them, do. None for a database."""
    address = expanded(source.source)
    if is_database(address):
        return None
    stamps = [(file.name, file.stamp) for file in _files(address, folder)]
    return hashlib.sha256(repr((source.model_dump(), stamps)).encode()).hexdigest()


def _files(address: str, folder: Path) -> list[File]:
    if address.startswith("s3://"):
        from trueband.inputs.s3 import list_objects

        files = list_objects(address)
    elif "://" in address:
        raise InputError(f"Cannot read {shown(address)}. Download it, and give the file's path.")
    else:
        files = _local_files(Path(address).expanduser(), folder)
    # Beside other data, .txt and .json files are notes and manifests.
    files = [file for file in files if not file.name.lower().endswith((".txt", ".json"))] or files
    if not files:
        raise InputError(f"{address} holds no CSV, TSV, Parquet, JSON Lines or Excel files.")
    check_limit("files", len(files), address)
    return files


def _local_files(given: Path, folder: Path) -> list[File]:
    path = folder / given
    if path.is_file():
        return [_local(path, path.name, one_of_many=False)]
    if path.is_dir():
        root, found = path, list(path.rglob("*"))
    elif glob.has_magic(str(given)):
        fixed = next(at for at, part in enumerate(given.parts) if glob.has_magic(part))
        root = folder.joinpath(*given.parts[:fixed])
        found = list(root.glob(str(Path(*given.parts[fixed:]))))
    else:
        raise InputError(f"{path} does not exist.")
    named = {file.relative_to(root).as_posix(): file for file in sorted(found) if file.is_file()}
    return [
        _local(file, name, one_of_many=True) for name, file in named.items() if is_data_file(name)
    ]


def _local(path: Path, name: str, *, one_of_many: bool) -> File:
    stat = path.stat()
    stamp = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return File(name, stamp, partial(pa.OSFile, str(path)), one_of_many)


def _with_partitions(sheet: Sheet) -> Sheet:
    """Add the columns that a partitioned data set keeps in folder names, as in symbol=SPY/."""
    parts = re.findall(r"([^/=]+)=([^/]*)/", sheet.name)
    added = {
        key: "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in parts
        if key not in sheet.cells
    }
    return replace(sheet, cells=sheet.cells.assign(**added), own=None) if added else sheet
