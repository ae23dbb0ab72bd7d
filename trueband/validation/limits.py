"""Names the outcomes that the declared `floor`, `cap` or `integer` rule out."""

import numpy as np

from trueband.conformal.arrays import Bools
from trueband.conformal.known import KnownModel
from trueband.conformal.limits import Limits
from trueband.validation.finding import Finding, counted, first_row, locate
from trueband.validation.tables import numbers


def crossed_limits(known: KnownModel, limits: Limits) -> list[list[Finding]]:
    """Check each stream against each declared limit. conformal/bounds.py lifts a crossed one."""
    outcome, (floor, cap, integer) = numbers(known.rows["outcome"]), limits
    crossing = {}
    if floor is not None:
        crossing["floor"] = f"below the `floor` of {floor:g}", outcome < floor
    if cap is not None:
        crossing["cap"] = f"above the `cap` of {cap:g}", outcome > cap
    if integer:
        crossing["integer"] = "with a fraction, despite `integer`", outcome > np.floor(outcome)
    return [
        [
            _finding(name, what, known, span, crossed[span])
            for name, (what, crossed) in crossing.items()
        ]
        for span in known.spans
    ]


def _finding(name: str, what: str, known: KnownModel, span: slice, crossed: Bools) -> Finding:
    message = f"There is no outcome {what}."
    if crossed.any():
        first = first_row(known.rows.iloc[span][crossed])
        message = (
            f"Found {counted(int(crossed.sum()), 'outcome')} {what} (first: {locate(first)}, "
            f"{first['outcome']:g}). So `{name}` is lifted from the day on which that was "
            "known. Correct the data or the setting."
        )
    return Finding("forecasts", f"keeps_{name}", "warning", not crossed.any(), message)
