"""A spinner on a terminal that names the step in progress."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Show(logging.Handler):
    def __init__(self, show: Callable[[str], object]) -> None:
        super().__init__()
        self._show = show

    def emit(self, record: logging.LogRecord) -> None:
        self._show(record.getMessage())


@contextmanager
def progress(first: str) -> Iterator[None]:
    """Shows what is logged to `trueband.progress`. Silent when standard error is no terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    steps = logging.getLogger("trueband.progress")
    with Console(stderr=True, markup=False).status(first) as status:
        steps.handlers, steps.propagate = [_Show(status.update)], False
        steps.setLevel(logging.DEBUG)
        yield
