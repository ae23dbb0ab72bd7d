"""What `run`, `monitor` and `check` validate before any fit, and the verdict on it."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pandas as pd

from trueband.settings.policy import Policy
from trueband.validation.checks import check_actuals, check_forecasts, check_prices
from trueband.validation.finding import Finding, refuse_critical
from trueband.validation.screening import Screened, screen

__all__ = ["Admitted", "admit", "check_actuals", "check_prices", "refuse_critical"]


@dataclass(frozen=True, eq=False)
class Admitted:
    """One stream's rows as a fit may use them, and a finding for each expectation."""

    screened: Screened
    findings: list[Finding]


def admit(
    rows: pd.DataFrame,
    prices: pd.DataFrame,
    policy: Policy,
    *,
    as_of: datetime,
    suites: Path | None,
    since: datetime | None = None,
) -> Admitted:
    """Screen and check one stream's known rows, in any order. A failed expectation is a finding.

    Single rows, suspects among them, are reported if their `time` is `since` or later.
    """
    screened = screen(rows, prices, policy)
    by_time = rows.sort_values("time", kind="stable", ignore_index=True)
    findings = check_forecasts(by_time, as_of=as_of, gate=policy.gate, suites=suites, since=since)
    return Admitted(screened, findings)
