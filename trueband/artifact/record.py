"""The artifact as a typed record. Fields have the JSON's names: see docs/artifact-format.md.

Times are ISO 8601 text in UTC. To change a record, make another with `dataclasses.replace`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import inf

from trueband.artifact.codec import Json, Record
from trueband.artifact.conditional import Conditional
from trueband.artifact.evidence import Evidence, FindingRecord, Splits
from trueband.artifact.lead import Lead

__all__ = [
    "FORMAT",
    "Artifact",
    "Bounds",
    "Confidence",
    "Evidence",
    "ExpectedRange",
    "FindingRecord",
    "Fit",
    "GroupOffsets",
    "Level",
    "Provenance",
    "QuantileOffsets",
    "Refit",
    "Splits",
    "StreamRecord",
    "SymbolState",
    "Trigger",
    "Widening",
]
FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class GroupOffsets(Record):
    """How many units each bound lies beyond its anchor, for one group of rows.

    `saturated` means that the method asked for more than its past scores could give.
    """

    lower: float
    upper: float
    saturated: bool = False


@dataclass(frozen=True, kw_only=True)
class Confidence(Record):
    """The confidence from which a forecast is among the `top_share`. `note` says why none is."""

    top_share: float
    threshold: float | None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Level(Record):
    """The offsets for one target coverage: by group, and pooled for any other row.

    A conditional fit has none, since its bands are read off its quantiles.
    """

    coverage: float
    pooled: GroupOffsets = GroupOffsets(lower=0.0, upper=0.0)
    groups: Mapping[str, GroupOffsets] = field(default_factory=dict)
    confidence: Confidence | None = None


@dataclass(frozen=True, kw_only=True)
class QuantileOffsets(Record):
    """How many units each quantile lies above its start: by group, and pooled for any other row.

    A row's quantiles are `start + unit * offset`, sorted, then read by `trueband.artifact.grid`.

    Attributes:
        levels: Two or more quantile levels, rising. Each list here has an item for each.
        starts: The row's number that each starts from: "prediction", "lower", "upper", their
            "midpoint", or "quantile" for its raw quantile at that level.
    """

    levels: tuple[float, ...]
    starts: tuple[str, ...]
    pooled: tuple[float, ...]
    groups: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Bounds(Record):
    """The values that an outcome can take. None means no bound on that side."""

    floor: float | None = None
    cap: float | None = None
    integer: bool = False

    @property
    def limits(self) -> tuple[float, float, bool]:
        """The last three arguments of `trueband.artifact.grid.finish`."""
        floor = -inf if self.floor is None else float(self.floor)
        return floor, inf if self.cap is None else float(self.cap), self.integer


@dataclass(frozen=True, kw_only=True)
class SymbolState(Record):
    """A symbol's scale, and the spread and regime of its rows that give none."""

    scale: float
    spread: float
    regime: str | None = None


@dataclass(frozen=True, kw_only=True)
class ExpectedRange(Record):
    """How far from zero a forecast may be without being flagged `out_of_range`.

    `others` is for any symbol that is not listed. None means that it has no limit.
    """

    symbols: dict[str, float]
    others: float | None


@dataclass(frozen=True, kw_only=True)
class Fit(Record):
    """All that serving needs of a stream.

    Attributes:
        anchor: What the offsets start from: "prediction", "midpoint", "band" or "classes".
        spread: Where a row's own spread comes from: "scale", "band" or None.
        spread_weight, floor: The terms of `trueband.artifact.rule.unit`.
        group_by: What picks a row's offsets: "symbol", "regime", "class" or None.
        symbols, unseen: The state of each known symbol, and of any other.
        classes, class_score: For sets: the classes, and "lac", "aps_inclusive" or "aps".
        levels: The offsets for each target coverage. The first is the default.
        conditional: The default method's model, which takes the place of all offsets.
        quantiles: Any other method's offsets for quantiles. Format 1 has none.
        bounds: What every band and quantile is kept inside.
        lead: `History.lead`: what to add to a row's `time` to find the time that it is for.
        raw_levels: The levels of the log's raw quantiles, which the SQL export looks for.
        provisional: The evidence is still thin.
        errors: The hash of the file of its model's past errors, which totals and paths read.
        expected_range: It moves no band, so fits that differ in it alone are equal.
        stale_symbols: Those whose outcomes have stopped, while the stream's go on. It moves no
            band either.
    """

    anchor: str
    spread: str | None = None
    spread_weight: float = 0.0
    floor: float = 0.0
    group_by: str | None = None
    symbols: Mapping[str, SymbolState]
    unseen: SymbolState
    classes: tuple[str, ...] | None = None
    class_score: str | None = None
    levels: tuple[Level, ...]
    conditional: Conditional | None = None
    quantiles: QuantileOffsets | None = None
    bounds: Bounds = Bounds()
    lead: Lead | None = None
    raw_levels: tuple[float, ...] = ()
    provisional: bool = False
    errors: str | None = None
    expected_range: ExpectedRange | None = field(default=None, compare=False)
    stale_symbols: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True, kw_only=True)
