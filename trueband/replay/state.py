"""A replay's saved state as bytes: MessagePack, with each array's type, shape and bytes.

It is a cache. One that does not match is not migrated: the replay is run again from its start.
"""

from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np

from trueband.conformal.arrays import State
from trueband.conformal.calibrator import Calibrator
from trueband.errors import InputError, TruebandError
from trueband.settings.policy import Policy

VERSION = 9  # raise it when the layout or the shared arithmetic changes


class StaleStateError(TruebandError):
    """A saved state is of no use to this replay, which must be run again without it."""


def signature(calibrator: Calibrator, policy: Policy) -> State:
    """Describe all that a saved state must have in common with the replay that takes it up."""
    streams = calibrator.streams
    return {
        "set of horizons": sorted(streams),
        "recipe": [policy.recipe.model_dump(mode="json"), policy.step, policy.target],
        "choice of features and bounds": policy.model_dump(
            mode="json", include={"features", "categorical", "floor", "cap", "integer"}
        ),
        "method's version": {
            horizon: [it.method.version, it.method.model_dump(mode="json")]
            for horizon, it in streams.items()
        },
        "design": {
            horizon: asdict(it.design)
            | {"prices": it.history.returns is not None, "regimes": it.regimes.own}
            for horizon, it in streams.items()
        },
        "list of classes": {horizon: list(it.history.classes) for horizon, it in streams.items()},
    }


def check(saved: State, expected: State) -> None:
    """Raise `StaleStateError`, naming the part in which two signatures differ."""
    for part, value in expected.items():
        if saved.get(part) != value:
            raise StaleStateError(f"The {part} has changed since the state was saved.")


def encode(state: State) -> bytes:
    return msgspec.msgpack.encode(state | {"version": VERSION}, enc_hook=_from_numpy)


def decode(data: bytes) -> State:
    """Read what `encode` wrote, or raise `StaleStateError`."""
    try:
        state = msgspec.msgpack.decode(data, ext_hook=_to_numpy)
    except (ValueError, TypeError):
        raise StaleStateError("The saved state is damaged, or is another release's.") from None
    if not isinstance(state, dict) or state.get("version") != VERSION:
        raise StaleStateError("The state was saved by another release.")
    return state


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise InputError(
            f"A method's state holds a {type(value).__name__}, which cannot be saved. Keep arrays "
            "of numbers and plain values in it, or define the method's `save` and `load`."
        )
    parts = np.lib.format.dtype_to_descr(value.dtype), value.shape, value.tobytes()
    return msgspec.msgpack.Ext(1, msgspec.msgpack.encode(parts))


def _to_numpy(code: int, data: memoryview) -> Any:
    kind, shape, values = msgspec.msgpack.decode(data)
    return np.frombuffer(values, np.lib.format.descr_to_dtype(kind)).reshape(shape).copy()
