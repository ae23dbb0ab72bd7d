"""The typed results of `trueband.Project`. Each is a `Reply`, so it has `text` and `to_json`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, dataclass_transform

from trueband.artifact.codec import Json
from trueband.operations.actions import ActionResult
from trueband.operations.reply import Reply

if TYPE_CHECKING:
    import pandas as pd

    from trueband.artifact.record import Artifact
    from trueband.comparison import Comparison

_Result = TypeVar("_Result", bound=Reply)


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
def result(kind: type[_Result]) -> type[_Result]:
    """Make a frozen record that is displayed as a `Reply` is."""
    return dataclass(frozen=True, kw_only=True, repr=False, eq=False)(kind)


@result
class Check(Reply):
    """Whether a run could use the sources.

    Attributes:
        verdict: Why a run would stop, or the date up to which the data can be used.
        findings: A row for each expectation that failed.
    """

    ok: bool
    verdict: str
    as_of: str | None
    findings: pd.DataFrame


@result
class Run(Reply):
    """What `run` or `monitor` did.

    Attributes:
        version: The version that holds the result.
        published: Whether this call made it live.
        live: The version that is now served.
        held: Why `version` is not live, if it is held.
        state: The worst stream's.
        refused: Why each refused model was refused. The others went on.
        streams: A row for each stream, with its state, refits and held-out evidence.
    """

    version: int
    published: bool
    live: int | None
    held: str | None
    as_of: str
    state: str
    drift: bool
    refitted: bool
    refused: dict[str, str]
    warnings: list[str]
    alerts: list[str]
    streams: pd.DataFrame
    report: str | None = None


@result
class Status(Reply):
    """A project's health at its last check.

    Attributes:
        problems: Why it is not `healthy`.
        version: The live version.
        streams: A row for each stream, with its state and the reason for it.
    """

    healthy: bool
    state: str
    problems: list[str]
    version: int | None
    pinned: bool
    provisional: bool
    widening: Json | None
    last_check: str | None
    as_of: str | None
    last_refit: Json | None
    streams: pd.DataFrame


@result
class Action(Reply, ActionResult):
    """What is served after a promotion, rollback, release or widening: see `ActionResult`."""


@result
class Versions(Reply):
    """A store's `versions`, and the `history` of who did what to it, each oldest first."""

    live: int | None
    pinned: bool
    versions: pd.DataFrame
    history: pd.DataFrame


@result
class Version(Reply):
    """One version. `to_json` gives the whole artifact."""

    version: int
    as_of: str
    published_at: str
    artifact: Artifact


@result
class Explanation(Reply):
    """What one stream served for a symbol, and why. `to_json` also has the `others`.

    Attributes:
        time: When the forecast was issued.
        version, basis: The version that served it, and how that is known: by the "clock", the
            "log" or the "server".
        not_served: Why there was no band, if there was none.
        band_set: The classes, where the stream gives sets.
        outcome, covered: None until a run has scored the forecast.
        parts: A row for each part of the `width`. It is the product of `factor`, and the sum of
            `adds`. A set has none.
        before: The same fields, for the forecast of the date before.
        largest_change: The part that has moved the width most since then.
        streams: The band of each of the symbol's streams, with this one first.
    """

    symbol: str
    time: str
    model: str
    horizon: str
    version: int | None
    basis: str | None
    not_served: str | None
    inputs: Json
    coverage: float | None
    band_lower: float | None
    band_upper: float | None
    band_set: list[str] | None
    flags: list[str]
    outcome: float | str | None
    covered: bool | None
    width: float | None
    parts: pd.DataFrame
    before: Json | None
    largest_change: str | None
    streams: pd.DataFrame


@result
class Risk(Reply):
    """How the tails that were served have held.

    Attributes:
        rows: Each scored forecast, with its version's quantiles and shortfalls.
        tests, exceptions: What `trueband.tail_tests` and `trueband.exceptions` give for them.
    """

    rows: pd.DataFrame
    tests: pd.DataFrame
    exceptions: pd.DataFrame


@result
class ModelComparison(Reply):
    """Two `models` on the rows that both have.

    Attributes:
        on: The bands that were compared: "served", "policy" or "backtest".
        comparisons: A row for each target coverage over all horizons, then for each horizon. The
            second model's difference from the first is in `interval_score.difference` and
            `covered.difference`, each with its 95% `.interval`.
    """

    models: list[str]
    on: str
    comparisons: pd.DataFrame


@result
class Difference(Reply):
    """How two versions differ. `changes` has a row for each field: its stream, old and new."""

    old: int
    new: int
    streams_added: list[str]
    streams_removed: list[str]
    changes: pd.DataFrame


@result
class Splits(Reply):
    """The `folds` behind a version's held-out evidence: a row for each forecast in each."""

    version: int
    folds: pd.DataFrame


@result
class Verification(Reply):
    """Whether a version holds. `not_recomputed` names streams whose method has changed since."""

    ok: bool
    version: int | None
    faults: list[str]
    not_recomputed: list[str]


@result
class Backtest(Reply):
    """How the policy would have done. `report` is the path of the HTML page, if one was written."""

    report: str | None
    comparison: Comparison

    @property
    def streams(self) -> pd.DataFrame:
        """The figures, with a row for each stream, target coverage and method."""
        import pandas as pd

        return pd.json_normalize(
            [
                {"model": it["model"], "horizon": it["horizon"], "target": it["coverage"]}
                | {"method": method}
                | (figures or {})
                for it in self.document["streams"]
                for method, figures in it["methods"].items()
            ],
            max_level=0,
        )

    @property
    def bands(self) -> pd.DataFrame:
        """The log, with the band that each row would have been served."""
        return self.comparison.bands()


@result
class Applied(Reply):
    """A file's rows with their `bands`, and the version that made them."""

    version: int
    warnings: list[str]
    bands: pd.DataFrame


@result
class Exported(Reply):
    """Where a version's table and its query were written, and the `columns` that it needs."""

    version: int
    out: str
    sql: str
    columns: list[str]


@result
class Report(Reply):
    """Where the HTML report was written."""

    path: str
