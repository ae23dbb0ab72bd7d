"""What `run`, `monitor` and `check` validate before any fit, and the verdict on it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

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
    """One stream's rows as a fit may use them, and its checks, which `settle` makes findings of."""

    screened: Screened
    checks: list[Check]


def admit(
    rows: pd.DataFrame,
    prices: pd.DataFrame,
    policy: Policy,
    *,
    as_of: datetime,
    suites: Path | None,
    since: datetime | None = None,
    ahead: timedelta = timedelta(0),
) -> Admitted:
    """Screen and check one stream's known rows, in any order. A failed expectation is a finding.

    Single rows, suspects among them, are reported if their `time` is `since` or later. `ahead`
    is the whole log's `dates.outcomes_ahead`.
    """
    screened = screen(rows, prices, policy)
    order = np.argsort(rows["time"].to_numpy(), kind="stable")
    checks = check_forecasts(
        rows if rows["time"].is_monotonic_increasing else rows.iloc[order].reset_index(drop=True),
        as_of=as_of,
        gate=policy.gate,
        suites=suites,
        since=since,
        junk=screened.junk[order],
        ahead=ahead,
    )
    for found in [{"pairing": tables.pairing(rows, prices)}, *tables.screening(screened, since)]:
        checks += built_in("forecasts", found)
    return Admitted(screened, [*checks, *crossed_limits(screened.rows, policy.limits)])
