"""What `fit` and `backtest` do in place of a run's admission, without Great Expectations."""

import logging

import pandas as pd

from trueband.errors import InputError, RefusedError
from trueband.settings.policy import Policy
from trueband.validation import tables
from trueband.validation.finding import Finding, refuse_critical
from trueband.validation.jumps import price_jumps
from trueband.validation.limits import crossed_limits
from trueband.validation.series import MEMORY
from trueband.validation.suites import failures
from trueband.validation.suspects import Screened, screen
from trueband.validation.units import unit_switch

__all__ = ["MEMORY", "Screened", "refuse_unusable", "screen"]


class UnusableError(RefusedError, InputError):
    """A refusal of rows that no method can use, which makes them bad input as well."""


def refuse_unusable(
    rows: pd.DataFrame, prices: pd.DataFrame, policy: Policy, name: str = ""
) -> Screened:
    """Raise what a run's critical expectations would, log its warnings of suspects, and screen.

    `name`, such as the stream's, goes before each warning.
    """
    ratio, warnings = policy.gate.unit_switch, []
    if len(prices):
        _refuse_rows(failures("prices", {"rows": tables.price_rows(prices)}))
        warnings = failures("prices", {"jumps": price_jumps(prices, ratio)}, unit_switch=ratio)
        refuse_critical(warnings)
    unusable = failures("forecasts", {"rows": tables.forecast_rows(rows)})
    _refuse_rows(unusable + failures("forecasts", {"pairing": tables.pairing(rows, prices)}))
    screened = screen(rows, prices, policy)
    units = unit_switch(rows, ratio, screened.junk)
    refuse_critical(failures("forecasts", {"units": units}, unit_switch=ratio))
    for found in tables.screening(screened):
        warnings += failures("forecasts", found)
    warnings += [it for it in crossed_limits(screened.rows, policy.limits) if not it.passed]
    for warning in warnings:
        logging.getLogger(__name__).warning("%s%s", f"{name}: " if name else "", warning.message)
    return screened


def _refuse_rows(findings: list[Finding]) -> None:
    try:
        refuse_critical(findings)
    except RefusedError as error:
        raise UnusableError(str(error)) from None
