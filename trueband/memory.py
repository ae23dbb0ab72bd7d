"""Turns running out of memory into a refusal that says what to do."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager

from trueband.errors import InputError

BYTES_A_ROW = 200  # less than any fit takes
BYTES_TO_START = 100_000_000
# DuckDB, Arrow, threads and shared libraries each have their own error for it.
_SIGNS = (
    "Out of Memory",
    "bad_alloc",
    "alloc of size",
    "can't start new thread",
    "Failed to launch worker thread",
    "failed to map segment",
    "Cannot allocate memory",
)


def _is_out_of_memory(error: BaseException) -> bool:
    """Whether an error, or one that led to it, means that memory ran out."""
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in _SIGNS):
        return True
    earlier = error.__cause__ or error.__context__
    return earlier is not None and _is_out_of_memory(earlier)


class OutOfMemoryError(InputError):
    """The input does not fit in the memory that this process may use."""


def require_room(rows: int) -> None:
    """Fail now if a cap leaves no room for so many rows. A library that runs out later may abort.

    The addresses are only reserved, and given back at once.
    """
    mmap.mmap(-1, BYTES_TO_START + BYTES_A_ROW * rows).close()


@contextmanager
def within_memory() -> Iterator[None]:
    """Refuse the input of a block, or of a decorated function, that runs out of memory."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        raise OutOfMemoryError(
            "The data does not fit in the memory that this process may use. Give it fewer dates "
            "or symbols, or a shorter `window`, or raise the limit (`ulimit -v`, or the "
            "container's)."
        ) from None
