"""Under a cap on memory, runs a command in a child process, so that even an abort is a refusal.

Python raises an error when it runs out. Arrow, OpenBLAS, LLVM or the C library may end the process.
"""

import mmap
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from trueband.memory import BYTES_TO_START, OutOfMemoryError, cap, reserve

# The cap counts addresses, and by default these libraries reserve 2 GB that they never use.
THRIFTY = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_ARENA_MAX": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_M_ARENA_MAX, _PR_SET_PDEATHSIG = -8, 1


@contextmanager
def surviving_aborts() -> Iterator[None]:
    """Run the block in a child if there is a cap. The parent then only passes on how that ended.

    Raises:
        OutOfMemoryError: In the parent, if the child died within the block.
    """
    # Once the libraries are loaded, their threads would be missing from a child.
    if cap() is None or "numpy" in sys.modules:
        yield
        return
    unwound = mmap.mmap(-1, 1)  # which both processes see
    if child := os.fork():
        stops = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
        for stop in stops:
            signal.signal(stop, lambda number, _: os.kill(child, number))
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if unwound[0] or -code in (*stops, signal.SIGKILL):
            sys.exit(code if code >= 0 else 128 - code)
        raise OutOfMemoryError
    _settle_child()
    try:
        yield
    finally:
        unwound[0] = 1


class _RoomForSciPy:
    """Fails an import of SciPy near the cap, where its OpenBLAS would ask for a buffer for ever."""

    def find_spec(self, name: str, *_: object) -> None:
        if name.startswith("scipy."):
            reserve(BYTES_TO_START)


def _settle_child() -> None:
    import ctypes

    os.setsid()  # so that Ctrl-C arrives once, from the parent
    library = ctypes.CDLL(None)
    library.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.environ.update(THRIFTY | os.environ)
    sys.meta_path.insert(0, _RoomForSciPy())
    if hasattr(library, "mallopt"):  # glibc has read its variable already
        library.mallopt(_M_ARENA_MAX, int(os.environ["MALLOC_ARENA_MAX"]))
