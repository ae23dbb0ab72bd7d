"""The most that one source may hold."""

from trueband.errors import InputError

LIMITS = {
    "rows": 50_000_000,
    "files": 50_000,
    "streams": 5_000,
    "bytes of text": 2_000_000_000,
}


def check_limit(what: str, count: int, origin: str) -> None:
    """Refuse a source that has more rows, files, streams or text than the limit."""
    if count > LIMITS[what]:
        advice = (
            "Check which columns are read as `model` and `horizon`, or split it between projects."
            if what == "streams"
            else "Give a part of it, such as its recent years, as Parquet."
        )
        raise InputError(f"{origin} has more than the limit of {LIMITS[what]:,} {what}. {advice}")
