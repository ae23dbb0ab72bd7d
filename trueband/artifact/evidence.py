"""What an artifact records about its own checks: splits, held-out evidence and findings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from trueband.artifact.codec import Record


@dataclass(frozen=True, kw_only=True)
class Splits(Record):
    """How a stream's window was split into calibration and holdout rows.

    `by` is "symbol and time", or "time" where there were too few symbols. Calibration outcomes
    were known by `boundary`, `embargo` counts dates, and `held_out` lists each fold's symbols.
    `checkpoint` is the warehouse's record of the run that made the split.
    """

    by: str
    folds: int
    embargo: int
    calibration_start: str
    boundary: str
    holdout_start: str
    holdout_end: str
    held_out: tuple[tuple[str, ...], ...]
    checkpoint: int | None = None


@dataclass(frozen=True, kw_only=True)
class Measures(Record):
    """How a set of bands did. `below` and `above` are the shares of outcomes that missed.

    `tied` is the share just on a bound. They count as covered, so on counts a band is on target
    when that lies between `coverage - tied` and `coverage`.
    """

    rows: int
    dates: int
    coverage: float | None
    coverage_interval: tuple[float, float] | None = None
    below: float | None = None
    above: float | None = None
    tied: float | None = None
    width: float | None = None
    interval_score: float | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison(Record):
    """How much higher a loss is than under `method`, as a share of that, with its 95% interval.

    The loss is the interval score of a band, or the pinball loss of a quantile.
    """

    method: str
    difference: float
    interval: tuple[float, float] | None


@dataclass(frozen=True, kw_only=True)
class RegimeEvidence(Record):
    """The calibrated and the raw bands on the held-out rows of one regime."""

    calibrated: Measures | None
    raw: Measures | None


@dataclass(frozen=True, kw_only=True)
class LevelEvidence(Record):
    """The calibrated and the raw bands on all held-out rows, at one target coverage.

    There is no `raw` unless the log has a band at that very coverage.
    """

    coverage: float
    calibrated: Measures | None
    raw: Measures | None
    regimes: Mapping[str, RegimeEvidence] = field(default_factory=dict)
    against_raw: Comparison | None = None


@dataclass(frozen=True, kw_only=True)
class QuantileMeasures(Record):
    """How the quantiles at one level did.

    `hit_rate` is the share of outcomes below them. Ties count whichever way is nearer the level.
    """

    rows: int
    pinball: float
    hit_rate: float


@dataclass(frozen=True, kw_only=True)
class QuantileEvidence(Record):
    """The calibrated quantiles at one level, and the raw ones where the log has that level."""

    level: float
    calibrated: QuantileMeasures
    raw: QuantileMeasures | None = None
    against_raw: Comparison | None = None


@dataclass(frozen=True, kw_only=True)
class Evidence(Record):
    """The held-out check of a stream's recipe. It says nothing of the final fit's own rows."""

    label: str = "held-out"
    as_of: str | None = None
    dates: int | None = None
    levels: tuple[LevelEvidence, ...]
    quantiles: tuple[QuantileEvidence, ...] = ()
    against_live: Comparison | None = None

    def at(self, coverage: float) -> LevelEvidence | None:
        """The evidence for one target coverage, if it was checked."""
        return next((level for level in self.levels if level.coverage == coverage), None)


@dataclass(frozen=True, kw_only=True)
class FindingRecord(Record):
    """One expectation's result. `stream` is None for an input that all streams share."""

    stream: str | None
    suite: str
    expectation: str
    severity: str
    passed: bool
    message: str | None
