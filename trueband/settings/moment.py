"""Dates given as arguments, such as --as-of."""

from datetime import UTC, date, datetime

from trueband.errors import InputError


def moment(given: str | date | None, name: str) -> datetime | None:
    """A naive time in UTC. A date means its first moment, which is when daily data is stamped."""
    if given is None:
        return None
    try:
        time = datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"{name} is {given!r}. Give a date such as 2024-03-01.") from None
    return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)
