"""Short connections to the warehouse file, or to a database in memory."""

import functools
import logging
import os
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa
import tenacity

from trueband.atomic import replacing
from trueband.errors import StoreError
from trueband.inputs.progress_bar import without_progress_bar

Connection = duckdb.DuckDBPyConnection
FORMAT = 2
WAIT_SECONDS = 60
# Starting DuckDB takes ten times as long as attaching a file, so a process keeps its idle engines.
# A forked child has none of their threads, and starts its own.
_IDLE: defaultdict[int, list[Connection]] = defaultdict(list)
_FILL_CHECKSUMS = """
    update batches set checksum = found.checksum from batch_checksums as found
    where batches.batch = found.batch and batches.checksum is null
"""
_log = logging.getLogger(__name__)


@functools.cache
def sql(name: str) -> str:
    return files("trueband.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")


@contextmanager
def in_memory(*, frees: bool = True) -> Iterator[Connection]:
    """A connection to no file, for temporary tables and views. See `_engine` for `frees`."""
    with _engine(frees) as engine, engine.cursor() as connection:
        yield without_progress_bar(connection)


@contextmanager
def connect(path: Path, *, write: bool = False) -> Iterator[Connection]:
    """Everything in the block is one transaction. A writer creates the file if it is missing."""
    try:
        if write and not path.exists():
            _create(path)
        while True:
            with _open(path, write) as connection:
                _check_format(connection, path)
                if not _pending_migrations(connection):
                    connection.begin()
                    yield connection
                    connection.commit()
                    return
            _migrate(path)
    except (duckdb.OperationalError, duckdb.ConnectionException, duckdb.FatalException) as error:
        raise StoreError(f"The warehouse {path} cannot be used: {error}") from None


def set_variables(connection: Connection, **values: object) -> None:
    """For the views and scripts that read `getvariable`, since they cannot take parameters."""
    for name, value in values.items():
        connection.execute(f"set variable {name} = ?", [value])


def make(connection: Connection, name: str, query: str | None = None, kind: str = "view") -> None:
    """Make a temporary view or table, by default from the file of its name."""
    # Unless that is deferred, each view would be bound as it is made, with all of those beneath it.
    made = f"view {name} with (defer_binding)" if kind == "view" else f"table {name}"
    connection.execute(f"create or replace temporary {made} as {query or sql(name)}")


def frame(connection: Connection, query: str, parameters: Any = None) -> pd.DataFrame:
    """A query's rows, with text as categories."""
    table = connection.sql(query, params=parameters).to_arrow_table()
    rows: pd.DataFrame = table.to_pandas(strings_to_categorical=True, split_blocks=True)
    return rows


def value(connection: Connection, query: str, parameters: Any = None) -> Any:
    """The first value of a query's first row, or None."""
    return next((row[0] for row in connection.execute(query, parameters).fetchall()), None)


def _create(path: Path) -> None:
    # Built aside and renamed, so that a kill never leaves a file with half a schema.
    draft = path.with_name(f"{path.name}.new")
    for leftover in (draft, draft.with_name(f"{draft.name}.wal")):
        leftover.unlink(missing_ok=True)
    with replacing(path, draft=draft), _open(draft, write=True) as connection:
        connection.begin()
        for name in _scripts("schema"):
            connection.execute(sql(f"schema/{name}"))
        connection.execute("insert into migrations select unnest(?)", [_scripts("migrations")])
        connection.commit().checkpoint()  # only the file itself is renamed, and not its log


@contextmanager
def _engine(frees: bool = True) -> Iterator[Connection]:
    """Borrow a DuckDB engine. One whose block fails is closed, and so lets go of its file.

    If it `frees`, the memory that the block used goes back to the system.
    """
    idle = _IDLE[os.getpid()]
    try:
        engine = idle.pop()
    except IndexError:
        spill = Path(tempfile.gettempdir(), f"trueband-{uuid.uuid4().hex}")
        config: Any = {"autoinstall_known_extensions": False, "temp_directory": str(spill)}
        engine = without_progress_bar(duckdb.connect(config=config))
        engine.execute(sql("time_macros")).execute(sql("join_macros"))
    try:
        yield engine
    except BaseException:
        engine.close()
        raise
    if frees:  # both keep what they have freed, and DuckDB gives it back when its limit is set
        engine.execute("reset memory_limit")
        pa.default_memory_pool().release_unused()
    idle.append(engine)


@contextmanager
def _open(path: Path, write: bool) -> Iterator[Connection]:
    def announce(attempt: tenacity.RetryCallState) -> None:
        if attempt.attempt_number == 1:
            _log.warning("Another program has %s open. Waiting up to %d s.", path, WAIT_SECONDS)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_message(match="(?s).*(lock on file|already open)"),
        stop=tenacity.stop_after_delay(WAIT_SECONDS),
        wait=tenacity.wait_fixed(0.2),
        before_sleep=announce,
        reraise=True,
    )
    name = str(path.absolute()).replace("'", "''")
    with _engine() as engine:
        retrying(engine.execute, f"attach '{name}' as warehouse (read_only {not write})")
        with engine.cursor() as connection:
            # The engine's own database has the macros.
            yield without_progress_bar(connection).execute(
                "set search_path = 'warehouse.main,memory.main'"
            )
        engine.execute("detach warehouse")


def _migrate(path: Path) -> None:
    """Bring an older warehouse to the present format."""
    with _open(path, write=True) as writer:
        # One transaction, so that a kill leaves the older format whole.
        pending = _pending_migrations(writer)
        writer.begin()
        for name in pending:
            writer.execute(sql(f"migrations/{name}"))
            writer.execute("insert into migrations values (?)", [name])
        writer.execute(sql("schema/11_views"))
        writer.execute(sql("batch_checksums")).execute(_FILL_CHECKSUMS)
        writer.commit()


@functools.cache
def _scripts(folder: str) -> list[str]:
    found = files("trueband.sql").joinpath(folder).iterdir()
    return sorted(script.name.removesuffix(".sql") for script in found)


def _pending_migrations(connection: Connection) -> list[str]:
    done = _column(connection, "migrations")
    return [name for name in _scripts("migrations") if name not in done]


def _column(connection: Connection, table: str) -> list[Any]:
    """Fetch the first column of a table that may not exist."""
    try:
        return [row[0] for row in connection.execute(f"from {table}").fetchall()]
    except duckdb.CatalogException:
        return []


def _check_format(connection: Connection, path: Path) -> None:
    found = max(_column(connection, "format"), default=None)
    if not found or found > FORMAT:
        raise StoreError(
            f"{path} is a warehouse of format {found}, and this trueband reads format {FORMAT}. "
            "Upgrade trueband."
            if found
            else f"{path} is not a trueband warehouse. Move it aside."
        )
