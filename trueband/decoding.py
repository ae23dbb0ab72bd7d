"""Bytes to text, for data files and settings alike."""

import io
from pathlib import Path

import charset_normalizer

from trueband.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(data: bytes, name: str) -> str:
    """The text of a file in one of the encodings that editors and spreadsheets save."""
    # A table is not prose, so the scores of how natural each reading looks are not used.
    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=float("inf"))
    if not readings:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))


def read_text(path: Path) -> str:
    """A file's text, with each kind of line end as \\n."""
    return io.StringIO(decode(path.read_bytes(), str(path)), newline=None).read()
