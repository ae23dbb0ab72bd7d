"""The held-out evidence for a recipe, beside the live one's where the two differ."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trueband.conformal.arrays import iso
from trueband.conformal.fitting import Fitter, TooFewError
from trueband.errors import InputError
from trueband.evaluation.heldout import HeldOut, hold_out
from trueband.evaluation.measures import score_difference
from trueband.evaluation.splits import Plan, plan_splits
from trueband.pipeline.job import Job
from trueband.policy.document import Document
from trueband.settings.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Evidence:
    splits: Document
    spans: pd.DataFrame
    evidence: Document


def split(job: Job) -> Plan:
    return plan_splits(Fitter(job.history, job.policy.recipe), job.step, job.policy)


def evaluate(job: Job, plan: Plan, live: Document | None) -> Evidence:
    """`live` is this stream in the live version."""
    recipe = job.policy.recipe
    held = hold_out(plan, recipe)
    levels = held.evidence()
    rival = live and Recipe.parse(
        live["recipe"] | {"coverage": recipe.coverage}, "the live version"
    )
    comparison = None
    if rival and rival != recipe and not job.history.classes:
        with suppress(InputError, TooFewError):  # the live recipe no longer fits this data
            comparison = {"method": rival.method, **_compare(held, hold_out(plan, rival))}
    evidence = {
        "label": "held-out",
        "as_of": iso(job.history.steps[plan.end]),
        "dates": levels[0]["calibrated"]["dates"],
        "levels": levels,
        "against_live": comparison,
    }
    return Evidence(plan.summary(), plan.spans(), evidence)


def _compare(ours: HeldOut, theirs: HeldOut) -> Document:
    """At the level where ours does worst, on the rows that both could band."""
    in_theirs, in_ours = np.isin(ours.rows, theirs.rows), np.isin(theirs.rows, ours.rows)
    differences = [
        score_difference(
            ours.calibrated(level).where(in_theirs), theirs.calibrated(level).where(in_ours)
        )
        for level in range(len(ours.lower))
    ]
    return max(differences, key=lambda found: float(found["difference"]))
