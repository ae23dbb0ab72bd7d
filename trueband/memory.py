"""Turns running out of memory into a refusal that says what to do."""

import mmap
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path

from trueband.errors import InputError, TruebandError

BYTES_A_ROW = 100  # less than any fit takes
BYTES_TO_START = 100_000_000
BYTES_A_THREAD = 45_000_000  # of OpenBLAS: its buffer and its stack
NEAR_CAP = 64_000_000  # bytes
WORTH_FREEING = 100_000  # rows; for fewer, giving memory back and taking it again is mostly waste
_ADVICE = (
    "The data does not fit in the memory that this process may use. Give it fewer dates or "
    "symbols, or a shorter `window`, or raise the limit (`ulimit -v`, or the container's)."
)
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


def cap() -> int | None:
    """Return how many bytes of addresses this process may use, if Linux limits them."""
    if sys.platform != "linux":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _has_met_cap() -> bool:
    """Whether the process has been so near its cap that a library may have failed in any way."""
    if (limit := cap()) is None:
        return False
    peak = re.search(r"VmPeak:\s*(\d+)", Path("/proc/self/status").read_text())
    return peak is not None and 1024 * int(peak[1]) > limit - NEAR_CAP


def _is_out_of_memory(error: BaseException) -> bool:
    """Whether an error, or one that led to it, means that memory ran out."""
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in _SIGNS):
        return True
    earlier = error.__cause__ or error.__context__
    return earlier is not None and _is_out_of_memory(earlier)


class OutOfMemoryError(InputError):
    """The input does not fit in the memory that this process may use."""

    def __init__(self, message: str = _ADVICE) -> None:
        super().__init__(message)


def require_room(rows: int) -> None:
    """Fail now if a cap leaves no room for so many rows. Later, a library may abort or hang."""
    if cap() is not None:
        _start_blas()
    reserve(BYTES_TO_START + BYTES_A_ROW * rows)


def reserve(size: int) -> None:
    """Take so many bytes of addresses and give them back. Raises `OSError` if there are none."""
    mmap.mmap(-1, size).close()


@cache
def _start_blas() -> None:
    """Have SciPy's OpenBLAS take its buffers while there is room. It never gives up on one."""
    from threadpoolctl import threadpool_info

    threads = max((it["num_threads"] for it in threadpool_info()), default=1)
    reserve(BYTES_TO_START + BYTES_A_THREAD * threads)
    import_module("scipy.linalg.lapack").dposv([[1.0]], [1.0])


@contextmanager
def within_memory() -> Iterator[None]:
    """Refuse the input of a block, or of a decorated function, that runs out of memory."""
    try:
        yield
    except OutOfMemoryError:
        raise
    except Exception as error:
        unforeseen = not isinstance(error, TruebandError)
        if _is_out_of_memory(error) or (unforeseen and _has_met_cap()):
            raise OutOfMemoryError from None
        raise
