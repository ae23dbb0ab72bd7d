"""The adaptive method's options. docs/adaptive.md has its equations and what it guarantees.

memory.py        moving averages of each series, symbol and price, which depend on no fit
readings.py      the terms that read only those; recall.py keeps them from refit to refit
motion.py        what the moves of prices say of the next return's size and skew
refit.py         the scale, the shift, the shape and the chance of a zero, for all horizons
turns.py         the scale and the shift, in turn; regressions.py has each one's estimator
newcomers.py     the part of a fit for series with no past errors
tails.py         what moves the tails of returns apart from their middle
walk.py          each date's quantiles, and the steps of trackers.py; served.py has its loops
blends.py        how much of the raw quantiles is mixed in
calibrator.py    what the replay drives; published.py writes what serving reads
"""

from collections.abc import Mapping
from typing import ClassVar, Literal

from trueband.conformal.base import Method
from trueband.conformal.calibrator import Calibrator
from trueband.conformal.design import Design, choose_design
from trueband.conformal.history import History
from trueband.conformal.methods.aci import Aci
from trueband.conformal.methods.adaptive.calibrator import SharedCalibrator
from trueband.conformal.methods.ranked import Tails
from trueband.conformal.methods.tracker import Rate
from trueband.conformal.stream import Stream
from trueband.errors import InputError


class Adaptive(Method):
    """The default method. Sets have no scale, so for them it is aci, and only they take `per`.

    Attributes:
        tails: "symmetric" keeps every band centred on its prediction, within the outcome's bounds.
        rate: The fast tracker's gain, which otherwise follows the delay and the noise.
        widen_only: Never serve a band narrower than the raw one.
    """

    version: ClassVar[int] = 5
    online: ClassVar[bool] = True
    default_window: ClassVar[int] = 1008  # four years, for the regressions
    growth: ClassVar[float] = 1.25
    infers_bounds: ClassVar[bool] = True
    reads_features: ClassVar[bool] = True
    shares_fit: ClassVar[bool] = True

    widen_only: bool = False
    tails: Tails | None = None
    rate: Rate | None = None
    per: Literal["class"] | None = None

    def design(self, history: History) -> Design:
        anchor = choose_design(history, anchor="prediction", per=self.per or "stream").anchor
        return Design(anchor=anchor, by_volatility=True, separate=self.tails != "symmetric")

    def for_classes(self) -> Method:
        return Aci(**self.model_dump(exclude_none=True))

    def calibrator(self, streams: Mapping[str, Stream]) -> Calibrator:
        sets = [horizon for horizon, stream in streams.items() if stream.history.classes]
        if len(sets) == len(streams):
            return Calibrator(streams)
        if sets:
            raise InputError(
                f"Horizon {sets[0]} has class probabilities and others of its model have none. "
                "Give the classifier a model name of its own."
            )
        return SharedCalibrator(streams, self.rate, self.tails == "symmetric", self.widen_only)
