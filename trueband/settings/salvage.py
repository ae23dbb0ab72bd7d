"""Reads the two settings that a failure needs out of a trueband.toml that may be broken."""

import difflib
import re
from contextlib import suppress
from pathlib import Path

from trueband.settings.project import FILE_NAME

_SETTING = re.compile(r"""(?m)^[ \t]*["']?([\w.]+)["']?[ \t]*[=:][ \t]*(\[[^\]]*\]|.*)""")
# A comment, or a value whose quotes may be missing.
_VALUE = re.compile(r"""#.*|["'“”]+([^"'“”\n]+)["'“”]*|([^\s,\[\]"'“”]+)""")


def salvage_notify(folder: Path) -> list[str]:
    """Find the notification addresses, even under a misspelt name or in the wrong table."""
    return [it for it in _values(folder, "notify") if "://" in it or "${" in it]


def salvage_store(folder: Path) -> str:
    """Find the artifact store: a local folder, or an s3:// address."""
    store = next(iter(_values(folder, "store")), "artifacts")
    return store if "://" in store else str(folder / store)


def _values(folder: Path, name: str) -> list[str]:
    text = ""
    with suppress(OSError):
        # Dropping zero bytes reads the plain letters of UTF-16 too.
        text = (folder / FILE_NAME).read_bytes().replace(b"\0", b"").decode(errors="ignore")
    lines = "\n".join(text.lstrip("\ufeff").splitlines())
    given = {key.rpartition(".")[2].lower(): value for key, value in _SETTING.findall(lines)}
    return [
        quoted or bare
        for key in difflib.get_close_matches(name, given, cutoff=0.8 if name == "store" else 0.5)
        for quoted, bare in _VALUE.findall(given[key])
        if quoted or bare
    ]
