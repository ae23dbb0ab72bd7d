"""What a calibration method is, and how one is found by its name."""

from collections.abc import Collection, Mapping
from functools import reduce
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, ClassVar

import pydantic

from trueband.conformal.arrays import State, padded
from trueband.conformal.built_in import BUILT_IN
from trueband.conformal.calibrator import Calibrator
from trueband.conformal.design import Design, choose_design
from trueband.conformal.history import History
from trueband.conformal.offsets import Offsets
from trueband.conformal.stream import Stream
from trueband.conformal.window import InSample, Outcomes, Window
from trueband.errors import InputError

ENTRY_POINTS = "trueband.methods"


class Method(pydantic.BaseModel):
    """A calibration method. Its fields are its options, and it keeps nothing else on itself.

    A subclass defines `fit` and `serve`, and `update` if it learns between refits. They work on one
    horizon at a time and share a state: a dict of arrays and plain values, which is saved between
    runs. On each date the replay calls `update`, then `fit` if a refit is due, then `serve`.

    Attributes:
        version: Raise it whenever the state or the arithmetic changes. Saved states are rebuilt.
        online: Whether `update` runs over up to 126 past dates before the first version.
        per_symbol: The state's arrays whose first axis is `stream.history.symbols`. A symbol that
            is new since the state was saved gets entry 0, which is the unknown symbol's.
        default_window: The dates of outcomes in a fit, unless the recipe sets `window`.
        growth: A history shorter than the window is refitted when it has grown by this factor.
        infers_bounds: Whether a floor, a cap and whole numbers are inferred where not declared.
        reads_features: Whether it reads `numbers` and `categories` of a stream's history. The
            setting `features` is refused otherwise.
        shares_fit: Whether one fit serves all horizons, so that a long one can start, provisional,
            with the first that has evidence, and before any outcome of its own.
    """

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )

    version: ClassVar[int] = 1
    online: ClassVar[bool] = False
    per_symbol: ClassVar[tuple[str, ...]] = ()
    default_window: ClassVar[int] = 504
    growth: ClassVar[float] = 2.0
    infers_bounds: ClassVar[bool] = False
    reads_features: ClassVar[bool] = False
    shares_fit: ClassVar[bool] = False

    def fit(self, stream: Stream, window: Window, state: Any) -> Any:
        """Fit on `window.rows`, and return the new state. `state` is None at the first fit.

        Raise `TooFewError`, before changing `state`, to leave the last fit serving.
        """
        raise InputError(f"The method {name_of(type(self))} must define `fit`.")

    def update(self, stream: Stream, outcomes: Outcomes, state: Any) -> None:
        """Change `state` in place, for the outcomes that became known on one date."""

    def serve(self, stream: Stream, date: int, state: Any) -> Offsets:
        """Return the offsets for forecasts issued from `date` on: see `Stream.offsets`.

        They are all that the artifact holds. A date may be served twice, so learn nothing here.
        """
        raise InputError(f"The method {name_of(type(self))} must define `serve`.")

    def design(self, history: History) -> Design:
        """Choose the anchor and groups. By default, the prediction and no groups."""
        return choose_design(history, anchor="prediction")

    def for_classes(self) -> "Method":
        """Return the method that makes sets where a stream has class probabilities."""
        return self

    def moves_daily(self, design: Design) -> bool:
        """Whether what is served can change between refits, and so goes stale within days."""
        return True

    def uses_order(self, columns: Collection[str]) -> bool:
        """Whether the bands depend on which rows came first, in a log with these columns."""
        return True

    def in_sample(self, stream: Stream, window: Window, state: Any) -> InSample:
        """Describe the fit just made. By default, its rows are banded as they would be today."""
        return InSample.of(stream, window.rows, self.serve(stream, window.date, state))

    def save(self, stream: Stream, state: Any) -> State:
        """Write the state out as named arrays and plain values."""
        return dict(state)

    def load(self, stream: Stream, saved: State) -> Any:
        """Read what `save` wrote. The stream may have gained symbols and groups since."""
        count = len(stream.history.symbols)
        return saved | {name: padded(saved[name], count) for name in self.per_symbol}

    def calibrator(self, streams: Mapping[str, Stream]) -> Calibrator:
        """Return what runs this method on all of a model's horizons.

        By default it fits each apart. Horizons that share a fit need a subclass of `Calibrator`.
        """
        return Calibrator(streams)


_known: dict[str, type[Method]] = {}


def find_method(name: str) -> type[Method]:
    """Return the method with this name: a built-in one, an entry point, or "module:Class"."""
    if name not in _known:
        _known[name] = _load(name)
    return _known[name]


def register(method: type[Method]) -> str:
    """Make a class findable, even one that cannot be imported, and return its name."""
    name = name_of(method)
    _known[name] = method
    return name


def name_of(method: type[Method]) -> str:
    """Return the name that recipes and artifacts know a class by."""
    path = f"{method.__module__}:{method.__qualname__}"
    return next((name for name, home in BUILT_IN.items() if home == path), path)


def _load(name: str) -> type[Method]:
    path = name if ":" in name else BUILT_IN.get(name)
    if path is None:
        installed = {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}
        if name not in installed:
            raise InputError(
                f"`method` is {name!r}. Choose one of {', '.join([*BUILT_IN, *installed])}, or "
                'name your own as "module:Class".'
            )
        path = installed[name]
    module, _, attribute = path.partition(":")
    try:
        found: Any = reduce(getattr, attribute.split("."), import_module(module))
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The method {name!r} cannot be imported: {error}. Install its package, or add its "
            "folder to PYTHONPATH."
        ) from None
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(f"The method {name!r} is not a subclass of trueband.Method.")
    return found
