"""What `fit` and `backtest` do in place of a run's admission, without Great Expectations."""

import logging
from functools import partial

import numpy as np

from trueband.conformal.known import KnownModel
from trueband.errors import InputError, RefusedError
from trueband.settings.policy import Policy
from trueband.validation import tables
from trueband.validation.finding import Finding, refuse_critical
from trueband.validation.jumps import price_jumps
from trueband.validation.limits import crossed_limits
from trueband.validation.series import MEMORY
from trueband.validation.suites import failures
from trueband.validation.suspects import Screened, screen
from trueband.validation.units import unit_switches

__all__ = ["MEMORY", "Screened", "refuse_unusable", "screen"]
_failures = partial(failures, "forecasts")


class UnusableError(RefusedError, InputError):
    """A refusal of rows that no method can use, which makes them bad input as well."""


def refuse_unusable(known: KnownModel, policy: Policy, model: str = "") -> Screened:
    """Raise what a run's critical expectations would, log its warnings of suspects, and screen.

    With a `model`, the stream's name goes before each warning.
    """
    ratio, jumps = policy.gate.unit_switch, dict[int, list[Finding]]()
    for prices, streams in known.shared_prices():
        if len(prices):
            _refuse_rows(failures("prices", {"rows": tables.price_rows(prices)}))
            found = failures("prices", {"jumps": price_jumps(prices, ratio)}, unit_switch=ratio)
            refuse_critical(found)
            jumps |= dict.fromkeys(streams, found)
    unusable, screened = _unusable(known), screen(known, policy)
    # An unusable value, such as an infinite one, is refused below, before its units are read.
    with np.errstate(invalid="ignore", over="ignore"):
        units = unit_switches(known, ratio, screened.junk)
    limits = crossed_limits(screened.known, policy.limits)
    for stream, (horizon, kept_out) in enumerate(screened.streams.items()):
        _refuse_rows(unusable[stream])
        refuse_critical(_failures({"units": units[stream]}, unit_switch=ratio))
        suspects = [it for table in tables.screening(kept_out) for it in _failures(table)]
        name = f"{model}/{horizon}: " if model else ""
        for warning in [*jumps.get(stream, []), *suspects, *limits[stream]]:
            if not warning.passed:
                logging.getLogger(__name__).warning("%s%s", name, warning.message)
    return screened


def _unusable(known: KnownModel) -> list[list[Finding]]:
    """Each stream's failures in single rows, and in the pairing with its prices."""
    rows = tables.forecast_rows(known.rows, known.stream)
    sound = not _failures({"rows": rows})
    return [
        ([] if sound else _failures({"rows": tables.part(rows, span)}))
        + _failures({"pairing": pairing})
        for span, pairing in zip(known.spans, tables.pairings(known), strict=True)
    ]


def _refuse_rows(findings: list[Finding]) -> None:
    try:
        refuse_critical(findings)
    except RefusedError as error:
        raise UnusableError(str(error)) from None
