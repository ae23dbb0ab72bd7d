"""The gate: it stops bad artifacts and worse recipes, never a needed widening."""

from trueband.errors import RefusedError, TruebandError
from trueband.pipeline.admission import refuse_critical
from trueband.pipeline.calibrate import Calibrated
from trueband.pipeline.cycle import Cycle, StreamRun
from trueband.policy.document import Document
from trueband.settings.policy import Gate
from trueband.validation.checks import check_candidate, check_splits


def gate(cycle: Cycle) -> None:
    """Complete each advancing stream's document with its evidence, or refuse it."""
    for run, calibrated in cycle.advancing:
        try:
            _judge(cycle, run, calibrated)
        except TruebandError as error:
            run.refuse(error)
    cycle.refuse_if_all_are()


def _judge(cycle: Cycle, run: StreamRun, calibrated: Calibrated) -> None:
    settings, suites = cycle.project.settings, cycle.project.suites
    document, fresh = calibrated.advanced.document, calibrated.evidence
    if fresh is None:
        before = run.before
        document |= {name: before[name] for name in ("splits", "evidence", "alerts")}
    else:
        document |= {"splits": fresh.splits, "evidence": fresh.evidence}
        by_symbol, embargo = fresh.splits["by"] != "time", fresh.splits["embargo"]
        run.findings += check_splits(
            fresh.spans, by_symbol=by_symbol, embargo=embargo, suites=suites
        )
    # The splits have shown that there are enough dates of evidence. A drift refit uses fewer.
    fewest = min(settings.gate.min_dates, settings.monitor.recent // 2, settings.window // 2)
    rules = settings.gate.model_copy(update={"min_dates": fewest})
    findings = check_candidate(document, gate=rules, suites=suites)
    run.findings += findings
    refuse_critical(run.findings)
    if fresh is not None:
        document["alerts"] = [finding.message for finding in findings if not finding.passed]
        _refuse_worse(document, settings.gate)


def _refuse_worse(document: Document, rules: Gate) -> None:
    against = document["evidence"]["against_live"]
    if against is None or against["interval"] is None:
        return
    low, high = against["interval"]
    if low > 0 and against["difference"] > rules.worse_by:
        raise RefusedError(
            f"On held-out data its interval score is {against['difference']:.1%} worse (95% "
            f"interval {low:.1%} to {high:.1%}) with this recipe ({document['method']}) than with "
            f"the live one ({against['method']}). Restore the recipe, or raise `gate.worse_by` "
            "to accept that."
        )
