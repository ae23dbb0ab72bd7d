"""From a source's address to its sheets: a file, a folder, a glob, S3 or a database."""

import glob
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import fsspec
import pyarrow as pa

from trueband.errors import InputError, StoreError, TruebandError
from trueband.inputs.address import expanded, is_database, last_part, scrubbed, secrets, shown
from trueband.inputs.formats import Cutoff, is_data_file, read_file
from trueband.inputs.limits import check_limit
from trueband.inputs.names import folded, spellings
from trueband.inputs.query import run_query
from trueband.inputs.sheet import Sheet
from trueband.settings.source import Source, unfit_settings

_USED_BY = {"table": "a database", "sheet": "a workbook", "encoding": "a text file"}


@dataclass(frozen=True)
class File:
    """A file that a source names, with what fsspec lists of it."""

    name: str
    system: Any
    listed: dict[str, Any]
    one_of_many: bool  # found through a folder or a glob

    @property
    def stamp(self) -> list[object]:
        """Changes when the contents do."""
        return [self.listed.get(key) for key in ("size", "mtime", "created", "ino", "ETag")]

    def open(self) -> pa.NativeFile:
        path, local = self.listed["name"], "file" in self.system.protocol
        return pa.OSFile(path) if local else pa.BufferReader(self.system.cat_file(path))


def load(
    source: Source, folder: Path, cutoff: Cutoff | None = None
) -> Iterator[tuple[Sheet, bool]]:
    """Each sheet of a source, and whether it came from a folder or a glob."""
    address = expanded(source.source)
    for name in unfit_settings(source):
        raise InputError(
            f"`{name}` is for {_USED_BY[name]}, which {shown(source.source)} is not. Remove it "
            "from this source."
        )
    with _explained(source, address):
        if is_database(address):
            from trueband.inputs.database import read_database

            yield read_database(address, source, folder, cutoff), False
        elif source.query:
            files = _files(source, address, folder)
            sheets = list(_sheets(source, files, None))  # the query may compute its own times
            sheet, traced = run_query(source.query, sheets, shown(source.source))
            yield sheet, traced and files[0].one_of_many
        else:
            files = _files(source, address, folder)
            for sheet in _sheets(source, files, cutoff):
                _refuse_repeated_dates(sheet, source)
                yield sheet, files[0].one_of_many


def signature(source: Source, folder: Path) -> str | None:
    """Text that changes when the files, or the way to read them, do. None for a database."""
    address = expanded(source.source)
    if is_database(address):
        return None
    with _explained(source, address):
        stamps = [(file.name, file.stamp) for file in _files(source, address, folder)]
    return hashlib.sha256(repr((source.model_dump(), stamps)).encode()).hexdigest()


@contextmanager
def _explained(source: Source, address: str) -> Iterator[None]:
    """Let a failure out without the expanded address, which other libraries' errors quote."""
    try:
        yield
        return
    except TruebandError as error:
        failure: Exception = error
    except Exception as error:
        cause = scrubbed(str(error), [source.source])
        if address.startswith("s3://") or is_database(address):  # each client has its own errors
            failure = StoreError(f"Cannot read {shown(source.source)}: {cause}")
        elif isinstance(error, OSError):
            failure = type(error)(cause)
        else:
            raise
    try:
        raise failure from None
    finally:
        failure.__context__ = None


def _sheets(source: Source, files: list[File], cutoff: Cutoff | None) -> Iterator[Sheet]:
    rows = 0
    for file in files:
        with file.open() as opened:
            sheet = read_file(opened, file.name, source, cutoff)
        check_limit("rows", rows := rows + len(sheet.cells), shown(source.source))
        yield _with_partitions(sheet) if file.one_of_many else sheet


