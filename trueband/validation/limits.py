"""Names the outcomes that the declared `floor`, `cap` or `integer` rule out."""

import numpy as np
import pandas as pd

from trueband.conformal.limits import Limits
from trueband.validation.finding import Finding, counted, first_row, locate
from trueband.validation.tables import numbers


def crossed_limits(rows: pd.DataFrame, limits: Limits) -> list[Finding]:
    """Check screened rows against each declared limit. conformal/bounds.py lifts a crossed one."""
    outcome, (floor, cap, integer) = numbers(rows["outcome"]), limits
    crossing = {}
    if floor is not None:
        crossing["floor"] = f"below the `floor` of {floor:g}", outcome < floor
    if cap is not None:
        crossing["cap"] = f"above the `cap` of {cap:g}", outcome > cap
    if integer:
        crossing["integer"] = "with a fraction, despite `integer`", outcome > np.floor(outcome)
    findings = []
    for name, (what, crossed) in crossing.items():
        message = f"There is no outcome {what}."
        if crossed.any():
            first = first_row(rows[crossed])
            message = (
                f"Found {counted(int(crossed.sum()), 'outcome')} {what} (first: {locate(first)}, "
                f"{first['outcome']:g}). So `{name}` is lifted from the day on which that was "
                "known. Correct the data or the setting."
            )
        findings.append(
            Finding("forecasts", f"keeps_{name}", "warning", not crossed.any(), message)
        )
    return findings
