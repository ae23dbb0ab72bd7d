"""Compiles a loop with Numba, at its first call, and keeps the machine code on disk.

A replay takes thousands of small steps, and NumPy's cost for each call would be most of their time.
Numba is imported late, so that commands which replay nothing do not wait for it.
"""

import dis
import zlib
from collections.abc import Callable
from functools import cached_property, update_wrapper
from operator import attrgetter
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class compiled(Generic[Arguments, Result]):  # noqa: N801
    """Marks a function of arrays and numbers to be compiled. It may call others that are marked.

    As in NumPy, a division by zero raises nothing. Unlike there, no index is checked.
    """

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self._function = function
        update_wrapper(self, function)

    if TYPE_CHECKING:

        def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result: ...

    else:  # with no Python function in between, which would cost as much as a small loop
        __call__ = property(attrgetter("_machine_code"))

    @cached_property
    def _machine_code(self) -> Any:
        import numba

        # Numba renews its files only when the function's own module changes. They are named after
        # the function, so a checksum in the name renews them when anything that it uses does.
        function = FunctionType(self._function.__code__, self._function.__globals__)
        function.__qualname__ += f"_{self._checksum:x}"
        try:
            return numba.njit(function, cache=True, error_model="numpy")
        except RuntimeError:  # no folder can be written to, as in a read-only container
            return numba.njit(function, error_model="numpy")

    @cached_property
    def _checksum(self) -> int:
        """Of the function's code, and of the constants, records and functions that it names."""
        function, code = self._function, self._function.__code__
        parts: list[object] = [code.co_code, code.co_consts, code.co_names]
        names = [it.argval for it in dis.get_instructions(code) if it.opname == "LOAD_GLOBAL"]
        for used in (*map(function.__globals__.get, names), *function.__annotations__.values()):
            if isinstance(used, compiled):
                parts.append(used._checksum)
            elif isinstance(used, int | float | tuple | np.ndarray):
                parts.append(np.asarray(used).tolist())
            else:
                parts.append(getattr(used, "_fields", None))
        return zlib.crc32(repr(parts).encode())

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks of a name that a compiled function calls."""
        return self._machine_code._numba_type_
