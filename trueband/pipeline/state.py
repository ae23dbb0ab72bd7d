"""A stream's memory between runs, and its MessagePack form in the warehouse."""

import io
from dataclasses import dataclass
from typing import Any, TypeVar, get_type_hints

import msgspec
import numpy as np

from trueband.conformal.design import Design
from trueband.conformal.tracker import State
from trueband.policy.replay import Progress

Record = TypeVar("Record")


@dataclass(frozen=True, eq=False)
class Memory:
    """The names give meaning to the numbers in the stored fit, tables and states."""

    symbols: list[str]
    regimes: list[str]
    classes: list[str]
    design: Design
    progress: Progress
    states: list[State]
    fingerprint: str  # of the window as it was then known
    last_outcome: str  # when an outcome last arrived


def encode(record: object) -> bytes:
    return msgspec.msgpack.encode(record, enc_hook=_from_numpy)


def decode(data: bytes, kind: type[Record]) -> Record:
    return _built(msgspec.msgpack.decode(data, ext_hook=_to_numpy), kind)


def _built(fields: dict[str, Any], kind: type[Record]) -> Record:
    nested = {
        name: _built(fields[name], hint)
        for name, hint in get_type_hints(kind).items()
        if hasattr(hint, "__dataclass_fields__") and name in fields
    }
    return kind(**fields | nested)


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    buffer = io.BytesIO()
    np.save(buffer, value, allow_pickle=False)
    return msgspec.msgpack.Ext(1, buffer.getvalue())


def _to_numpy(code: int, data: memoryview) -> Any:
    return np.load(io.BytesIO(data), allow_pickle=False)
