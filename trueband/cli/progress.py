"""A line on a terminal that names the step in progress, and the date that it has reached."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class _Line(logging.Handler):
    """Shows a record as a new step, or, if it has a `share`, as that step's date."""

    def __init__(self, display: "Progress", first: str) -> None:
        super().__init__()
        self._display, self._step = display, display.add_task(first, total=None, date="")

    def emit(self, record: logging.LogRecord) -> None:
        text, share = record.getMessage(), getattr(record, "share", None)
        if share is None:
            self._display.remove_task(self._step)
            self._step = self._display.add_task(text, total=None, date="")
        else:  # in percent, and short of the end, where rich would stop the clock
            self._display.update(self._step, total=100, completed=99 * share, date=text)


@contextmanager
def progress(first: str) -> Iterator[None]:
    """Show what is logged to `trueband.progress`. Silent when standard error is no terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(24),
        TextColumn("{task.fields[date]}"),
        TimeElapsedColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    steps = logging.getLogger("trueband.progress")
    with ExitStack() as stack:
        stack.callback(steps.setLevel, steps.level)
        steps.handlers, steps.propagate = [_Line(display, first)], False
        steps.setLevel(logging.DEBUG)
        stack.enter_context(display)
        # rich has replaced sys.stderr with a stream that prints above the line.
        for handler in logging.getLogger("trueband").handlers:
            if isinstance(handler, logging.StreamHandler):
                stack.callback(handler.setStream, handler.stream)
                handler.setStream(sys.stderr)
        yield
