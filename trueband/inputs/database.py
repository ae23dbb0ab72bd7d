"""A table or a query in a DuckDB file or any SQLAlchemy database."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
import sqlalchemy as sa
import tenacity

from trueband.errors import InputError, StoreError
from trueband.inputs.address import database_file, last_part, scrubbed, secrets, shown
from trueband.inputs.formats import Cutoff
from trueband.inputs.limits import LIMITS, check_limit
from trueband.inputs.names import listed, suggestion
from trueband.inputs.progress_bar import without_progress_bar
from trueband.inputs.sheet import Sheet, distinct_names, from_table
from trueband.settings.source import Source

log = logging.getLogger(__name__)

ATTEMPTS = 4
FIRST_WAIT = 0.5  # seconds; it doubles
LOCK_TIMEOUT = 30.0  # seconds
_BATCH = 100_000
_LIMIT_THE_WAIT = {
    "postgresql": "set local lock_timeout = {ms}",
    "sqlite": "pragma busy_timeout = {ms}",
    "mysql": "set session lock_wait_timeout = {seconds}",
    "mariadb": "set session lock_wait_timeout = {seconds}",
    "mssql": "set lock_timeout {ms}",
}
_LOCKED = re.compile(r"(?i)LockNotAvailable|lock (?:wait |request )?time ?out|database is locked")
# Drivers raise the same class for these as for a dropped connection, but waiting cannot mend them.
_LASTING = re.compile(r"(?i)password|authentic|denied|does not exist|no such|syntax|readonly")


class _PassingFaultError(StoreError):
    """The database may answer if it is asked again."""


def read_database(address: str, source: Source, folder: Path, cutoff: Cutoff | None) -> Sheet:
    """Pull the rows, from the cutoff on where the database can compare the times."""
    file = database_file(address)
    name = last_part(source.source) if file else shown(source.source)
    if file and not (path := folder / Path(file).expanduser()).is_file():
        raise InputError(f"{shown(source.source)} does not exist.")
    for attempt in tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_PassingFaultError),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_WAIT),
        before_sleep=lambda state: log.warning("%s did not answer. Trying again.", name),
        reraise=True,
    ):
        with attempt:
            if not file:
                table = _from_server(address, name, source, cutoff)
            elif _is_sqlite(path):
                url = f"sqlite:///file:{quote(quote(str(path)))}?mode=ro&uri=true"
                table = _from_server(url, name, source, cutoff)
            else:
                table = _from_duckdb(path, name, source, cutoff)
    check_limit("rows", len(table), name)
    return from_table(table, source.table or name)


def _is_sqlite(path: Path) -> bool:
    if path.suffix.lower() in (".duckdb", ".ddb"):
        return False  # unopened, since closing a file drops the lock of the caller's connection
    with path.open("rb") as file:
        return file.read(6) == b"SQLite"


def _relation(
    source: Source, tables: Sequence[str], name: str, dialect: sa.Dialect
) -> sa.FromClause:
    """What to select from. A table's name is always quoted, so it can never be run as SQL."""
    if source.query:
        text = source.query.strip().rstrip(";").replace(":", r"\:")
        return sa.text(f"{text}\n").columns().subquery("pulled")  # it may end in a comment
    if source.table is None and len(tables) != 1:
        raise InputError(
            f"{name} has {f'the tables {listed(tables)}' if tables else 'no tables'}. Choose one "
            "with `--table` or `--query`, or as `table` or `query` in trueband.toml."
        )
    wanted = source.table or tables[0]
    if wanted not in tables and "." in wanted:
        parts = [part.strip('"') for part in re.findall(r'"[^"]+"|[^.]+', wanted)]
        quoted = ".".join(map(dialect.identifier_preparer.quote, parts))
        return sa.table(sa.quoted_name(quoted, quote=False))
    found = [wanted] if wanted in tables else [t for t in tables if t.lower() == wanted.lower()]
    if len(found) != 1:
        raise InputError(f"{name} has no table `{wanted}`. {suggestion(wanted, tables)}")
    return sa.table(found[0])


def _pull(
    relation: sa.FromClause, fetch: Callable[[sa.Select[Any]], pd.DataFrame], cutoff: Cutoff | None
) -> sa.Select[Any]:
    """Every row, or those from the cutoff on if a sample shows dates or ISO text."""
    query: sa.Select[Any] = sa.select(sa.text("*")).select_from(relation)
    if cutoff is None:
        return query
    sample = fetch(query.limit(20))
    name = cutoff.column(list(sample.columns))
    times = sample[name].dropna().tolist() if name else []
    if not name or not times or not all(re.match(r"\d{4}-\d\d-\d\d", str(t)) for t in times):
        return query
    column, day = sa.column(name, sa.Date()), cutoff.time.date()
    if not isinstance(times[0], str):
        return query.where(sa.or_(column >= day, column.is_(None)))
    # Text past the sample may spell its dates in another way, which does not sort by time.
    other = sa.column(name, sa.String()).not_like("____-__-__%")
    return query.where(sa.or_(column >= sa.literal(str(day)), column.is_(None), other))


