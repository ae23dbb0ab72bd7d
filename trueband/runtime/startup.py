"""Makes the slow imports cheaper, and keeps the garbage collector from slowing a run."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


@contextmanager
def loading() -> Iterator[None]:
    """Prefect and Great Expectations load a great many objects that never die.

    The garbage collector would search through them again and again, and once more at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """A run reads and writes large documents, whose many objects form no cycles.

    By default the garbage collector would look for some after every 700 objects.
    """
    before = gc.get_threshold()
    gc.set_threshold(max(before[0], 50_000), *before[1:])
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def deferring(package: str, name: str) -> Iterator[None]:
    """Let `from package import name` in the block give a stand-in that imports it on first use."""
    members, stand_in = vars(import_module(package)), ModuleType(f"{package}.{name}")
    vars(stand_in)["__getattr__"] = lambda it: getattr(import_module(f"{package}.{name}"), it)
    members.setdefault(name, stand_in)
    try:
        yield
    finally:
        if members[name] is stand_in:
            del members[name]
