"""A source's address: what it points at, its ${VARIABLES}, and the secrets to keep out of sight."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote, urlencode

from trueband.errors import InputError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# A mistyped address must keep its secrets too, so this asks for no valid scheme.
_SECRET = re.compile(
    r"""(?isx)
    (?: ://?[^:/?]* | ^(?![^@]*://|[^:]*:/[^:/]*:)[^:/?=]{2,} ) :      # user:PASSWORD@host
    (?P<login> (?:(?![?&]\w+=).)+ | (?!\d+[/;?]).+ ) (?=@)
    | (?: password|passwd|pwd | (?:[?&;\s]|%3B)[\w-]*(?:pass|secret|token|key|sig|signature) )
    \s*(?:=|%3D)\s*                                                    # password=PASSWORD
    (?P<option> '(?:\\.|[^'])*' | "[^"]*" | \{(?:\}\}|[^}])*\} | %7B.*%7D
        | .+? (?= %3B | [&;][\w\ .-]+= | \s+\w+\s*= | ['";\s]*$ ) )"""
)
_PAIR = r"(\w+)\s*=\s*('(?:\\.|[^'])*'|[^\s;]+)"
_LIBPQ = re.compile(rf"{_PAIR}(?:\s+{_PAIR})+|(?:dbname|service)=\w+")
_DATABASE_FILE = r"(?i:.*\.(?:duckdb|ddb|db|sqlite3?))"


def expanded(address: str) -> str:
    """The address with each ${NAME} taken from the environment. Never print or store it."""
    template = _tidied(address)

    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise InputError(
                f"{shown(address)} needs the environment variable {match[1]}, which is not set."
            )
        secret = any(start <= match.start() < end for start, end in _secrets(template))
        return quote(os.environ[match[1]], safe="") if secret else _unquoted(os.environ[match[1]])

    if not (filled := _tidied(_VARIABLE.sub(value, template))):
        raise InputError(f"{shown(address)} is empty. Set it to an address.")
    return filled


def _unquoted(text: str) -> str:
    return re.sub(r"""(?s)^(["'])\s*(.*?)\s*\1$""", r"\2", text.strip())


def _tidied(address: str) -> str:
    """Drop the quotes that an .env file leaves, and spell JDBC's and libpq's forms as URLs."""
    address = _unquoted(address).removeprefix("jdbc:")
    if "://" not in address.partition("=")[0] and _LIBPQ.fullmatch(address):
        pairs = re.findall(_PAIR, address)
        options = {key: re.sub(r"\\(.)", r"\1", _unquoted(text)) for key, text in pairs}
        return f"postgresql://?{urlencode(options, safe='${}')}"
    return address


def database_file(address: str) -> str | None:
    """The path in log.duckdb or sqlite:///log.db. None for any other address."""
    path = re.sub(r"^(?:duckdb|sqlite):///", "", address)
    return path if re.fullmatch(_DATABASE_FILE, path) and not _is_server(path, "") else None


def is_database(address: str) -> bool:
    """Whether an expanded address is a database's URL, connection string or file."""
    return _is_server(address, "(?!(?:s3|https?|file)://)") or bool(database_file(address))


def _is_server(address: str, unless: str) -> bool:
    return bool(re.match(rf"{unless}[\w+]+://|[\w ]+=[^/]*;", address))


def portable(given: str, folder: Path) -> str:
    """An address that works from any directory: from `folder` if inside it, else absolute."""
    tidy = database_file(_tidied(given)) or _tidied(given)
    if _is_server(tidy, "") or tidy.startswith("${") or _secrets(tidy):
        return given
    # Only the folder is resolved, so that a link such as latest.csv keeps being followed.
    path = Path(tidy).expanduser().absolute()
    path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def _secrets(address: str) -> list[tuple[int, int]]:
    return [match.span(match.lastgroup or 0) for match in _SECRET.finditer(address)]


def secrets(address: str) -> list[str]:
    """The passwords and tokens that are written out in an address."""
    found = (address[start:end] for start, end in _secrets(address))
    return [secret for secret in found if not _VARIABLE.fullmatch(_unquoted(secret))]


def shown(address: str, instead: str = "***") -> str:
    """The address with something else in the place of each secret."""
    for start, end in reversed(_secrets(address)):
        if not _VARIABLE.fullmatch(_unquoted(address[start:end])):
            address = address[:start] + instead + address[end:]
    return address


def last_part(address: str) -> str:
    """The name of the file at an address, with any ${NAME} left as it is."""
    return Path(shown(_unquoted(address))).name


def scrubbed(text: str, addresses: Iterable[str]) -> str:
    """Another library's text without the secrets of these addresses or their variables' values.

    Give the addresses as the user wrote them. A value becomes its ${NAME}, and a secret ***.
    """
    hidden: dict[str, str] = {}
    for address in addresses:
        values = {found[0]: os.environ.get(found[1], "") for found in _VARIABLE.finditer(address)}
        filled = _VARIABLE.sub(lambda found: _unquoted(os.environ.get(found[1], "")), address)
        found = [*secrets(filled), *secrets(_tidied(filled))]
        if "://" in filled:  # a webhook keeps its tokens in the path, under no name
            found += re.findall(r"(?<![\w.-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{8,}", filled)
            found += re.findall(r"[\w-]{16,}", filled)
        for secret, instead in [*((it, "***") for it in found), *((values[v], v) for v in values)]:
            hidden |= dict.fromkeys(_spellings(secret), instead)
    # A short secret is hidden only as a word, so that the rest of the text stays readable.
    patterns = [
        re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        for secret in sorted(hidden, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), lambda found: hidden[found[0]], text) if hidden else text


def _spellings(secret: str) -> set[str]:
    """A secret as a URL, a path or a repr may spell it."""
    plain = {secret.strip(), _unquoted(secret), unquote(secret), secret.strip("{}")}
    spelt = {
        form
        for it in plain
        for form in (quote(it, safe=""), quote_plus(it), repr(it)[1:-1], it.replace("//", "/"))
    }
    return (plain | spelt) - {""}
