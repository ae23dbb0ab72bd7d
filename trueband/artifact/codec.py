"""Converts records to JSON and back, from the types of their fields."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Self, TypeVar, get_args, get_origin, get_type_hints

Json = dict[str, Any]
Decoder = Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class Record:
    """A JSON object as a frozen dataclass, with a field for each member that we know.

    A field holds a JSON scalar or object, another record, a tuple, or a mapping of names to
    records. It has a default where the member may be absent.
    """

    # The object that this was read from. It keeps unknown members, and tells absent from null,
    # so that a stored record is written back as it was and keeps its hash.
    _read: Json | None = field(default=None, repr=False, compare=False)
    _unchanged: bool = field(default=False, init=False, repr=False, compare=False)  # since then

    @classmethod
    def from_json(cls, members: Json) -> Self:
        """Read a parsed JSON object. A missing member that has no default is a TypeError."""
        kind: type = cls
        values = {
            name: value if decode is None or value is None else decode(value)
            for name, decode in _decoders(kind).items()
            if (value := members.get(name, MISSING)) is not MISSING
        }
        record = cls(_read=members, **values)
        vars(record)["_unchanged"] = True  # which `replace` does not copy
        return record

    def to_json(self) -> Json:
        """The record as a JSON object. It shares parts with the record, so do not edit it."""
        kind: type = type(self)
        read = self._read
        members = dict(read or ())
        if self._unchanged:
            return members
        for name, default in _defaults(kind).items():
            value = getattr(self, name)
            if read is None or name in read or value != default:
                members[name] = value if type(value) in _SCALARS else _encode(value)
        return members

    def is_close_to(self, other: Self) -> bool:
        """Whether the records differ only as sums do when they are taken in another order."""
        return _close(self.to_json(), other.to_json())


def _close(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_close(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_close, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-13)
    return bool(ours == theirs)


R = TypeVar("R", bound=Record)
_SCALARS = frozenset((str, float, int, bool, NoneType))


class Records(Mapping[str, R]):
    """Records by name, each read when it is asked for: most callers want a few of thousands."""

    def __init__(self, kind: type[R], members: Mapping[str, Json]) -> None:
        self.kind, self.members = kind, members

    def __getitem__(self, name: str) -> R:
        return self.kind.from_json(self.members[name])

    def __contains__(self, name: object) -> bool:
        return name in self.members

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __repr__(self) -> str:
        return f"<{len(self)} of {self.kind.__name__}>"


def _encode(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_json()
    if isinstance(value, Records):
        return value.members
    if isinstance(value, Mapping):
        return {name: _encode(member) for name, member in value.items()}
    if isinstance(value, tuple | list):
        return [item if type(item) in _SCALARS else _encode(item) for item in value]
    return value


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return {
        it.name: it.default if it.default_factory is MISSING else it.default_factory()
        for it in fields(kind)
        if not it.name.startswith("_")
    }


@cache
def _decoders(kind: type) -> dict[str, Decoder | None]:
    hints = get_type_hints(kind)
    return {name: _decoder(hints[name]) for name in _defaults(kind)}


def _decoder(hint: Any) -> Decoder | None:
    """The function that turns JSON into this type. None where JSON already is of it."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:  # `X | None`
        return _decoder(arguments[0])
    if origin is tuple:
        item = _decoder(arguments[0])
        return tuple if item is None else lambda items: tuple(map(item, items))
    if origin is Mapping:
        return lambda members: Records(arguments[1], members)
    return hint.from_json if isinstance(hint, type) and issubclass(hint, Record) else None
