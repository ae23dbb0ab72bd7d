"""The errors that trueband raises on purpose. Any other exception is a bug."""

from typing import Any


class TruebandError(Exception):
    """The root of every expected failure. Its message is written for the user."""

    exit_code = 2


class InputError(TruebandError, ValueError):
    """A file, table, setting or argument that cannot be used as it is."""


class StoreError(TruebandError):
    """The warehouse or the artifact store is missing, busy, corrupt or out of space."""


class RefusedError(TruebandError):
    """The gate refused the data or the candidate. The live version keeps serving."""

    exit_code = 3


class PartlyRefusedError(RefusedError):
    """A run refused some models and published the others. `summary` is what it would return."""

    def __init__(self, message: str, summary: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.summary = summary or {}
