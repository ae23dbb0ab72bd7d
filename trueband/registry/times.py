"""Times as the store writes them. A time without a zone is UTC."""

from datetime import UTC, date, datetime

from trueband.errors import InputError


def seconds(time: str | date) -> float:
    """Seconds since 1970 of a datetime, a date (its start) or the ISO text of either."""
    try:
        moment = datetime.fromisoformat(time.isoformat() if isinstance(time, date) else time)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (TypeError, ValueError):
        raise InputError(
            f"{time!r} is not a time. Write it as 2024-03-04 or 2024-03-04T14:30:00Z."
        ) from None


def stamp(time: float) -> str:
    """The ISO text of a clock reading. Stamps have one length, so they sort as text."""
    try:
        moment = datetime.fromtimestamp(time, UTC)
    except (ValueError, OverflowError):
        raise InputError("That time is outside the years 1 to 9999.") from None
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