class Trigger(Record):
    """Why a refit or a version was made: a `cause` of one word, and a sentence for a person."""

    cause: str
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Refit(Record):
    """A stream's last refit: when, why, and on which rows.

    `crossed` counts the raw bands whose bounds were swapped. `regime_edges` are the volatilities
    that part the regimes, where the log names none.
    """

    as_of: str
    cause: str
    detail: str = ""
    first_date: str | None = None
    last_date: str | None = None
    dates: int | None = None
    rows: int | None = None
    crossed: int | None = None
    regime_edges: tuple[float, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Provenance(Record):
    """The data behind a stream or an artifact: its hash, and where the warehouse keeps it."""

    fingerprint: str
    batch: int | None = None
    checkpoint: int | None = None


@dataclass(frozen=True, kw_only=True)
class Widening(Record):
    """A person's order to serve every band `factor` times as wide, `until` a time."""

    factor: float
    reason: str
    until: str


@dataclass(frozen=True, kw_only=True)
class StreamRecord(Record):
    """One model at one horizon: its final fit, and the held-out check of its recipe.

    `as_of` is older than the artifact's where the stream was refused and carried over.
    """

    model: str
    horizon: str
    method: str
    recipe: Json = field(default_factory=dict)
    as_of: str
    stale_after: str
    fit: Fit
    refit: Refit
    splits: Splits | None = None
    evidence: Evidence | None = None
    data: Provenance | None = None
    alerts: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The stream as callers and reports name it: "model/horizon"."""
        return f"{self.model}/{self.horizon}"


@dataclass(frozen=True, kw_only=True)
class Artifact(Record):
    """A calibration of every stream: a candidate, or once it is published a version.

    The registry sets `version`, `parent`, `published_at`, `restored`, the widenings and both
    hashes.

    Attributes:
        aliases: Other names for models, such as {"champion": "v2"}.
        restored: For each model that was pinned by itself, the version that its streams are from.
        model_widenings: The widenings of single models. Each takes the place of `widening`.
    """

    format: int = FORMAT
    version: int | None = None
    parent: int | None = None
    published_at: str | None = None
    hash: str | None = None
    content_hash: str | None = None
    widening: Widening | None = None
    model_widenings: Mapping[str, Widening] = field(default_factory=dict)
    restored: dict[str, int] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)
    as_of: str
    stale_after: str
    trigger: Trigger
    code_version: str
    config: Json
    data: Provenance
    validation: tuple[FindingRecord, ...] = ()
    alerts: tuple[str, ...] = ()
    streams: tuple[StreamRecord, ...]
    # No part of the JSON: finds a file by its hash, in the store or among a candidate's own.
    _files: Callable[[str], bytes | None] | None = field(default=None, repr=False, compare=False)

    def stream(self, name: str) -> StreamRecord | None:
        """The stream called "model/horizon", if there is one."""
        return next((stream for stream in self.streams if stream.name == name), None)

    @property
    def models(self) -> list[str]:
        """The names of the models that have a stream."""
        return list(dict.fromkeys(stream.model for stream in self.streams))

    def widening_of(self, model: str) -> Widening | None:
        """The widening of one model's bands, whether or not it has expired."""
        return self.model_widenings.get(model, self.widening)

    @property
    def file_hashes(self) -> list[str]:
        """The hashes of the files that lie beside it."""
        return sorted({it.fit.errors for it in self.streams if it.fit.errors})

    def file(self, digest: str) -> bytes | None:
        """Read one of those files. None if it is not at hand, or not intact."""
        return self._files(digest) if self._files else None
