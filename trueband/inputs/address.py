"""A source's address: what it points at, its ${VARIABLES}, and the secrets to keep out of sight."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from trueband.errors import InputError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# user:PASSWORD@host, and ?password=... or its like in a query or an ODBC string.
_SECRET = re.compile(
    r"(?i)(?:^[\w+]+://[^:/?]*:)(?P<login>.+)(?=@)"
    r"|(?:password|passwd|pwd|secret|token|key)(?:=|%3D)(?P<option>(?:(?!%3B)[^&;])+)"
)


def expanded(address: str) -> str:
    """The address with each ${NAME} taken from the environment."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(
                f"{shown(address)} needs the environment variable {match[1]}, which is not set."
            )
        secret = any(start <= match.start() < end for start, end in _secrets(address))
        return quote(os.environ[match[1]], safe="") if secret else os.environ[match[1]]

    return _VARIABLE.sub(value, address)


def without_file_scheme(address: str) -> str:
    """The path in sqlite:///log.db or duckdb:///log.duckdb. Any other address stays as it is."""
    return re.sub(r"^(?:duckdb|sqlite):///(?=.*\.(?:duckdb|ddb|db|sqlite3?)$)", "", address)


def portable(given: str, folder: Path) -> str:
    """An address that works from any directory: from `folder` if inside it, else absolute."""
    given = without_file_scheme(given)
    if "://" in given or given.startswith("${"):
        return given
    # Only the folder is resolved, so that a link such as latest.csv keeps being followed.
    path = Path(given).expanduser().absolute()
    path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def is_database(address: str) -> bool:
    """Whether an expanded address is a SQLAlchemy URL or a DuckDB file."""
    url = re.match(r"(?!(?:s3|https?|file)://)[\w+]+://", address)
    return bool(url) or address.lower().endswith((".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3"))


def _secrets(address: str) -> list[tuple[int, int]]:
    if address.startswith("s3://"):  # a key such as key=1/ is no secret
        address = "/".join(address.split("/")[:3])
    found = _SECRET.finditer(address) if "://" in address else ()
    return [match.span(match.lastgroup or 0) for match in found]


def secrets(address: str) -> list[str]:
    """The passwords and tokens that are written out in an address."""
    found = (address[start:end] for start, end in _secrets(address))
    return [secret for secret in found if not _VARIABLE.fullmatch(secret)]


def shown(address: str, instead: str = "***") -> str:
    """The address with something else in the place of each secret."""
    for start, end in reversed(_secrets(address)):
        if not _VARIABLE.fullmatch(address[start:end]):
            address = address[:start] + instead + address[end:]
    return address