def _from_server(url: str, name: str, source: Source, cutoff: Cutoff | None) -> pd.DataFrame:
    engine, wait = _engine(url, name), source.lock_timeout or LOCK_TIMEOUT
    try:
        # Nothing is committed, so whatever a query might change is rolled back.
        with engine.connect() as connection:
            if limit := _LIMIT_THE_WAIT.get(engine.name):
                connection.exec_driver_sql(
                    limit.format(ms=int(1000 * wait), seconds=math.ceil(wait))
                )
            tables = [] if source.query else _table_names(sa.inspect(connection))
            relation = _relation(source, tables, name, engine.dialect)
            fetch = partial(_fetch, connection, name=name)
            return fetch(_pull(relation, fetch, cutoff))
    except sa.exc.SQLAlchemyError as error:
        driver = getattr(error, "orig", None)
        if _LOCKED.search(repr(driver)):
            raise StoreError(
                f"Cannot read {name}: it is still locked after the timeout of {wait:g} s. Run "
                "again when the writer has finished, or raise `lock_timeout` in trueband.toml."
            ) from None
        cause = str(driver or type(error).__name__).strip()
        passing = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        fault = _PassingFaultError if passing and not _LASTING.search(cause) else InputError
        raise fault(_cannot_read(name, cause, source)) from None
    finally:
        engine.dispose()


def _cannot_read(name: str, cause: str, source: Source) -> str:
    return f"Cannot read {name}: " + scrubbed(cause, [source.source]).split("\n")[0]


def _table_names(inspector: sa.Inspector) -> list[str]:
    names = inspector.get_table_names() + inspector.get_view_names()
    if inspector.dialect.name == "postgresql":
        names += inspector.get_materialized_view_names()
    return names


def _engine(address: str, name: str) -> sa.Engine:
    for secret in secrets(address):  # after a bare @, the rest would be taken for the host
        address = address.replace(secret, secret.replace("@", "%40"))
    try:
        url = sa.make_url(re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", address))
        if url.get_backend_name() == "postgresql" and url.get_driver_name().startswith("psycopg"):
            url = url.update_query_dict({"connect_timeout": url.query.get("connect_timeout", "20")})
        return sa.create_engine(url, poolclass=sa.NullPool)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        raise InputError(
            f"{name} needs a driver that is not installed ({error}). For PostgreSQL, install "
            "trueband[postgres]; for another database, its SQLAlchemy dialect."
        ) from None
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(f"{name} is not an address like postgresql://user@host/name.") from None


def _fetch(connection: sa.Connection, query: sa.Select[Any], name: str) -> pd.DataFrame:
    result = connection.execute(query.execution_options(yield_per=_BATCH))
    header, batches = distinct_names(list(result.keys())), []
    for rows in result.partitions():
        batches.append(pd.DataFrame.from_records(rows, columns=header, coerce_float=True))
        check_limit("rows", _BATCH * (len(batches) - 1), name)
    return pd.concat(batches or [pd.DataFrame(columns=header)], ignore_index=True).infer_objects()


def _from_duckdb(path: Path, name: str, source: Source, cutoff: Cutoff | None) -> Any:
    import duckdb
    from sqlalchemy.dialects import postgresql

    dialect = postgresql.dialect(paramstyle="named")  # type: ignore[no-untyped-call]

    def run(query: sa.Select[Any]) -> Any:
        sql = query.compile(dialect=dialect, compile_kwargs={"literal_binds": True})
        return connection.sql(str(sql)).to_arrow_table()

    try:
        with _open_duckdb(path, name) as connection:
            without_progress_bar(connection).execute("set session timezone = 'UTC'")
            connection.execute("begin transaction read only")
            tables = [row[0] for row in connection.execute("show tables").fetchall()]
            relation = _relation(source, tables, name, dialect)
            query = _pull(relation, lambda sample: run(sample).to_pandas(), cutoff)
            return run(query.limit(LIMITS["rows"] + 1))
    except duckdb.Error as error:
        fault = _PassingFaultError if "set lock" in str(error) else InputError
        raise fault(_cannot_read(name, str(error), source)) from None


def _open_duckdb(path: Path, name: str) -> Any:
    """DuckDB shares a file within a process only among connections with the same settings."""
    import duckdb

    offline: dict[str, Any] = {"autoinstall_known_extensions": False}
    for read_only, config in [(True, offline), (True, {}), (False, {}), (False, offline)]:
        with suppress(duckdb.ConnectionException):
            return duckdb.connect(path, read_only, config)
    raise InputError(
        f"{name} is open in this program with a `config` of its own. Close that connection, or "
        'give the table itself, as in connection.table("log").df().'
    )
