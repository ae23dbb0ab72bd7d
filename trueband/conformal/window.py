"""What a method is handed at a refit and at an update, and what it reports of a fit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trueband.conformal.arrays import Bools, Floats, Ints
from trueband.conformal.noise import Noise, measure_noise
from trueband.conformal.offsets import Offsets
from trueband.conformal.quantile import TooFewError
from trueband.conformal.stream import Stream


class Drift(NamedTuple):
    """Given with a refit soon after drift, when the whole window would change next to nothing."""

    recent: int  # the dates to fit on instead
    effects: list[float]  # see `Noise.effects`


@dataclass(frozen=True, eq=False)
class Window:
    """The calibration set of one refit: matured rows, without any held-out symbol's.

    Attributes:
        date: The date of the refit.
        length: The most outcome dates that a fit may look back.
        matured: The rows in the order of their outcomes, those that lack an anchor included.
        drift: Set if the stream has drifted of late.
        optional: Only drift asks for this refit, so a method may keep the fit that it has.
        held_out: Set in a held-out check, where a fit may use no rows but those of its windows.
    """

    stream: Stream
    date: int
    length: int
    matured: Ints
    drift: Drift | None = None
    optional: bool = False
    held_out: bool = False

    @cached_property
    def rows(self) -> Ints:
        """The matured rows that have an anchor. Raises `TooFewError` if a level needs more."""
        return usable(self.stream, self.matured, self.stream.residuals(self.matured))[0]


class Outcomes(NamedTuple):
    """The rows whose outcomes became known on one date, and that had been issued a band."""

    date: int
    rows: Ints  # at least one, and never of a held-out symbol
    with_held_out: Ints  # all of them; a held-out row may move only its own symbol's state


@dataclass(frozen=True, eq=False, kw_only=True)
class InSample:
    """A fit on its own rows, for the artifact's record and the coverage monitor."""

    rows: Ints
    noise: Noise
    bounds: Callable[[], tuple[Floats, Floats]]  # lower and upper, each levels by rows
    regime_edges: Floats = field(default_factory=lambda: np.zeros(0))
    recent: bool = False  # it took only the dates that `Window.drift` suggested
    kept: bool = False  # the refit was `Window.optional`, and the last fit stands
    # Each row's unit and group, to rank quantiles on. None where a calibrator makes its own.
    unit: Floats | None = None
    group: Ints | None = None

    @classmethod
    def of(cls, stream: Stream, rows: Ints, offsets: Offsets) -> "InSample":
        """Describe a fit by the bands that these offsets would give its rows."""
        history, outcome = stream.history, stream.outcome[rows]
        lower, upper, unit, group = stream.bands(offsets, rows)
        missed: Bools = np.column_stack([outcome < lower[0], outcome > upper[0]])
        alpha = 1 - stream.coverage[0]
        noise = measure_noise(missed, history.issued[rows], history.delay(rows), alpha)
        return cls(rows=rows, noise=noise, bounds=lambda: (lower, upper), unit=unit, group=group)


def usable(stream: Stream, rows: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Keep the rows that have a value, or raise `TooFewError` if a level needs more."""
    given = ~np.isnan(values)
    if np.count_nonzero(given) < stream.rows_needed:
        raise TooFewError(
            f"{max(stream.coverage):.4g} coverage needs at least {stream.rows_needed} "
            f"usable rows with outcomes, and there are {np.count_nonzero(given)}. "
            "Add history, or ask for less coverage."
        )
    return (rows, values) if given.all() else (rows[given], values[given])
