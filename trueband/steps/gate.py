"""The step `gate`: stops bad artifacts and worse recipes, never a needed widening."""

from dataclasses import dataclass, replace
from pathlib import Path

from trueband.artifact.record import StreamRecord
from trueband.errors import RefusedError
from trueband.replay.record import stream_record
from trueband.settings.policy import Gate
from trueband.steps.evaluate import Evaluated
from trueband.steps.fit import Fitted
from trueband.steps.validate import Validated
from trueband.validation.admission import refuse_critical
from trueband.validation.checks import check_candidate, check_splits
from trueband.validation.finding import Finding, counted


@dataclass(frozen=True, eq=False)
class Gated:
    """Each horizon as the next version may hold it, and the findings on its splits and offsets."""

    records: dict[str, StreamRecord]
    findings: dict[str, tuple[Finding, ...]]

    def __str__(self) -> str:
        return f"Passed {counted(len(self.records), 'horizon')}."


def gate(validated: Validated, fitted: Fitted, evaluated: Evaluated, suites: Path) -> Gated:
    """Complete each horizon's record with its evidence, or refuse the model."""
    policy, records, findings = validated.policy, {}, {}
    # The splits have shown that there are enough dates of evidence. A drift refit uses fewer.
    fewest = min(policy.gate.min_dates, policy.monitor.recent // 2, policy.window // 2)
    rules = policy.gate.model_copy(update={"min_dates": fewest})
    for horizon in fitted.streams:
        record, on_splits = _record(validated, fitted, evaluated, horizon), list[Finding]()
        if held := evaluated.horizons.get(horizon):
            by_symbol, embargo = held.splits.by != "time", held.splits.embargo
            on_splits = check_splits(
                held.spans, by_symbol=by_symbol, embargo=embargo, suites=suites
            )
        on_offsets = check_candidate(record, gate=rules, suites=suites)
        refuse_critical(on_splits + on_offsets)
        if held:
            _refuse_worse(record, policy.gate)
            record = replace(record, alerts=tuple(it.message for it in on_offsets if not it.passed))
        records[horizon], findings[horizon] = record, (*on_splits, *on_offsets)
    return Gated(records, findings)


def _record(
    validated: Validated, fitted: Fitted, evaluated: Evaluated, horizon: str
) -> StreamRecord:
    record = stream_record(validated.model.name, horizon, fitted.streams[horizon], validated.policy)
    if held := evaluated.horizons.get(horizon):
        refit = record.refit
        if (
            restated := validated.resume.restated.get(horizon)
        ) and horizon in validated.model.heads:
            # So that a refit on corrected data is told from the first, and is approved as any is.
            refit = replace(refit, cause=restated.cause, detail=restated.detail)
        return replace(record, refit=refit, splits=held.splits, evidence=held.evidence)
    before = validated.model.heads[horizon].record
    if (before.fit, before.stale_after) == (record.fit, record.stale_after):
        return before  # a date on which nothing moved needs no version
    kept = {name: getattr(before, name) for name in ("refit", "splits", "evidence", "alerts")}
    return replace(record, **kept)


def _refuse_worse(record: StreamRecord, rules: Gate) -> None:
    against = record.evidence and record.evidence.against_live
    if not against or against.interval is None:
        return
    low, high = against.interval
    if low > 0 and against.difference > rules.worse_by:
        raise RefusedError(
            f"At horizon {record.horizon}, the interval score on held-out data is "
            f"{against.difference:.1%} worse (95% interval {low:.1%} to {high:.1%}) with this "
            f"recipe ({record.method}) than with the live one ({against.method}). Restore the "
            "recipe, or raise `gate.worse_by` to accept that."
        )
