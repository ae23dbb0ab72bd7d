"""What the steps made of each model, gathered for the steps that speak for the whole run."""

from collections.abc import Iterator
from dataclasses import dataclass

from trueband.errors import TruebandError
from trueband.replay import TooFewError
from trueband.steps.fit import Fitted
from trueband.steps.gate import Gated
from trueband.steps.ingest import Ingested
from trueband.steps.split import Split
from trueband.steps.validate import Validated
from trueband.validation.finding import Finding
from trueband.warehouse.known import Stream


@dataclass(frozen=True, eq=False)
class Passed:
    """A model that came through the gate."""

    validated: Validated
    split: Split
    fitted: Fitted
    gated: Gated


@dataclass(frozen=True, kw_only=True, eq=False)
class Results:
    """Every model's fate, by name.

    Attributes:
        refusals: Why each of the others was refused.
        validated: The models whose data is sound, even if a later step refused them.
        invalid: The refused models whose new rows failed validation.
    """

    passed: dict[str, Passed]
    refusals: dict[str, TruebandError]
    validated: dict[str, Validated]
    invalid: frozenset[str]

    @classmethod
    def of(
        cls,
        validated: dict[str, Validated],
        splits: dict[str, Split],
        fits: dict[str, Fitted],
        gated: dict[str, Gated],
        refusals: dict[str, TruebandError],
    ) -> "Results":
        """Gather the steps' results, each by model."""
        passed = {it: Passed(validated[it], splits[it], fits[it], gated[it]) for it in gated}
        invalid = (
            it for it in refusals.keys() - validated if not isinstance(refusals[it], TooFewError)
        )
        return cls(
            passed=passed, refusals=refusals, validated=validated, invalid=frozenset(invalid)
        )

    def waiting(self, ingested: Ingested, stream: Stream) -> TruebandError | None:
        """Say why a stream waits, if it does: a new one that is short of history is no fault."""
        if stream.model in self.passed:
            own = self.passed[stream.model]
            return None if stream.horizon in own.gated.records else own.split.short[stream.horizon]
        refusal, live = self.refusals[stream.model], ingested.live
        new = not ingested.models[stream.model].heads and not (live and live.stream(str(stream)))
        return refusal if new and isinstance(refusal, TooFewError) else None

    def refused(self, ingested: Ingested, stream: Stream) -> TruebandError | None:
        """Say why a stream was refused, if it was."""
        return None if self.waiting(ingested, stream) else self.refusals.get(stream.model)

    def findings(self) -> Iterator[tuple[Stream, Finding]]:
        """List every expectation's result on the models that passed."""
        for model, own in self.passed.items():
            for horizon, feed in own.validated.feeds.items():
                for finding in (*feed.findings, *own.gated.findings.get(horizon, ())):
                    yield Stream(model, horizon), finding

    def require_any(self, ingested: Ingested) -> None:
        """Raise the first refusal, if no stream came through."""
        if any(own.gated.records for own in self.passed.values()):
            return
        first, *others = ingested.streams
        error = self.refused(ingested, first) or self.waiting(ingested, first)
        assert error
        name = first.model if others and first.model in self.refusals else str(first)
        more = f" So were {len(ingested.models) - 1} more." * (len(ingested.models) > 1)
        raise type(error)(
            f"{'Model' if name == first.model else 'Stream'} {name} was refused. {error}{more}"
        )