def _files(source: Source, address: str, folder: Path) -> list[File]:
    """The file at an address, or the data files in its folder or matching its glob."""
    name = shown(source.source)
    system, start, path = _file_system(address, folder, name)
    root, pattern = system._strip_protocol(f"{start}{path}").rstrip("/"), "**"
    local = "://" not in address
    if system.isfile(root):
        return [File(last_part(source.source), system, system.info(root), one_of_many=False)]
    if glob.has_magic(path) and not (local and system.isdir(root)):
        fixed = re.split(r"[^/]*[*?[]", path)[0]
        root = system._strip_protocol(f"{start}{fixed}").rstrip("/")
        pattern = path.removeprefix(fixed)
    elif local and not system.isdir(root):
        raise InputError(f"{name} does not exist{f' in {start}' if start else ''}.")
    if re.search(r"[^/]\*\*|\*\*[^/]", pattern):
        raise InputError(f"{name}: ** stands for folders, as in logs/**/*.csv.")
    matches = re.compile(fsspec.utils.glob_translate(pattern)).match
    depth = pattern.count("/") + 1 if local and "**" not in pattern else None
    found = {it["name"].removeprefix(f"{root}/"): it for it in _listing(system, root, depth)}
    wanted = [it for it in sorted(found, key=PurePosixPath) if matches(it) and is_data_file(it)]
    # Beside other data, .txt and .json files are notes and manifests.
    wanted = [it for it in wanted if not it.lower().endswith((".txt", ".json"))] or wanted
    if not wanted:
        raise InputError(f"{name} holds no CSV, TSV, Parquet, JSON Lines or Excel files.")
    check_limit("files", len(wanted), name)
    return [File(it, system, found[it], one_of_many=True) for it in wanted]


def _file_system(address: str, folder: Path, name: str) -> tuple[Any, str, str]:
    """The file system of an address, the folder that it starts from, and the path from there."""
    if "://" not in address:
        path = Path(address).expanduser()
        start = "" if path.is_absolute() else f"{Path(folder).absolute().as_posix()}/"
        return fsspec.filesystem("file"), start, path.as_posix()
    if not address.startswith("s3://"):
        raise InputError(f"Cannot read {name}. Download it, and give the file's path.")
    if secrets(address) or "@" in address.split("/")[2]:
        raise InputError("An S3 address takes no credentials. Set them in the environment.")
    try:
        # A long-lived process must see new files and new credentials, so nothing is cached.
        system = fsspec.filesystem(
            "s3",
            skip_instance_cache=True,
            use_listings_cache=False,
            config_kwargs={"retries": {"mode": "standard", "total_max_attempts": 3}},
        )
    except ImportError:
        raise InputError(f"Reading {name} needs s3fs. Install trueband[s3].") from None
    return system, "", address


def _listing(system: Any, root: str, depth: int | None) -> Iterator[dict[str, Any]]:
    """The files under a folder. A link to a folder is followed only to a limited depth."""
    for path, listed in system.find(root, maxdepth=depth, detail=True).items():
        if listed.get("islink") and system.exists(path):
            listed = system.info(path)  # of its target
        if listed.get("type") == "file":
            yield listed
        elif depth and (left := depth - path.removeprefix(root).count("/")):
            yield from _listing(system, path, left)


def _with_partitions(sheet: Sheet) -> Sheet:
    """Add the columns that a partitioned data set keeps in folder names, as in symbol=SPY/."""
    parts = re.findall(r"([^/=]+)=([^/]*)/", sheet.name)
    added = {
        key: "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in parts
        if key not in sheet.cells
    }
    return replace(sheet, cells=sheet.cells.assign(**added), own=None) if added else sheet


def _refuse_repeated_dates(sheet: Sheet, source: Source) -> None:
    """Tables that stand side by side have dates of their own, so no one column is the time."""
    dates = [
        it.strip() for it in sheet.cells if isinstance(it, str) and folded(it) in spellings("time")
    ]
    chosen = folded(source.columns.get("time") or source.columns.get("date") or "")
    if len(dates) > 1 and len(set(dates)) == 1 and chosen in ("", folded(dates[0])):
        raise InputError(
            f"{sheet.name} has {len(dates)} columns named `{dates[0]}`. If each symbol has its own "
            "dates, put one row of symbols above them, or stack the columns with `--query`, in "
            f"which a name that is repeated ends in _1, _2 and so on: select 'A' as symbol, "
            f'"{dates[0]}", close from source union all select \'B\', "{dates[0]}_1", close_1 from '
            "source. Otherwise, rename all but one."
        )
