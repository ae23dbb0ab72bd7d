"""Short connections to the warehouse file, or to a database in memory."""

import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import tenacity

from trueband.atomic import replacing
from trueband.errors import StoreError
from trueband.inputs.progress_bar import without_progress_bar

Connection = duckdb.DuckDBPyConnection
FORMAT = 2
WAIT_SECONDS = 60
_CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False}
_FILL_CHECKSUMS = """
    update batches set checksum = found.checksum from batch_checksums as found
    where batches.batch = found.batch and batches.checksum is null
"""
_log = logging.getLogger(__name__)


@functools.cache
def sql(name: str) -> str:
    return files("trueband.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")


def in_memory() -> Connection:
    return without_progress_bar(duckdb.connect(config=_CONFIG))


@contextmanager
def connect(path: Path, *, write: bool = False) -> Iterator[Connection]:
    """Everything in the block is one transaction. A writer creates the file if it is missing."""
    try:
        if write and not path.exists():
            _create(path)
        with _up_to_date(path, write) as connection:
            connection.begin()
            yield connection
            connection.commit()
    except (duckdb.OperationalError, duckdb.ConnectionException, duckdb.FatalException) as error:
        raise StoreError(f"The warehouse {path} cannot be used: {error}") from None


def set_variables(connection: Connection, **values: object) -> None:
    """For the views and scripts that read `getvariable`, since they cannot take parameters."""
    for name, value in values.items():
        connection.execute(f"set variable {name} = ?", [value])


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
    with replacing(path, draft=draft), duckdb.connect(draft, config=_CONFIG) as connection:
        for name in _scripts("schema"):
            connection.execute(sql(f"schema/{name}"))
        connection.execute("insert into migrations select unnest(?)", [_scripts("migrations")])


def _open(path: Path, write: bool) -> Connection:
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
    return without_progress_bar(retrying(duckdb.connect, path, read_only=not write, config=_CONFIG))


def _up_to_date(path: Path, write: bool) -> Connection:
    """Open the warehouse, after bringing an older one to the present format."""
    connection = _open(path, write)
    try:
        _check_format(connection, path)
        if not _pending_migrations(connection):
            return connection
    except BaseException:
        connection.close()
        raise
    connection.close()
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
    return _open(path, write)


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
