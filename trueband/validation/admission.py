"""What `run`, `monitor` and `check` validate before any fit, and the verdict on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from trueband.conformal.known import KnownModel
from trueband.settings.policy import Policy
from trueband.validation import tables
from trueband.validation.checks import check_actuals, check_forecasts, check_prices
from trueband.validation.finding import refuse_critical
from trueband.validation.limits import crossed_limits
from trueband.validation.screening import Screened, screen
from trueband.validation.suites import Check, built_in, settle

__all__ = ["Admitted", "admit", "check_actuals", "check_prices", "refuse_critical", "settle"]


@dataclass(frozen=True, eq=False)
class Admitted:
    """A model's rows as a fit may use them, and its checks, which `settle` makes findings of."""

    screened: Screened
    checks: dict[str, list[Check]]  # by horizon


def admit(
    known: KnownModel,
    policy: Policy,
    *,
    as_of: datetime,
    suites: Path | None,
    since: Sequence[datetime | None] | None = None,
    ahead: timedelta = timedelta(0),
) -> Admitted:
    """Screen and check each stream's known rows, in any order. A failed expectation is a finding.

    A stream's single rows, suspects among them, are reported if their `time` is its `since` or
    later. `ahead` is the whole log's `dates.outcomes_ahead`.
    """
    screened = screen(known, policy)
    checks = check_forecasts(
        known,
        as_of=as_of,
        gate=policy.gate,
        suites=suites,
        since=since,
        junk=screened.junk,
        ahead=ahead,
    )
    pairings, limits = tables.pairings(known), crossed_limits(screened.known, policy.limits)
    for stream, kept_out in enumerate(screened.streams.values()):
        suspects = tables.screening(kept_out, since[stream] if since else None)
        for found in [{"pairing": pairings[stream]}, *suspects]:
            checks[stream] += built_in("forecasts", found)
        checks[stream] += limits[stream]
    return Admitted(screened, dict(zip(known, checks, strict=True)))
