"""A data file's bytes as text."""

import re

import charset_normalizer

from trueband.errors import InputError

_USUAL = ["utf_8", "utf_16", "cp1252"]
# Nearly any bytes are valid Windows-1252, but its accents stand alone among plain letters.
# In other scripts such bytes come in runs. The first class leaves out €, £ and the hard space.
_HIGH = r"[\x81-\x9f\xa1\xa2\xa4-\xff]"
_NOT_WESTERN = re.compile(
    rf"""(?x) ({_HIGH}) (?!\1\1) (?:
        {_HIGH}{{2}}
        | (?<![A-Za-z].) (?!\1) {_HIGH} (?![A-Za-z])                        # a word of two
        | (?<![A-Za-z].) (?<=[\x81-\x9f]) [@-~] [\x81-\x9f\xe0-\xea] [@-\xfc]  # two kanji
        | (?<=\x83) [@-\x96]                                                # katakana
        | (?<=[\xc2\xc3]) [\x80-\xbf] )                                     # UTF-8, in part
    """.encode()
)


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """The text of a file in `encoding`, by default one of those that spreadsheets save."""
    advice = "Name its encoding, as in `--encoding cp1251`, or as `encoding` in trueband.toml."
    if encoding:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            raise InputError(f"{name} is not text in {encoding} ({error}). {advice}") from None
    # A table is not prose, so the scores of how natural each reading looks are not used.
    readings = charset_normalizer.from_bytes(data, cp_isolation=_USUAL, threshold=float("inf"))
    best = min(readings, key=lambda reading: _USUAL.index(reading.encoding), default=None)
    if (
        best is None
        or (best.encoding == "cp1252" and _NOT_WESTERN.search(data))
        or (best.encoding != "utf_16" and b"\0" in data[:2])
    ):
        raise InputError(
            f"{name} is not text in UTF-8, Windows-1252 or UTF-16 with a BOM. {advice}"
        )
    return str(best)
