"""A table or a query in a DuckDB file or any SQLAlchemy database."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pandas as pd
import sqlalchemy as sa
import tenacity

from trueband.errors import InputError, StoreError
from trueband.inputs.address import database_file, secrets, shown
from trueband.inputs.formats import Cutoff
from trueband.inputs.limits import LIMITS, check_limit
from trueband.inputs.names import listed, suggestion
from trueband.inputs.sheet import Sheet, distinct_names, from_table
from trueband.settings.source import Source

log = logging.getLogger(__name__)

ATTEMPTS = 4
FIRST_WAIT = 0.5  # seconds; it doubles
_BATCH = 100_000
# Drivers raise the same class for these as for a dropped connection, but waiting cannot mend them.
_LASTING = re.compile(r"(?i)password|authentic|denied|does not exist|no such|syntax|readonly")


class _PassingFaultError(StoreError):
    """The database may answer if it is asked again."""


def read_database(address: str, source: Source, folder: Path, cutoff: Cutoff | None) -> Sheet:
    """Pull the rows, from the cutoff on where the database can compare the times."""
    address = database_file(address) or address
    name = shown(source.source) if "://" in address else Path(address).name
    if "://" not in address and not (path := folder / Path(address).expanduser()).is_file():
        raise InputError(f"{path} does not exist.")
    for attempt in tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(_PassingFaultError),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=tenacity.wait_exponential(FIRST_WAIT),
        before_sleep=lambda state: log.warning("%s did not answer. Trying again.", name),
        reraise=True,
    ):
        with attempt:
            if "://" in address:
                table = _from_server(address, name, source, cutoff)
            elif _is_sqlite(path):
                url = f"sqlite:///file:{quote(quote(str(path)))}?mode=ro&uri=true"
                table = _from_server(url, name, source, cutoff)
            else:
                table = _from_duckdb(path, source, cutoff)
    check_limit("rows", len(table), name)
    return from_table(table, source.table or name)


def _is_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6) == b"SQLite"


def _relation(source: Source, tables: Sequence[str], name: str) -> sa.FromClause:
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
        schema, _, wanted = wanted.partition(".")
        return sa.table(wanted, schema=schema)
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
    first = sa.literal(str(day) if isinstance(times[0], str) else day)
    return query.where(sa.or_(column >= first, column.is_(None)))


def _from_server(url: str, name: str, source: Source, cutoff: Cutoff | None) -> pd.DataFrame:
    engine = _engine(url, name)
    try:
        # Nothing is committed, so whatever a query might change is rolled back.
        with engine.connect() as connection:
            inspector = sa.inspect(connection)
            tables = [] if source.query else _table_names(inspector)
            relation = _relation(source, tables, name)
            fetch = partial(_fetch, connection, name=name)
            return fetch(_pull(relation, fetch, cutoff))
    except sa.exc.SQLAlchemyError as error:
        cause = str(getattr(error, "orig", None) or type(error).__name__).strip().split("\n")[0]
        passing = isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        fault = _PassingFaultError if passing and not _LASTING.search(cause) else InputError
        for secret in secrets(url):
            cause = re.sub(rf"(?<!\w){re.escape(unquote(secret))}(?!\w)", "***", cause)
        raise fault(f"Cannot read {name}: {cause}") from None
    finally:
        engine.dispose()


def _table_names(inspector: sa.Inspector) -> list[str]:
    names = inspector.get_table_names() + inspector.get_view_names()
    if inspector.dialect.name == "postgresql":
        names += inspector.get_materialized_view_names()
    return names


def _engine(address: str, name: str) -> sa.Engine:
    for secret in secrets(address):  # after a bare @, the rest would be taken for the host
        address = address.replace(f":{secret}@", f":{secret.replace('@', '%40')}@")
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


def _from_duckdb(path: Path, source: Source, cutoff: Cutoff | None) -> Any:
    import duckdb
    from sqlalchemy.dialects import postgresql

    dialect = postgresql.dialect(paramstyle="named")  # type: ignore[no-untyped-call]

    def run(query: sa.Select[Any]) -> Any:
        sql = query.compile(dialect=dialect, compile_kwargs={"literal_binds": True})
        return connection.sql(str(sql)).to_arrow_table()

    try:
        with duckdb.connect(path, True, {"autoinstall_known_extensions": False}) as connection:
            connection.execute("set timezone = 'UTC'")
            tables = [row[0] for row in connection.execute("show tables").fetchall()]
            relation = _relation(source, tables, path.name)
            query = _pull(relation, lambda sample: run(sample).to_pandas(), cutoff)
            return run(query.limit(LIMITS["rows"] + 1))
    except duckdb.Error as error:
        cause = str(error).split("\n")[0]
        fault = _PassingFaultError if "set lock" in cause else InputError
        raise fault(f"Cannot read {path.name}: {cause}") from None
