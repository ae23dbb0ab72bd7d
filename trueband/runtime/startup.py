"""Makes the slow imports cheaper."""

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
