"""The step `gate`: stops bad artifacts and worse recipes, never a needed widening."""

from dataclasses import dataclass, replace
from pathlib import Path

from trueband.artifact.evidence import Comparison
from trueband.artifact.record import StreamRecord
from trueband.errors import RefusedError
from trueband.evaluation.evidence import Evidence
from trueband.evaluation.readiness import FULL_DATES
from trueband.replay.record import stream_record
from trueband.settings.policy import Gate, Policy
from trueband.steps.evaluate import Evaluated
from trueband.steps.fit import Fitted
from trueband.steps.validate import Validated
from trueband.validation.admission import refuse_critical
from trueband.validation.checks import check_candidate, check_splits, settle
from trueband.validation.finding import Finding, counted
from trueband.validation.suites import Check

PLAINLY_WORSE, FEWEST_MISSES = 0.25, 50  # than raw, on dates that are too few for an interval
WORSE_THAN_RAW = "worse than the raw one"


@dataclass(frozen=True, eq=False)
class Gated:
    """Each horizon as the next version may hold it, and the findings on its splits and offsets."""

    records: dict[str, StreamRecord]
    findings: dict[str, tuple[Finding, ...]]

    def __str__(self) -> str:
        return f"Passed {counted(len(self.records), 'horizon')}."


def gate(validated: Validated, fitted: Fitted, evaluated: Evaluated, suites: Path) -> Gated:
    """Complete each horizon's record with its evidence, or refuse the model."""
    policy, findings = validated.policy, {}
    records = {it: _record(validated, fitted, evaluated, it) for it in fitted.streams}
    of_splits = settle(_check_splits(evaluated.horizons.get(it), suites) for it in records)
    of_offsets = settle(
        check_candidate(it, gate=_rules(policy, it), suites=suites) for it in records.values()
    )
    for horizon, on_splits, on_offsets in zip(list(records), of_splits, of_offsets, strict=True):
        record = records[horizon]
        refuse_critical(on_splits + on_offsets)
        if horizon in evaluated.horizons:
            _refuse_worse(record, policy.gate)
        if horizon in fitted.refitted:
            failed = [it.message for it in on_offsets if not it.passed]
            record = replace(record, alerts=(*failed, *worse_than_raw(record, policy.gate)))
        records[horizon], findings[horizon] = record, (*on_splits, *on_offsets)
    return Gated(records, findings)


def _check_splits(held: Evidence | None, suites: Path) -> list[Check]:
    if held is None:
        return []
    by_symbol, embargo = held.splits.by != "time", held.splits.embargo
    return check_splits(held.spans, by_symbol=by_symbol, embargo=embargo, suites=suites)


def worse_than_raw(record: StreamRecord, rules: Gate) -> list[str]:
    """Return an alert if any held-out band or quantile is clearly worse than the user's own.

    It refuses nothing: raw forecasts that are too narrow can score well on calm held-out dates.
    """
    evidence = record.evidence
    if evidence is None:
        return []
    compared = {
        f"the {it.coverage * 100:.4g}% band": (it.against_raw, it.raw.rows * (1 - it.coverage))
        for it in evidence.levels
        if it.raw and it.against_raw
    } | {
        f"the {it.level:g} quantile": (it.against_raw, it.raw.rows * min(it.level, 1 - it.level))
        for it in evidence.quantiles
        if it.raw and it.against_raw
    }
    worse = {
        what: against.difference
        for what, (against, misses) in compared.items()
        if _clearly_worse(against, misses, rules.worse_by)
    }
    if not worse:
        return []
    worst = max(worse, key=worse.__getitem__)
    others = f" ({counted(len(worse), 'level')} in all)" if len(worse) > 1 else ""
    return [
        f"On held-out data {worst} scores {worse[worst]:.1%} {WORSE_THAN_RAW}{others}. "
        f"The method {'cqr' if record.method == 'adaptive' else 'adaptive'} may do better."
    ]


def _clearly_worse(against: Comparison, misses: float, margin: float) -> bool:
    """Many levels are looked at, so the whole interval must lie beyond the margin.

    Without one, the loss must be plainly higher, at a level that expects enough `misses`.
    """
    if against.interval is None:
        return misses >= FEWEST_MISSES and against.difference > max(margin, PLAINLY_WORSE)
    return against.interval[0] > margin


def _rules(policy: Policy, record: StreamRecord) -> Gate:
    """The gate for a final fit. The splits have counted its dates, and a drift refit uses fewer."""
    asked = policy.gate.min_dates or (0 if record.fit.provisional else FULL_DATES)
    fewest = min(asked, policy.monitor.recent // 2, policy.window // 2)
    return policy.gate.model_copy(update={"min_dates": fewest})


def _record(
    validated: Validated, fitted: Fitted, evaluated: Evaluated, horizon: str
) -> StreamRecord:
    record = stream_record(validated.model.name, horizon, fitted.streams[horizon], validated.policy)
    head = validated.model.heads.get(horizon)
    if head and head.record.stale_after == record.stale_after:
        # Loading more or less history moves a fit's last digits, which is no news.
        same = head.record.fit.is_close_to(record.fit)
        record = replace(record, fit=head.record.fit) if same else record
    if horizon in fitted.refitted:
        refit = record.refit
        if head and (restated := validated.resume.restated.get(horizon)):
            # So that a refit on corrected data is told from the first, and is approved as any is.
            refit = replace(refit, cause=restated.cause, detail=restated.detail)
        if held := evaluated.horizons.get(horizon):
            record = replace(record, splits=held.splits, evidence=held.evidence)
        return replace(record, refit=refit)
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
